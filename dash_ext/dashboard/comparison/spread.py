"""The mean and spread of several runs' curves, from every value and in bounded memory."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.summaries.doubling_bins import DoublingBins, doublings
from dash_ext.store.summaries.summary import SummarisedCurve

# About one for each pixel of a wide chart.
BINS = 1024


class Spread(TypedDict):
    # Or places on the axis that a query named.
    step: Array
    mean: Array
    # NaN where there is only one run.
    deviation: Array
    # How many runs each point is the mean of.
    runs: Array
    # The stretch of the axis that each run was averaged over first.
    width: float


class StepBins(DoublingBins):
    """One run's count of values, and the sums of their steps and of the values themselves."""

    def __init__(self) -> None:
        super().__init__(3)

    def extend(self, steps: Array, values: Array) -> None:
        self.insert(steps, np.stack([np.ones(len(steps)), steps, values]), BINS)

    def take(self, curve: SummarisedCurve) -> None:
        """`extend`, from a summary with detail."""
        (steps, totals), counts = curve.by_step(), curve.buckets["count"]
        if counts.max() > 1 < len(counts):
            # No bin can be narrower than a bucket. The median is proof against a jump.
            pace = np.median(np.abs(np.diff(totals[1] / counts)) * 2 / (counts[1:] + counts[:-1]))
            shift = max(self.shift, round(pace * counts.max()).bit_length() - 1)
            self.numbers, self.totals = self.widened(shift)
            self.shift = shift
        self.insert(steps, totals, BINS)

    def means(self, shift: int) -> tuple[Array, Array, Array]:
        """The stretches of a width no less than ours, with each one's mean step and mean value."""
        bins, (counts, steps, values) = self.widened(shift)
        return bins, steps / counts, values / counts


def spread(runs: Sequence[StepBins], most: int = BINS) -> Spread:
    """The runs' mean and sample standard deviation at each step that any of them logged.

    Between two of its own points a run is interpolated; before its first and after its last it is
    left out, which `runs` counts. NaN and Inf stay in the mean, so a diverged seed is never hidden.
    """
    shift = max(run.shift for run in runs)
    shift += doublings(np.unique(np.concatenate([run.means(shift)[0] for run in runs])), most)
    curves = [run.means(shift) for run in runs]
    all_bins, all_steps, _ = map(np.concatenate, zip(*curves, strict=True))
    grid, places = np.unique(all_bins, return_inverse=True)
    steps = np.bincount(places, all_steps) / np.bincount(places)
    present = np.stack([(bins[0] <= grid) & (grid <= bins[-1]) for bins, _, _ in curves])
    count = present.sum(axis=0)
    with np.errstate(all="ignore"):
        values = np.stack([np.interp(steps, own, means) for _, own, means in curves])
        mean = values.sum(axis=0, where=present) / count
        deviation = np.sqrt(np.square(values - mean).sum(axis=0, where=present) / (count - 1))
    return {"step": steps, "mean": mean, "deviation": deviation, "runs": count, "width": 1 << shift}
