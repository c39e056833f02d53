"""The parts that hold curves: metrics and resource readings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.analysis.envelope import BUCKETS, Envelope
from dash_ext.analysis.frames import Part
from dash_ext.records import columns
from dash_ext.records.columns import Array

# Shared by all the curves of a part, which keeps it near 3 MB however many there are.
_ALL_BUCKETS = 1 << 16
_FEWEST_BUCKETS = 16


def groups(batch: pa.RecordBatch, by: tuple[str, ...]) -> Iterator[tuple[tuple[Any, ...], Array]]:
    """Each combination of strings with its rows, in the order in which they first appear."""
    coded = [columns.codes(batch[name]) for name in by]
    keys = np.zeros(len(batch), np.int64)
    for codes, labels in coded:
        keys = keys * len(labels) + codes
    # NumPy sorts 16-bit keys in linear time.
    order = np.argsort(keys.astype(np.uint16) if keys.max() < 1 << 16 else keys, kind="stable")
    for rows in sorted(
        np.split(order, np.flatnonzero(np.diff(keys[order])) + 1), key=lambda r: r[0]
    ):
        yield tuple(labels[codes[rows[0]]] for codes, labels in coded), rows


class Curves:
    """A table of values as one bounded curve for each combination of the columns `by`."""

    def __init__(self, by: tuple[str, ...], latest: tuple[str, ...] = ()) -> None:
        self._by = ("worker_id", *by)
        # Columns of which only each curve's newest value is kept.
        self._latest = latest
        self._curves: dict[tuple[Any, ...], tuple[Envelope, Part]] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        steps, times = (columns.to_numpy(batch[name]) for name in ("step", "time"))
        values = columns.to_numpy(batch["value"], null=np.nan)
        for key, rows in groups(batch, self._by):
            if key not in self._curves:
                self._curves[key] = (
                    Envelope(),
                    dict(zip(("worker", *self._by[1:]), key, strict=True)),
                )
            envelope, labels = self._curves[key]
            envelope.extend(steps[rows], times[rows], values[rows])
            labels.update({name: batch[name][int(rows[-1])].as_py() for name in self._latest})

    def newest(self, *key: str) -> float | None:
        """The last value of the first worker's curve that has these strings, if it is known."""
        for (_, *labels), (envelope, _) in self._curves.items():
            if tuple(labels) == key:
                value = float(envelope.points()["value"][-1])
                return value if np.isfinite(value) else None
        return None

    def part(self) -> Part:
        share = max(_FEWEST_BUCKETS, _ALL_BUCKETS // max(1, len(self._curves)))
        buckets = min(BUCKETS, 1 << (share.bit_length() - 1))
        return {
            "series": [
                labels
                | {"count": e.count, "nonfinite": e.nonfinite, "mean": e.mean, **e.points(buckets)}
                for e, labels in self._curves.values()
            ]
        }
