"""Following one worker's files."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from dash_ext.records import tables
from dash_ext.records.errors import FormatError
from dash_ext.records.status import Status
from dash_ext.store.files import file_summary
from dash_ext.store.files.json_files import is_plain_file
from dash_ext.store.files.layout import COMPACTED, LIVE, WORKERS, Worker, segment_name
from dash_ext.store.files.liveness import read_heartbeat
from dash_ext.store.read.archive import Piece, PlacedRows
from dash_ext.store.read.summary_choice import SummaryUse, chosen
from dash_ext.store.read.tail import BlockRun, Summarised, Tail
from dash_ext.store.read.workers import WorkerState
from dash_ext.store.summaries.summary import CurveSummary


class Stream:
    """One worker's segments of one table, in order, while they grow and are compacted."""

    def __init__(self, worker: Worker, table: str, state: WorkerState | None) -> None:
        self._worker = worker
        self._table = table
        # As messages name it.
        self._folder = f"{WORKERS}/{worker.folder.name}"
        self._number = 0
        # The name of the file that `_tail` follows.
        self._file: str | None = None
        self._tail: Tail | None = None
        self._past_damage: list[str] = []
        self._cut_short = False
        # A file that is cut between two blocks, or is missing, shows no damage of its own.
        known = state if state and state.attempt == worker.attempt else None
        beat = known or read_heartbeat(worker.folder)
        self._expected = beat.rows.get(table, 0) if beat and beat.status != Status.RUNNING else 0
        self._rows = 0
        # The worker's attempt and status at the last `read`.
        self._seen: tuple[int, str] | None = None
        # The segments that were left behind unfinished, and the sizes of their files then.
        self._skipped: dict[int, list[int]] = {}

    def has_news(self, state: WorkerState) -> bool:
        """A worker that dies leaves rows that no heartbeat tells of."""
        told = state.rows.get(self._table, 0) if state.attempt == self._worker.attempt else 0
        return self._seen != (state.attempt, state.status) or self._rows < told

    def is_outdated(self) -> bool:
        if not self._skipped:
            return False
        return any(self._sizes(number) != sizes for number, sizes in self._skipped.copy().items())

    def _sizes(self, number: int) -> list[int]:
        names = (segment_name(self._table, number, suffix) for suffix in (COMPACTED, LIVE))
        return list(map(self._worker.segment_size, names))

    def read(
        self,
        state: WorkerState | None = None,
        use: SummaryUse | None = None,
        *,
        by_file: bool = False,
    ) -> Iterator[Piece]:
        """As `Cursor.pieces`."""
        self._seen = (state.attempt, state.status) if state else None
        # Listed before reading: a segment with a successor then is certain to be complete.
        listed = self._worker.segments(self._table)
        last, summaries = max(listed, default=-1), None
        while self._number <= last:
            if use and self._tail is None and summaries is None:
                summaries = self._summaries(listed, use)
            if summaries and self._tail is None and self._number in summaries:
                self._number, summary = summaries.pop(self._number)
                self._rows += len(summary)
                yield summary
                continue
            yield from self._read_segment(
                by_file=by_file, singly=bool(use and not use.needs_detail)
            )
            if self._tail is None:
                self._past_damage.append(f"{self._name(self._segment(COMPACTED))} is missing")
            elif self._number == last and not self._tail.closed:
                ended = bool(self._tail.loose_bytes) and self._has_ended()
                if ended:
                    # The worker may have finished the block just before it ended.
                    yield from self._read_segment()
                self._cut_short = ended and self._tail.loose_bytes > 0
                return
            else:
                self._cut_short = self._tail.loose_bytes > 0
            if self._tail is None or not self._tail.closed:
                self._skipped[self._number] = self._sizes(self._number)
            self._past_damage = self._damage()
            self._number += 1
            self._file, self._tail, self._cut_short = None, None, False

    def _summaries(
        self, listed: dict[int, str], use: SummaryUse
    ) -> dict[int, tuple[int, CurveSummary]]:
        def stored_at(number: int) -> list[dict[str, Any]]:
            name = segment_name(self._table, number, COMPACTED)
            if listed.get(number) != COMPACTED or (file := self._open(name)) is None:
                return []
            with file:
                stored = use.stored_in(file)
            # A segment that is missing has to be noticed.
            return [
                one for one in stored if all(number - n in listed for n in range(one["length"]))
            ]

        places = range(self._number, max(listed) + 1)
        return chosen(places, stored_at, use, self._table)

    def damage(self) -> list[str]:
        if (damage := self._damage()) or (unread := self._expected - self._rows) <= 0:
            return damage
        return [f"the last {unread:,} rows of {self._table} in {self._folder} are missing"]

    def _damage(self) -> list[str]:
        if self._tail is None:
            return list(self._past_damage)
        damage = self._past_damage + self._tail.damage
        if self._cut_short:
            ending = f"{self._tail.name} is cut short or damaged: its rows after the first "
            damage.append(f"{ending}{self._tail.rows:,} are lost")
        return damage

    def _read_segment(self, *, by_file: bool = False, singly: bool = False) -> Iterator[Piece]:
        # The compacted file may replace the live one between the first two tries.
        for suffix in (COMPACTED, LIVE, COMPACTED):
            if file := self._open(name := self._segment(suffix)):
                break
        else:
            return
        summary = file_summary.read(file) if by_file and self._tail is None else None
        if summary and (content := summary.of(self._table)) is not None:
            file.close()
            self._file, self._tail = name, Tail(self._name(name), self._table)
            self._tail.closed = True
            self._rows += sum(block.rows for block in summary.blocks)
            yield Summarised(self._tail.name, content)
            return
        if name != self._file or self._tail is None:
            seen = self._tail.rows if self._tail else 0
            self._file, self._tail = name, Tail(self._name(name), self._table, skip_rows=seen)
        with file:
            for run in self._tail.runs(file, singly=singly and suffix == COMPACTED):
                self._rows += run.rows
                yield PlacedRows(run.name, run.first_row, self._decoded(run))
        if suffix == COMPACTED and not self._tail.closed:
            self._tail.loose_bytes = max(1, self._tail.loose_bytes)

    def _decoded(self, run: BlockRun) -> pa.RecordBatch:
        """No file gives its rows twice, so a later read has to know of their loss too."""
        try:
            return tables.complete(run.decode(), self._table, run.heading.labels)
        except FormatError as error:
            self._past_damage.append(str(error))
            raise

    def _open(self, name: str) -> BinaryIO | None:
        path = self._worker.folder / name
        try:
            return path.open("rb") if is_plain_file(path) else None
        except FileNotFoundError:
            return None

    def _has_ended(self) -> bool:
        heartbeat = read_heartbeat(self._worker.folder)
        return heartbeat is None or heartbeat.status != Status.RUNNING

    def _segment(self, suffix: str) -> str:
        return segment_name(self._table, self._number, suffix)

    def _name(self, file: str) -> str:
        return f"{self._folder}/{file}"
