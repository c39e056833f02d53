"""Listing many sessions again and again, by their digests where they have them."""

import dataclasses
import math
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dash_ext.records.status import Status
from dash_ext.store import digest
from dash_ext.store.digest import Digest, Digester, Sources
from dash_ext.store.files import annotations, layout
from dash_ext.store.index import catalog
from dash_ext.store.read.archive import SessionInfo
from dash_ext.store.read.session_folder import SessionFolder

# Sessions without a digest are read for this long, and the rest for the next list.
_READING_SECONDS = 0.3
# A job of so many workers has all its files looked at only this often, or when a folder changes.
_JOB_WORKERS, _RUNNING_SECONDS, _ENDED_SECONDS = 16, 5.0, 30.0


class Entry(NamedTuple):
    path: Path
    info: SessionInfo
    # None until the session has been read.
    digest: Digest | None


class SessionIndex:
    def __init__(self, reading_seconds: float = _READING_SECONDS) -> None:
        self._reading_seconds = reading_seconds
        self._lock = threading.Lock()
        self._known: dict[Path, tuple[Sources, Digest, object]] = {}
        self._running: dict[Path, Digester] = {}
        self._jobs: dict[Path, tuple[object, float, Entry]] = {}
        self._seconds_left = 0.0

    def entries(self, roots: Iterable[Path], *, digests: bool) -> list[Entry]:
        """The sessions in these folders, the newest first. `digests` makes any that are missing."""
        with self._lock:
            self._seconds_left = self._reading_seconds
            paths = (path for root in roots for path in catalog.folders_in(root))
            found = list(filter(None, (self._entry(path, digests) for path in paths)))
            self._known = {e.path: self._known[e.path] for e in found if e.path in self._known}
            self._jobs = {e.path: self._jobs[e.path] for e in found if e.path in self._jobs}
            live = {entry.path for entry in found if entry.info.status == Status.RUNNING}
            self._running = {path: one for path, one in self._running.items() if path in live}
        return sorted(found, key=lambda entry: entry.info.created or 0, reverse=True)

    def _entry(self, path: Path, make: bool) -> Entry | None:
        if (kept := self._jobs.get(path)) is not None:
            stamp, until, entry = kept
            same = stamp == _stamp(path, entry)
            if same and time.monotonic() < until and (entry.digest or not make):
                return entry
        found = self._look_at(path, make)
        if found and _is_large(path):
            seconds = _RUNNING_SECONDS if found.info.status == Status.RUNNING else _ENDED_SECONDS
            self._jobs[path] = _stamp(path, found), time.monotonic() + seconds, found
        else:
            self._jobs.pop(path, None)
        return found

    def _look_at(self, path: Path, make: bool) -> Entry | None:
        # An import may replace the files by others of the same sizes.
        signature, known = digest.written(path), self._known.get(path)
        if not make and signature is None and known is None:
            info = catalog.session_info(path)
            return None if info is None else Entry(path, info, None)
        current = digest.sources(path)
        same = known and known[0] == current and known[2] == signature
        found = known[1] if known and same else digest.load(path, current)
        info = found.info if found else None
        # A folder with another's name may be a copy that has been given a new identity.
        if info is None or info.session_id != path.name:
            info = catalog.session_info(path)
        elif changed := annotations.read(path):
            info = dataclasses.replace(info, **changed)
        if info is None:
            return None
        if found is None and make and (self._seconds_left > 0 or path in self._running):
            began = time.monotonic()
            found = self._read(path, current, live=info.status == Status.RUNNING)
            self._seconds_left -= time.monotonic() - began
        if found is not None:
            # A large job's heartbeats may have been read a while before its files' sizes.
            is_final = info.status != Status.RUNNING
            self._known[path] = current, found, signature if is_final else Status.RUNNING
        return Entry(path, info, found)

    def _read(self, path: Path, current: Sources, *, live: bool) -> Digest:
        reader, known = self._running.pop(path, None), self._known.get(path)
        # Rows are only ever added, unless the folder was emptied in the meantime.
        grown = known is not None and _segments(known[0]) <= _segments(current)
        try:
            reader = reader if reader and grown else Digester(SessionFolder(path))
            made = reader.digest()
            if not live:
                return digest.save(path, current, made)
        except (OSError, ValueError):
            # It is listed with empty cells, and opening it says what is wrong.
            return Digest()
        self._running[path] = reader
        return made


def all_entries(root: Path) -> list[Entry]:
    """Each with its digest, however long that takes, and the oldest first."""
    entries = SessionIndex(math.inf).entries([root], digests=True)
    return sorted(entries, key=lambda entry: (entry.info.created or 0, entry.path))


def _is_large(session: Path) -> bool:
    return len(layout.entries(session / layout.WORKERS)) > _JOB_WORKERS


def _stamp(session: Path, entry: Entry) -> object:
    """An annotation changes the first, a new attempt the second, and a fresh copy the third."""
    folders = [session, session / layout.WORKERS]
    if entry.info.status != Status.RUNNING:
        folders += [worker.folder for worker in layout.workers(session)[:1]]
    try:
        return [folder.stat().st_mtime_ns for folder in folders]
    except OSError:
        return None


def _segments(sources: Sources) -> set[str]:
    """Named alike whether live or compacted."""
    return {file.rpartition(".")[0] for file in sources}
