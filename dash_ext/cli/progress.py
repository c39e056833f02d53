"""A progress bar for an export."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from dash_ext.store.archive import Archive, Cursor, SessionInfo

# An export that is done sooner shows nothing.
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


class Progress:
    """An archive that shows on a terminal how far it has been read.

    An export reads each table twice. The first pass can only count, and gives the second its total.
    """

    def __init__(self, archive: Archive, stream: TextIO) -> None:
        self._archive = archive
        self._stream = stream
        self._due = time.monotonic() + _QUIET_SECONDS if stream.isatty() else float("inf")
        self._passes: Counter[str] = Counter()
        self._surveyed = self._written = self._drawn = 0

    @property
    def path(self) -> Path:
        return self._archive.path

    def info(self) -> SessionInfo:
        return self._archive.info()

    def cursor(self, table: str) -> Cursor:
        self._passes[table] += 1
        return _Counted(self._archive.cursor(table), self, writing=self._passes[table] > 1)

    def advance(self, rows: int, *, writing: bool) -> None:
        if writing:
            self._written += rows
        else:
            self._surveyed += rows
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _REDRAW_SECONDS
            self._draw(self._bar() if writing else f"Reading: {self._surveyed:,} rows")

    def _bar(self) -> str:
        # A live session has grown since the first pass.
        share = min(1, self._written / max(1, self._surveyed))
        bar = "#" * round(share * _BAR_WIDTH)
        return f"Writing [{bar:<{_BAR_WIDTH}}] {share:4.0%} of {self._surveyed:,} rows"

    def _draw(self, line: str) -> None:
        self._stream.write(f"\r{line:<{self._drawn}}\r")
        self._stream.flush()
        self._drawn = len(line)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._drawn:
            self._draw("")


@dataclass(frozen=True)
class _Counted:
    cursor: Cursor
    progress: Progress
    writing: bool

    def read(self) -> Iterator[pa.RecordBatch]:
        for batch in self.cursor.read():
            yield batch
            self.progress.advance(len(batch), writing=self.writing)

    def losses(self) -> list[str]:
        return self.cursor.losses()
