"""A logged tensor's one value, without making the training loop wait for a device or a rank."""

import operator
from collections.abc import Collection, Iterable
from typing import Any

import torch

from dash_ext.frameworks.protocol import NUMBER_TYPES, Pending, UnreadableError
from dash_ext.frameworks.pytorch import accelerator
from dash_ext.frameworks.pytorch.tensors import is_partial

_PLAIN = frozenset({torch.Tensor, torch.nn.Parameter})
_IS_CPU = operator.attrgetter("is_cpu")


class _LazyNumber:
    """Reading a lazy device makes it compile and run, so that is left to the writer thread."""

    def __init__(self, tensor: Any) -> None:
        self._copy = tensor.detach().clone()

    def poll(self) -> float:
        return float(self._copy.item())


def whole(tensor: Any) -> Any:
    """The tensor, or the local one in a DTensor. None if this rank has only a part of it."""
    if not hasattr(tensor, "placements"):
        return tensor
    local = tensor._local_tensor
    return None if is_partial(tensor) or local.numel() != tensor.numel() else local


def read_on_host(values: Collection[Any]) -> Iterable[Any] | None:
    if _PLAIN.issuperset(map(type, values)) and all(map(_IS_CPU, values)):
        return map(torch.Tensor.item, values)
    read = [one.item() if type(one) in _PLAIN and one.is_cpu else one for one in values]
    return read if NUMBER_TYPES.issuperset(map(type, read)) else None


def read(tensor: Any) -> float | Pending | None:
    if tensor.numel() != 1 or tensor.is_complex() or tensor.is_meta:
        return None
    if (tensor := whole(tensor)) is None:
        raise UnreadableError(
            "this rank has only a part of that DTensor's value. Log its `.full_tensor()`, which "
            "every rank has to call"
        )
    if tensor.is_cpu:
        return float(tensor.item())
    if accelerator.is_capturing():
        raise UnreadableError("a tensor has no value while a CUDA graph is being captured")
    if accelerator.is_eager(tensor.device):
        return accelerator.ArrivingNumber(tensor)
    return _LazyNumber(tensor)
