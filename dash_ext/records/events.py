"""Events as typed records, and the one place that encodes and decodes them."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.evidence import BY_NAME
from dash_ext.records.evidence.checks import Silenced
from dash_ext.records.evidence.memory import MemoryHolders
from dash_ext.records.location import CodeFrame
from dash_ext.records.status import Status
from dash_ext.records.structs import Row

Details = TypeVar("Details", covariant=True)


@dataclass(frozen=True)
class Event(Generic[Details]):
    worker: str
    attempt: int
    time: int
    step: int | None
    # Depending on the details: a status, a cell's id, an exception's class, a recorder's activity.
    name: str
    details: Details


@dataclass(frozen=True)
class StatusChange:
    exception: str | None = None


@dataclass(frozen=True)
class CellStart:
    execution_count: int | None = None


@dataclass(frozen=True)
class MemoryChange:
    device: str
    change: float
    peak: float
    # Otherwise the peak is the highest of some readings.
    exact: bool


@dataclass(frozen=True)
class CellEnd:
    execution_count: int | None = None
    outcome: str | None = None
    # It logged metrics.
    trained: bool = False
    exception: str | None = None
    memory: list[MemoryChange] = field(default_factory=list)


@dataclass(frozen=True)
class Raised:
    message: str | None = None
    # Those in the user's own code, innermost first.
    frames: list[CodeFrame] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: str
    bytes: int
    # Whether its weights were free of NaN, if they were in sight.
    is_finite: bool | None = None


@dataclass(frozen=True)
class CheckpointRemoved:
    path: str


@dataclass(frozen=True)
class UserAlert:
    text: str
    # How often its worker had said the same before.
    number: int = 0


@dataclass(frozen=True)
class RecorderFault:
    message: str
    count: int = 1


@dataclass(frozen=True)
class Resume:
    """Training went back to a checkpoint at this step."""

    step: int
    # The metrics that count in a unit of their own, such as epochs, and the step of each.
    names: dict[str, int] = field(default_factory=dict)
    # If training went back within an attempt: the time before which its own rows are meant too.
    until: int | None = None
    # The step from which those are, if not as the earlier attempts'.
    own_step: int | None = None


@dataclass(frozen=True)
class Imported:
    format: str
    # What was left out or assumed.
    notes: list[str]
    # "epochs", if that is what the steps count.
    steps: str | None = None


_EVIDENCE = "evidence"
_BY_KIND: dict[str, type] = {
    "status": StatusChange,
    "cell_start": CellStart,
    "cell_end": CellEnd,
    "exception": Raised,
    "fault": RecorderFault,
    "resume": Resume,
    "import": Imported,
    "checkpoint": Checkpoint,
    "checkpoint_removed": CheckpointRemoved,
    "alert": UserAlert,
}
_KINDS = {details: kind for kind, details in _BY_KIND.items()}


def encode(details: Any, name: str | None = None) -> Row:
    kind = _KINDS.get(type(details), _EVIDENCE)
    name = getattr(details, "NAME", kind) if name is None else name
    return {"kind": kind, "name": name, "details": json.dumps(dataclasses.asdict(details))}


def _record(row: Row) -> type | None:
    return BY_NAME.get(row["name"]) if row["kind"] == _EVIDENCE else _BY_KIND.get(row["kind"])


def likeness(row: Row) -> str | None:
    """What another rank's event must share with this one to stand in for it, if any may."""
    record, name, details = _record(row), row["name"], row["details"]
    if record is MemoryHolders:
        look = json.loads(details)
        return None if look["growing"] or look["leftovers"] else MemoryHolders.NAME
    if record in (Checkpoint, UserAlert):
        return f"{name} {row['step']} {details}"
    is_well = record is StatusChange and name in (Status.RUNNING, Status.FINISHED)
    return f"{name} {details}" if is_well or record in (CheckpointRemoved, Silenced) else None


def checked(fields: object, record: type[Details]) -> Details:
    """Raises ValueError."""
    # A process that only records need not import it.
    import msgspec

    try:
        return msgspec.convert(fields, record, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None


def decode(batch: pa.RecordBatch, damage: list[str]) -> Iterator[Event[Any]]:
    """A malformed event is named in `damage`. One of an unknown kind is passed over."""
    for row in columns.to_rows(batch):
        kind, name = row["kind"], row["name"]
        if record := _record(row):
            try:
                details: Any = checked(json.loads(row["details"] or "{}"), record)
            except (ValueError, RecursionError) as error:
                damage.append(f"a malformed {kind} event, {name!r}, is left out: {error}")
                continue
            header = row["worker_id"], row["attempt"], row["time"] or 0, row["step"]
            yield Event(*header, name or "", details)


def of_kind(batch: pa.RecordBatch, details: type[Details]) -> Iterator[Event[Details]]:
    """Only the well-formed events of one kind, which is not evidence."""
    return decode(columns.keep(batch, "kind", [_KINDS[details]]), [])
