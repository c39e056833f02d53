"""Reading a session's own folder, while it is written or afterwards."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from dash_ext.records.status import Status
from dash_ext.store.files import annotations, layout, liveness, metadata
from dash_ext.store.files.json_files import is_plain_file, read_note
from dash_ext.store.files.liveness import read_heartbeat
from dash_ext.store.read.archive import Cursor, Piece, SessionInfo, WorkerFilter
from dash_ext.store.read.streams import Stream
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.read.tail import Tail
from dash_ext.store.read.workers import (
    WorkerState,
    duration,
    listed,
    overall_state,
    overall_status,
    survey,
)


def is_session(path: Path) -> bool:
    return (path / layout.IDENTITY_FILE).exists() and layout.has_workers(path)


def dismiss(path: Path, pid: int | None) -> None:
    """Note that this process was told to end, if it is still recording to the session."""
    for worker in layout.workers(path):
        heartbeat = read_heartbeat(worker.folder)
        if heartbeat and heartbeat.status == Status.RUNNING and heartbeat.pid == pid:
            liveness.dismiss(worker.folder)


class SessionFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        note = read_note(path / layout.IDENTITY_FILE)
        self._damaged = note is None
        if note is None:
            # The rows say which session they belong to, so only the name is lost.
            note = {"session_id": path.name, "name": path.name}
        else:
            metadata.check_format(note.get("format"), note.get("version"), path.name)
        self._identity = SessionInfo.from_fields(note)

    def info(self, states: Sequence[WorkerState] | None = None) -> SessionInfo:
        return dataclasses.replace(self.recorded_info(states), **annotations.read(self.path))

    def recorded_identity(self) -> SessionInfo:
        return self._identity

    def recorded_info(self, states: Sequence[WorkerState] | None = None) -> SessionInfo:
        """Without what the user has changed since."""
        states = self.workers() if states is None else states
        if not states:
            return self._identity
        return dataclasses.replace(
            self._identity,
            status=overall_status(states),
            updated=max(one.updated for one in states),
            step=max((one.step for one in states if one.step is not None), default=None),
            memory=states[0].memory,
            state=overall_state(states),
            duration=duration(states, self._identity.created),
        )

    def workers(self) -> list[WorkerState]:
        return survey(self.path)

    def cursor(self, table: str, view: WorkerFilter | None = None) -> "_FolderCursor":
        loss = f"{layout.IDENTITY_FILE} is damaged: the session's name and start are lost"
        return _FolderCursor(self.path, table, [loss] if self._damaged else [], view)

    def rows(self, table: str, name: str, rows: range) -> list[pa.RecordBatch]:
        # The compacted file may replace the live one between the first two tries.
        for suffix in (layout.COMPACTED, layout.LIVE, layout.COMPACTED):
            if is_plain_file(path := (self.path / name).with_suffix(suffix)):
                with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                    return list(Tail(name, table).between(file, rows))
        return []


@dataclasses.dataclass
class _FolderCursor(Cursor):
    _session: Path
    _table: str
    _damage: list[str]
    _view: WorkerFilter | None
    _streams: dict[tuple[str, int], Stream] = dataclasses.field(default_factory=dict)

    def pieces(self, use: SummaryUse | None = None, *, by_file: bool = False) -> Iterator[Piece]:
        view = self._view
        for worker in listed(self._session):
            if view and not view.wants(worker.worker_id):
                continue
            state = view.states.get(worker.worker_id) if view else None
            if (stream := self._streams.get(key := (worker.worker_id, worker.attempt))) is None:
                stream = self._streams[key] = Stream(worker, self._table, state)
            if state is None or stream.has_news(state):
                yield from stream.read(state, use, by_file=by_file)

    def is_outdated(self) -> bool:
        return any(stream.is_outdated() for stream in self._streams.values())

    def damage(self) -> list[str]:
        return [*self._damage, *(loss for s in self._streams.values() for loss in s.damage())]
