"""Heartbeats, and what they say about a worker."""

import contextlib
import functools
import hashlib
import os
import socket
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import psutil

from dash_ext.records.status import Status
from dash_ext.store.files import file_clock
from dash_ext.store.files.json_files import as_record, is_plain_file, read_note, write_note
from dash_ext.store.files.oom_counter import OomCounter

BEAT_SECONDS = 1.0
# Leaves room for a network file system's caches and for clocks that differ a little.
STALE_SECONDS = 15.0
# A worker has stopped reporting after this long. NFS may show a file as it was a minute ago.
SILENT_SECONDS = 90.0
# Or after this long, if the file system's clock cannot be asked and ours may be ahead of it.
SURELY_SILENT_SECONDS = 600.0
HEARTBEAT_FILE = "heartbeat.json"
# Takes a heartbeat while a program that has the usual file open keeps it from being replaced.
SPARE_FILE = "heartbeat-spare.json"
# Anything in it means that the process got SIGTERM.
TERMINATION_FILE = "terminated.txt"
# One byte: the exit code of a process that was still recording when it began to end.
EXIT_FILE = "exit_code"
# As shells report Ctrl-C and SIGTERM, and as programs that handle them exit.
_INTERRUPTED_EXITS = (130, 143)
# A scheduler leaves a program up to this long to save its state and end.
_GRACE_SECONDS = 300.0
_DISMISSAL_FILE = "dismissed.json"
# A process that lived on for longer than this after it was told to end died of something else.
_DISMISSAL_SECONDS = 60.0
_ENDINGS = (Status.FINISHED, Status.FAILED, Status.INTERRUPTED)


class MemoryInUse(TypedDict):
    device: str
    used: float | None
    limit: float | None


class Activity(NamedTuple):
    state: Status | None = None
    # Of training, in this attempt and those before it.
    seconds: float | None = None
    # A notebook in which no cell runs and nothing trains.
    idle: bool = False


@dataclass(frozen=True)
class Heartbeat:
    status: Status
    # Microseconds since 1970, like every time in the format.
    time: int
    step: int | None
    memory: list[MemoryInUse]
    # Where `pid` means something: one host's one set of process ids. Empty if it names no process.
    place: str = ""
    pid: int = 0
    process_started: float = 0
    # The worker folder's inode, which tells the original from a copy.
    inode: int = 0
    # So does a hash of its path, where each mount numbers the inodes anew.
    path: str = ""
    # By table, the rows that were in the files by then.
    rows: dict[str, int] = field(default_factory=dict)
    # How many ranks the worker's job has.
    world: int | None = None
    # As in `Activity`.
    state: Status | None = None
    seconds: float | None = None
    idle: bool = False
    oom: OomCounter | None = None
    # Of a rank of a large job: by table, what stands for its rows.
    summary: dict[str, Any] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        try:
            write_note(folder / HEARTBEAT_FILE, vars(self), brief=True)
        except PermissionError:
            # No later heartbeat makes up for the last.
            write_note(folder / SPARE_FILE, vars(self), brief=self.status == Status.RUNNING)


def now() -> int:
    return time.time_ns() // 1000


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


@functools.cache
def _pid_namespace() -> str:
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return _hashed(" ".join(parts))


@functools.cache
def _started(pid: int) -> float:
    return psutil.Process(pid).create_time()


def this_process(folder: Path) -> dict[str, Any]:
    """The fields of a heartbeat by which a reader finds its writer, and knows its folder."""
    pid = os.getpid()
    process = {"place": _pid_namespace(), "pid": pid, "process_started": _started(pid)}
    return process | {"inode": folder.stat().st_ino, "path": _hashed(str(folder))}


class Standing(NamedTuple):
    # The last, with the status that it implies now.
    heartbeat: Heartbeat
    # Whether a worker that has not closed has stopped reporting. None if there is no telling, as in
    # a copy, to which no heartbeat comes either way.
    silent: bool | None = None


def read_heartbeat(folder: Path) -> Heartbeat | None:
    """The worker's last heartbeat, with the status that it implies now."""
    standing = read_standing(folder)
    return None if standing is None else standing.heartbeat


def has_closed(folder: Path) -> bool:
    """Whether the worker has itself said how it ended."""
    heartbeat = _read(folder)
    return heartbeat is not None and heartbeat.status != Status.RUNNING


def read_standing(folder: Path) -> Standing | None:
    heartbeat = _read(folder)
    if heartbeat is None:
        return None
    status, silent = heartbeat.status, None
    if status == Status.FINISHED:
        status = status_of_exit(exit_code(folder))
    elif status == Status.RUNNING:
        checked = _of_process(heartbeat, folder)
        is_fresh, silent = (
            (False, None) if checked == Status.KILLED else _hearing(heartbeat, folder)
        )
        status = checked or (Status.RUNNING if is_fresh else Status.UNKNOWN)
        # The worker may have closed and gone between our two looks.
        if status == Status.KILLED and (last := _read(folder)) and last.status != Status.RUNNING:
            return read_standing(folder)
        if status != Status.RUNNING:
            is_gone = status == Status.KILLED or bool(silent)
            status = _orderly_ending(heartbeat, folder, is_gone=is_gone) or status
    judged = heartbeat if status == heartbeat.status else replace(heartbeat, status=status)
    return Standing(judged, silent if status in (Status.RUNNING, Status.UNKNOWN) else None)


