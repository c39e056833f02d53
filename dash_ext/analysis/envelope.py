"""Downsampling that keeps every spike, in bounded memory, as points arrive."""

import numpy as np

from dash_ext.records.columns import Array

# About one for each pixel of a wide chart. A power of two, so that coarser buckets nest.
BUCKETS = 1024


class Envelope:
    """Keeps each bucket's minimum, maximum and first non-finite value, and the curve's two ends.

    Buckets are runs of points in arrival order, and double in width as the curve grows. The
    result depends only on the points, never on how they were split between calls.
    """

    def __init__(self) -> None:
        self.count = 0
        self.nonfinite = 0
        self._sum = 0.0
        # A row each for arrival number, step, time and value.
        self._points = np.empty((4, 0))

    def extend(self, steps: Array, times: Array, values: Array) -> None:
        arrivals = np.arange(self.count, self.count + len(values))
        self.count += len(values)
        finite = np.isfinite(values)
        self.nonfinite += len(values) - int(np.count_nonzero(finite))
        with np.errstate(over="ignore", invalid="ignore"):
            self._sum += float(values.sum(where=finite))
        keep = _extremes(arrivals, values, _width(self.count, BUCKETS))
        new = np.stack([arrivals[keep], steps[keep], times[keep], values[keep]])
        self._points = self._thinned(np.concatenate([self._points, new], axis=1), BUCKETS)

    @property
    def mean(self) -> float | None:
        """Of all finite values. The points that are kept are extremes, and would not give it."""
        finite = self.count - self.nonfinite
        return self._sum / finite if finite and np.isfinite(self._sum) else None

    def points(self, buckets: int = BUCKETS) -> dict[str, Array]:
        _, step, time, value = self._thinned(self._points, buckets)
        return {"step": step, "time": time, "value": value}

    def _thinned(self, points: Array, buckets: int) -> Array:
        return points[:, _extremes(points[0], points[3], _width(self.count, buckets))]


def _width(count: int, buckets: int) -> int:
    return 1 << (max(0, count - 1) // buckets).bit_length()


def _extremes(arrivals: Array, values: Array, width: int) -> Array:
    """The positions to keep, in order."""
    # A bucket of two would keep both points anyway.
    if width <= 2 or not len(values):
        return np.arange(len(values))
    buckets = arrivals.astype(np.int64) >> (width.bit_length() - 1)
    starts = np.flatnonzero(np.diff(buckets, prepend=-1))
    sizes = np.diff(starts, append=len(values))
    finite = np.isfinite(values)
    numbers = np.where(finite, values, np.nan)
    marks = [numbers == np.repeat(f.reduceat(numbers, starts), sizes) for f in (np.fmin, np.fmax)]
    keep = [np.array([0, len(values) - 1])]
    for mark in (*marks, ~finite):
        found = np.flatnonzero(mark)
        keep.append(found[np.diff(buckets[found], prepend=-1) > 0])
    kept = np.sort(np.concatenate(keep))
    return kept[np.diff(kept, prepend=-1) > 0]
