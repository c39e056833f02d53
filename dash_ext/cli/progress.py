"""Progress bars, for an export and for an import. They show on stderr, if that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from tqdm import tqdm

from dash_ext.store.read.archive import Archive, Cursor, Piece, PlacedRows, WorkerFilter
from dash_ext.store.read.summary_choice import SummaryUse

# Work that is done sooner shows nothing.
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
BAR = "[{bar:24}] {percentage:3.0f}%"


class ProgressBar(tqdm):  # type: ignore[type-arg]
    # tqdm's thread for this only matters to bars that skip redraws by a count.
    monitor_interval = 0
    _has_shown = False

    def __init__(self, text: str, total: int | None = None) -> None:
        # tqdm's own lock is shared between processes, and may start one to clean up after it.
        self.set_lock(threading.RLock())
        super().__init__(
            total=total,
            bar_format=text,
            ascii=" #",
            delay=_QUIET_SECONDS,
            mininterval=_REDRAW_SECONDS,
            miniters=0,
            leave=False,
            disable=not sys.stderr.isatty(),
            # Given, since a terminal that reports no size would get no bar.
            ncols=80,
            nrows=24,
        )

    def advance(self, amount: int) -> None:
        # What is being read may have grown since it was measured.
        amount = amount if self.total is None else min(amount, int(self.total - self.n))
        self._has_shown |= bool(self.update(amount))

    def make_room(self) -> None:
        """For a line of other output. `clear` would write even if the bar has yet to show."""
        if self._has_shown:
            self.clear()


class ArchiveWithProgress:
    """Stands in for an archive, and shows how far it has been read.

    An export reads each table twice: first to count its rows, and then to write them.
    """

    def __init__(self, archive: Archive, bar: ProgressBar) -> None:
        self.path, self.workers, self.info = archive.path, archive.workers, archive.info
        self.rows = archive.rows
        self._archive = archive
        self._bar = bar
        self._counted: set[str] = set()

    def cursor(self, table: str, view: WorkerFilter | None = None) -> Cursor:
        bar = self._bar
        if table in self._counted and bar.total is None:
            bar.bar_format, bar.total = f"Writing {BAR} of {bar.n:,} rows", max(1, bar.n)
            bar.n = bar.last_print_n = 0
        self._counted.add(table)
        return _CountingCursor(self._archive.cursor(table, view), bar)


@dataclass
class _CountingCursor(Cursor):
    _cursor: Cursor
    _bar: ProgressBar

    def pieces(self, use: SummaryUse | None = None, *, by_file: bool = False) -> Iterator[Piece]:
        for piece in self._cursor.pieces(use, by_file=by_file):
            yield piece
            self._bar.advance(len(piece.batch) if isinstance(piece, PlacedRows) else 0)

    def damage(self) -> list[str]:
        return self._cursor.damage()
