"""A closer look at a few curves: a range of them, or their values against another metric.

A query reads the rows in and near its range, and summaries of the others for the moving averages.
It keeps only an envelope of each curve, so an answer is no larger than the part that it refines.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from dash_ext.aggregates.curves import Curves, Series, Window
from dash_ext.dashboard.metrics import MetricCurves, split
from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.grouping import Key, groups
from dash_ext.store.files.layout import MAIN_WORKER
from dash_ext.store.read.archive import Archive, WorkerFilter
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.summaries.summary import CurveSummary

AXES = ("step", "time", "metric")
MAX_NAMES = 64
# A metric that is the horizontal axis is held whole while the query runs, at 16 bytes a point.
MAX_AXIS_POINTS = 1 << 24

# A worker, and the attempt whose abandoned tail this is or None.
_Branch = tuple[str, int | None]


@dataclass(frozen=True, kw_only=True)
class AxisQuery:
    """A horizontal axis, and the range of it that is wanted."""

    axis: str = "step"
    against: str = ""
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if self.axis not in AXES:
            raise ValueError(f"the axis must be one of {', '.join(AXES)}")
        if (self.axis == "metric") != bool(self.against):
            raise ValueError("`against` names the metric when the axis is one, and only then")
        if not self.low <= self.high:
            raise ValueError("`low` and `high` must be numbers, and `low` not the greater")

    def within(self, x: Array) -> Array:
        return np.flatnonzero((x >= self.low) & (x <= self.high))

    def is_beside(
        self, summary: CurveSummary, place: Callable[[Array], Array] = np.asarray
    ) -> bool:
        """Whether no row is needed. One that `place` has no place for is, to be counted."""
        if self.axis == "metric":
            return not summary
        lows, highs = (place(summary.curves[f"{end}_{self.axis}"]) for end in ("min", "max"))
        return bool(np.isfinite(lows).all() and ((highs < self.low) | (lows > self.high)).all())


@dataclass(frozen=True)
class CurveQuery(AxisQuery):
    """`low` and `high` are steps, microseconds since 1970, or values of the metric `against`."""

    names: tuple[str, ...]
    # With this, the names are of that device's readings rather than of metrics.
    device: str = ""
    # Whose curves are wanted, if not everyone's.
    workers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < len(self.names) <= MAX_NAMES:
            raise ValueError(f"ask for 1 to {MAX_NAMES} names, not {len(self.names):,}")
        super().__post_init__()
        if self.device and self.axis != "time":
            raise ValueError("a device's readings have only time as an axis")


class CurveAnswer(TypedDict):
    series: list[Series]
    abandoned: list[Series]


def answer(archive: Archive, query: CurveQuery) -> CurveAnswer:
    if query.device:
        readings = Curves(("name",), window=lambda _, steps, times: query.within(times))
        for piece in _named(archive, "resources", query.names, query.workers, query.is_beside):
            if isinstance(piece, CurveSummary):
                readings.take(piece.only(np.array([k[0] == query.device for k in piece.keys])))
            elif len(own := columns.keep(piece, "device", [query.device])):
                readings.add(own)
        return {"series": readings.series(), "abandoned": []}

    resumes = read_resumes(archive, query.workers)
    axis = MetricAxis(archive, resumes, query.against, query.workers) if query.against else None
    unmatched: Counter[Key] = Counter()

    def window(tail: int | None) -> Window:
        def shown(key: Key, steps: Array, times: Array) -> Array:
            if axis is None:
                return query.within(steps if query.axis == "step" else times)
            x = axis.at((key[0], tail), steps)
            unmatched[(*key, tail)] += int(np.isnan(x).sum())
            return query.within(x)

        return shown

    def accepts(summary: CurveSummary) -> bool:
        return resumes.leaves_whole(summary) and query.is_beside(summary)

    curves = MetricCurves(window)
    for piece in _named(archive, "metrics", query.names, query.workers, accepts):
        if isinstance(piece, CurveSummary):
            for tail, own in zip((None, piece.attempt), resumes.split(piece), strict=True):
                curves.of(tail).take(own)
        else:
            for tail, rows in split(resumes, piece):
                curves.of(tail).add(rows)
    found = CurveAnswer(series=curves.standing.series(), abandoned=curves.abandoned())
    if axis:
        for one in (*found["series"], *found["abandoned"]):
            worker, tail = one["worker"], one.get("attempt")
            one["x"] = axis.at((worker, tail), one["step"])
            one["unmatched"] = unmatched[worker, one["name"], tail]
    return found


def read_resumes(archive: Archive, workers: Sequence[str]) -> Resumes:
    # A forked child goes with the main worker's.
    resumes, view = Resumes(), WorkerFilter.of(workers and [*workers, MAIN_WORKER])
    for events in filter(len, archive.cursor("events", view).read()):
        resumes.add_batch(events)
    return resumes


def _named(
    archive: Archive,
    table: str,
    names: Sequence[str],
    workers: Sequence[str],
    accepts: Callable[[CurveSummary], bool],
) -> Iterator[CurveSummary | pa.RecordBatch]:
    """Those curves' rows, but for those whose summary it `accepts`."""
    use = SummaryUse(needs_detail=False, accepts=lambda one: accepts(one.named(names)))
    for piece in filter(len, archive.cursor(table, WorkerFilter.of(workers)).read_curves(use)):
        own = (
            piece.named(names)
            if isinstance(piece, CurveSummary)
            else columns.keep(piece, "name", names)
        )
        if len(own):
            yield own


class MetricAxis:
    """A metric's value at each step. Of several at one step, the last counts."""

    def __init__(
        self, archive: Archive, resumes: Resumes, name: str, workers: Sequence[str]
    ) -> None:
        held: dict[_Branch, tuple[bytearray, bytearray]] = defaultdict(
            lambda: (bytearray(), bytearray())
        )
        count = 0
        for batch in _named(archive, "metrics", [name], workers, lambda own: not own):
            count += len(batch)
            if count > MAX_AXIS_POINTS:
                raise ValueError(f"a metric of over {MAX_AXIS_POINTS:,} points cannot be an axis")
            for tail, rows in split(resumes, batch):
                pair = columns.to_numpy(rows["step"]), columns.to_numpy(rows["value"], np.nan)
                for (worker,), own in groups(rows, ("worker_id",)):
                    for store, column in zip(held[worker, tail], pair, strict=True):
                        store.extend(column[own].tobytes())
        if not count:
            raise ValueError(f"no metric {name[:200]!r} was recorded")
        self._points: dict[_Branch, tuple[Array, Array]] = {}
        for branch, stores in held.items():
            steps, values = np.frombuffer(stores[0], np.int64), np.frombuffer(stores[1])
            if (steps[1:] < steps[:-1]).any():
                values[:] = values[np.argsort(steps, kind="stable")]
                steps.sort()
            self._points[branch] = steps, values

    def at(self, branch: _Branch, steps: Array) -> Array:
        """NaN at a step where that worker has no finite value."""
        if branch not in self._points or not len(steps):
            return np.full(len(steps), np.nan)
        known, values = self._points[branch]
        wanted = steps.astype(np.int64)
        # Searching only the stretch that matters keeps the search in the processor's cache.
        start = int(known.searchsorted(wanted.min()))
        end = int(known.searchsorted(wanted.max(), "right"))
        places = np.maximum(0, start + known[start:end].searchsorted(wanted, "right") - 1)
        found = values[places]
        return np.where((known[places] == wanted) & np.isfinite(found), found, np.nan)
