"""Writing a remote worker's folder, with each of its rows once."""

import dataclasses
import os
from pathlib import Path

import pyarrow as pa

from dash_ext.integrations._ray.messages import Assignment, RowsMessage
from dash_ext.records import columns, tables
from dash_ext.records.events import Resume, StatusChange, encode
from dash_ext.records.evidence.workers import DeathCause
from dash_ext.records.status import Status
from dash_ext.store.files import in_use, layout, liveness
from dash_ext.store.files.layout import COMPACTED, LIVE
from dash_ext.store.files.liveness import Heartbeat
from dash_ext.store.read.tail import Tail
from dash_ext.store.write.segments import SegmentWriter
from dash_ext.store.write.worker_files import WorkerFiles

# Compacting waits for the disk once for each table, which would cost more than a short task.
_WORTH_COMPACTING = 256 << 10


def is_open(assignment: Assignment) -> bool:
    """Whether nothing says yet how it ended."""
    heartbeat = liveness.read_heartbeat(assignment.worker.folder)
    return heartbeat is not None and heartbeat.status in (Status.RUNNING, Status.UNKNOWN)


class ReceivedFiles(WorkerFiles):
    """Goes on from whatever the folder holds, so a collector may die at any moment."""

    holds_rows = False

    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment.identity, assignment.worker, assignment.claim.world)
        # By table, the number of the next row that has not been written.
        self._expected: dict[str, int] = {}
        self._bytes = 0
        layout.create_session(self.worker.session, self.identity, keep=True)
        self.worker.folder.mkdir(parents=True, exist_ok=True)
        if layout.entries(self.worker.folder):
            for table in tables.STORED:
                self._recover(table)
        # The resume event is written here, since a worker may begin before it learns its attempt.
        self._resumed_at = assignment.first_step if self.worker.attempt else None
        if self._resumed_at is not None and self._expected.get("metrics"):
            self._resumed_at = None
            self._expected["events"] = max(0, self._expected.get("events", 0) - 1)

    def take(self, message: RowsMessage) -> None:
        """Raises OSError unless all of its rows are in the files."""
        # While the disk fails, rows wait in their worker, which bounds them and counts the drops.
        self.write()
        # An attempt that logs nothing abandons nothing.
        if self._resumed_at is not None and any(one.table == "metrics" for one in message.batches):
            self._event(Resume(self._resumed_at), None)
            self._resumed_at = None
        for sent in message.batches:
            batch = pa.ipc.read_record_batch(sent.data, tables.STORED[sent.table])
            seen = self._expected.get(sent.table, 0) - sent.first_row
            if seen < len(batch):
                self.append(sent.table, batch.slice(max(0, seen)))
                self._expected[sent.table] = sent.first_row + len(batch)
                self._bytes += len(sent.data)
        self.write()

    def beat(self, heartbeat: Heartbeat) -> None:
        """It names no process, so that readers judge it by its age and not by the collector."""
        self._write_heartbeat(heartbeat)

    def end(self, status: Status, cause: str | None) -> None:
        """For a worker that cannot say so itself. Its last heartbeat keeps its time."""
        if (last := liveness.read_heartbeat(self.worker.folder)) is None:
            return
        if cause is not None:
            self._event(DeathCause(cause), last.step)
        if status != Status.KILLED:
            self._event(StatusChange(), last.step, status)
        self.write()
        self._write_heartbeat(dataclasses.replace(last, status=status))

    def finish(self) -> None:
        try:
            self.compact(everything=self._bytes >= _WORTH_COMPACTING)
        finally:
            self.close()

    def _event(self, details: object, at: int | None, name: str | None = None) -> None:
        row = encode(details, name) | {"time": liveness.now(), "step": at}
        self.append("events", columns.build_batch([row], tables.STORED["events"]))

    def _recover(self, table: str) -> None:
        kept = rows = 0
        for number in sorted(self.worker.segments(table)):
            compacted, live = (self.worker.segment(table, number, s) for s in (COMPACTED, LIVE))
            if found := _mend(compacted if compacted.exists() else live, table):
                kept, rows = number + 1, rows + found
        if kept:
            self._segments[table] = SegmentWriter(self.identity.session_id, self.worker, table)
            self._segments[table].go_on_from(kept, rows)
            self._expected[table] = rows


def _mend(path: Path, table: str) -> int:
    """Count a segment's rows, and remove a torn last block, which its worker will send again."""
    tail = Tail(path.name, table)
    with path.open("rb") as file:
        for _ in tail.read(file):
            pass
    if path.suffix == LIVE and not tail.rows:
        in_use.remove(path)
    elif path.suffix == LIVE and tail.loose_bytes:
        os.truncate(path, path.stat().st_size - tail.loose_bytes)
    return tail.rows
