"""From values of any range to the bytes of pictures."""

from collections.abc import Iterator

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.records.units import counted, format_number

# Undoing a normalisation leaves values this far outside 0 to 1, which rounding to bytes hides.
_SLACK = 0.5 / 255
# Whole numbers that stay below this are a mask's classes or a scan's few levels, and no bytes.
_DARKEST_BYTES = 32
# As in the dashboard's heat maps.
_NON_FINITE = (255, 43, 209, 255)


def as_bytes(batch: Array) -> Iterator[tuple[Array, str | None]]:
    """Each picture of a batch with its channels last, and a note. All share one scale."""
    low, high, note = _range(batch)
    for values in batch:
        pixels, notes = values, [note]
        if values.dtype != np.uint8:
            broken = ~np.isfinite(values)
            # Halved, because the whole width of a double does not fit in one.
            shares = (np.where(broken, low, values).astype(float) / 2 - low / 2) / (
                high / 2 - low / 2
            )
            pixels = (shares.clip(0, 1) * 255).round().astype(np.uint8)
            if broken.any():
                pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
                pixels[broken.any(axis=2)] = _NON_FINITE[: pixels.shape[2]]
                notes.append(
                    f"NaN or Inf in {counted(int(broken.any(axis=2).sum()), 'pixel')}, in pink"
                )
        grey = pixels.shape[2] == 1
        yield pixels[..., 0] if grey else pixels, "; ".join(filter(None, notes)) or None


def _range(batch: Array) -> tuple[float, float, str | None]:
    """The values that become black and white."""
    if batch.dtype == np.uint8:
        return 0, 255, None
    finite = np.isfinite(batch)
    known = batch if finite.all() else batch[finite]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    if low >= -_SLACK and high <= 1 + _SLACK:
        return 0, 1, None
    if low >= 0 and _DARKEST_BYTES <= high <= 255 and not (known % 1).any():
        return 0, 255, None
    if low == high:
        return min(0, low), max(0, high), f"Rescaled: every value is {format_number(low)}"
    return low, high, f"Rescaled: black is {format_number(low)}, white {format_number(high)}"
