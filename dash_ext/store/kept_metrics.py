"""A session's metric rows, without those that a resume has abandoned."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.store.archive import Archive


class KeptMetrics:
    """Call `rewound`, then `read`, as often as the session may have grown."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._events = archive.cursor("events")
        self._metrics = archive.cursor("metrics")
        # A worker, an attempt of it, and the step at which that attempt began.
        self._resumes: list[tuple[str, int, int]] = []

    def rewound(self) -> bool:
        """Whether a new resume has made void what was read, so that `read` begins again."""
        known = len(self._resumes)
        for batch in filter(len, self._events.read()):
            resumes = columns.keep(batch, "kind", ["resume"])
            for row in columns.to_rows(resumes):
                step = json.loads(row["details"] or "{}").get("step", row["step"])
                if isinstance(step, int):
                    self._resumes.append((row["worker_id"], row["attempt"], step))
        if len(self._resumes) == known:
            return False
        self._metrics = self._archive.cursor("metrics")
        return True

    def read(self) -> Iterator[pa.RecordBatch]:
        return filter(len, map(self._kept, filter(len, self._metrics.read())))

    def losses(self) -> list[str]:
        return self._metrics.losses()

    def _kept(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not self._resumes:
            return batch
        codes, workers = columns.codes(batch["worker_id"])
        attempts, steps = (columns.to_numpy(batch[name]) for name in ("attempt", "step"))
        kept = np.ones(len(batch), bool)
        for worker, attempt, step in self._resumes:
            if worker in workers:
                kept &= (codes != workers.index(worker)) | (attempts >= attempt) | (steps < step)
        if kept.all():
            return batch
        return batch.take(columns.from_numpy(np.flatnonzero(kept), pa.int64()))
