"""Sound, as WAV with 16 bits a sample."""

import io
import wave
from typing import Any

import numpy as np

from dash_ext.media.base import CopiedArray, CopiedMedia, check_caption, check_numbers
from dash_ext.records.columns import Array
from dash_ext.records.media import WAV, MediaItem
from dash_ext.records.units import format_number

_FULL_SCALE = 32767
_MOST_CHANNELS = 8
# What browsers play.
_LOWEST_RATE, _HIGHEST_RATE = 3_000, 768_000


class Audio(CopiedMedia):
    """A clip for `log`. It keeps a copy, so `x` may change afterwards.

    `x` has samples from -1 to 1, or 16-bit integers, with any channels first or last. A louder
    clip is turned down, and says so. `rate` is in samples a second.
    """

    def __init__(self, x: Any, rate: float = 16_000, caption: object = None) -> None:
        if isinstance(rate, bool) or not isinstance(rate, int | float | np.number):
            raise TypeError(f"rate must be a number of samples a second, not {rate!r}")
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise ValueError(f"rate must be from {_LOWEST_RATE:,} to {_HIGHEST_RATE:,}, not {rate}")
        self._rate, self._caption = round(rate), check_caption(caption)
        self._array = CopiedArray(x, "the clip", 2)
        check_numbers(self._array, "a clip")
        axes = [length for length in self._array.shape if length > 1]
        if len(axes) > 2 or (len(axes) == 2 and min(axes) > _MOST_CHANNELS):
            raise ValueError(
                f"a clip cannot have the shape {self._array.shape}: it has samples, and perhaps up "
                f"to {_MOST_CHANNELS} channels. For a batch, log a list of clips"
            )
        self.size, self.held = self._array.size, self._array.held

    def has_arrived(self) -> bool:
        return self._array.has_arrived()

    def encode(self) -> list[MediaItem]:
        values = np.atleast_2d(self._array.values().squeeze())
        samples, note = _as_samples(values.T if len(values) < values.shape[1] else values)
        file = io.BytesIO()
        with wave.open(file, "wb") as clip:
            clip.setparams((samples.shape[1], 2, self._rate, len(samples), "NONE", ""))
            clip.writeframes(samples.tobytes())
        return [MediaItem(WAV, file.getvalue(), self._caption, note)]


def _as_samples(values: Array) -> tuple[Array, str | None]:
    if values.dtype == np.int16:
        return values, None
    if values.dtype == np.uint8:
        return (values.astype(np.int16) - 128) << 8, None
    notes, finite = [], np.isfinite(values)
    values = np.where(finite, values, 0).astype(float)
    if (peak := float(np.abs(values).max())) > 1:
        notes.append(f"Rescaled: its peak was {format_number(peak)}")
    if not finite.all():
        notes.append(f"NaN or Inf in {(~finite).sum():,} samples, which are silent")
    return (values / max(peak, 1) * _FULL_SCALE).round().astype(np.int16), "; ".join(notes) or None
