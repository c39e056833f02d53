"""Where a session's files are, and how sessions and workers get their folders."""

import contextlib
import functools
import os
import re
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from dash_ext.records.version import FORMAT, FORMAT_VERSION
from dash_ext.store.files.json_files import write_note
from dash_ext.store.files.liveness import now

ROOT_NAME = "dash_sessions"
ROOT_VARIABLE = "DASH_EXT_DIR"
IDENTITY_FILE = "session.json"
WORKERS = "workers"
IGNORE_FILE, IGNORE_ALL = ".gitignore", "*\n"
# The process that began the session. In a job it is rank 0, or else what launched the ranks.
MAIN_WORKER, FORK_PREFIX = "0", "fork-"
# Before a rank's number, in a session whose main worker launched the job.
RANK_PREFIX = "rank-"
LIVE, COMPACTED = ".arrows", ".arrow"

_WORKER_FOLDER = re.compile(r"([\w-]+)\.([0-9]+)")
_SESSION_ID = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")
# A larger job's ranks write seldom, and summarise their rows in their heartbeats.
FEW_RANKS = 16
_SEGMENT = re.compile(r"([a-z]+)-([0-9]+)(\.arrows?)")

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Identity:
    session_id: str
    name: str
    created: int
    # The notebook or script that started the session.
    origin: str | None
    # Of a session that the user did not name: what differs from the one before it.
    label: str = ""


@dataclass(frozen=True)
class Worker:
    """One attempt of one process in a session."""

    session: Path
    worker_id: str
    attempt: int

    @functools.cached_property
    def folder(self) -> Path:
        return self.session.joinpath(WORKERS, f"{self.worker_id}.{self.attempt}")

    def segment(self, table: str, number: int, suffix: str) -> Path:
        return self.folder / segment_name(table, number, suffix)

    def segment_size(self, name: str) -> int:
        """0 if there is none."""
        with contextlib.suppress(OSError):
            return os.lstat(f"{self.folder}{os.sep}{name}").st_size if segment_table(name) else 0
        return 0

    def segments(self, table: str) -> dict[int, str]:
        """A table's segments by number, with their endings. A compacted one hides the live one."""
        names = [entry.name for entry in entries(self.folder) if entry.name.startswith(table)]
        found = map(_SEGMENT.fullmatch, sorted(names, reverse=True))
        return {int(match[2]): match[3] for match in found if match and match[1] == table}


def segment_name(table: str, number: int, suffix: str) -> str:
    return f"{table}-{number:06d}{suffix}"


def segment_table(name: str) -> str | None:
    """The table, if `segment_name` could have made this name."""
    match = _SEGMENT.fullmatch(name)
    return match[1] if match and name == segment_name(match[1], int(match[2]), match[3]) else None


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, without links: a session must not lead a reader out of itself."""
    try:
        with os.scandir(folder) as listing:
            return [entry for entry in listing if not entry.is_symlink()]
    except OSError:
        return []


def workers(session: Path) -> list[Worker]:
    folder = session / WORKERS
    names = [] if folder.is_symlink() else [entry.name for entry in entries(folder)]
    return list(_workers(session, frozenset(names)))


def has_workers(session: Path) -> bool:
    """Without listing thousands."""
    folder = session / WORKERS
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        names = (entry.name for entry in listing if not entry.is_symlink())
        return not folder.is_symlink() and any(map(_WORKER_FOLDER.fullmatch, names))
    return False


@functools.lru_cache(maxsize=64)
def _workers(session: Path, names: frozenset[str]) -> list[Worker]:
    """An update asks several times, and with hundreds of workers, making paths is most of it."""
    found = [Worker(session, m[1], int(m[2])) for m in map(_WORKER_FOLDER.fullmatch, names) if m]
    return sorted(found, key=lambda w: (worker_order(w.worker_id), w.attempt))


@functools.lru_cache(maxsize=1 << 14)
def rank_of(worker_id: str) -> int | None:
    number = worker_id.removeprefix(RANK_PREFIX)
    return int(number) if number.isdecimal() and len(number) < 10 else None


def rank_zero_beside(worker_id: str) -> str:
    """The id of rank 0 in the job that this rank is of."""
    return f"{RANK_PREFIX}0" if worker_id.startswith(RANK_PREFIX) else MAIN_WORKER


def worker_order(worker_id: str) -> tuple[bool, bool, int, str]:
    """Ranks first, then their launcher. The first that records a thing is its lead worker."""
    rank = rank_of(worker_id)
    return rank is None, not worker_id.startswith(RANK_PREFIX), rank or 0, worker_id


def resolve_root(root: StrPath | None) -> Path:
    """An absolute path, so that a later `chdir` moves nothing."""
    return Path(root or os.environ.get(ROOT_VARIABLE) or ROOT_NAME).expanduser().resolve()


def new_identity(name: str | None, origin: str | None) -> Identity:
    session_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
    return Identity(session_id, name or _default_name(session_id, origin), now(), origin)


def _default_name(session_id: str, origin: str | None) -> str:
    return f"{Path(origin).stem if origin else 'session'}-{session_id[-6:]}"


def is_unnamed(identity: Identity) -> bool:
    return identity.name == _default_name(identity.session_id, identity.origin)


def is_session_id(name: str) -> bool:
    return _SESSION_ID.fullmatch(name) is not None


def create_root(root: Path, folder: Path) -> None:
    """Make `folder` in `root`, and have git ignore it."""
    # A folder that was there before may hold files that the user wants in git.
    ours = root.name == ROOT_NAME or not root.exists()
    folder.mkdir(parents=True, exist_ok=True)
    ignore = (root if ours else folder) / IGNORE_FILE
    # One that is there may have been edited.
    with contextlib.suppress(FileExistsError), ignore.open("x") as file:
        file.write(IGNORE_ALL)


def create_session(folder: Path, identity: Identity, *, keep: bool = False) -> None:
    """With `keep`, the identity that another rank has written stays."""
    if keep and (folder / IDENTITY_FILE).exists():
        return
    create_root(folder.parent, folder)
    note = {"format": FORMAT, "version": FORMAT_VERSION, **vars(identity)}
    with contextlib.suppress(*[FileExistsError] * keep):
        write_note(folder / IDENTITY_FILE, note, overwrite=not keep)


def claim_worker(session: Path, worker_id: str) -> Worker:
    """Make the folder of this worker's next attempt. `mkdir` settles a race between two."""
    attempt = max((w.attempt + 1 for w in workers(session) if w.worker_id == worker_id), default=0)
    while True:
        worker = Worker(session, worker_id, attempt)
        try:
            worker.folder.mkdir(parents=True)
        except FileExistsError:
            if not worker.folder.is_dir():
                raise
            attempt += 1
        else:
            return worker


def file_stem(name: str) -> str:
    """A session's name as a file's. Names are data, so nothing in one may act as a path."""
    return re.sub(r"[^\w.=+-]+", "-", name)[:60].strip(".-") or "session"
