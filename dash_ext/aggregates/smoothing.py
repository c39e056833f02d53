"""Debiased exponential moving averages over every point of a curve, as the points arrive."""

from collections.abc import Sequence

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.summaries.moving_sums import WEIGHTS, left_after, sums_at

# After this many points the bias is less than a double can tell.
_BIASED = 40_000
_DEBIAS = 1 - np.array(WEIGHTS) ** np.arange(_BIASED + 1)[:, None]


class Smoother:
    """NaN and Inf are skipped: they have no average, and do not enter the later ones."""

    def __init__(self) -> None:
        self._count = 0
        self._sums = np.zeros(len(WEIGHTS))

    def extend(self, values: Array, finite: Array, wanted: Array) -> Array:
        """Take in all `values`. The result has a row a weight, and a column a `wanted` position."""
        averages = np.full((len(WEIGHTS), len(wanted)), np.nan)
        known = finite[wanted]
        places = wanted[known]
        if not finite.all():
            values, places = values[finite], np.cumsum(finite)[places] - 1
        if len(values):
            averages[:, known] = Smoother.extend_together([self], values[None], places[None])[0]
        return averages

    @staticmethod
    def extend_together(smoothers: Sequence["Smoother"], values: Array, wanted: Array) -> Array:
        """`extend` for several curves, each with a row of finite `values` and one of `wanted`."""
        curves, length = values.shape
        counts = np.array([[one._count] for one in smoothers])
        earlier = np.array([one._sums for one in smoothers])
        places = np.concatenate([wanted, np.full_like(counts, length - 1)], axis=1)
        owners = np.arange(curves).repeat(places.shape[1])
        with np.errstate(over="ignore", under="ignore"):
            sums = sums_at(values.ravel(), np.full(curves, length), earlier, owners, places.ravel())
            sums = sums.reshape(curves, -1, len(WEIGHTS))
            debias = _DEBIAS.take(np.minimum(counts + wanted + 1, _BIASED), axis=0)
            averages: Array = sums[:, :-1] / debias
        for one, last in zip(smoothers, sums[:, -1].copy(), strict=True):
            one._sums = last
            one._count += length
        return averages.transpose(0, 2, 1)

    def averages_ahead(self, counts: Array, sums: Array) -> Array:
        """After so many more finite values, which by themselves give these sums. A row a weight."""
        with np.errstate(all="ignore"):
            debias = _DEBIAS.take(np.minimum(self._count + counts, _BIASED), axis=0)
            averages: Array = (sums + left_after(counts) * self._sums) / debias
        return averages.T

    def advance(self, count: int, sums: Array) -> None:
        """Take in so many finite values, which by themselves give these sums."""
        with np.errstate(all="ignore"):
            self._sums = sums + left_after(np.array(count)) * self._sums
        self._count += count
