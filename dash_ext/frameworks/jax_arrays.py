"""The adapter for JAX arrays, pytrees and Flax modules."""

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dash_ext.frameworks.host_values import HostValues
from dash_ext.frameworks.protocol import (
    Framework,
    Pending,
    Structure,
    Tensor,
    UnreadableError,
    Values,
    allocator_readings,
)
from dash_ext.frameworks.totals import Totals, chunks
from dash_ext.records.columns import Array
from dash_ext.records.device import Device
from dash_ext.records.reports import Accelerator, FrameworkReport, Reading

_CHUNK = 1 << 22
_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl")


def _started_devices() -> list[Any]:
    """`jax.devices()` would start the backends, which claim most of each GPU."""
    from jax._src import xla_bridge

    return list(jax.local_devices()) if xla_bridge.backends_are_initialized() else []


def _accelerators() -> list[tuple[str, Any]]:
    return [(str(Device.parse(d)), d) for d in _started_devices() if d.platform != "cpu"]


class Jax(Framework):
    name = "jax"

    def report(self) -> FrameworkReport:
        settings = {name.removeprefix("jax_"): str(getattr(jax.config, name)) for name in _SETTINGS}
        backend = next((device.platform for device in _started_devices()), None)
        dtype = "float64" if settings["enable_x64"] == "True" else "float32"
        return FrameworkReport(self.name, jax.__version__, backend, dtype, settings)

    def tensor(self, value: object) -> Tensor | None:
        return describe(value) if isinstance(value, jax.Array | jax.ShapeDtypeStruct) else None

    def members(self, value: object) -> list[tuple[str, object]] | None:
        """Registered pytree nodes. The built-in containers are left alone, to keep their order."""
        if isinstance(value, dict | list | tuple) or value is None:
            return None
        children = jax.tree_util.tree_flatten_with_path(value, lambda v: v is not value)[0]
        if len(children) == 1 and children[0][1] is value:
            return None
        return [(_key_name(path[0]), child) for path, child in children]

    def scalar(self, value: object) -> float | Pending | None:
        if isinstance(value, jax.core.Tracer):
            raise TypeError("a traced value has no number yet: log it outside jit and grad")
        array: Any = value if isinstance(value, jax.Array) else None
        if array is None or array.size != 1:
            return None
        if not jnp.issubdtype(array.dtype, jnp.number) and array.dtype != bool:
            return None
        if jnp.issubdtype(array.dtype, jnp.complexfloating):
            return None
        # A copy, because the user's next step may donate the buffer.
        ready = array.is_ready() and all(d.platform == "cpu" for d in array.devices())
        return float(array.item()) if ready else _Later(jnp.copy(array))

    def structure(self, model: object) -> Structure | None:
        nnx, linen = (sys.modules.get(f"flax.{name}") for name in ("nnx", "linen"))
        if nnx is not None and isinstance(model, nnx.Module):
            return _nnx_structure(nnx, model)
        if linen is not None and isinstance(model, linen.Module):
            if getattr(model, "scope", None) is None:
                raise TypeError(
                    "a Linen module holds no parameters: pass its variables, or "
                    "module.bind(variables)"
                )
            return self._collections(type(model).__name__, model.variables)
        if isinstance(model, Mapping) and isinstance(model.get("params"), Mapping):
            return self._collections(type(model).__name__, model)
        if hasattr(model, "opt_state") and hasattr(model, "params"):
            return self._collections(type(model).__name__, {"params": model.params})
        return None

    def _collections(self, class_name: str, variables: Mapping[str, Any]) -> Structure | None:
        """Flax's variables: `params` are the parameters, and every other collection is state."""
        parameters, buffers = [], []
        for path, leaf in jax.tree_util.tree_flatten_with_path(dict(variables))[0]:
            if (tensor := self.tensor(leaf)) is None:
                return None
            # Boxed variables, such as partitioned ones, end in an attribute called `value`.
            boxed = getattr(path[-1], "name", None) == "value"
            collection, *names = map(_key_name, path[:-1] if boxed else path)
            if collection == "params":
                parameters.append((".".join(names), tensor))
            else:
                buffers.append((".".join([collection, *names]), tensor))
        layers = {name.rpartition(".")[0] for name, _ in parameters}
        return Structure(class_name, "arrays", parameters, {}, len(layers), buffers)

    def optimizer_state(self, optimizer: object) -> list[Tensor] | None:
        state = getattr(optimizer, "opt_state", None)
        if state is None:
            return None
        return list(filter(None, map(self.tensor, jax.tree_util.tree_leaves(state))))

    def allocators(self) -> list[Reading]:
        readings = []
        for name, device in _accelerators():
            stats = device.memory_stats() or {}
            readings += allocator_readings(
                name,
                "jax",
                allocated=stats.get("bytes_in_use"),
                reserved=stats.get("pool_bytes"),
                peak=stats.get("peak_bytes_in_use"),
            )
        return readings

    def accelerators(self) -> list[Accelerator]:
        return [Accelerator(name, d.device_kind, matched_by="jax") for name, d in _accelerators()]


def _key_name(key: Any) -> str:
    return str(next((getattr(key, a) for a in ("key", "name", "idx") if hasattr(key, a)), key))


