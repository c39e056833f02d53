"""What the readers of all formats share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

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
class Source:
    """One run: a table, or the event files that belong together."""

    path: Path
    name: str
    # "tensorboard", "csv" or "jsonl".
    format: str
    files: tuple[File, ...]

    def work(self) -> int:
        """The bytes that reading it takes. A table is read twice."""
        size = sum(file.path.stat().st_size for file in self.files)
        return size if self.format == "tensorboard" else 2 * size


@dataclass(frozen=True)
class Choices:
    """The user's answers, for tables that do not speak for themselves."""

    decimal: str | None = None
    step: str | None = None
    skip: tuple[str, ...] = ()


def listed(names: Iterable[str]) -> str:
    words = [repr(name) for name in names]
    more = len(words) - _MOST_LISTED
    return ", ".join(words[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
