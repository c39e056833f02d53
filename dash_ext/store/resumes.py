"""Which rows a resume has abandoned."""

import json

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.store.layout import FIRST_WORKER, FORK_PREFIX


class Resumes:
    """A row is abandoned if a later attempt of its worker began at or before its step.

    A forked child is never resumed itself, and goes with the attempt that forked it.
    """

    def __init__(self) -> None:
        # The step at which each worker's attempts began.
        self.starts: dict[tuple[str, int], int] = {}

    def add(self, events: pa.RecordBatch) -> None:
        for row in columns.to_rows(columns.keep(events, "kind", ["resume"])):
            step = json.loads(row["details"] or "{}").get("step", row["step"])
            if isinstance(step, int):
                self.starts[row["worker_id"], row["attempt"]] = step

    def abandoned(self, batch: pa.RecordBatch) -> Array | None:
        """A flag for each row, or None if every row stands."""
        if not self.starts:
            return None
        codes, workers = columns.codes(batch["worker_id"])
        owners = [FIRST_WORKER if (w or "").startswith(FORK_PREFIX) else w for w in workers]
        attempts, steps = (columns.to_numpy(batch[name]) for name in ("attempt", "step"))
        flags = np.zeros(len(batch), bool)
        for (worker, attempt), step in self.starts.items():
            own = np.array([owner == worker for owner in owners])[codes]
            flags |= own & (attempts < attempt) & (steps >= step)
        return flags if flags.any() else None
