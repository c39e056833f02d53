"""The adapter for Keras 3. Its tensors are its backend's, which have adapters of their own."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from dash_ext import frameworks
from dash_ext.frameworks.host_values import HostValues
from dash_ext.frameworks.protocol import Framework, Structure, Tensor, unreadable
from dash_ext.records.reports import FrameworkReport

# Keras 2 is still found inside older TensorFlow, and has none of what is used here.
_SUPPORTED = int(keras.__version__.split(".")[0]) >= 3


class Keras(Framework):
    name = "keras"

    def report(self) -> FrameworkReport:
        backend = keras.backend
        settings = {"dtype_policy": keras.mixed_precision.global_policy().name}
        return FrameworkReport(
            self.name, keras.__version__, backend.backend(), backend.floatx(), settings
        )

    def tensor(self, value: object) -> Tensor | None:
        return _describe(value) if _SUPPORTED and isinstance(value, keras.Variable) else None

    def structure(self, model: object) -> Structure | None:
        return _structure(model) if _SUPPORTED and isinstance(model, keras.Layer) else None

    def optimizer_state(self, optimizer: Any) -> list[Tensor] | None:
        if _SUPPORTED and isinstance(optimizer, keras.Optimizer):
            return list(map(_describe, optimizer.variables))
        return None


def _describe(variable: Any) -> Tensor:
    tensor = frameworks.as_tensor(variable.value)
    if tensor is None:
        # TensorFlow's, which can only be read by converting it.
        count = math.prod(variable.shape)
        bits = "".join(filter(str.isdigit, variable.dtype.partition("_")[0])) or "8"
        place = getattr(variable.value, "device", "").lower().rpartition("device:")[2]
        tensor = Tensor(
            dtype=variable.dtype,
            shape=tuple(variable.shape),
            device="cpu" if place.startswith("cpu") or not place else place.replace(":", ""),
            count=count,
            local_count=count,
            bytes=count * int(bits) // 8,
            identity=None,
            values=lambda: HostValues(np.asarray(variable.numpy())),
        )
    return replace(tensor, identity=id(variable), trainable=variable.trainable)


def _sublayers(layer: Any) -> list[Any]:
    found = layer._flatten_layers(include_self=False, recursive=False)
    return [one for one in found if not isinstance(one, keras.layers.InputLayer)]


def _walk(layer: Any, path: str, inside: frozenset[int]) -> Iterator[tuple[str, Any]]:
    if id(layer) not in inside:
        yield path, layer
        for child in _sublayers(layer):
            yield from _walk(child, f"{path}.{child.name}".lstrip("."), inside | {id(layer)})


def _structure(model: Any) -> Structure:
    # On JAX the variables are empty during an epoch, until this fills them.
    if sync := getattr(model, "state_sync", None) or getattr(model, "jax_state_sync", None):
        sync()
    parameters, buffers, scopes, layers = [], [], {}, set()
    for path, layer in _walk(model, "", frozenset()):
        scopes[path] = type(layer).__name__
        prefix, leaf = path and f"{path}.", not _sublayers(layer)
        # A layer files a variable when it is made, and freezing does not move it: so the second
        # list holds what is never trained, such as moving averages.
        for variable in layer._trainable_variables:
            parameters.append((prefix + variable.name, _describe(variable)))
        mode = getattr(layer, "quantization_mode", None)
        for variable in layer._non_trainable_variables:
            tensor = _describe(variable)
            if mode and variable.name in ("kernel", "embeddings"):
                # Only the layer knows how many values it has packed into each byte.
                count = math.prod(getattr(layer, variable.name).shape)
                tensor = replace(tensor, count=count, local_count=count)
                parameters.append((prefix + variable.name, tensor))
            else:
                buffers.append((prefix + variable.name, tensor))
        if leaf or layer._trainable_variables:
            layers.add(id(layer))
        if leaf and not layer.built and not model.built:
            parameters.append((prefix + "weights", _unbuilt(layer)))
    config = None
    with contextlib.suppress(NotImplementedError):
        config = model.get_config()
    return Structure(scopes[""], "keras", parameters, scopes, len(layers), buffers, config=config)


def _unbuilt(layer: Any) -> Tensor:
    reason = "the layer is not built yet"
    dtype = str(layer.variable_dtype)
    return Tensor(dtype, None, "meta", None, None, None, id(layer), unreadable(reason), note=reason)


ADAPTER = Keras()
