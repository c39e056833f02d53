"""Making a source a session, once."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dash_ext.importers import overlap, readers, session_names
from dash_ext.importers.draft import Draft
from dash_ext.importers.hparams import read_beside
from dash_ext.importers.source import Advance, Choices, LogSource, SourceError
from dash_ext.store import digest
from dash_ext.store.files import atomic, in_use, layout
from dash_ext.store.files.json_files import read_note, write_note
from dash_ext.store.index import catalog
from dash_ext.store.read.session_folder import SessionFolder, is_session
from dash_ext.store.write import deletion

IMPORTED, UPDATED, UNCHANGED, EMPTY = "imported", "updated", "unchanged", "empty"
_NOTE = "import.json"


@dataclass(frozen=True)
class Result:
    source: str
    format: str
    outcome: str
    session_id: str | None
    name: str | None
    path: str | None
    points: int
    histograms: int
    media: int
    notes: list[str]
    warnings: list[str]


class Importer:
    def __init__(self, root: Path, choices: Choices, advance: Advance) -> None:
        self._root = root
        self._choices = choices
        self._advance = advance
        self._earlier = _import_notes(root)
        # Sessions that stand for a source of this call. One seed's short run is the start of its
        # long one, and in one folder of logs they are still two runs.
        self._taken: set[Path] = set()
        self._names = {info.name: info.origin for _, info in catalog.list_sessions(root)}

    def bring_in(self, source: LogSource) -> Result:
        identity = layout.new_identity(source.name, str(source.path))
        with self._drafted(source, identity) as draft:
            if not draft.heads and not draft.config:
                if draft.damage:
                    raise SourceError("; ".join(draft.damage))
                return _result(source, EMPTY, draft, None)
            folder, relation = self._match(source, draft)
            if folder is None:
                folder = self._publish(source, draft)
            self._taken.add(folder)
            if relation == overlap.LESS:
                draft.notes.append("the session holds all of this, and more")
            if relation != overlap.MORE:
                return _result(source, UNCHANGED if relation else IMPORTED, draft, folder)
        # Every file names its session, which was not known until the rows had been compared.
        self._advance(-source.work())
        kept = dataclasses.replace(identity, session_id=SessionFolder(folder).info().session_id)
        with self._drafted(source, kept) as draft:
            self._replace(folder, source, draft)
            return _result(source, UPDATED, draft, folder)

    @contextlib.contextmanager
    def _drafted(self, source: LogSource, identity: layout.Identity) -> Iterator[Draft]:
        with atomic.draft(self._root / identity.session_id) as hidden:
            # This makes the root. The rows go a level down, where no list of sessions looks.
            layout.create_session(hidden, identity)
            with contextlib.closing(Draft(hidden / identity.session_id, identity)) as draft:
                readers.read(source, draft, self._choices, self._advance)
                read_beside(source.files[0].path.parent, draft)
                draft.finish(source.format)
                yield draft

    def _match(self, source: LogSource, draft: Draft) -> tuple[Path | None, str | None]:
        heads = set(draft.heads.values())
        partial: list[tuple[bool, Path, str]] = []
        for folder, note in self._earlier.items():
            theirs = set(note.get("heads", ()))
            moved = note.get("source") != source.origin
            # A chart's runs are told apart by name: all may have the same schedule.
            if note.get("chart_run") != source.chart_run:
                continue
            if not (heads <= theirs or theirs <= heads) or (moved and bool(heads) != bool(theirs)):
                continue
            open_ended = bool(note.get("open_ended")) and not moved
            relation = overlap.compare(draft.folder, folder, open_ended=open_ended)
            if relation == overlap.SAME:
                return folder, relation
            # What was recorded into a session after its import must not be replaced.
            resumed = len(layout.workers(folder)) != note.get("workers")
            # A log that is still where it was imported from is a run of its own.
            file = note.get("file", note.get("source", ""))
            anothers = moved and relation == overlap.MORE and os.path.exists(file)
            is_free = not anothers and folder not in self._taken
            if relation and is_free and (relation == overlap.LESS or not resumed):
                partial.append((moved, folder, relation))
        return min(partial)[1:] if partial else (None, None)

    def _publish(self, source: LogSource, draft: Draft) -> Path:
        created = draft.first_time or draft.identity.created
        name = session_names.unused(source, self._names)
        identity = dataclasses.replace(draft.identity, name=name, created=created)
        layout.create_session(draft.folder, identity)
        note = _note(source, draft)
        write_note(draft.folder / _NOTE, note)
        folder = self._root / draft.identity.session_id
        digest.save_at_close(draft.folder)
        in_use.rename(draft.folder, folder)
        self._names[name] = str(source.path)
        self._earlier[folder] = note
        return folder

    def _replace(self, folder: Path, source: LogSource, draft: Draft) -> None:
        """Only the rows, so that the session keeps its name, tags, notes and the user's files."""
        note = _note(source, draft)
        rows, outdated = folder / layout.WORKERS, draft.folder / "outdated"
        users = [path for path in deletion.users_entries(folder) if path.is_relative_to(rows)]
        try:
            in_use.rename(rows, outdated)
            in_use.rename(draft.folder / layout.WORKERS, rows)
        finally:
            if not rows.exists():
                in_use.rename(outdated, rows)
        for path in users:
            path.parent.mkdir(parents=True, exist_ok=True)
            in_use.rename(outdated / path.relative_to(rows), path)
        write_note(folder / _NOTE, note)
        in_use.remove(folder / digest.FILE)
        digest.save_at_close(folder)
        self._earlier[folder] = note


def origins(root: Path) -> set[str]:
    """Where the imported sessions in `root` came from."""
    return {note.get("source", "") for note in _import_notes(root).values()}


def _import_notes(root: Path) -> dict[Path, dict[str, Any]]:
    folders = sorted(Path(entry.path) for entry in layout.entries(root))
    return {f: note for f in folders if (note := read_note(f / _NOTE)) and is_session(f)}


def _note(source: LogSource, draft: Draft) -> dict[str, Any]:
    return {
        "source": source.origin,
        "file": str(source.path),
        "chart_run": source.chart_run,
        "heads": sorted(draft.heads.values()),
        "workers": len(layout.workers(draft.folder)),
        "open_ended": draft.open_ended,
    }


def _result(source: LogSource, outcome: str, draft: Draft, folder: Path | None) -> Result:
    info = None if folder is None else SessionFolder(folder).info()
    return Result(
        source=str(source.path),
        format=source.format,
        outcome=outcome,
        session_id=info.session_id if info else None,
        name=info.name if info else None,
        path=str(folder) if folder else None,
        points=draft.points,
        histograms=draft.histograms,
        media=draft.media_items,
        notes=draft.notes,
        warnings=draft.damage,
    )
