"""What a rank of a large job says of its rows in its heartbeat, so that nobody need read them."""

import base64
import contextlib
import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, events
from dash_ext.records.columns import Array
from dash_ext.records.structs import Row
from dash_ext.store.files.layout import Worker
from dash_ext.store.ranks.gathered_metrics import GatheredMetrics
from dash_ext.store.ranks.reported import Reported, ReportReader, fingerprint
from dash_ext.store.ranks.worker_curves import WorkerCurves
from dash_ext.store.summaries import encoding

# However few ranks there are, each keeps no more bins than one of so many would get.
_FEWEST_SHARING = 64
# Of all its metrics, which keeps a heartbeat under 50 KB.
_ALL_BINS = 3584
_MOST_RESUMES, _MOST_LIKENESSES = 8, 10_000


class RankSummariser:
    def __init__(self, worker: Worker, world: int) -> None:
        self._worker = worker
        self._rows: Counter[str] = Counter()
        self._curves = WorkerCurves(sharing=max(world, _FEWEST_SHARING))
        self._reported, self._reports = Reported(), ReportReader()
        # The columns of its reports that have a value.
        self._filled: set[str] = set()
        # Of its events. None is that of any for which no other rank's could stand in.
        self._likenesses: set[str | None] = set()
        self._resumes: list[object] = []
        self._described: dict[str, Any] = {}

    def add(self, table: str, batch: pa.RecordBatch) -> None:
        """Rows as they are stored."""
        own = self._worker.worker_id, self._worker.attempt
        self._described.pop(table, None)
        # After a fault the count of rows stays behind, and readers turn to the files.
        with contextlib.suppress(Exception):
            if table == "metrics" and len(batch):
                self._curves.add(GatheredMetrics([batch], [own]))
            elif table == "reports":
                self._reports.add(batch, self._reported)
                self._filled.update(
                    n for n in batch.schema.names if batch[n].null_count < len(batch)
                )
            elif table == "events":
                for row in columns.to_rows(batch):
                    self._add_event(row)
            self._rows[table] += len(batch)

    def _add_event(self, row: Row) -> None:
        if row["kind"] == "resume" and len(self._resumes) < _MOST_RESUMES:
            self._resumes.append(json.loads(row["details"]))
        else:
            is_full = len(self._likenesses) >= _MOST_LIKENESSES
            self._likenesses.add(None if is_full else events.likeness(row))

    def described(self, written: dict[str, int]) -> dict[str, Any]:
        """By table, where it has seen just the rows that are `written`."""
        ways = {"metrics": self._metrics, "reports": self._report, "events": self._events}
        found = {}
        for table, describe in ways.items():
            if self._rows[table] == written.get(table, 0):
                with contextlib.suppress(Exception):
                    found[table] = self._described[table] = self._described.get(table) or describe()
        return {table: one for table, one in found.items() if one}

    def _report(self) -> dict[str, Any]:
        return self._reported.described() | {"has": " ".join(sorted(self._filled))}

    def _events(self) -> dict[str, Any] | None:
        if None in self._likenesses:
            return None
        likenesses = sorted(filter(None, self._likenesses))
        return {"likeness": fingerprint(likenesses), "resumes": self._resumes}

    def _metrics(self) -> dict[str, Any] | None:
        if self._curves.left_out:
            return None
        grids = self._curves.grids()
        layout, values = [], b""
        for name, grid in grids.items():
            shift, first, (counts, steps, sums) = grid.of_first_worker(_ALL_BINS // len(grids))
            layout.append(
                [name, shift, first, counts.tolist(), steps.tolist(), grid.latest_steps.item(0)]
            )
            values += np.concatenate([sums, grid.extremes, grid.latest]).astype("<f8").tobytes()
        return {
            "layout": encoding.packed(json.dumps(layout).encode()),
            "values": base64.b64encode(values).decode(),
            "broken": {name: grid.breaks[0] for name, grid in grids.items() if grid.breaks},
            "span": next((one[1:] for one in self._curves.spans.values()), None),
        }


class MetricLayout(NamedTuple):
    """What ranks that have come equally far have in common, of one metric."""

    name: str
    shift: int
    # The number of the first bin.
    first: int
    # Of each bin.
    counts: Array
    steps: Array
    latest_step: int


def layouts(packed: tuple[int, str]) -> list[MetricLayout]:
    """Raises one of `encoding.MALFORMED`."""
    found = [
        MetricLayout(str(name), int(shift), int(first), sums[0], sums[1], int(latest))
        for name, shift, first, *lists, latest in json.loads(
            encoding.unpacked(*packed).to_pybytes()
        )
        for sums in [np.array(lists, float)]
    ]
    if not all(0 <= one.shift < 64 and one.counts.ndim == 1 and len(one.counts) for one in found):
        raise ValueError("a metric has no bins")
    return found
