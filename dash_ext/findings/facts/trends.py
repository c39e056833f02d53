"""The course of the metrics that rules look at, as means over equal stretches."""

import math

import numpy as np
import pyarrow as pa

from dash_ext.aggregates.curves import points_by_curve
from dash_ext.records import automatic, columns
from dash_ext.records.columns import Array
from dash_ext.records.metric_names import LOSS, meaning
from dash_ext.store.files.layout import rank_of
from dash_ext.store.summaries.doubling_bins import DoublingBins
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch, extended, followed_by
from dash_ext.store.summaries.summary import CurveSummary, SummarisedCurve
from dash_ext.store.summaries.thinning import RULES_BUCKETS

_MAX_TRENDS, _MAX_FURTHER_WORKERS = 64, 8
_CLEAR_FALL = 0.3
# A reward has changed if by this many standard errors, over at least so many values.
_STANDARD_ERRORS, _FEWEST_REWARDS = 2, 6


class Trend:
    """The result depends only on the points, never on how they were split between calls."""

    def __init__(self) -> None:
        self.count = 0
        self.first = self.last = math.nan
        self.first_step = self.last_step = 0
        self.broken: NonFiniteStretch | None = None
        # For each stretch: its finite points' number, and the sums of their steps, values, squares.
        self._sums = DoublingBins(4)
        self._lows = DoublingBins(combine=np.minimum, empty=np.inf)

    @property
    def nonfinite(self) -> int:
        return self.broken.nonfinite if self.broken else 0

    def extend(self, steps: Array, values: Array) -> None:
        self.broken = extended(self.broken, self.last, steps, values)
        if not self.count:
            self.first, self.first_step = float(values[0]), int(steps[0])
        self.last, self.last_step = float(values[-1]), int(steps[-1])
        with np.errstate(all="ignore"):
            self._take_in(steps, values)

    def _take_in(self, steps: Array, values: Array) -> None:
        """Stretches are of points in their order of arrival, since steps may go back."""
        first, finite = self.count, np.isfinite(values)
        self.count += len(values)
        for bins in (self._sums, self._lows):
            bins.cover(0, self.count - 1, RULES_BUCKETS)
        place = first >> self._sums.shift
        starts = np.maximum(0, (self._sums.numbers[place:] << self._sums.shift) - first)
        counts, lows = np.diff(starts, append=len(values)), values
        if not finite.all():
            counts, lows = np.add.reduceat(finite, starts), np.where(finite, values, np.inf)
            steps, values = np.where(finite, steps, 0), np.where(finite, values, 0)
        sums = [np.add.reduceat(one, starts) for one in (steps.astype(float), values, values**2)]
        self._sums.totals[:, place:] += [counts, *sums]
        held = self._lows.totals[place:]
        np.minimum(held, np.minimum.reduceat(lows, starts), out=held)

    def take(self, curve: SummarisedCurve) -> None:
        """`extend`, from a summary with detail."""
        points, buckets, first = curve.points, curve.buckets, self.count
        self.broken = followed_by(self.broken, self.last, curve.broken, points["value"][0])
        if not self.count:
            self.first, self.first_step = points["value"].item(0), points["step"].item(0)
        self.last, self.last_step = points["value"].item(-1), points["step"].item(-1)
        self.count += int(curve.whole["count"])
        for bins in (self._sums, self._lows):
            bins.cover(0, self.count - 1, RULES_BUCKETS)
        middles = (buckets["count"].cumsum() - buckets["count"] / 2).astype(np.int64)
        places, size = (first + middles) >> self._sums.shift, len(self._sums.numbers)
        summed = ("finite", "steps", "values", "squares")
        finite = points[np.isfinite(points["value"])]
        with np.errstate(all="ignore"):
            self._sums.totals += [np.bincount(places, buckets[name], size) for name in summed]
        np.minimum.at(
            self._lows.totals, (first + finite["place"]) >> self._lows.shift, finite["value"]
        )

    def lowest(self, start: float) -> float:
        """Of the points from this share of the curve on."""
        lows = self._lows.totals
        return float(lows[int(start * len(lows)) :].min(initial=math.inf))

    def stretches(self, most: int) -> tuple[Array, Array, Array]:
        """The mean step, the mean and its standard error of up to `most` stretches."""
        sums = self._sums.totals[:, self._sums.totals[0] > 0]
        if not sums.shape[1]:
            return np.zeros(0), np.zeros(0), np.zeros(0)
        starts = np.unique(np.linspace(0, sums.shape[1], most, endpoint=False).astype(int))
        with np.errstate(all="ignore"):
            count, steps, values, squares = np.add.reduceat(sums, starts, axis=1)
            means = values / count
            variances = np.maximum(0, squares / count - means * means)
            return steps / count, means, np.sqrt(variances / np.maximum(1, count - 1))

    def mean(self, start: float = 0, end: float = 1) -> float:
        """Of the points between these shares of the curve."""
        sums, size = self._sums.totals, len(self._sums.numbers)
        count, _, total, _ = sums[:, int(start * size) : math.ceil(end * size)].sum(axis=1)
        return float(total / count) if count else math.nan


