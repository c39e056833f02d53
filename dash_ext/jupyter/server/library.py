"""The recordings that a server may show. Every method reads files, so none runs on its loop."""

import contextlib
import dataclasses
import posixpath
import threading
import time
from collections import deque
from pathlib import Path

import psutil
from cachetools import LRUCache, cached

from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.joined_metrics import Joins
from dash_ext.dashboard.sessions.session_list import (
    Alert,
    ListedSession,
    SessionAlerts,
    SessionListing,
)
from dash_ext.dashboard.sessions.session_table import table_part
from dash_ext.dashboard.sessions.short_names import short_names
from dash_ext.dashboard.state import DashboardState
from dash_ext.jupyter import rendezvous
from dash_ext.jupyter.rendezvous import Served
from dash_ext.jupyter.server import notebook_sessions
from dash_ext.records.errors import FormatError
from dash_ext.records.status import Status
from dash_ext.store.files import launched, layout
from dash_ext.store.index import catalog
from dash_ext.store.index.session_index import Entry, SessionIndex
from dash_ext.store.read.session_folder import SessionFolder, is_session

# A dashboard holds a few megabytes. So many are kept, so that polling reads only new rows.
_MAX_DASHBOARDS, _MAX_COMPARISONS = 16, 8
# The search for session folders is bounded, since a root may be a whole home directory.
_SEARCH_DEPTH, _SEARCH_SECONDS, _SEARCH_AGAIN_SECONDS = 5, 0.5, 10.0
_NEVER_SEARCHED = frozenset({"node_modules", "site-packages", "__pycache__"})


