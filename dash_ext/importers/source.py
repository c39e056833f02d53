"""What the readers of all formats share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dash_ext.media.base import CopiedMedia
from dash_ext.records.previews import TensorRecord

EVENTS = "tensorboard"
_MOST_LISTED = 8

# Told how many more bytes have been read.
Advance = Callable[[int], None]


class SourceError(ValueError):
    """A log cannot be read with certainty. The message names the cause and where it is."""


@dataclass(frozen=True)
class File:
    path: Path
    # Turns a tag into a metric's name, where several folders make one run.
    prefix: str = ""
    suffix: str = ""


@dataclass(frozen=True)
class LogSource:
    """One run: a table, or the event files that belong together."""

    path: Path
    # The run's own folder, which is above a checkpoint's.
    folder: Path
    name: str
    # "tensorboard", "csv", "jsonl" or "json".
    format: str
    files: tuple[File, ...]
    # Which of the runs in a chart's export it is.
    chart_run: str | None = None
    # How its name may change if a session has it: by the folders above, by a number, or not.
    naming: Literal["path", "numbered", "exact"] = "path"

    @property
    def origin(self) -> str:
        """Where its log is, which stays the same as a Trainer's state moves to new checkpoints."""
        return str(self.path if self.format == EVENTS else self.folder / self.path.name)

    def work(self) -> int:
        """The bytes that reading it takes. A table is read twice."""
        size = sum(file.path.stat().st_size for file in self.files)
        return size if self.format == EVENTS else 2 * size


@dataclass(frozen=True)
class Choices:
    """The user's answers, for tables that do not speak for themselves."""

    decimal: str | None = None
    step: str | None = None
    skip: tuple[str, ...] = ()
    dates: str | None = None


class ImportSink:
    """What a reader fills. Times are microseconds since 1970, or None where the source has none."""

    def __init__(self) -> None:
        self.config: dict[str, Any] = {}
        # What was left out or assumed, and apart from that, what was unreadable.
        self.notes: list[str] = []
        self.damage: list[str] = []
        # The source's last row may have been half written.
        self.open_ended = False
        self.steps_are_epochs = False
        self.points = 0

    def switch(self, worker: str) -> None:
        """Later rows are this worker's."""

    def resume(self, where: str, step: int, time: int | None) -> None:
        """Training went back to `step`, at this file or line of the source."""
        kept = "earlier rows from there on are kept, as abandoned"
        self.notes.append(f"{where} restarts at step {step:,}; {kept}")

    def point(self, name: str, step: int, time: int | None, value: float) -> None:
        self.points += 1

    def histogram(self, name: str, step: int, time: int | None, record: TensorRecord) -> None:
        """Only event files have these."""

    def media(self, name: str, step: int, time: int | None, media: list[CopiedMedia]) -> None:
        """Only event files have these."""


def listed(names: Iterable[str]) -> str:
    words = [repr(name) for name in names]
    more = len(words) - _MOST_LISTED
    return ", ".join(words[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)
