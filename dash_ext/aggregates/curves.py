"""Metrics and resource readings as curves of bounded size."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import pyarrow as pa
from typing_extensions import NotRequired

from dash_ext.aggregates.envelope import Envelope, Points
from dash_ext.aggregates.frames import Part
from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.grouping import Key, combinations, groups, rows_of_each
from dash_ext.store.files.layout import worker_order
from dash_ext.store.summaries.summary import CurveSummary
from dash_ext.store.summaries.thinning import buckets_of_each

# Extending a curve has a fixed cost, so rows wait until each has this many, or all have that many.
_WAITING_EACH, _WAITING_ROWS = 1 << 17, 1 << 20
# Curves that grow in step are extended together, in matrices that fit a processor's cache.
_MATRIX_ROWS = 1 << 16

# From a curve's key and the steps and times of some of its points, the positions to show.
Window = Callable[[Key, Array, Array], Array]


class Series(Points):
    worker: str
    name: str
    # Of a tail that a resume abandoned: the attempt that recorded it.
    attempt: NotRequired[int]
    # Against another metric: its value at each point, and how many points had none.
    x: NotRequired[Array]
    unmatched: NotRequired[int]


def lead_worker_first(series: list[Series]) -> list[Series]:
    """Views show the first series' worker, and ranks arrive in any order."""
    return sorted(series, key=lambda one: worker_order(one["worker"]))


def points_by_curve(batch: pa.RecordBatch) -> Iterator[tuple[str, str, Array, Array, Array]]:
    """Each curve's worker, name, steps, times and values."""
    steps, times = (columns.to_numpy(batch[name]) for name in ("step", "time"))
    values = columns.to_numpy(batch["value"], null=np.nan)
    for (worker, name), rows in groups(batch, ("worker_id", "name")):
        own = slice(None) if len(rows) == len(batch) else rows
        yield worker, name, steps[own], times[own], values[own]


class Curves:
    """A table of values as one bounded curve for each combination of the columns `by`."""

    def __init__(
        self,
        by: tuple[str, ...],
        latest: tuple[str, ...] = (),
        *,
        smoothed: bool = False,
        window: Window | None = None,
    ) -> None:
        self._by = ("worker_id", *by)
        # Columns of which only each curve's newest value is kept.
        self._latest = latest
        self._smoothed, self._window = smoothed, window
        self._numbers: dict[Key, int] = {}
        self._curves: list[tuple[Key, Envelope, dict[str, Any]]] = []
        # For each batch: its rows' curves (a number if they share one), steps, times and values.
        self._waiting: list[tuple[Any, Array, Array, Array]] = []
        self._waiting_rows = 0
        # Each curve as it was last described, with its count and buckets then.
        self._described: dict[Key, tuple[tuple[int, int], Points]] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        local, keys = combinations(batch, self._by)
        numbers = [self._number(key) for key in keys]
        for key, rows in groups(batch, self._by) if self._latest else ():
            newest = {name: batch[name][int(rows[-1])].as_py() for name in self._latest}
            self._curves[self._numbers[key]][2].update(newest)
        steps, times = (columns.to_numpy(batch[name]) for name in ("step", "time"))
        values = columns.to_numpy(batch["value"], null=np.nan)
        owners = numbers[0] if local is None else np.array(numbers, np.int32)[local]
        self._waiting.append((owners, steps, times, values))
        self._waiting_rows += len(batch)
        if self._waiting_rows >= min(_WAITING_ROWS, _WAITING_EACH * len(keys)):
            self._settle()

    def take(self, summary: CurveSummary) -> None:
        """With a window, none of its points may be within that."""
        self._settle()
        numbers = [self._number((summary.worker, *k[1 - len(self._by) :])) for k in summary.keys]
        for number, curve in zip(numbers, summary, strict=True):
            _, envelope, labels = self._curves[number]
            labels.update(zip(self._latest, curve.latest, strict=False))
            envelope.buckets = self._buckets()
            (envelope.pass_over if self._window else envelope.take)(curve)

    def _number(self, key: Key) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._curves)
            labels = dict(zip(("worker", *self._by[1:]), key, strict=True))
            self._curves.append((key, Envelope(smoothed=self._smoothed), labels))
        return self._numbers[key]

    def _settle(self) -> None:
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        if not waiting:
            return
        owners, *pieces = zip(*waiting, strict=True)
        arrays = [each[0] if len(each) == 1 else np.concatenate(each) for each in pieces]
        if all(isinstance(owner, int) for owner in owners) and len(set(owners)) == 1:
            self._extend(owners[0], *arrays)
            return
        numbers = np.concatenate([np.broadcast_to(one[0], len(one[1])) for one in waiting])
        in_step = defaultdict(list)
        for number, rows in enumerate(rows_of_each(numbers, len(self._curves))):
            if len(rows):
                in_step[self._curves[number][1].count, len(rows)].append((number, rows))
        for (_, length), curves in in_step.items():
            each = max(1, _MATRIX_ROWS // length)
            for start in range(0, len(curves), each):
                self._extend_together(curves[start : start + each], arrays)

    def _extend_together(self, curves: list[tuple[int, Array]], arrays: list[Array]) -> None:
        numbers, rows = zip(*curves, strict=True)
        matrix = np.array(rows)
        steps, times, values = (array.take(matrix) for array in arrays)
        if self._window or not np.isfinite(values).all():
            for one in zip(numbers, steps, times, values, strict=True):
                self._extend(*one)
            return
        envelopes, buckets = [self._curves[number][1] for number in numbers], self._buckets()
        for envelope in envelopes:
            envelope.buckets = buckets
        Envelope.extend_together(envelopes, steps, times, values)

    def _extend(self, number: int, steps: Array, times: Array, values: Array) -> None:
        key, envelope, _ = self._curves[number]
        shown = self._window(key, steps, times) if self._window else None
        envelope.buckets = self._buckets()
        envelope.extend(steps, times, values, shown)

    def _buckets(self) -> int:
        return buckets_of_each(len(self._curves))

    def newest(self, *key: str) -> float | None:
        """The last value of the lead worker's curve that has these strings, if it is known."""
        self._settle()
        for (_, *labels), envelope, _ in self._curves:
            if tuple(labels) == key:
                value = float(envelope.points()["value"][-1])
                return value if np.isfinite(value) else None
        return None

    def points(self, *key: str | None) -> Points | None:
        self._settle()
        return self._curves[self._numbers[key]][1].points() if key in self._numbers else None

    def longest(self) -> Envelope | None:
        self._settle()
        return max((e for _, e, _ in self._curves), key=lambda e: e.count, default=None)

    def series(self) -> list[Series]:
        """Each also has the columns `by` and `latest`."""
        self._settle()
        buckets = self._buckets()
        found = [{**labels, **self._points(key, e, buckets)} for key, e, labels in self._curves]
        return cast(list[Series], found)

    def part(self) -> Part:
        return {"series": self.series()}

    def _points(self, key: Key, envelope: Envelope, buckets: int) -> Points:
        state = envelope.count, buckets
        if key not in self._described or self._described[key][0] != state:
            self._described[key] = state, envelope.sent(buckets)
        return self._described[key][1]
