"""Totals over equal stretches of an axis, in memory that does not grow with the axis."""

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.summaries.thinning import run_starts


class DoublingBins:
    """Bins double in width whenever there would be too many.

    The bin with the number `n` holds the positions for which `position >> shift == n`, so the bins
    of different runs line up. `totals` has the given shape, and a last axis with an entry for each
    of `numbers`. Either `cover` makes bins for the caller to add to, or `insert` does both.
    """

    def __init__(self, *shape: int, combine: np.ufunc = np.add, empty: float = 0) -> None:
        self.shift = 0
        self.numbers: Array = np.empty(0, np.int64)
        self.totals: Array = np.empty((*shape, 0))
        self._combine, self._empty = combine, empty

    def cover(self, low: int, high: int, most: int, least_shift: int = 0) -> None:
        """Have a bin for every position from `low` to `high`, and no gaps between bins."""
        if len(self.numbers):
            low = min(low, self.numbers.item(0) << self.shift)
            high = max(high, self.numbers.item(-1) << self.shift)
        shift = max(self.shift, least_shift)
        while (high >> shift) - (low >> shift) >= most:
            shift += 1
        first, count = low >> shift, (high >> shift) - (low >> shift) + 1
        if (shift, count) != (self.shift, len(self.numbers)):
            held, totals = self.widened(shift)
            self.shift, self.numbers = shift, first + np.arange(count)
            self.totals = np.full((*totals.shape[:-1], count), self._empty, float)
            if len(held):
                self.totals[..., held[0] - first : held[-1] - first + 1] = totals

    def insert(self, positions: Array, totals: Array, most: int) -> None:
        """Only bins with a position in them are kept and counted, so a sparse curve stays exact."""
        numbers = np.concatenate([self.numbers, positions >> self.shift])
        totals = np.concatenate([self.totals, totals], axis=-1)
        if (numbers[1:] < numbers[:-1]).any():
            order = np.argsort(numbers, kind="stable")
            numbers, totals = numbers[order], totals[..., order]
        self.numbers, self.totals = self._merged(numbers, totals)
        shift = self.shift + doublings(self.numbers, most)
        self.numbers, self.totals = self.widened(shift)
        self.shift = shift

    def widened(self, shift: int) -> tuple[Array, Array]:
        """`numbers` and `totals` as they would be with that shift, which is at least ours."""
        if shift == self.shift or not len(self.numbers):
            return self.numbers, self.totals
        return self._merged(self.numbers >> (shift - self.shift), self.totals)

    def _merged(self, numbers: Array, totals: Array) -> tuple[Array, Array]:
        starts = run_starts(numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            return numbers[starts], self._combine.reduceat(totals, starts, axis=-1)


def doublings(numbers: Array, most: int) -> int:
    """How often bins with these ascending numbers have to double for at most `most` to be left."""
    count = 0
    while len(numbers) > most:
        numbers = numbers >> 1
        numbers, count = numbers[run_starts(numbers)], count + 1
    return count
