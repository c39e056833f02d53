"""Everything that one worker writes into a session's folder."""

from pathlib import Path

import pyarrow as pa

from dash_ext.store import digest, layout, liveness
from dash_ext.store.compaction import compact
from dash_ext.store.layout import Identity, Worker
from dash_ext.store.segments import SegmentWriter


class WorkerFiles:
    """Used by one thread at a time. After an OSError any method can simply be called again."""

    def __init__(self, identity: Identity, worker: Worker) -> None:
        self.identity = identity
        self.worker = worker
        self._segments: dict[str, SegmentWriter] = {}
        self._uncompacted: list[tuple[Path, str]] = []

    @property
    def waiting_bytes(self) -> int:
        return sum(segment.waiting_bytes for segment in self._segments.values())

    def append(self, table: str, batch: pa.RecordBatch) -> None:
        if table not in self._segments:
            self._segments[table] = SegmentWriter(self.identity.session_id, self.worker, table)
        self._segments[table].append(batch)

    def write(self) -> None:
        for segment in self._segments.values():
            segment.write()

    def compact(self, *, everything: bool = False) -> None:
        """Compact the segments that are full, or at the end all of them."""
        for table, segment in self._segments.items():
            ended = (everything or segment.full) and not segment.waiting_bytes
            if ended and (path := segment.roll()):
                self._uncompacted.append((path, table))
        while self._uncompacted:
            # Tried once: a segment that stays as it is reads just as well.
            compact(*self._uncompacted.pop())

    def beat(self, status: str, step: int | None, memory: list[dict[str, object]]) -> None:
        rows = {table: segment.written_rows for table, segment in self._segments.items()}
        liveness.beat(self.worker.folder, status, step, memory, rows)

    def summarise(self) -> None:
        """Leave what a table of sessions needs, once every row is in its final file."""
        digest.save_at_close(self.worker.session)

    def restore(self) -> bool:
        """If the folder has been deleted, make it again for the rows to come, and say so."""
        if self.worker.folder.exists():
            return False
        layout.create_session(self.worker.session, self.identity)
        self.worker.folder.mkdir(parents=True, exist_ok=True)
        self._uncompacted.clear()
        for segment in self._segments.values():
            segment.restart()
        return True

    def close(self) -> None:
        for segment in self._segments.values():
            segment.roll()
