"""Following one worker's files."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from dash_ext.records.status import Status
from dash_ext.store.files import file_summary
from dash_ext.store.files.json_files import is_plain_file
from dash_ext.store.files.layout import COMPACTED, LIVE, WORKERS, Worker, segment_name
from dash_ext.store.files.liveness import read_heartbeat
from dash_ext.store.read.pooled_decoding import Piece
from dash_ext.store.read.summary_choice import SummaryUse, chosen
from dash_ext.store.read.tail import Summarised, Tail
from dash_ext.store.read.workers import WorkerState
from dash_ext.store.summaries.summary import CurveSummary


class Stream:
    """One worker's segments of one table, in order, while they grow and are compacted."""

    def __init__(self, worker: Worker, table: str, state: WorkerState | None) -> None:
        self._worker = worker
        # Whether a finished segment comes as its summary.
        self.summaries = False
        self.use: SummaryUse | None = None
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
        # The worker's attempt and status at the last call of `read_news`.
        self._seen: tuple[int, str] | None = None
        # The segments that were left behind unfinished, and the sizes of their files then.
        self._skipped: dict[int, list[int | None]] = {}

    def has_news(self, state: WorkerState) -> bool:
        return self._seen != (state.attempt, state.status) or self._rows < self._told(state)

    def _told(self, state: WorkerState) -> int:
        return state.rows.get(self._table, 0) if state.attempt == self._worker.attempt else 0

    def read_news(self, state: WorkerState) -> Iterator[Piece]:
        """Only as far as it takes to have the rows that the worker's heartbeat counts."""
        seen, self._seen, told = self._seen, (state.attempt, state.status), self._told(state)
        # A worker that dies leaves rows that no heartbeat tells of.
        has_changed = seen != self._seen
        is_following = self._rows < told and not (has_changed or self._cut_short)
        # Most often they are at the end of the file that we have been reading.
        if is_following and self._file and self._tail and (file := self._open(self._file)):
            yield from self._read_file(self._tail, file)
        # Or they are all in its first file, and its folder need not be listed.
        is_plain = not (self.use or self.summaries)
        if seen is None and is_plain and state.status in (Status.RUNNING, Status.FINISHED):
            yield from self._read_segment()
            has_changed = state.attempt != self._worker.attempt
        if has_changed or self._rows < told:
            yield from self.read()

    def is_outdated(self) -> bool:
        if not self._skipped:
            return False
        return any(self._sizes(number) != sizes for number, sizes in self._skipped.copy().items())

    def _sizes(self, number: int) -> list[int | None]:
        sizes: list[int | None] = [None, None]
        for position, suffix in enumerate((COMPACTED, LIVE)):
            with contextlib.suppress(OSError):
                sizes[position] = self._worker.segment(self._table, number, suffix).lstat().st_size
        return sizes

    def read(self) -> Iterator[Piece]:
        # Listed before reading: a segment with a successor then is certain to be complete.
        listed = self._worker.segments(self._table)
        last, summaries = max(listed, default=-1), None
        while self._number <= last:
            if self._tail is None and summaries is None:
                summaries = self._summaries(listed)
            if summaries and self._tail is None and self._number in summaries:
                self._number, summary = summaries.pop(self._number)
                self._rows += len(summary)
                yield summary
                continue
            yield from self._read_segment()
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

    def _summaries(self, listed: dict[int, str]) -> dict[int, tuple[int, CurveSummary]]:
        if (use := self.use) is None:
            return {}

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

    def _read_segment(self) -> Iterator[Piece]:
        # The compacted file may replace the live one between the first two tries.
        for suffix in (COMPACTED, LIVE, COMPACTED):
            if file := self._open(name := self._segment(suffix)):
                break
        else:
            return
        summary = file_summary.read(file) if self.summaries and self._tail is None else None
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
        yield from self._read_file(self._tail, file)
        if suffix == COMPACTED:
            self._note_unclosed()

    def _read_file(self, tail: Tail, file: BinaryIO) -> Iterator[Piece]:
        with file:
            for run in tail.runs(file):
                self._rows += run.rows
                yield run

    def _note_unclosed(self) -> None:
        if self._tail and not self._tail.closed:
            self._tail.loose_bytes = max(1, self._tail.loose_bytes)

    def _open(self, name: str) -> BinaryIO | None:
        # As text, since making a `Path` takes longer than opening its file.
        path = f"{self._worker.folder}{os.sep}{name}"
        try:
            return open(path, "rb") if is_plain_file(path) else None
        except FileNotFoundError:
            return None

    def _has_ended(self) -> bool:
        heartbeat = read_heartbeat(self._worker.folder)
        return heartbeat is None or heartbeat.status != Status.RUNNING

    def _segment(self, suffix: str) -> str:
        return segment_name(self._table, self._number, suffix)

    def _name(self, file: str) -> str:
        return f"{self._folder}/{file}"
