"""Finding the tensors of whatever a user calls a model or an optimizer."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dash_ext import frameworks
from dash_ext.frameworks.protocol import Structure, Tensor
from dash_ext.inspection import trees
from dash_ext.inspection.safetensors_header import read_header

Named = list[tuple[str, Tensor]]

# How bitsandbytes stores a 4-bit weight's scales beside it.
_PACKING_STATE = re.compile(r"(.+)\.(quant_state\.bitsandbytes__\w+|(nested_)?(absmax|quant_map))")


def _own_structure(value: object) -> Structure | None:
    found = (framework.structure(value) for framework in frameworks.loaded())
    return next(filter(None, found), None)


def structure_of(model: object) -> Structure:
    if isinstance(model, str | os.PathLike):
        path = Path(model).expanduser()
        named, metadata = read_header(path)
        return replace(_plain_structure(path.name, named), config=metadata or None)
    if (structure := _own_structure(model)) is not None:
        return structure
    tree = list(model) if isinstance(model, Iterator) else model
    leaves = trees.leaves(tree, lambda value: frameworks.as_tensor(value) or _own_structure(value))
    found = [(".".join(path) or "array", leaf) for path, leaf in leaves]
    if not found:
        raise TypeError(
            f"this {type(model).__name__} is not a model: expected a PyTorch, Keras or Flax "
            "module, a pytree, dict or list of arrays, or the path of a .safetensors file"
        )
    tensors = [(name, leaf) for name, leaf in found if isinstance(leaf, Tensor)]
    whole = _plain_structure(type(model).__name__, tensors)
    for name, leaf in found:
        if isinstance(leaf, Structure):
            whole = _including(whole, name, leaf)
    return whole


def _plain_structure(name: str, named: Named) -> Structure:
    if all(tensor.detached for _, tensor in named):
        # A state dict: what was trained is not known, and none of it is known to be frozen.
        named = [(path, replace(tensor, trainable=True)) for path, tensor in named]
    named = [(re.sub(r"(^|(?<=\.))_orig_mod\.", "", path), tensor) for path, tensor in named]
    states = [_PACKING_STATE.fullmatch(path) for path, _ in named]
    packed = {state[1] for state in states if state and "quant_state" in state[2]}
    parameters: Named = []
    buffers: Named = []
    for (path, tensor), state in zip(named, states, strict=True):
        if path in packed:
            count = 2 * (tensor.bytes or 0)
            tensor = replace(tensor, count=count, local_count=count, trainable=False)
        (buffers if state and state[1] in packed else parameters).append((path, tensor))
    layers = {path.rpartition(".")[0] or path for path, _ in parameters}
    return Structure(name, "arrays", parameters, {}, len(layers), buffers)


def _including(whole: Structure, name: str, part: Structure) -> Structure:
    scopes = {f"{name}.{path}".rstrip("."): kind for path, kind in part.scopes.items()}
    return replace(
        whole,
        parameters=whole.parameters + [(f"{name}.{path}", t) for path, t in part.parameters],
        buffers=whole.buffers + [(f"{name}.{path}", t) for path, t in part.buffers],
        gradients=whole.gradients + part.gradients,
        scopes=whole.scopes | scopes,
        num_layers=whole.num_layers + part.num_layers,
    )


def _own_state(value: object) -> list[Tensor] | None:
    for framework in frameworks.loaded():
        if (state := framework.optimizer_state(value)) is not None:
            return state
    tensor = frameworks.as_tensor(value)
    return None if tensor is None else [tensor]


def optimizer_state(optimizer: object) -> list[Tensor]:
    if optimizer is None:
        return []
    found = list(trees.leaves(optimizer, _own_state))
    if not found and trees.members(optimizer) is None:
        raise TypeError(
            f"this {type(optimizer).__name__} is not an optimizer, nor a container of its state"
        )
    return [tensor for _, state in found for tensor in state]
