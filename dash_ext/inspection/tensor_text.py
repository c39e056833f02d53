"""A tensor's values as nested, aligned brackets, elided in the middle."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dash_ext.frameworks.host_values import is_numeric, widened
from dash_ext.records.columns import Array
from dash_ext.records.units import format_number

# Entries shown along the last axis, along the one before it, and along any other.
_COLUMNS, _ROWS, _OUTER = 8, 10, 4
# A vector has the lines to itself.
_VECTOR = 32
_MAX_CELLS = 640
_MAX_STRING = 24
_GAP = "…"
_NO_BRACKETS = str.maketrans({"[": r"\x5b", "]": r"\x5d"})

Gather = Callable[[tuple[Array, ...]], Array]


def grid_index(axes: list[Array]) -> tuple[Array, ...]:
    """The coordinates of every combination of these positions, in row-major order."""
    sizes = [len(axis) for axis in axes]
    return tuple(
        np.tile(np.repeat(axis, math.prod(sizes[a + 1 :])), math.prod(sizes[:a]))
        for a, axis in enumerate(axes)
    )


def values_text(shape: tuple[int, ...], gather: Gather, limit: int) -> str:
    """At most `limit` characters. Fewer values are shown until it fits; nothing is cut off."""
    if 0 in shape:
        return "[" * (shape.index(0) + 1) + "]" * (shape.index(0) + 1)
    most = [_VECTOR] if len(shape) == 1 else [*[_OUTER] * len(shape), _ROWS, _COLUMNS][2:]
    shown = list(map(min, shape, most))
    while True:
        if math.prod(shown) <= _MAX_CELLS:
            axes = list(map(_ends, shape, shown))
            cells = _cells(gather(grid_index(axes)))
            width = max(map(len, cells))
            text = _nest(iter(cell.rjust(width) for cell in cells), shape, shown, 0)
            if len(text) <= limit:
                return text
        outermost = next((axis for axis, count in enumerate(shown) if count > 1), None)
        if outermost is None:
            return f"[{_GAP}]"
        shown[outermost] //= 2


def _ends(size: int, count: int) -> Array:
    return np.concatenate([np.arange((count + 1) // 2), np.arange(size - count // 2, size)])


def _nest(cells: Iterator[str], shape: tuple[int, ...], shown: list[int], axis: int) -> str:
    if axis == len(shape):
        return next(cells)
    parts = [_nest(cells, shape, shown, axis + 1) for _ in range(shown[axis])]
    if shown[axis] < shape[axis]:
        parts.insert((shown[axis] + 1) // 2, _GAP)
    indent = " " * (axis + 1)
    if axis < len(shape) - 1:
        breaks = "\n" if axis == len(shape) - 2 else "\n\n"
        return "[" + f",{breaks}{indent}".join(parts) + "]"
    if len(shape) > 1 or len(parts) <= _COLUMNS + 1:
        return "[" + ", ".join(parts) + "]"
    lines: list[list[str]] = [[]]
    for part in parts:
        if len(lines[-1]) == _COLUMNS or _GAP in (part, *lines[-1]):
            lines.append([])
        lines[-1].append(part)
    return "[" + f",\n{indent}".join(", ".join(line) for line in lines if line) + "]"


def _cells(values: Array) -> list[str]:
    hidden = getattr(values, "mask", np.zeros(len(values), bool))
    values = np.asarray(values)
    if not is_numeric(values.dtype):
        cells = [_describe(value) for value in values]
    elif (values := widened(values)).dtype.kind == "c":
        parts = zip(values.real.astype(float).tolist(), values.imag.astype(float), strict=True)
        cells = [_complex(real, float(imaginary)) for real, imaginary in parts]
    elif values.dtype.kind == "f":
        cells = _floats(values.astype(float).tolist())
    else:
        cells = list(map(str, values.tolist()))
    return ["--" if masked else cell for cell, masked in zip(cells, hidden, strict=True)]


def _floats(values: list[float]) -> list[str]:
    """One notation for all, in which the smallest shows as well as the largest."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    if max(sizes) < 1e9 and all(size.is_integer() for size in sizes):
        style = "#.0f"
    elif max(sizes) >= 1e6 or min(sizes) < 1e-4 or max(sizes) / min(sizes) > 1e6:
        # Values that are close beside their size get the digits that tell them apart.
        closeness = max(sizes) / ((max(sizes) - min(sizes)) or max(sizes))
        style = f".{min(16, 3 + int(math.log10(closeness)))}e"
    else:
        style = f".{max(4, 1 - math.floor(math.log10(min(sizes))))}f"
    return [format(v, style) if math.isfinite(v) else format_number(v) for v in values]


def _complex(real: float, imaginary: float) -> str:
    second = format_number(imaginary)
    return f"{format_number(real)}{'' if second.startswith('-') else '+'}{second}j"


def _describe(value: Any) -> str:
    if isinstance(value, str | bytes):
        start = value[:_MAX_STRING]
        text = repr(str(start) if isinstance(start, str) else bytes(start))
        text += _GAP if len(value) > _MAX_STRING else ""
    elif value is None or isinstance(value, float | complex | np.generic):
        text = str(value)[: _MAX_STRING * 2]
    elif isinstance(value, int) and value.bit_length() <= 128:
        text = str(value)
    else:
        # Its own repr could be slow, huge or have side effects.
        text = f"<{type(value).__name__[:_MAX_STRING]}>"
    # Brackets inside a value would unbalance ours.
    return text.translate(_NO_BRACKETS)
