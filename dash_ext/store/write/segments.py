"""Appending one table's rows to a worker's live segments."""

import io
from pathlib import Path

import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.store.files import metadata
from dash_ext.store.files.checksummed_ipc import Sealer
from dash_ext.store.files.layout import LIVE, Worker

# Compacting this much takes well under a tenth of a second, so it never holds up new rows long.
SEGMENT_BYTES = 8 << 20
# More batches would take far more memory than their rows.
_MOST_HELD = 1024
# A block ends once it has this much. Its bytes are a copy, and a small one's memory is used again.
_BLOCK_BYTES = 512 << 10


class SegmentWriter:
    """Rows wait in memory until `write` succeeds, so a full disk loses and doubles nothing."""

    def __init__(
        self, session_id: str, worker: Worker, table: str, *, holds_rows: bool = False
    ) -> None:
        self._holds_rows = holds_rows
        self._worker = worker
        self._table = table
        constants = {
            "session_id": session_id,
            "worker_id": worker.worker_id,
            "attempt": str(worker.attempt),
        }
        if "kind" not in tables.STORED[table].names:
            constants["kind"] = tables.KINDS[table][0]
        schema = metadata.labelled(tables.STORED[table], table, constants)
        self._sample = columns.build_batch([], schema)
        self.written_rows = 0
        self._number = 0
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_size = 0
        self._begin()

    def _begin(self) -> None:
        self._sealer = Sealer(self._sample, finished=False)
        self._file: io.FileIO | None = None
        self._size = 0
        # Whether the file's position is known to be at its end.
        self._in_place = True
        self._unwritten = bytearray()
        self._unwritten_rows = 0
        # The segment's rows, or None. Reading them back would be a fifth of what logging costs.
        self.held: list[pa.RecordBatch] | None = [] if self._holds_rows else None

    @property
    def waiting_bytes(self) -> int:
        return self._waiting_size + len(self._unwritten)

    @property
    def full(self) -> bool:
        return self._size >= SEGMENT_BYTES

    @property
    def end(self) -> tuple[str, int]:
        """The file that the next rows go to, and its size."""
        return self._path().name, self._size

    def append(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        self._waiting_size += batch.get_total_buffer_size()

    def write(self) -> None:
        """Hand all waiting rows to the operating system, or raise OSError and keep them."""
        while self._waiting or self._unwritten:
            if self._file is None:
                self._worker.folder.mkdir(exist_ok=True)
                self._file = io.FileIO(self._path(), "x")
                self._unwritten += self._sealer.opening()
            if not self._unwritten:
                taken, size = self._next_block()
                batch = taken[0] if len(taken) == 1 else pa.concat_batches(taken)
                self._unwritten = self._sealer.block(self._table, batch)
                self._unwritten_rows = len(batch)
                self._hold(batch)
                del self._waiting[: len(taken)]
                self._waiting_size -= size
            # After a failure this goes on in mid-block, so readers never see a hole.
            if not self._in_place:
                self._file.seek(self._size)
            self._in_place = False
            written = self._file.write(self._unwritten)
            self._in_place = True
            self._size += written
            del self._unwritten[:written]
            if not self._unwritten:
                self.written_rows += self._unwritten_rows
                self._unwritten_rows = 0

    def _next_block(self) -> tuple[list[pa.RecordBatch], int]:
        size = count = 0
        while count < len(self._waiting) and size < _BLOCK_BYTES:
            size, count = size + self._waiting[count].get_total_buffer_size(), count + 1
        return self._waiting[:count], size

    def _hold(self, batch: pa.RecordBatch) -> None:
        if self.held is not None and len(self.held) < _MOST_HELD:
            self.held.append(batch.replace_schema_metadata(self._sample.schema.metadata))
        else:
            self.held = None

    def roll(self) -> Path | None:
        """End the current segment and return it, if there is one. Later rows begin the next."""
        if self._file is None:
            return None
        self._file.close()
        path = self._path()
        self._number += 1
        self._begin()
        return path

    def go_on_from(self, segment: int, rows: int) -> None:
        """After what an earlier writer has left, or from 0 in a folder that has been emptied."""
        self.roll()
        self._number, self.written_rows = segment, rows

    def _path(self) -> Path:
        return self._worker.segment(self._table, self._number, LIVE)