def _orderly_ending(heartbeat: Heartbeat, folder: Path, *, is_gone: bool) -> Status | None:
    """For a worker that did not close its session, and yet did not crash."""
    dismissed = is_gone and _was_dismissed(heartbeat, folder)
    was_told = dismissed or was_terminated(folder, heartbeat.time)
    if heartbeat.idle and (is_gone or was_told):
        # Some front ends restart a kernel by force. Whatever ended it, no run was lost.
        return heartbeat.state if heartbeat.state in _ENDINGS else Status.FINISHED
    return Status.INTERRUPTED if was_told else None


def status_of_exit(code: int) -> Status:
    if code in _INTERRUPTED_EXITS:
        return Status.INTERRUPTED
    return Status.FAILED if code else Status.FINISHED


def exit_code(folder: Path | str) -> int:
    """0 also if it is not known."""
    path = f"{folder}{os.sep}{EXIT_FILE}"
    with contextlib.suppress(OSError):
        if is_plain_file(path):
            with open(path, "rb") as file:
                return int.from_bytes(file.read(1), "little")
    return 0


def dismiss(folder: Path) -> None:
    """Note that the worker was told to end, so that being ended by force is no crash."""
    write_note(folder / _DISMISSAL_FILE, {"time": now()})


def _was_dismissed(heartbeat: Heartbeat, folder: Path) -> bool:
    told = (read_note(folder / _DISMISSAL_FILE) or {}).get("time")
    return isinstance(told, int) and heartbeat.time - told < _DISMISSAL_SECONDS * 1e6


def _sigterm_time(folder: Path) -> int | None:
    with contextlib.suppress(OSError):
        if (found := (folder / TERMINATION_FILE).lstat()).st_size:
            return found.st_mtime_ns // 1000
    return None


def was_terminated(folder: Path, ended: int) -> bool:
    """Whether SIGTERM came, and the process did not simply carry on after it."""
    return (at := _sigterm_time(folder)) is not None and ended - at < _GRACE_SECONDS * 1e6


def terminated_at(folder: Path, heartbeat: Heartbeat) -> int | None:
    """When SIGTERM came, unless a copy has lost that."""
    at = _sigterm_time(folder)
    return at if at is not None and abs(at - heartbeat.time) < STALE_SECONDS * 1e6 else None


def _read_file(folder: Path, name: str) -> Heartbeat | None:
    try:
        return as_record(Heartbeat, read_note(f"{folder}{os.sep}{name}") or {})
    except TypeError:
        return None


def _read(folder: Path) -> Heartbeat | None:
    """The newer of the two files."""
    usual = _read_file(folder, HEARTBEAT_FILE)
    if usual is not None:
        # A large job's ranks are spared a second request each to the file server.
        is_in_touch = usual.place != _pid_namespace() and _is_fresh(usual)
        if usual.status != Status.RUNNING or is_in_touch:
            return usual
    spare = _read_file(folder, SPARE_FILE)
    return spare if spare and (usual is None or spare.time >= usual.time) else usual


def _is_fresh(heartbeat: Heartbeat) -> bool:
    return abs(now() - heartbeat.time) < STALE_SECONDS * 1e6


def _of_process(heartbeat: Heartbeat, folder: Path) -> Status | None:
    """None if it cannot be checked from here."""
    try:
        if heartbeat.place == _pid_namespace() and heartbeat.inode == folder.stat().st_ino:
            process = psutil.Process(heartbeat.pid)
            # A start time moves when the clock is set, so a fresh heartbeat outweighs it.
            same = (
                _is_fresh(heartbeat) or abs(process.create_time() - heartbeat.process_started) < 2
            )
            is_alive = same and process.status() != psutil.STATUS_ZOMBIE
            return Status.RUNNING if is_alive else Status.KILLED
    except psutil.NoSuchProcess:
        return Status.KILLED
    except (OSError, psutil.Error):
        pass
    return None


def _hearing(heartbeat: Heartbeat, folder: Path) -> tuple[bool, bool | None]:
    """Whether it is fresh, and whether its worker is silent.

    Its writer's clock may be far from ours. So one that looks old is judged by its file's age.
    """
    if _is_fresh(heartbeat):
        return True, False
    if not _is_original(heartbeat, folder) or (written := _written(folder)) is None:
        return False, None
    if (present := file_clock.seconds_at(folder.parent.parent)) is not None:
        age = present - written
        return abs(age) < STALE_SECONDS, age >= SILENT_SECONDS
    age, by_writer = now() / 1e6 - written, (now() - heartbeat.time) / 1e6
    return abs(age) < STALE_SECONDS, min(age, by_writer) >= SURELY_SILENT_SECONDS


def _written(folder: Path) -> float | None:
    times = []
    for name in (HEARTBEAT_FILE, SPARE_FILE):
        with contextlib.suppress(OSError):
            times.append(os.lstat(f"{folder}{os.sep}{name}").st_mtime)
    return max(times, default=None)


def _is_original(heartbeat: Heartbeat, folder: Path) -> bool:
    with contextlib.suppress(OSError):
        is_same = heartbeat.inode == folder.stat().st_ino
        return is_same or heartbeat.path == _hashed(os.path.realpath(folder))
    return False
