"""Finding the tensors in containers."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping, ValuesView
from typing import Any, TypeVar

from dash_ext import frameworks

Leaf = TypeVar("Leaf")

# Deeper than any real model, and shallow enough for the interpreter's stack.
_MAX_DEPTH = 64
_OUTLINE_DEPTH = 6


def members(value: Any) -> list[tuple[str, object]] | None:
    """A container's named parts, or None for anything else."""
    for framework in frameworks.loaded():
        if (found := framework.members(value)) is not None:
            return found
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple | deque | ValuesView):
        names = getattr(value, "_fields", None) or range(len(value))
        return list(zip(map(str, names), value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def outline(value: Any, depth: int = 0) -> object:
    """Cheaply tells trees apart: equal for the versions of one that functional code makes."""
    if depth < _OUTLINE_DEPTH:
        if isinstance(value, dict):
            return tuple([(key, outline(item, depth + 1)) for key, item in value.items()])
        if isinstance(value, list | tuple):
            return tuple([outline(item, depth + 1) for item in value])
    shape = getattr(value, "shape", None)
    return shape if isinstance(shape, tuple) else type(value)


def leaves(
    value: object,
    convert: Callable[[object], Leaf | None],
    path: tuple[str, ...] = (),
    inside: frozenset[int] = frozenset(),
) -> Iterator[tuple[tuple[str, ...], Leaf]]:
    """Everything in `value` that `convert` accepts, with the keys that lead to it."""
    if (leaf := convert(value)) is not None:
        yield path, leaf
    elif id(value) not in inside and len(path) < _MAX_DEPTH:
        for name, part in members(value) or ():
            yield from leaves(part, convert, (*path, name), inside | {id(value)})
