"""Sorting a batch's rows by the strings in some of its columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array

Key = tuple[Any, ...]


def combinations(batch: pa.RecordBatch, by: tuple[str, ...]) -> tuple[Array | None, list[Key]]:
    """Each combination of strings, the earliest first, and its number for each row if several."""
    coded = [columns.codes(batch[name]) for name in by]
    varied = [(codes, labels) for codes, labels in coded if codes.min() != codes.max()]
    if not varied:
        return None, [tuple(labels[codes[0]] for codes, labels in coded)]
    keys = varied[0][0].astype(np.intp)
    for codes, labels in varied[1:]:
        keys = np.unique(keys * len(labels) + codes, return_inverse=True)[1]
    firsts = np.full(keys.max() + 1, len(keys))
    np.minimum.at(firsts, keys, np.arange(len(keys)))
    rows = np.sort(firsts[firsts < len(keys)])
    firsts[keys[rows]] = np.arange(len(rows))
    strings = [[labels[code] for code in codes[rows].tolist()] for codes, labels in coded]
    return firsts[keys], list(zip(*strings, strict=True))


def sorting(numbers: Array, count: int) -> tuple[Array, Array]:
    """The rows by their numbers, which are below `count`, and how many have each."""
    # NumPy sorts keys of up to 16 bits in linear time.
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.bincount(numbers, minlength=count)


def rows_of_each(numbers: Array, count: int) -> list[Array]:
    order, counts = sorting(numbers, count)
    ends = counts.cumsum().tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def groups(batch: pa.RecordBatch, by: tuple[str, ...]) -> Iterator[tuple[Key, Array]]:
    """Each combination of strings with its rows, in the order in which they first appear."""
    numbers, keys = combinations(batch, by)
    rows = [np.arange(len(batch))] if numbers is None else rows_of_each(numbers, len(keys))
    return zip(keys, rows, strict=True)
