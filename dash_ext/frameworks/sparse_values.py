"""Reading a sparse tensor without making it dense."""

import math

import numpy as np

from dash_ext.frameworks import totals
from dash_ext.frameworks.protocol import UnreadableError, Values
from dash_ext.records.columns import Array


class SparseValues:
    """`coordinates` has a row for each sparse axis, sorted and without repeats.

    The first axis of `stored` follows its columns; any further axes are dense.
    """

    def __init__(self, shape: tuple[int, ...], coordinates: Array, stored: Values) -> None:
        if math.prod(shape) >= 2**63:
            raise UnreadableError("it has more positions than a 64-bit index can tell apart")
        self.shape = shape
        self._stored = stored
        self._axes = len(coordinates)
        self._positions = self._ravel(tuple(coordinates))

    def _ravel(self, index: tuple[Array, ...]) -> Array:
        return np.asarray(np.ravel_multi_index(index[: self._axes], self.shape[: self._axes]))

    def totals(self) -> totals.Totals:
        stored = self._stored.totals()
        if stored.first_nonfinite is not None:
            block = math.prod(self.shape[self._axes :])
            entry, within = divmod(stored.first_nonfinite, block)
            stored = stored.found_at(int(self._positions[entry]) * block + within)
        return stored.merge(totals.zeros(math.prod(self.shape) - math.prod(self._stored.shape)))

    def gather(self, index: tuple[Array, ...]) -> Array:
        wanted = self._ravel(index)
        entries = np.searchsorted(self._positions, wanted)
        present = entries < len(self._positions)
        present[present] = self._positions[entries[present]] == wanted[present]
        found = self._stored.gather(tuple(a[present] for a in (entries, *index[self._axes :])))
        values = np.zeros(len(wanted), found.dtype)
        values[present] = found
        return values

    def dense(self) -> Array:
        raise UnreadableError("a sparse tensor is never made dense; pass its dense form")
