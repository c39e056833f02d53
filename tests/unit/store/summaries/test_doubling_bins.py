"""Bins that widen as they fill."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dash_ext.store.summaries.doubling_bins import DoublingBins

CALLS = st.lists(st.lists(st.integers(0, 5000), min_size=1, max_size=20), min_size=1, max_size=6)


@given(CALLS, st.integers(2, 16))
def test_covering_keeps_every_count_in_the_narrowest_bins_that_span_them(calls, most):
    bins, every = DoublingBins(), np.concatenate(calls)
    for call in map(np.array, calls):
        bins.cover(int(call.min()), int(call.max()), most)
        np.add.at(bins.totals, (call >> bins.shift) - bins.numbers[0], 1)
    assert bins.shift == next(s for s in range(20) if np.ptp(every >> s) < most)
    assert bins.totals.tolist() == np.bincount((every >> bins.shift) - bins.numbers[0]).tolist()


@given(CALLS, st.integers(2, 16))
def test_inserting_counts_only_the_bins_that_hold_something(calls, most):
    bins, every = DoublingBins(), np.concatenate(calls)
    for call in calls:
        bins.insert(np.array(call), np.ones(len(call)), most)
    assert bins.shift == next(s for s in range(20) if len(set(every >> s)) <= most)
    numbers, counts = np.unique(every >> bins.shift, return_counts=True)
    assert (bins.numbers.tolist(), bins.totals.tolist()) == (numbers.tolist(), counts.tolist())