class Library:
    def __init__(self, served: Served, connections: Path | None) -> None:
        """`connections` is the folder of the kernels' files, if there are kernels."""
        self._served = served
        self._connections = connections
        self._dashboards: LRUCache[Path, DashboardState] = LRUCache(_MAX_DASHBOARDS)
        # Even a look-up reorders that cache.
        self._lock = threading.Lock()
        self._comparison = cached(LRUCache(_MAX_COMPARISONS), lock=threading.Lock())(Comparison)
        self._index = SessionIndex()
        self._roots: set[Path] = set()
        self._searched = -float("inf")
        # For each session of a running kernel that has ended: its last heartbeat, and its alerts.
        self._ended: dict[Path, tuple[object, SessionAlerts]] = {}

    def locate(self, name: str | Path) -> Path:
        path = self._served.resolve(name)
        if path is None:
            # Worded alike whether or not it exists.
            raise PermissionError(
                "this recording is outside the server's root and the folders in DashExt.folders"
            )
        return path

    def changeable(self, name: str) -> Path:
        """The folder of a session that may be annotated or deleted."""
        path = self.locate(name)
        if catalog.is_gone(path):
            raise FileNotFoundError(f"there is no session at {self._served.name(path)}")
        if self._served.name(path) != name:
            raise PermissionError("a session is changed by its own path, not by a link or a detour")
        if any(top.is_relative_to(path) for top in (self._served.root, *self._served.folders)):
            raise PermissionError("this is one of the folders that the server serves")
        # A stranger's folder may have our file names, but neither of our checksummed files.
        info = SessionFolder(path).info() if path.is_dir() and is_session(path) else None
        if info is None or (info.created is None and info.updated is None):
            raise FormatError(f"{path.name} is not a session's folder")
        return path

    def _pointer(self, kernel: str) -> rendezvous.Pointer | None:
        """To the job that the kernel has launched, if it has."""
        file = rendezvous.pointer_file(self._connections, kernel) if self._connections else None
        pointer = rendezvous.read_pointer(file)
        if pointer is None or self._served.resolve(pointer.session) is None:
            return pointer
        job = launched.shown(pointer.session)
        if job == pointer.session or self._served.resolve(job) is None:
            return pointer
        return dataclasses.replace(pointer, session=job, earlier=pointer.session)

    def _pointer_of(self, kernel: str, process: str) -> rendezvous.Pointer | None:
        pointer = self._pointer(kernel) if process else None
        return pointer if pointer and pointer.process == process else None

    def is_alive(self, kernel: str, process: str) -> bool:
        """Whether that process is still the kernel's."""
        pointer = self._pointer_of(kernel, process)
        return pointer is not None and (pointer.pid is None or psutil.pid_exists(pointer.pid))

    def dashboard(
        self, name: str, kernel: str = "", process: str = "", output: str = ""
    ) -> tuple[str, DashboardState]:
        """The named recording or, while that process is the kernel's, what it has for `output`."""
        pointer = self._pointer_of(kernel, process)
        path = self.locate(pointer.kept.get(output, pointer.session) if pointer else name)
        if catalog.is_gone(path):
            raise FileNotFoundError(
                f"There is no session or export at {self._served.name(path)}. A session that was "
                "never used is removed when it ends."
            )
        with self._lock:
            dashboard = self._dashboards.get(path)
        if dashboard is None or not dashboard.shows(path):
            dashboard = DashboardState(catalog.open_archive(path))
            with self._lock:
                self._dashboards[path] = dashboard
        return self._served.name(path), dashboard

    def comparison(self, names: list[str]) -> Comparison:
        paths = tuple(map(self.locate, names))
        if gone := [self._served.name(path) for path in paths if catalog.is_gone(path)]:
            raise FileNotFoundError(f"There is no session or export at {gone[0]}.")
        return self._comparison(paths)

    def kernel_session(self, kernel: str) -> ListedSession | None:
        pointer = self._pointer(kernel)
        path = self._served.resolve(pointer.session) if pointer else None
        if path is None or catalog.is_gone(path):
            return None
        return ListedSession(
            **vars(catalog.open_archive(path).info()), path=self._served.name(path)
        )

    def alerts(self, kernels: list[str]) -> list[SessionAlerts]:
        """The serious findings of these kernels' sessions, and of the session before each."""
        pointers = filter(None, map(self._pointer, kernels))
        paths = dict.fromkeys(path for p in pointers for path in (p.earlier, p.session) if path)
        self._ended = {path: kept for path, kept in self._ended.copy().items() if path in paths}
        found = []
        for path in paths:
            # One that is gone, unreadable or not served must not silence the others.
            with contextlib.suppress(OSError, FormatError):
                found.append(self._alerts_of(path))
        return [session for session in found if session["findings"]]

    def _alerts_of(self, path: Path) -> SessionAlerts:
        info = catalog.open_archive(self.locate(path)).info()
        state = (info.status, info.updated)
        if (kept := self._ended.get(path)) and kept[0] == state:
            return kept[1]
        name, dashboard = self.dashboard(str(path))
        found = (one for one in dashboard.findings() if one.serious)
        serious = [Alert(rule=one.rule, step=one.step, verdict=one.verdict) for one in found]
        alerts = SessionAlerts(
            path=name, session_id=info.session_id, name=info.name, findings=serious
        )
        # One that is unknown gets a finding by nothing but the passing of time.
        if info.status not in (Status.RUNNING, Status.UNKNOWN):
            self._ended[path] = state, alerts
        return alerts

    def sessions(
        self,
        kernel: str,
        notebook: str,
        table: bool = False,
        columns: list[str] | None = None,
        chosen: str = "",
        joins: Joins = (),
    ) -> SessionListing:
        """All sessions, the newest first, which of them is this notebook's, and their `table`.

        The `chosen` session is among them even if no search has come upon its folder.
        """
        document = self._served.resolve(notebook) if notebook else None
        roots = self._find_roots(document, self._served.resolve(chosen) if chosen else None)
        found = self._index.entries(roots, digests=table)
        # Named once a folder, since naming a path takes as long as listing a session.
        folders = {root: self._served.name(root) for root in roots}
        shorts = short_names(tuple(entry.info.name for entry in found))
        listed = [
            ListedSession(
                **vars(info),
                path=posixpath.join(folders[path.parent], path.name).removeprefix("./"),
                short_name=None if short == info.name else short,
            )
            for (path, info, _), short in zip(found, shorts, strict=True)
        ]
        pointer, running = self._pointer(kernel), self.kernel_session(kernel)
        current = running.path if running else None
        if current is None and document is not None:
            own = notebook_sessions.latest(document, found, self._served.resolve)
            current = self._served.name(own) if own else None
        return {
            "sessions": listed,
            "current": current,
            "unserved": pointer is not None and self._served.resolve(pointer.session) is None,
            "table": table_part(found, columns, joins) if table else None,
        }

    def entries(self) -> list[Entry]:
        return self._index.entries(self._find_roots(None, None), digests=False)

    def _find_roots(self, document: Path | None, chosen: Path | None) -> set[Path]:
        if time.monotonic() - self._searched > _SEARCH_AGAIN_SECONDS:
            self._searched = time.monotonic()
            self._roots = self._roots | self._search()
        pointers = rendezvous.all_pointers(self._connections) if self._connections else ()
        known = {pointer.session.parent for pointer in pointers}
        if document is not None:
            known.add(document.parent / layout.ROOT_NAME)
        with contextlib.suppress(OSError):
            if chosen is not None and is_session(chosen):
                known.add(chosen.parent)
        self._roots = self._roots | known
        candidates = {self._served.root / layout.ROOT_NAME, *self._served.folders, *self._roots}
        return set(filter(None, map(self._served.resolve, candidates)))

    def _search(self) -> set[Path]:
        found = set()
        queue = deque((folder, 0) for folder in (self._served.root, *self._served.folders))
        deadline = time.monotonic() + _SEARCH_SECONDS
        while queue and time.monotonic() < deadline:
            folder, depth = queue.popleft()
            entries = layout.entries(folder)
            if any(entry.name == layout.IDENTITY_FILE for entry in entries):
                found.add(folder.parent)
                # A session's own folders hold no others.
                entries = [entry for entry in entries if entry.name != layout.WORKERS]
            for entry in entries if depth < _SEARCH_DEPTH else ():
                if entry.name == layout.ROOT_NAME:
                    found.add(Path(entry.path))
                elif entry.is_dir() and entry.name[0] != "." and entry.name not in _NEVER_SEARCHED:
                    queue.append((Path(entry.path), depth + 1))
        return found
