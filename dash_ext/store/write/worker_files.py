"""Everything that one worker writes into a session's folder."""

import dataclasses
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from dash_ext.records.status import Status
from dash_ext.store import digest
from dash_ext.store.files import layout, liveness
from dash_ext.store.files.layout import Identity, Worker
from dash_ext.store.files.liveness import Heartbeat
from dash_ext.store.summaries.summariser import Summariser
from dash_ext.store.write.compaction import compact
from dash_ext.store.write.segments import SegmentWriter


class Files(Protocol):
    """Where a worker's rows go. Used by one thread at a time, and `rename` before any other.

    After an OSError any method can simply be called again.
    """

    identity: Identity
    worker: Worker

    @property
    def waiting_bytes(self) -> int: ...

    def append(self, table: str, batch: pa.RecordBatch) -> None: ...

    def write(self) -> None: ...

    def compact(self, *, everything: bool = False) -> None: ...

    def beat(self, heartbeat: Heartbeat) -> None: ...

    def summarise(self) -> None: ...

    def restore(self) -> bool: ...

    def rename(self, name: str) -> None: ...

    def for_child(self, worker_id: str) -> "Files": ...

    def close(self) -> None: ...


class WorkerFiles:
    # Whether a segment's metrics stay in memory until it is compacted. Not where one process
    # writes for many workers.
    holds_rows = True

    def __init__(self, identity: Identity, worker: Worker, world: int | None = None) -> None:
        self._world = world
        self.identity = identity
        self.worker = worker
        self._segments: dict[str, SegmentWriter] = {}
        self._uncompacted: list[tuple[Path, str, list[pa.RecordBatch] | None]] = []
        self._summarisers: dict[str, Summariser] = {}
        self._rank = None
        if world and world > layout.FEW_RANKS:
            from dash_ext.store.ranks.rank_summary import RankSummariser

            self._rank = RankSummariser(worker, world)

    @property
    def waiting_bytes(self) -> int:
        return sum(segment.waiting_bytes for segment in self._segments.values())

    def append(self, table: str, batch: pa.RecordBatch) -> None:
        if table not in self._segments:
            self._segments[table] = SegmentWriter(
                self.identity.session_id,
                self.worker,
                table,
                holds_rows=self.holds_rows and table == "metrics",
            )
        self._segments[table].append(batch)
        if self._rank:
            self._rank.add(table, batch)

    def write(self) -> None:
        for segment in self._segments.values():
            segment.write()

    def compact(self, *, everything: bool = False) -> None:
        """Compact the segments that are full, or at the end all of them."""
        for table, segment in self._segments.items():
            ended = (everything or segment.full) and not segment.waiting_bytes
            held = segment.held
            if ended and (path := segment.roll()):
                self._uncompacted.append((path, table, held))
        while self._uncompacted:
            # Tried once: a segment that stays as it is reads just as well.
            path, table, held = self._uncompacted.pop(0)
            # No later summary may reach back over a segment that failed.
            summariser = self._summarisers.pop(table, None) or Summariser(table)
            if compact(path, table, held, summariser, is_last=everything):
                self._summarisers[table] = summariser

    def beat(self, heartbeat: Heartbeat) -> None:
        own = liveness.this_process(self.worker.folder)
        self._write_heartbeat(dataclasses.replace(heartbeat, **own))

    def _write_heartbeat(self, heartbeat: Heartbeat) -> None:
        rows = {table: segment.written_rows for table, segment in self._segments.items()}
        summary = self._rank.described(rows) if self._rank else {}
        if "metrics" in summary:
            # A rank that has closed writes no more.
            growing = list(summary) if heartbeat.status == Status.RUNNING else []
            summary["sizes"] = dict(map(self._end, growing))
        whole = dataclasses.replace(heartbeat, rows=rows, world=self._world, summary=summary)
        whole.write(self.worker.folder)

    def _end(self, table: str) -> tuple[str, int]:
        segment = self._segments.get(table)
        return segment.end if segment else (layout.segment_name(table, 0, layout.LIVE), 0)

    def summarise(self) -> None:
        """Leave what a table of sessions needs, once every row is in its final file."""
        # A rank is seldom the last to close.
        if self._world is None:
            digest.save_at_close(self.worker.session)

    def rename(self, name: str) -> None:
        self.identity = dataclasses.replace(self.identity, name=name)
        layout.create_session(self.worker.session, self.identity)

    def relabel(self, label: str) -> None:
        self.identity = dataclasses.replace(self.identity, label=label)
        layout.create_session(self.worker.session, self.identity)

    def for_child(self, worker_id: str) -> "WorkerFiles":
        return WorkerFiles(self.identity, dataclasses.replace(self.worker, worker_id=worker_id))

    def restore(self) -> bool:
        """If the folder has been deleted, make it again for the rows to come, and say so."""
        if self.worker.folder.exists():
            return False
        layout.create_session(self.worker.session, self.identity, keep=True)
        self.worker.folder.mkdir(parents=True, exist_ok=True)
        self._uncompacted.clear()
        self._summarisers.clear()
        for segment in self._segments.values():
            segment.go_on_from(0, rows=0)
        return True

    def close(self) -> None:
        for segment in self._segments.values():
            segment.roll()
