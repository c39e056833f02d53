"""Giving a recorder its folder: a new session's, or the next attempt's in an old one."""

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dash_ext.capture.faults import Faults
from dash_ext.records.status import Status
from dash_ext.store.files import layout
from dash_ext.store.files.layout import Identity
from dash_ext.store.read.session_folder import SessionFolder, is_session
from dash_ext.store.write import deletion
from dash_ext.store.write.worker_files import Files, WorkerFiles


@dataclass(frozen=True)
class StartRequest:
    """The checked arguments of `start`. A session that nobody asked for is `implicit`."""

    name: str | None = None
    root: Path | None = None
    config: str | None = None
    resume: Path | None = None
    step: int | None = None
    implicit: bool = True
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Destination:
    """Where a recorder's rows go, and as which worker."""

    files: Files
    first_step: int = 0
    # Set if this worker is one rank of a job.
    rank: int | None = None
    world: int | None = None
    # The folder is another process's to write, and may be on another machine.
    remote: bool = False
    # A worker that ends within this time goes without readings and reports of its machine.
    brief_seconds: float = 0.0
    # The process may yet turn out to be a rank of some other session.
    may_move: bool = False
    # The highest step of the attempts before this one.
    reached: int | None = None


def new_session(request: StartRequest, origin: str | None, faults: Faults) -> Destination:
    root, identity = layout.resolve_root(request.root), layout.new_identity(request.name, origin)
    try:
        files = _create(root, identity)
    except OSError as error:
        files = _create(Path(tempfile.mkdtemp(prefix="dash_ext-")).resolve(), identity)
        faults.add(
            "creating the session",
            f"cannot record in {root} ({error.strerror or error}), so this session goes to "
            f"{files.worker.session}. Export it to keep it, or set {layout.ROOT_VARIABLE}.",
        )
    return Destination(files, request.step or 0, may_move=True)


def _create(root: Path, identity: Identity) -> WorkerFiles:
    folder = root / identity.session_id
    layout.create_session(folder, identity)
    return WorkerFiles(identity, layout.claim_worker(folder, layout.MAIN_WORKER))


def is_alone(destination: Destination) -> bool:
    """Another worker's folder means that a child has recorded something. Attempts do not count."""
    return len({one.worker_id for one in layout.workers(destination.files.worker.session)}) <= 1


def remove_files(destination: Destination) -> None:
    """Remove what was written of this worker's session. The user's own files stay."""
    with contextlib.suppress(OSError):
        if destination.rank is not None:
            # Only its own folder, since the other ranks may be about to join the session.
            deletion.remove_worker(destination.files.worker.folder)
        elif is_alone(destination):
            deletion.remove_session(destination.files.worker.session)


def check_resumable(folder: Path, name: str | None) -> None:
    if not is_session(folder):
        what = "is not a session's folder" if folder.exists() else "does not exist"
        raise ValueError(f"cannot resume {folder}: it {what}")
    if name not in (None, own := SessionFolder(folder).info().name):
        raise ValueError(f"cannot resume {own!r} as {name!r}: a resumed session keeps its name")


def check_ended(folder: Path) -> None:
    if (info := SessionFolder(folder).info()).status == Status.RUNNING:
        raise ValueError(f"cannot resume {info.name}: it is still running")


def identity_of(folder: Path) -> Identity:
    info = SessionFolder(folder).recorded_identity()
    return Identity(info.session_id, info.name, info.created or 0, info.origin, info.label)


def step_after(highest: int | None, step: int | None) -> int:
    return step if step is not None else 0 if highest is None else highest + 1


def next_attempt(folder: Path, step: int | None) -> Destination:
    check_ended(folder)
    highest = SessionFolder(folder).info().step
    files = WorkerFiles(identity_of(folder), layout.claim_worker(folder, layout.MAIN_WORKER))
    return Destination(files, step_after(highest, step), reached=highest)
