"""Summarising rows. All their curves are worked on together, so that many cost no more than one."""

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.grouping import combinations, sorting
from dash_ext.records.tables import owner
from dash_ext.store.summaries import thinning
from dash_ext.store.summaries.moving_sums import WEIGHTS, sums_at
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch, extended
from dash_ext.store.summaries.summary import (
    BUCKET,
    CURVE,
    CURVE_COLUMNS,
    POINT,
    CurveSummary,
    Detail,
)


class SortedRows:
    """At least one row of one attempt of one worker, a curve after the other."""

    def __init__(self, rows: pa.RecordBatch, table: str) -> None:
        by, latest = CURVE_COLUMNS[table]
        self._owner = owner(rows)
        numbers, self.keys = combinations(rows, by)
        arrays = [columns.to_numpy(rows[name]) for name in ("step", "time")]
        arrays.append(columns.to_numpy(rows["value"], null=np.nan))
        self.counts, lasts = np.array([len(rows)]), [len(rows) - 1]
        if numbers is not None:
            order, self.counts = sorting(numbers, len(self.keys))
            arrays = [array.take(order) for array in arrays]
            lasts = order[self.counts.cumsum() - 1].tolist()
        self._steps, self._times, self._values = arrays
        self._starts = self.counts.cumsum() - self.counts
        self._finite = np.isfinite(self._values)
        self._is_sound = bool(self._finite.all())
        self._latest = [tuple(rows[name][row].as_py() for name in latest) for row in lasts]

    def summary(self, buckets: tuple[Array, Array] | None = None) -> CurveSummary:
        """With detail if given each curve's count before these rows, and its buckets' width."""
        starts, values, curves = self._starts, self._values, np.zeros(len(self.keys), CURVE)
        curves["count"] = curves["finite"] = self.counts
        if not self._is_sound:
            curves["finite"] = np.add.reduceat(self._finite, starts)
        for name, array in (("_step", self._steps), ("_time", self._times), ("", values)):
            curves[f"min{name}"] = np.fmin.reduceat(array, starts)
            curves[f"max{name}"] = np.fmax.reduceat(array, starts)
        curves["first"], curves["last"] = values[starts], values[starts + self.counts - 1]
        with np.errstate(all="ignore"):
            detail = self._detail(*buckets) if buckets else None
            self._add_sums(curves, detail.points if detail else np.zeros(0, POINT))
        return CurveSummary(
            *self._owner, self.keys, self._latest, self._broken(curves), curves, detail
        )

    def _broken(self, curves: Array) -> list[NonFiniteStretch | None]:
        broken: list[NonFiniteStretch | None] = [None] * len(curves)
        for number in np.flatnonzero(curves["finite"] < self.counts).tolist():
            own = slice(self._starts[number], self._starts[number] + self.counts[number])
            broken[number] = extended(None, 0.0, self._steps[own], self._values[own])
        return broken

    def _detail(self, before: Array, widths: Array) -> Detail:
        lacking = before % widths
        counts = -(-(lacking + self.counts) // widths)
        owners = np.arange(len(counts)).repeat(counts)
        numbers = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        starts = self._starts[owners] + np.maximum(0, numbers * widths[owners] - lacking[owners])
        keep = thinning.extremes(self._values, starts)
        keep[self._starts] = keep[self._starts + self.counts - 1] = True
        if widths.min() <= 2:
            keep |= (widths <= 2).repeat(self.counts)
        buckets = self._totals(starts)
        buckets["curve"] = owners
        return Detail(self._points(keep.nonzero()[0]), buckets)

    def _totals(self, starts: Array) -> Array:
        buckets, finite = np.zeros(len(starts), BUCKET), self._finite
        buckets["count"] = buckets["finite"] = np.diff(starts, append=len(finite))
        parts = {"steps": self._steps.astype(float), "values": self._values}
        if not self._is_sound:
            others = {f"other_{name}": np.where(finite, 0, one) for name, one in parts.items()}
            parts = {name: np.where(finite, one, 0) for name, one in parts.items()}
            parts |= {"finite": finite, **others}
        for name, one in (*parts.items(), ("squares", np.square(parts["values"]))):
            buckets[name] = np.add.reduceat(one, starts)
        return buckets

    def _points(self, rows: Array) -> Array:
        points = np.zeros(len(rows), POINT)
        points["curve"] = self._starts.searchsorted(rows, "right") - 1
        firsts = self._starts[points["curve"]]
        points["place"] = rows - firsts
        if not self._is_sound:
            broken = np.flatnonzero(~self._finite)
            points["skipped"] = broken.searchsorted(rows, "right") - broken.searchsorted(firsts)
        for name, array in (("step", self._steps), ("time", self._times), ("value", self._values)):
            points[name] = array[rows]
        return points

    def _add_sums(self, curves: Array, points: Array) -> None:
        owners = np.concatenate([np.arange(len(curves)), points["curve"]])
        places = np.concatenate([curves["finite"] - 1, points["place"] - points["skipped"]])
        sums, known = np.zeros((len(places), len(WEIGHTS))), places >= 0
        if known.any():
            values = self._values if self._is_sound else self._values[self._finite]
            earlier = np.zeros((len(curves), len(WEIGHTS)))
            sums[known] = sums_at(values, curves["finite"], earlier, owners[known], places[known])
        curves["sums"], points["sums"] = sums[: len(curves)], sums[len(curves) :]
