"""Debiased exponential moving averages over every point of a curve, as the points arrive."""

import numpy as np

from dash_ext.records.columns import Array

# The share of the average that outlasts each new point. They are fixed so that all of them can be
# sent with the points: a busy kernel or an exported page could not be asked for another.
WEIGHTS = (0.6, 0.9, 0.99, 0.999)

_WEIGHTS = np.array(WEIGHTS)
_BLOCK = 32
_AGES = np.arange(_BLOCK)[:, None] - np.arange(_BLOCK)
# [i, j, level]: what a block's point j adds to the average at its point i. Each row's sum is under
# 1, so no finite values can overflow.
_SHARES = (_AGES >= 0)[..., None] * (1 - _WEIGHTS) * _WEIGHTS ** np.abs(_AGES)[..., None]
_ALL_SHARES = _SHARES.transpose(1, 0, 2).reshape(_BLOCK, -1)
_LEFT = _WEIGHTS ** np.arange(1, _BLOCK + 1)[:, None]
# After this many points the bias is less than a double can tell.
_BIASED = 40_000
_DEBIAS = 1 - _WEIGHTS ** np.arange(_BIASED + 1)[:, None]

# BLAS gives a larger product to several threads, which then spin on cores that training needs.
_MOST_MULTIPLICATIONS = 1 << 17


def _product(rows: Array, matrix: Array) -> Array:
    each = _MOST_MULTIPLICATIONS // matrix.size
    return np.concatenate([rows[at : at + each] @ matrix for at in range(0, len(rows), each)])


class Smoother:
    """NaN and Inf are passed over: they have no average, and do not enter the later ones."""

    def __init__(self) -> None:
        self._count = 0
        self._sums = np.zeros(len(WEIGHTS))

    def extend(self, values: Array, finite: Array, wanted: Array) -> Array:
        """Take in all `values`. The result has a row a weight, and a column a `wanted` position."""
        averages = np.full((len(wanted), len(WEIGHTS)), np.nan)
        known = finite[wanted]
        places = wanted[known]
        if not finite.all():
            values, places = values[finite], np.cumsum(finite)[places] - 1
        if len(values):
            with np.errstate(over="ignore", under="ignore"):
                sums = self._sums_at(values, np.append(places, len(values) - 1))
                averages[known] = sums[:-1] / _DEBIAS[np.minimum(self._count + places + 1, _BIASED)]
            self._sums = sums[-1]
            self._count += len(values)
        return averages.T

    def _sums_at(self, values: Array, places: Array) -> Array:
        """One matrix product gives each block's own sum, so only blocks need to be chained."""
        if short := -len(values) % _BLOCK:
            values = np.concatenate([values, np.zeros(short)])
        blocks = values.reshape(-1, _BLOCK)
        before = np.concatenate([self._sums[:, None], _product(blocks, _SHARES[-1])[:-1].T], axis=1)
        before = np.ascontiguousarray(before)
        reach, left = 1, _LEFT[-1][:, None]
        while reach < len(blocks):
            before[:, reach:] += left * before[:, :-reach]
            reach, left = reach * 2, left * left
        block, offset = np.divmod(places, _BLOCK)
        if len(places) > len(blocks):
            own = _product(blocks, _ALL_SHARES).reshape(-1, len(WEIGHTS))[places]
        else:
            own = (blocks[block][:, None] @ _SHARES[offset])[:, 0]
        sums: Array = own + _LEFT[offset] * before.T[block]
        return sums
