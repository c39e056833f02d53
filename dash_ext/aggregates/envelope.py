"""Downsampling that keeps every spike, in bounded memory, as points arrive."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from dash_ext.aggregates.frames import NarrowedArray
from dash_ext.aggregates.smoothing import Smoother
from dash_ext.records.columns import Array
from dash_ext.store.summaries.moving_sums import WEIGHTS
from dash_ext.store.summaries.summary import SummarisedCurve
from dash_ext.store.summaries.thinning import BUCKETS, extremes, run_starts, stride


class Points(TypedDict):
    """Every point of a curve or, if there are fewer than `count`, each stretch's extremes."""

    count: int
    nonfinite: int
    # Of all finite values. The points that are kept are extremes, and would not give it.
    mean: float | None
    step: Array
    time: Array
    value: Array
    # Of a smoothed curve: for each of WEIGHTS, the average of the full curve at these points.
    smooth: list[NarrowedArray]


class Envelope:
    """Keeps each bucket's minimum, maximum and first non-finite value, and the curve's two ends.

    Buckets are runs of points in arrival order, and double in width as the curve grows. The
    result depends only on the points, never on how they were split between calls.
    """

    def __init__(self, *, smoothed: bool = False) -> None:
        # May be lowered at any time, to another power of two.
        self.buckets = BUCKETS
        self.count = 0
        self.nonfinite = 0
        self._sum = 0.0
        self._thinned_to = BUCKETS
        self._smoother = Smoother() if smoothed else None
        # A row each for arrival number, step, time and value, and one for each moving average.
        self._points = np.empty((4 + smoothed * len(WEIGHTS), 0))

    def extend(self, steps: Array, times: Array, values: Array, shown: Array | None = None) -> None:
        """With `shown`, the points at other positions only enter the moving averages."""
        all_finite = np.isfinite(values)
        own, finite = (values, all_finite) if shown is None else (values[shown], all_finite[shown])
        broken = len(own) - int(np.count_nonzero(finite))
        with np.errstate(over="ignore", invalid="ignore"):
            total = float((own[finite] if broken else own).sum())
        width = stride(self.count + len(own), self.buckets)
        (keep,) = _run_extremes(self.count, own[None], finite[None] if broken else None, width)
        keep = keep[_firsts(keep)]
        at = keep if shown is None else shown[keep]
        rows = [self.count + keep, steps[at], times[at], values[at]]
        if self._smoother:
            rows.extend(self._smoother.extend(values, all_finite, at))
        self._take_in(rows, len(own), broken, total)

    @staticmethod
    def extend_together(
        envelopes: Sequence["Envelope"], steps: Array, times: Array, values: Array
    ) -> None:
        """`extend` for curves of one count and one setting, each with a row of finite values.

        Short curves cost a fraction of what they do one at a time.
        """
        first, length = envelopes[0].count, values.shape[1]
        keep = _run_extremes(first, values, None, stride(first + length, envelopes[0].buckets))
        flat = keep + np.arange(len(values))[:, None] * length
        rows = [first + keep, steps.take(flat), times.take(flat), values.take(flat)]
        if smoothers := [one._smoother for one in envelopes if one._smoother]:
            rows.extend(Smoother.extend_together(smoothers, values, keep).transpose(1, 0, 2))
        with np.errstate(over="ignore", invalid="ignore"):
            totals = values.sum(axis=1).tolist()
        distinct = _firsts(keep)
        points = np.array([row[distinct] for row in rows])
        ends = distinct.sum(axis=1).cumsum().tolist()
        for one, start, end, total in zip(envelopes, [0, *ends], ends, totals, strict=False):
            one._take_in(points[:, start:end], length, 0, total)

    def take(self, curve: SummarisedCurve) -> None:
        """`extend`, from a summary with detail."""
        points, count, finite = curve.points, int(curve.whole["count"]), int(curve.whole["finite"])
        rows = [self.count + points["place"], points["step"], points["time"], points["value"]]
        if self._smoother:
            counts = points["place"] + 1 - points["skipped"]
            averages = self._smoother.averages_ahead(counts, points["sums"])
            rows.extend(np.where(np.isfinite(points["value"]), averages, np.nan))
        self.pass_over(curve)
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(curve.buckets["values"].sum())
        self._take_in(rows, count, count - finite, total, is_thinned=False)

    def pass_over(self, curve: SummarisedCurve) -> None:
        """Its points only enter the moving averages."""
        if self._smoother:
            self._smoother.advance(int(curve.whole["finite"]), curve.whole["sums"])

    def _take_in(
        self, points: Any, count: int, broken: int, total: float, *, is_thinned: bool = True
    ) -> None:
        needs_thinning = self.count or broken or not is_thinned
        self.count += count
        self.nonfinite += broken
        self._sum += total
        self._points = np.concatenate([self._points, points], axis=1)
        if needs_thinning:
            self._points = self._thinned(self._points, self.buckets)
        self._thinned_to = self.buckets

    def points(self, buckets: int = BUCKETS) -> Points:
        kept = self._points if buckets >= self._thinned_to else self._thinned(self._points, buckets)
        finite = self.count - self.nonfinite
        mean = self._sum / finite if finite and math.isfinite(self._sum) else None
        return Points(
            count=self.count,
            nonfinite=self.nonfinite,
            mean=mean,
            step=kept[1],
            time=kept[2],
            value=kept[3],
            smooth=list(kept[4:]),
        )

    def sent(self, buckets: int = BUCKETS) -> Points:
        """`points`, with the averages in as few bytes as a chart allows."""
        points = self.points(buckets)
        if self._smoother and self.count:
            points["smooth"] = narrowed(points["smooth"], points["value"])
        return points

    def _thinned(self, points: Array, buckets: int) -> Array:
        width = stride(self.count, buckets)
        if width <= 2:
            return points
        keep = extremes(points[3], run_starts(points[0].astype(np.int64) // width))
        keep[0] = keep[-1] = True
        return points[:, keep]


def narrowed(averages: list[Array], values: Array) -> list[Array]:
    """Single precision, at half the size, where no chart could show the difference."""
    with np.errstate(over="ignore", under="ignore"):
        sizes = np.abs(values)
        low, high = np.fmin.reduce(sizes), np.fmax.reduce(sizes)
        fits = 1e-30 < low < 0.99 * high and high < 1e30
    return [one.astype(np.float32) for one in averages] if fits else averages


def _firsts(positions: Array) -> Array:
    """Which of the positions differ from the one before them in their row."""
    firsts = np.ones(positions.shape, bool)
    firsts[..., 1:] = positions[..., 1:] != positions[..., :-1]
    return firsts


def _run_extremes(first: int, values: Array, finite: Array | None, width: int) -> Array:
    """`extremes` of consecutive points, several times faster: whole buckets are a matrix.

    Each curve has a row, in `values` and in the result, where a position may be repeated.
    """
    curves, length = values.shape
    # A bucket of two would keep both points anyway.
    if width <= 2 or not length:
        return np.tile(np.arange(length), (curves, 1))
    head = min(length, -first % width)
    tail = head + (length - head) // width * width
    lows = values if finite is None else np.where(finite, values, np.inf)
    highs = values if finite is None else np.where(finite, values, -np.inf)
    keep = [np.tile([0, length - 1], (curves, 1))]
    for start, end in ((0, head), (head, tail), (tail, length)):
        if start < end:
            size = min(width, end - start)
            starts, shape = np.arange(start, end, size), (curves, -1, size)
            keep.append(starts + lows[:, start:end].reshape(shape).argmin(axis=2))
            keep.append(starts + highs[:, start:end].reshape(shape).argmax(axis=2))
            if finite is not None:
                keep.append(starts + finite[:, start:end].reshape(shape).argmin(axis=2))
    return np.sort(np.concatenate(keep, axis=1))
