"""Writing down the checkpoints that are saved, and those that are removed again."""

import contextlib
import os
import re
import threading
from collections import deque
from pathlib import Path
from typing import NamedTuple

from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer
from dash_ext.frameworks.saves import Saved
from dash_ext.records import events
from dash_ext.records.secrets.redaction import redact_keys
from dash_ext.records.structs import Row
from dash_ext.store.files import layout
from dash_ext.store.files.liveness import now

# A file of such a name is about to be renamed.
_TEMPORARY = re.compile(r"(^|[._-])(te?mp|part(ial)?|new)([._-]|$)|^tmp|~$", re.I)
# Trainers remove an old checkpoint just after they save the next. So many of the latest are looked
# for, at so many heartbeats after a save.
_FOLLOWED, _LOOKS = 64, 3


class _SavedFile(NamedTuple):
    saved: Saved
    # Which a new name leaves as they are: its inode and modification time, and its folder's inode.
    identity: tuple[int, int]
    folder: int
    size: int
    # Its event's time and step.
    header: Row


class CheckpointCollector:
    def __init__(self, writer: Writer, clock: StepClock) -> None:
        self._writer, self._clock = writer, clock
        self._unnamed: deque[_SavedFile] = deque()
        self._present: dict[Path, _SavedFile] = {}
        self._looks_left = 0
        self._lock = threading.RLock()
        writer.on_beat.append(self._at_heartbeat)

    def saving(self, path: Path) -> None:
        """What was there is lost, also if this save fails or the process dies in it."""
        with self._lock:
            if self._present.pop(path, None) is None:
                return
            self._writer.event(events.CheckpointRemoved(redact_keys(str(path))))
        self._writer.catch_up()

    def saved(self, saved: Saved) -> None:
        try:
            place = _identity(saved.path), saved.path.parent.stat().st_ino
            size = _size(saved.path)
        except OSError:
            # It went to a bucket, or another rank has written it.
            return
        if not self._clock.has_steps:
            self._writer.catch_up()
        step = self._clock.completed - 1 if self._clock.has_steps else self._writer.step
        file = _SavedFile(saved, *place, size, {"time": now(), "step": step})
        with self._lock:
            self._name_renamed(at_once=False)
            if _TEMPORARY.search(saved.path.name):
                self._unnamed.append(file)
            else:
                self._write(file, saved.path)
            self._looks_left = _LOOKS
        # It may be the last thing that a process does before it is killed.
        self._writer.catch_up()

    def _at_heartbeat(self) -> None:
        if self._looks_left and self._lock.acquire(blocking=False):
            try:
                self._looks_left -= 1
                self._name_renamed(at_once=not self._looks_left)
                self._note_removed()
            finally:
                self._lock.release()

    def finish(self) -> None:
        with self._lock:
            self._name_renamed(at_once=True)
            self._note_removed()

    def _name_renamed(self, *, at_once: bool) -> None:
        while self._unnamed:
            file = self._unnamed[0]
            path = _renamed(file)
            if path == file.saved.path and not at_once and len(self._unnamed) == 1:
                return
            self._unnamed.popleft()
            if path is not None:
                self._write(file, path)

    def _write(self, file: _SavedFile, path: Path) -> None:
        checkpoint = events.Checkpoint(redact_keys(str(path)), file.size, file.saved.is_finite)
        self._writer.add("events", events.encode(checkpoint) | file.header)
        self._present.pop(path, None)
        self._present = dict([*self._present.items(), (path, file)][-_FOLLOWED:])

    def _note_removed(self) -> None:
        for path in [path for path in self._present if not os.path.exists(path)]:
            file = self._present.pop(path, None)
            self._writer.event(events.CheckpointRemoved(redact_keys(str(path))))
            if file and (moved := _renamed(file)):
                self._write(file, moved)


def _size(path: Path) -> int:
    files = (one for one in path.rglob("*") if one.is_file()) if path.is_dir() else [path]
    return sum(one.stat().st_size for one in files)


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_ino, found.st_mtime_ns


def _renamed(file: _SavedFile) -> Path | None:
    """Where it is now, if it or its folder has at most been given another name."""
    folder = file.saved.path.parent
    folders = [folder] if folder.exists() else _with_inode(folder.parent, file.folder)
    for path in (path for one in folders for path in _with_inode(one, file.identity[0])):
        with contextlib.suppress(OSError):
            if _identity(path) == file.identity:
                return path
    return None


def _with_inode(folder: Path, inode: int) -> list[Path]:
    found = []
    for entry in layout.entries(folder):
        with contextlib.suppress(OSError):
            found += [Path(entry.path)] * (os.lstat(entry).st_ino == inode)
    return found
