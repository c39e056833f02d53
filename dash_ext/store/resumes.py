"""Which rows a resume has abandoned."""

import json

import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.store.layout import FIRST_WORKER, FORK_PREFIX


class Resumes:
    """A row is abandoned if a later attempt of its worker began at or before its step.

    A forked child is never resumed itself, and goes with the attempt that forked it.
    """

    def __init__(self) -> None:
        # The step of each resume, in the order in which they were read.
        self.steps: list[int] = []
        # By worker and attempt, the step at which that began.
        self._starts: dict[str, dict[int, int]] = {}

    def add(self, events: pa.RecordBatch) -> None:
        if "resume" not in columns.codes(events["kind"])[1]:
            return
        for row in columns.to_rows(columns.keep(events, "kind", ["resume"])):
            step = json.loads(row["details"] or "{}").get("step", row["step"])
            if isinstance(step, int):
                starts = self._starts.setdefault(row["worker_id"], {})
                # A rank may name its step after its attempt has begun.
                self.steps.append(min(step, starts.get(row["attempt"], step)))
                starts[row["attempt"]] = step

    def abandoned(self, batch: pa.RecordBatch) -> Array | None:
        """A flag for each row, or None if every row stands."""
        if not self._starts or not len(batch):
            return None
        worker = batch["worker_id"][0].as_py() or ""
        starts = self._starts.get(FIRST_WORKER if worker.startswith(FORK_PREFIX) else worker, {})
        later = [step for at, step in starts.items() if at > (batch["attempt"][0].as_py() or 0)]
        flags = columns.to_numpy(batch["step"]) >= min(later) if later else None
        return flags if flags is not None and flags.any() else None
