"""Giving a recorder its folder: a new session's, or the next attempt's in an old one."""

import tempfile
from pathlib import Path

from dash_ext.capture.faults import Faults
from dash_ext.store import layout
from dash_ext.store.layout import Identity
from dash_ext.store.session_folder import SessionFolder, is_session
from dash_ext.store.worker_files import WorkerFiles


def begin(root: Path, identity: Identity, faults: Faults) -> WorkerFiles:
    try:
        return _create(root, identity)
    except OSError as error:
        files = _create(Path(tempfile.mkdtemp(prefix="dash_ext-")).resolve(), identity)
        faults.add(
            "creating the session",
            f"cannot record in {root} ({error.strerror or error}), so this session goes to "
            f"{files.worker.session}. Export it to keep it, or set {layout.ROOT_VARIABLE}.",
        )
        return files


def _create(root: Path, identity: Identity) -> WorkerFiles:
    folder = root / identity.session_id
    layout.create_session(folder, identity)
    return WorkerFiles(identity, layout.claim_worker(folder, layout.FIRST_WORKER))


def check_resumable(folder: Path, name: str | None) -> None:
    if not is_session(folder):
        what = "is not a session's folder" if folder.exists() else "does not exist"
        raise ValueError(f"cannot resume {folder}: it {what}")
    if name not in (None, own := SessionFolder(folder).info().name):
        raise ValueError(f"cannot resume {own!r} as {name!r}: a resumed session keeps its name")


def resume(folder: Path) -> tuple[WorkerFiles, int | None]:
    """The next attempt's files, and the highest step of the attempt before."""
    info = SessionFolder(folder).info()
    if info.status == "running":
        raise ValueError(f"cannot resume {info.name}: it is still running")
    identity = Identity(info.session_id, info.name, info.created or 0, info.origin)
    return WorkerFiles(identity, layout.claim_worker(folder, layout.FIRST_WORKER)), info.step
