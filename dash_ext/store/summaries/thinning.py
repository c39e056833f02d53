"""Which points of a long curve are kept, in summaries and in charts alike."""

import numpy as np

from dash_ext.records.columns import Array

# About one for each pixel of a wide chart. A power of two, so that coarser buckets nest.
BUCKETS = 1024
# Shared by all of a table's curves, which keeps them to a few megabytes however many there are.
_ALL_BUCKETS, _FEWEST_BUCKETS = 1 << 16, 16
MOST_SHARING = _ALL_BUCKETS // _FEWEST_BUCKETS
# However many curves there are, the rules see their own in this many.
RULES_BUCKETS = 128


def buckets_of_each(curves: int) -> int:
    share = max(_FEWEST_BUCKETS, _ALL_BUCKETS // max(1, curves))
    return min(BUCKETS, 1 << (share.bit_length() - 1))


def stride(count: int, most: int) -> int:
    """A power of two, so that what a longer run keeps is part of what a shorter one kept."""
    return 1 << (max(0, count - 1) // most).bit_length()


def run_starts(*keys: Array) -> Array:
    """Where any of the keys differs from the one before it."""
    opens = np.zeros(len(keys[0]), bool)
    opens[:1] = True
    for key in keys:
        opens[1:] |= key[1:] != key[:-1]
    return opens.nonzero()[0]


def extremes(values: Array, starts: Array) -> Array:
    """Flags the first least, the first greatest and the first non-finite value of each bucket."""
    finite, sizes = np.isfinite(values), np.diff(starts, append=len(values))
    known = values if finite.all() else np.where(finite, values, np.nan)
    marks = [known == f.reduceat(known, starts).repeat(sizes) for f in (np.fmin, np.fmax)]
    keep = np.zeros(len(values), bool)
    for mark in (*marks, ~finite):
        found = mark.nonzero()[0]
        # A bucket that has none is given a later bucket's.
        firsts = found.searchsorted(starts)
        keep[found[firsts[firsts < len(found)]]] = True
    return keep