class Trends:
    """Each name's, from the lead worker that logged it."""

    def __init__(self) -> None:
        self.by_name: dict[str, Trend] = {}
        self.workers: dict[str, str] = {}
        # By worker, of those that log the same names and are not ranks of one job.
        self.further: dict[str, Trends] = {}

    def training_loss(self) -> tuple[str, Trend] | None:
        """None where several models have one: adversaries' losses are not meant to fall."""
        if any(name.startswith(f"{automatic.LOSS}/") for name in self.by_name):
            return None
        losses = [name for name in self.by_name if meaning(name).is_training(LOSS)]
        own = [name for name in losses if not meaning(name).is_automatic]
        names = [name for name in (*own, automatic.LOSS) if name in self.by_name]
        # The user's own, unless it has far fewer points.
        name = max(
            names, key=lambda n: self.by_name[n].count * (2 if n in own else 1), default=None
        )
        return None if name is None else (name, self.by_name[name])

    def rewards(self) -> list[Trend]:
        return [trend for name, trend in self.by_name.items() if meaning(name).is_reward]

    def reward_has_risen(self) -> bool:
        for trend in self.rewards():
            _, means, errors = trend.stretches(min(8, max(2, trend.count // 4)))
            if trend.count >= _FEWEST_REWARDS and len(means) > 1:
                # It may dip while the agent explores.
                low = int(means[: len(means) // 2].argmin())
                gain = means[-1] - means[low]
                noise = _STANDARD_ERRORS * math.hypot(errors[low], errors[-1])
                if gain > max(noise, _CLEAR_FALL * (means.max() - means[low])):
                    return True
        return False

    def is_learning(self) -> bool:
        """Whether the loss has clearly fallen, or a reward risen. What looks odd then works."""
        if self.reward_has_risen():
            return True
        loss = self.training_loss()
        if loss is None:
            return False
        start, end = max(loss[1].first, loss[1].mean(0, 0.05)), loss[1].mean(0.75)
        best_start = min(loss[1].first, loss[1].mean(0, 0.05))
        return end < start - _CLEAR_FALL * abs(start) and end < best_start

    def add(self, batch: pa.RecordBatch) -> None:
        _, names = columns.codes(batch["name"])
        wanted = [name for name in names if name and meaning(name).is_followed]
        if not wanted:
            return
        if len(wanted) < len(names) - 1 or batch["name"].null_count:
            batch = columns.keep(batch, "name", wanted)
        if not len(batch):
            return
        for worker, name, steps, _, values in points_by_curve(batch):
            if trend := self._trend(worker, name):
                trend.extend(steps, values)

    def take(self, summary: CurveSummary) -> None:
        wanted = {name for (name,) in summary.keys if name and meaning(name).is_followed}
        for curve in summary.named(wanted):
            if trend := self._trend(summary.worker, str(curve.key[0])):
                trend.take(curve)

    def _trend(self, worker: str, name: str) -> Trend | None:
        if self.workers.get(name, worker) != worker:
            has_room = worker in self.further or len(self.further) < _MAX_FURTHER_WORKERS
            if rank_of(worker) is not None or not has_room:
                return None
            return self.further.setdefault(worker, Trends())._trend(worker, name)
        if name not in self.by_name and len(self.by_name) < _MAX_TRENDS:
            self.by_name[name], self.workers[name] = Trend(), worker
        return self.by_name.get(name)
