"""Removing what we wrote in a session's folder, and nothing else.

Users keep checkpoints and notes there. A file is ours only if it has one of our names, in the place
where we write that name. Whatever else there is stays where it is, and no link is followed.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dash_ext.records import tables
from dash_ext.store import digest
from dash_ext.store.files import annotations, in_use, layout, liveness, notified, oom_counter

_SESSION_NOTES = frozenset({annotations.FILE, digest.FILE, "launched.json", "import.json"})
_WORKER_FILES = frozenset(
    {liveness.HEARTBEAT_FILE, liveness.SPARE_FILE, liveness.TERMINATION_FILE, liveness.EXIT_FILE}
    | {oom_counter.FILE, "dismissed.json", "mentioned"}
)
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.tmp")
_NOTE_START = b'{"crc32":"'


def _listing(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except FileNotFoundError:
        return []


def _start_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(len(_NOTE_START))


def _is_session_file(entry: os.DirEntry[str]) -> bool:
    if not entry.is_file(follow_symlinks=False):
        return False
    # These names are common, so what is in the file counts too. A crash can leave a note empty.
    if entry.name in _SESSION_NOTES:
        return _start_of(entry.path) in (_NOTE_START, b"")
    if entry.name == layout.IGNORE_FILE:
        return _start_of(entry.path).split() == layout.IGNORE_ALL.encode().split()
    is_named = entry.name == layout.IDENTITY_FILE or notified.is_ours(entry.name)
    return is_named or bool(_DRAFT.fullmatch(entry.name))


def _is_worker_file(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    named = name in _WORKER_FILES or layout.segment_table(name) in tables.SCHEMAS
    return (named or bool(_DRAFT.fullmatch(name))) and entry.is_file(follow_symlinks=False)


def _worker_folders(session: Path) -> list[Path]:
    return [worker.folder for worker in layout.workers(session) if worker.folder.is_dir()]


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def remove_worker(folder: Path) -> None:
    for entry in filter(_is_worker_file, _listing(folder)):
        in_use.remove(Path(entry.path))
    _remove_if_empty(folder)


def remove_session(session: Path) -> None:
    """Remove our files, and those of our folders that are empty then."""
    for folder in _worker_folders(session):
        remove_worker(folder)
    for entry in filter(_is_session_file, _listing(session)):
        in_use.remove(Path(entry.path))
    _remove_if_empty(session / layout.WORKERS)
    _remove_if_empty(session)


def users_entries(session: Path) -> Iterator[Path]:
    """The files, links and whole folders in a session's folder that we did not write."""
    workers = set(_worker_folders(session))
    for entry in _listing(session):
        if entry.name != layout.WORKERS or not entry.is_dir(follow_symlinks=False):
            yield from [] if _is_session_file(entry) else [Path(entry.path)]
            continue
        for path in (Path(inner.path) for inner in _listing(Path(entry.path))):
            if path in workers:
                yield from (Path(one.path) for one in _listing(path) if not _is_worker_file(one))
            else:
                yield path