def _nnx_structure(nnx: Any, model: Any) -> Structure:
    parameters: list[tuple[str, Tensor]] = []
    buffers: list[tuple[str, Tensor]] = []
    scopes, layers = {}, set()

    def visit(node: Any, path: tuple[str, ...], inside: frozenset[int]) -> None:
        name = ".".join(path)
        if isinstance(node, nnx.Variable):
            for leaf in jax.tree_util.tree_leaves(node):
                if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
                    # A variable under two names is one object; two may hold one constant array.
                    tensor = replace(describe(leaf), identity=id(node))
                    (parameters if isinstance(node, nnx.Param) else buffers).append((name, tensor))
            return
        if id(node) in inside:
            return
        if isinstance(node, Mapping):
            children = dict(node.items())
        elif isinstance(node, Sequence) and not isinstance(node, str):
            children = dict(enumerate(node))
        elif isinstance(node, nnx.Module):
            children = vars(node)
            scopes[name] = type(node).__name__
            if any(isinstance(child, nnx.Param) for child in children.values()):
                layers.add(id(node))
        else:
            return
        for key, child in children.items():
            visit(child, (*path, str(key)), inside | {id(node)})

    visit(model, (), frozenset())
    return Structure(type(model).__name__, "flax", parameters, scopes, len(layers), buffers)


def describe(array: Any) -> Tensor:
    shape = tuple(array.shape)
    count = local = math.prod(shape)
    concrete = isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
    device, stored = "meta", count
    if concrete:
        sharding = array.sharding
        device = str(
            Device.parse("+".join(str(Device.parse(d)) for d in sharding.addressable_devices))
        )
        shards = sharding.addressable_devices_indices_map(shape).values()
        each = math.prod(sharding.shard_shape(shape))
        distinct = len(set(map(str, shards)))
        local, stored = each * distinct, each * len(shards)
    bits = (
        4 if "4" in str(array.dtype)[:6] and array.dtype.itemsize == 1 else array.dtype.itemsize * 8
    )
    return Tensor(
        dtype=str(array.dtype),
        shape=shape,
        device=device,
        count=count,
        local_count=local,
        bytes=math.ceil(stored * bits / 8),
        identity=id(array),
        values=lambda: _values(array, concrete),
    )


def _values(array: Any, concrete: bool) -> Values:
    if not concrete:
        raise UnreadableError("it is abstract or being traced, and has no values")
    if array.is_deleted():
        raise UnreadableError("its buffer was deleted or donated")
    if not array.is_fully_addressable:
        raise UnreadableError("some of its shards are in other processes")
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        raise UnreadableError("it holds random keys")
    if [device.platform for device in array.devices()] == ["cpu"]:
        return HostValues(np.asarray(array))
    return DeviceValues(array)


class _Later:
    def __init__(self, array: Any) -> None:
        self._array = array

    def poll(self) -> float | None:
        return float(self._array.item()) if self._array.is_ready() else None


class DeviceValues:
    """For accelerators, and for arrays that are spread over several devices."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape = tuple(array.shape)

    def gather(self, index: tuple[Array, ...]) -> Array:
        return np.atleast_1d(np.asarray(self._array[index]))

    def dense(self) -> Array:
        return np.asarray(self._array)

    def totals(self) -> Totals:
        array = jnp.atleast_1d(self._array)
        parts = (_chunk_totals(array[i], position) for i, position in chunks(array.shape, _CHUNK))
        return functools.reduce(Totals.merge, parts, Totals())


def _chunk_totals(chunk: Any, position: int) -> Totals:
    if not jnp.issubdtype(chunk.dtype, jnp.floating):
        # Without float64, which JAX has only on request, the host is needed to stay exact.
        return HostValues(np.asarray(chunk)).totals().shifted(position)
    finite, low, high, scale, rough, correction, std, *counts, first = (
        v.item() for v in _reduce(chunk)
    )
    zeros, nan, posinf, neginf = counts
    # Added here, where there are enough digits for both.
    mean = rough + correction
    odd = Totals(nan=nan, posinf=posinf, neginf=neginf)
    odd = odd.found_at(position + first if nan + posinf + neginf else None)
    return odd.merge(Totals(finite, low, high, mean * scale, std * scale, zeros)) if finite else odd


@jax.jit
def _reduce(chunk: Any) -> tuple[Any, ...]:
    """In float32 unless the chunk is wider: scaled against overflow, in two corrected passes."""
    x = chunk.reshape(-1).astype(chunk.dtype if chunk.dtype.itemsize == 8 else jnp.float32)
    finite = jnp.isfinite(x)
    low, high = jnp.where(finite, x, jnp.inf).min(), jnp.where(finite, x, -jnp.inf).max()
    exponent = jnp.frexp(jnp.maximum(abs(low), abs(high)))[1]
    scale = jnp.ldexp(jnp.ones((), x.dtype), jnp.clip(exponent - 2, np.finfo(x.dtype).minexp))
    count, scaled = finite.sum(), jnp.where(finite, x / scale, 0)
    rough = scaled.sum() / count
    gaps = jnp.where(finite, scaled - rough, 0)
    correction = gaps.sum() / count
    std = jnp.sqrt(jnp.where(finite, (gaps - correction) ** 2, 0).sum() / count)
    counts = [kind.sum() for kind in (x == 0, jnp.isnan(x), x == jnp.inf, x == -jnp.inf)]
    return count, low, high, scale, rough, correction, std, *counts, finite.argmin()


ADAPTER = Jax()
