"""Each metric across all of a session's workers, in memory that does not grow with the steps."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.ranks.gathered_metrics import GatheredMetrics
from dash_ext.store.summaries.doubling_bins import DoublingBins, doublings
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch, extended, followed_by
from dash_ext.store.summaries.summary import CurveSummary, SummarisedCurve
from dash_ext.store.summaries.thinning import run_starts

# Stretches of steps for each metric: so many over all its workers, within these bounds for each.
_ALL_BINS, _FEWEST_BINS, _MOST_BINS = 1 << 13, 64, 512
MAX_NAMES = 256


class WorkerBins:
    """One metric's sums, with a row for each worker and a column for each stretch of steps."""

    def __init__(self) -> None:
        # The number of values, and the sums of their steps and of the values themselves.
        self._bins = DoublingBins(3, 0)
        self.latest: Array = np.zeros(0)
        self.latest_steps: Array = np.zeros(0, np.int64)
        # The least and the greatest value of the rows that it was extended by.
        self.extremes: Array = np.full(2, np.nan)
        # By the worker's number.
        self.breaks: dict[int, NonFiniteStretch] = {}

    def _cover(self, worker: int, low: int, high: int, all_workers: int, shift: int = 0) -> None:
        bins, most = self._bins, min(_MOST_BINS, max(_FEWEST_BINS, _ALL_BINS // all_workers))
        bins.cover(low, high, most, shift)
        if (new := worker + 1 - len(self.latest)) > 0:
            bins.totals = np.pad(bins.totals, ((0, 0), (0, new), (0, 0)))
            self.latest = np.append(self.latest, np.full(new, np.nan))
            self.latest_steps = np.pad(self.latest_steps, (0, new))

    def take(self, worker: int, curve: SummarisedCurve, all_workers: int) -> None:
        """`extend`, from a summary with detail."""
        bins, whole, points = self._bins, curve.whole, curve.points
        self._cover(worker, int(whole["min_step"]), int(whole["max_step"]), all_workers)
        steps, totals = curve.by_step()
        with np.errstate(over="ignore", invalid="ignore"):
            np.add.at(bins.totals[:, worker].T, (steps >> bins.shift) - bins.numbers[0], totals.T)
        known = self.breaks.get(worker), self.latest.item(worker)
        if found := followed_by(*known, curve.broken, points["value"][0]):
            self.breaks[worker] = found
        self.latest[worker], self.latest_steps[worker] = points["value"][-1], points["step"][-1]

    def of_first_worker(self, most: int) -> tuple[int, int, Array]:
        """The bins' shift, the first one's number, and their totals."""
        shift = self._bins.shift + doublings(self._bins.numbers, most)
        numbers, totals = self._bins.widened(shift)
        return shift, numbers.item(0), totals[:, 0]

    def take_bins(
        self, workers: Array, shift: int, first: int, totals: Sequence[Array], all_workers: int
    ) -> None:
        """As `of_first_worker` gives them. Each total has a row for each worker, or one for all."""
        bins, numbers = self._bins, first + np.arange(totals[0].shape[-1])
        low, high = first << shift, numbers.item(-1) << shift
        self._cover(all_workers - 1, low, high, all_workers, shift)
        numbers = (numbers >> (bins.shift - shift)) - bins.numbers[0]
        starts, own = run_starts(numbers), slice(numbers[0], numbers[-1] + 1)
        with np.errstate(over="ignore", invalid="ignore"):
            for held, more in zip(bins.totals, totals, strict=True):
                is_fine = len(starts) == len(numbers)
                held[workers, own] += more if is_fine else np.add.reduceat(more, starts, axis=-1)

    def extend(self, workers: Array, steps: Array, values: Array, all_workers: int) -> None:
        bins = self._bins
        self._cover(int(workers.max()), int(steps.min()), int(steps.max()), all_workers)
        # A call has the rows of a few neighbours among many workers.
        top = int(workers.min())
        cells = (workers - top) * len(bins.numbers) + ((steps >> bins.shift) - bins.numbers[0])
        with np.errstate(over="ignore", invalid="ignore"):
            for sums, weights in zip(self._bins.totals, (None, steps, values), strict=True):
                added = np.bincount(cells, weights)
                sums[top:].reshape(-1)[: len(added)] += added
        low, high = self.extremes
        self.extremes[:] = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
        ends = np.flatnonzero(np.append(workers[1:] != workers[:-1], True))
        if np.isfinite(values).all():
            self.latest[workers[ends]] = values[ends]
        else:
            self._note_breaks(ends, workers, steps, values)
        self.latest_steps[workers[ends]] = steps[ends]

    def _note_breaks(self, ends: Array, workers: Array, steps: Array, values: Array) -> None:
        for start, end in pairwise([0, *(ends + 1).tolist()]):
            worker, own = workers.item(start), slice(start, end)
            known, last = self.breaks.get(worker), self.latest.item(worker)
            if found := extended(known, last, steps[own], values[own]):
                self.breaks[worker] = found
            self.latest[worker] = values[end - 1]

    def count(self, worker: int) -> int:
        return int(self._bins.totals[0, worker].sum())

    def means(self, most: int = _MOST_BINS) -> tuple[Array, Array, Array, int]:
        """Of the stretches that have values: their mean steps, each worker's mean and whether it
        has one there, and their width.
        """
        shift = self._bins.shift + doublings(self._bins.numbers, most)
        _, sums = self._bins.widened(shift)
        filled = sums[0].any(axis=0)
        counts, steps, values = sums if filled.all() else sums[:, :, filled]
        with np.errstate(all="ignore"):
            at = steps.sum(axis=0) / counts.sum(axis=0)
            return at, values / counts, counts > 0, 1 << shift

    @property
    def logged(self) -> Array:
        """The numbers of the workers that have a value."""
        return np.flatnonzero(self._bins.totals[0].any(axis=1))


class WorkerProgress(NamedTuple):
    """The step and time of a worker's first and latest value, in its latest attempt."""

    attempt: int
    first: tuple[int, int]
    last: tuple[int, int]


class WorkerCurves:
    def __init__(self, sharing: int = 0) -> None:
        # At least so many workers share the bins.
        self._sharing = sharing
        self.numbers: dict[str, int] = {}
        self.spans: dict[str, WorkerProgress] = {}
        self._names: dict[str, int] = {}
        self._grids: list[WorkerBins] = []

    def add(self, rows: GatheredMetrics) -> None:
        numbers = [self.numbers.setdefault(worker, len(self.numbers)) for worker, _ in rows.owners]
        own = [self._names.setdefault(name, len(self._names)) for name in rows.names]
        bounds = pairwise(accumulate(rows.sizes, initial=0))
        for (worker, attempt), (start, end) in zip(rows.owners, bounds, strict=True):
            first, last = ((rows.steps.item(at), rows.times.item(at)) for at in (start, end - 1))
            self._note_progress(worker, attempt, first, last)
        names = np.array(own)[rows.codes]
        rest = np.repeat(numbers, rows.sizes), rows.steps, rows.values
        order = np.argsort(np.minimum(names, MAX_NAMES).astype(np.uint16), kind="stable")
        ends = np.bincount(names)[:MAX_NAMES].cumsum().tolist()
        self._grids += [WorkerBins() for _ in range(len(ends) - len(self._grids))]
        for grid, start, end in zip(self._grids, [0, *ends], ends, strict=False):
            if start < end:
                workers, steps, values = (array[order[start:end]] for array in rest)
                grid.extend(workers, steps, values, max(self._sharing, len(self.numbers)))

    def take(self, summary: CurveSummary) -> None:
        number = self.numbers.setdefault(summary.worker, len(self.numbers))
        curves = list(summary)
        first = curves[0].points[0]
        last = max((one.points[-1] for one in reversed(curves)), key=lambda one: one["time"])
        ends = ((int(one["step"]), int(one["time"])) for one in (first, last))
        self._note_progress(summary.worker, summary.attempt, *ends)
        for curve in curves:
            if grid := self.grid_to_fill(curve.key[0] or ""):
                grid.take(number, curve, len(self.numbers))

    def grid_to_fill(self, name: str) -> WorkerBins | None:
        if self._names.setdefault(name, len(self._names)) == len(self._grids) < MAX_NAMES:
            self._grids.append(WorkerBins())
        return self.grid(name)

    def _note_progress(
        self, worker: str, attempt: int, first: tuple[int, int], last: tuple[int, int]
    ) -> None:
        span = self.spans.get(worker)
        first = span.first if span and span.attempt == attempt else first
        self.spans[worker] = WorkerProgress(attempt, first, last)

    def grid(self, name: str) -> WorkerBins | None:
        number = self._names.get(name, MAX_NAMES)
        return self._grids[number] if number < len(self._grids) else None

    def grids(self) -> dict[str, WorkerBins]:
        return dict(zip(self._names, self._grids, strict=False))

    @property
    def left_out(self) -> int:
        return max(0, len(self._names) - MAX_NAMES)
