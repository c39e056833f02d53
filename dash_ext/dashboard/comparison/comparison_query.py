"""A closer look at one chart of a comparison: a range of it, or another horizontal axis.

Like `curve_query`, it reads each session's rows in and near its range.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from dash_ext.aggregates.curves import points_by_curve
from dash_ext.aggregates.envelope import Envelope
from dash_ext.aggregates.frames import NarrowedArray
from dash_ext.dashboard.comparison.compared_session import ComparedSession
from dash_ext.dashboard.comparison.spread import Spread, StepBins, spread
from dash_ext.dashboard.curve_query import AxisQuery, MetricAxis, read_resumes
from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.metric_names import EPOCH, meaning
from dash_ext.store.files.layout import MAIN_WORKER
from dash_ext.store.read.kept_metrics import KeptMetrics
from dash_ext.store.summaries.summary import CurveSummary

# Runs are averaged on a grid of integers. An axis that is no step is scaled to this many bits.
_GRID_BITS = 44

# From steps and times, the places on the horizontal axis. NaN is no place.
_Placing = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class ComparisonQuery(AxisQuery):
    """`low` and `high` are steps, seconds since each session began, or values of `against`."""

    # Like `against`, the title of one of the comparison's charts.
    metric: str
    # `config` or `tag` asks for the groups' means instead of the sessions' curves.
    grouping: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grouping not in ("", "config", "tag"):
            raise ValueError("the grouping must be config or tag")


class ComparedPoints(TypedDict):
    count: int
    step: Array
    value: Array
    smooth: list[NarrowedArray]


class CloserPoints(ComparedPoints):
    # Each point's place on the axis, or NaN, and how many points have none.
    x: Array
    unmatched: int


class ComparisonAnswer(TypedDict):
    """An entry for each session, and with a grouping one for each group."""

    curves: list[CloserPoints | None]
    spreads: list[Spread | None]


def elapsed(session: ComparedSession, times: Array) -> Array:
    """Seconds since the session began, and NaN for a row without a time."""
    start = session.info.created
    if start is None:
        return np.full(len(times), np.nan)
    return np.where(times > 0, np.maximum(0, times - start) / 1e6, np.nan)


class CloserCurve:
    """One session's curve within the query's range. Make it while the comparison is locked."""

    def __init__(
        self, session: ComparedSession, name: str, against: str | None, query: ComparisonQuery
    ) -> None:
        self._session, self._name, self._against, self._query = session, name, against, query
        self._worker = session.curves[name].worker
        self._workers = [session.curves[one].worker for one in (name, against) if one]
        own = session.curves[name].envelope.points()
        if against:
            places = session.curves[against].envelope.points()["value"]
        else:
            places = elapsed(session, own["time"]) if query.axis == "time" else own["step"]
        # About how far from zero its places go.
        self.reach = float(np.abs(places[np.isfinite(places)]).max(initial=0))
        self.bins = StepBins()

    def _placing(self) -> _Placing:
        session, query = self._session, self._query
        if query.axis == "time":
            return lambda steps, times: elapsed(session, times)
        if self._against:
            resumes = read_resumes(session.archive, self._workers)
            axis = MetricAxis(session.archive, resumes, self._against, self._workers)
            return lambda steps, times: axis.at((self._worker, None), steps)
        is_epoch = session.steps_are_epochs and meaning(query.against).quantity == EPOCH
        if query.axis == "step" or is_epoch:
            return lambda steps, times: steps
        return lambda steps, times: np.full(len(steps), np.nan)

    def _own(self, summary: CurveSummary) -> CurveSummary:
        return summary.named([self._name] * (summary.worker == self._worker))

    def _is_outside(self, summary: CurveSummary) -> bool:
        if self._query.axis == "time":
            return self._query.is_beside(self._own(summary), partial(elapsed, self._session))
        return self._query.is_beside(self._own(summary))

    def read(self, exponent: int) -> CloserPoints:
        """Its points. For a grouping `bins` is filled instead, with places times 2**exponent."""
        query, place = self._query, self._placing()
        metrics = KeptMetrics(self._session.archive, [self._worker, MAIN_WORKER])
        envelope, unmatched = Envelope(smoothed=True), 0
        metrics.rewound()
        for piece in metrics.read_curves(needs_detail=False, accepts=self._is_outside):
            if isinstance(piece, CurveSummary):
                for curve in self._own(piece):
                    envelope.pass_over(curve)
                continue
            batch = columns.keep(piece, "name", [self._name])
            for worker, _, steps, times, values in points_by_curve(batch) if len(batch) else ():
                if worker != self._worker:
                    continue
                x = place(steps, times)
                unmatched += int(np.isnan(x).sum())
                shown = query.within(x)
                if not query.grouping:
                    envelope.extend(steps, times, values, shown)
                elif len(shown):
                    grid = np.ldexp(x[shown], exponent).round() if exponent else x[shown]
                    self.bins.extend(grid.astype(np.int64), values[shown])
        points = envelope.sent()
        return {
            "count": envelope.count,
            "unmatched": unmatched,
            "x": place(points["step"], points["time"]),
            "step": points["step"],
            "value": points["value"],
            "smooth": points["smooth"] if envelope.count else [],
        }


def answer(
    curves: Sequence[CloserCurve | None], groups: Sequence[list[int]], query: ComparisonQuery
) -> ComparisonAnswer:
    reach = max((one.reach for one in curves if one), default=0)
    exponent = 0 if query.axis == "step" else _GRID_BITS - math.frexp(reach)[1]
    points = [one.read(exponent) if one else None for one in curves]

    def of_group(members: list[int]) -> Spread | None:
        runs = [one.bins for n in members if (one := curves[n]) and len(one.bins.numbers)]
        if not runs:
            return None
        found = spread(runs)
        width = math.ldexp(found["width"], -exponent) if found["width"] > 1 else 0
        return {**found, "step": np.ldexp(found["step"], -exponent), "width": width}

    return {"curves": points, "spreads": list(map(of_group, groups))}
