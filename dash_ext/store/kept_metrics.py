"""A session's metric rows, without those that a resume has abandoned."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.store.archive import Archive
from dash_ext.store.resumes import Resumes


class KeptMetrics:
    """Call `rewound`, then `read`, as often as the session may have grown."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._events = archive.cursor("events")
        self._metrics = archive.cursor("metrics")
        self._resumes = Resumes()

    def rewound(self) -> bool:
        """Whether a new resume has made void what was read, so that `read` begins again."""
        known = len(self._resumes.steps)
        for batch in filter(len, self._events.read()):
            self._resumes.add(batch)
        if len(self._resumes.steps) == known:
            return False
        self._metrics = self._archive.cursor("metrics")
        return True

    def read(self) -> Iterator[pa.RecordBatch]:
        return filter(len, map(self._kept, filter(len, self._metrics.read())))

    def losses(self) -> list[str]:
        return self._metrics.losses()

    def _kept(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if (abandoned := self._resumes.abandoned(batch)) is None:
            return batch
        return batch.take(columns.from_numpy(np.flatnonzero(~abandoned), pa.int64()))
