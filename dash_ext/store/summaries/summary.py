"""What stands for a run of one worker's rows. It does not depend on the rows before them."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.summaries.moving_sums import WEIGHTS
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch

# By table: the columns that name a curve, and those of which its latest value is kept.
CURVE_COLUMNS = {
    "metrics": (("name",), ()),
    "resources": (("device", "name"), ("unit", "source", "reason")),
}
Strings = tuple[str | None, ...]

_SUMS = ("sums", "<f8", len(WEIGHTS))
CURVE = np.dtype(
    [
        *((name, "<i8") for name in ("count", "finite")),
        *((name, "<i8") for name in ("min_step", "max_step", "min_time", "max_time")),
        *((name, "<f8") for name in ("first", "last", "min", "max")),
        _SUMS,
    ]
)
# So many of its curve's points come before it, and so many up to it are not finite.
POINT = np.dtype(
    [
        *((name, "<i8") for name in ("curve", "place", "skipped", "step", "time")),
        ("value", "<f8"),
        _SUMS,
    ]
)
# Those called other are of the points that are not finite.
TOTALS = ("count", "finite", "steps", "values", "squares", "other_steps", "other_values")
BUCKET = np.dtype([("curve", "<i8"), *((name, "<f8") for name in TOTALS)])


class Detail(NamedTuple):
    """By curve and then in order: the points that a chart keeps, and totals of all the points."""

    points: Array
    buckets: Array


class SummarisedCurve(NamedTuple):
    key: Strings
    latest: Strings
    whole: Any
    broken: NonFiniteStretch | None
    points: Array
    buckets: Array

    def by_step(self) -> tuple[Array, Array]:
        """Each bucket's mean step; and rows of its count, and its sums of steps and of values."""
        own = self.buckets
        with np.errstate(all="ignore"):
            sums = own["steps"] + own["other_steps"], own["values"] + own["other_values"]
            steps = np.floor(sums[0] / own["count"]).astype(np.int64)
        steps = steps.clip(self.whole["min_step"], self.whole["max_step"])
        return steps, np.stack([own["count"], *sums])


_NO_DETAIL = Detail(np.zeros(0, POINT), np.zeros(0, BUCKET))


@dataclass(frozen=True)
class CurveSummary:
    worker: str
    attempt: int
    # These four have an entry for each curve, in the order in which the curves first appear.
    keys: list[Strings]
    latest: list[Strings]
    broken: list[NonFiniteStretch | None]
    curves: Array
    detail: Detail | None = None

    def __len__(self) -> int:
        """The rows that it stands for."""
        return int(self.curves["count"].sum())

    def __iter__(self) -> Iterator[SummarisedCurve]:
        numbers = np.arange(1, len(self.keys))
        own = (np.split(a, a["curve"].searchsorted(numbers)) for a in self.detail or _NO_DETAIL)
        return map(SummarisedCurve, self.keys, self.latest, self.curves, self.broken, *own)

    def has_rising_steps(self) -> bool:
        """As far as its points show. Otherwise a bucket's mean step says nothing of its values."""
        points = (self.detail or _NO_DETAIL).points
        is_thinned = (np.diff(points["place"]) > 1) & (np.diff(points["curve"]) == 0)
        return not (is_thinned & (points["step"][1:] < points["step"][:-1])).any()

    def only(self, wanted: Array) -> "CurveSummary":
        """`wanted` has a flag for each curve."""
        if wanted.all():
            return self
        chosen, numbers = wanted.nonzero()[0].tolist(), wanted.cumsum() - 1
        parts = [part[wanted[part["curve"]]] for part in self.detail or ()]
        for part in parts:
            part["curve"] = numbers[part["curve"]]
        return replace(
            self,
            keys=[self.keys[n] for n in chosen],
            latest=[self.latest[n] for n in chosen],
            broken=[self.broken[n] for n in chosen],
            curves=self.curves[wanted],
            detail=Detail(*parts) if parts else None,
        )

    def named(self, names: Container[str]) -> "CurveSummary":
        return self.only(np.array([key[-1] in names for key in self.keys], bool))
