"""What every stored form of a session offers to readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from dash_ext.records.status import Status
from dash_ext.store.files.json_files import as_record
from dash_ext.store.files.liveness import MemoryInUse
from dash_ext.store.read.summary_choice import SummaryUse, neighbours_joined
from dash_ext.store.read.tail import Summarised
from dash_ext.store.read.workers import WorkerState
from dash_ext.store.summaries.summary import CurveSummary


@dataclass(frozen=True)
class SessionInfo:
    session_id: str
    name: str
    created: int | None = None
    origin: str | None = None
    status: Status = Status.UNKNOWN
    # The last heartbeat.
    updated: int | None = None
    # The highest step so far.
    step: int | None = None
    # At the last heartbeat.
    memory: list[MemoryInUse] = field(default_factory=list)
    # Set by the user afterwards, as `name` may be.
    tags: list[str] = field(default_factory=list)
    note: str = ""
    hidden: bool = False
    # The status, but of an open session `training`, `idle`, or how its last training ended.
    state: Status = Status.UNKNOWN
    # Seconds spent training.
    duration: float | None = None
    # Of a session that the user did not name: what differs from the one before it.
    label: str = ""

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "SessionInfo":
        """Exports and digests of format version 1 need not have a state or a duration."""
        if "status" in fields and "state" not in fields:
            created, updated = fields.get("created"), fields.get("updated")
            seconds = (updated - created) / 1e6 if created and updated else 0
            duration = seconds if seconds > 0 else None
            fields = fields | {"state": fields["status"], "duration": duration}
        return as_record(SessionInfo, fields)


@dataclass
class WorkerFilter:
    """Narrows a cursor to some of the workers."""

    # By a worker's id. It may change its mind about one that it has turned down.
    wants: Callable[[str], bool]
    # The workers whose files are opened only when their state, as given here, tells of new rows.
    states: Mapping[str, WorkerState] = field(default_factory=dict)

    @staticmethod
    def of(workers: Sequence[str]) -> "WorkerFilter | None":
        """Naming none means all."""
        return WorkerFilter(workers.__contains__) if workers else None


class PlacedRows(NamedTuple):
    """Rows, with their file's name and the first one's place in that."""

    name: str
    first_row: int
    batch: pa.RecordBatch


# Rows, or what stands for them.
Piece: TypeAlias = PlacedRows | Summarised | CurveSummary


class Cursor(ABC):
    @abstractmethod
    def pieces(self, use: SummaryUse | None = None, *, by_file: bool = False) -> Iterator[Piece]:
        """What has arrived since the last call, each piece of one attempt of one worker.

        Curves come as the summaries that are of `use`, and `by_file` a file comes as its summary
        of this table, if it has one. The rest are rows, as `tables.complete` shapes them.
        """

    def read(self) -> Iterator[pa.RecordBatch]:
        return (piece.batch for piece in self.pieces() if isinstance(piece, PlacedRows))

    def read_curves(self, use: SummaryUse) -> Iterator[CurveSummary | pa.RecordBatch]:
        found = (one.batch if isinstance(one, PlacedRows) else one for one in self.pieces(use))
        return neighbours_joined(found, use)

    @abstractmethod
    def damage(self) -> list[str]:
        """What could not be read so far, in words."""

    def is_outdated(self) -> bool:
        """Whether rows have appeared before those that were read, as they can in a copy."""
        return False


class Archive(Protocol):
    """A session folder, live or not, or an export."""

    @property
    def path(self) -> Path: ...

    def workers(self) -> list[WorkerState]: ...

    def info(self, states: Sequence[WorkerState] | None = None) -> SessionInfo:
        """`states` spares a second look at the workers."""

    def cursor(self, table: str, view: WorkerFilter | None = None) -> Cursor: ...

    def rows(self, table: str, name: str, rows: range) -> list[pa.RecordBatch]:
        """Those of a file that a cursor has named, with the columns that the file has."""
