"""What a table of sessions shows of one, in a file that is cheap to read.

The file is only a cache. It names the files that it was made from. If it is missing, damaged or
out of date, it is made again from them, and its metrics from their summaries.
"""

import contextlib
import dataclasses
import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dash_ext.records.config.encoding import flattened
from dash_ext.records.errors import FormatError
from dash_ext.records.status import Status
from dash_ext.store.files import layout, liveness
from dash_ext.store.files.json_files import read_note, write_note
from dash_ext.store.ranks.lead_metrics import LeadMetrics
from dash_ext.store.read.archive import Archive, SessionInfo
from dash_ext.store.read.configs import SessionConfig
from dash_ext.store.read.session_folder import SessionFolder
from dash_ext.store.summaries.from_rows import SortedRows
from dash_ext.store.summaries.summary import CurveSummary

FILE = "digest.json"
STATISTICS = ("last", "min", "max")
_SOURCES = ("metrics-", "reports-", "events-", liveness.HEARTBEAT_FILE, liveness.SPARE_FILE)
# The others depend on who asks, and when.
_SETTLED = (Status.FINISHED, Status.FAILED, Status.INTERRUPTED)
# A longer value, such as a list of labels, is of no use in a table's cell.
_MAX_VALUE = 200

Sources = dict[str, int]


@dataclass(frozen=True)
class Digest:
    """Values are text, which keeps large integers, NaN and Inf as they are in a browser."""

    config: dict[str, str] = field(default_factory=dict)
    # Each metric's STATISTICS.
    metrics: dict[str, list[str]] = field(default_factory=dict)
    # Without annotations, and only of a session that has been closed.
    info: SessionInfo | None = None
    # The names in `config` that nobody gave.
    seen: list[str] = field(default_factory=list)
    # Those whose value is a string, and not JSON; and the values that `config` has cut.
    strings: list[str] = field(default_factory=list)
    whole: dict[str, str] = field(default_factory=dict)


class Digester:
    """Follows a session, and reads only its new rows each time."""

    def __init__(self, archive: Archive) -> None:
        self._rows = LeadMetrics(archive, needs_extremes=True)
        self._reports = archive.cursor("reports", self._rows.view("reports"))
        self._config = SessionConfig()
        # By metric: its lead worker, that worker's last value, and the extremes of all workers.
        self._metrics: dict[str, tuple[str, float, float, float]] = {}

    def digest(self) -> Digest:
        if self._rows.rewound():
            self._metrics = {}
        for batch in self._reports.read():
            self._config.add(batch)
        for piece in self._rows.read_curves(needs_detail=False):
            own = (
                piece if isinstance(piece, CurveSummary) else SortedRows(piece, "metrics").summary()
            )
            for (name,), ends in zip(own.keys, own.curves[list(STATISTICS)].tolist(), strict=True):
                if name is not None:
                    self._add(own.worker, name, *ends)
        for name, low, high in self._rows.ranks.extremes():
            if name in self._metrics:
                self._add("", name, math.nan, low, high)
        metrics = {name: list(map(json.dumps, one[1:])) for name, one in self._metrics.items()}
        config = {name: _cut(text) for name, text in self._config.lines}
        strings = [name for name, value in flattened(self._config.values) if isinstance(value, str)]
        whole = {name: text for name, text in self._config.lines if len(text) > _MAX_VALUE}
        return Digest(config, metrics, None, sorted(self._config.only_seen), strings, whole)

    def _add(self, worker: str, name: str, last: float, low: float, high: float) -> None:
        lead, *known = self._metrics.get(name, (worker, last, low, high))
        extremes = float(np.fmin(low, known[1])), float(np.fmax(high, known[2]))
        self._metrics[name] = lead, last if worker == lead else known[0], *extremes


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_VALUE else f"{text[: _MAX_VALUE - 1]}…"


def sources(session: Path) -> Sources:
    """The size of each file that a digest depends on. Segments only grow, and copies agree."""
    found = {}
    for worker in layout.entries(session / layout.WORKERS):
        with contextlib.suppress(OSError), os.scandir(worker.path) as files:
            for file in files:
                if file.name.startswith(_SOURCES):
                    found[f"{worker.name}/{file.name}"] = file.stat(follow_symlinks=False).st_size
                elif file.name == liveness.EXIT_FILE and (code := liveness.exit_code(worker.path)):
                    # It is written after the digest, and changes the status.
                    found[f"{worker.name}/{file.name}"] = code
    return found


def written(session: Path) -> int | None:
    """When the digest was saved, if it has been."""
    with contextlib.suppress(OSError):
        return os.stat(os.path.join(session, FILE)).st_mtime_ns
    return None


def load(session: Path, current: Sources) -> Digest | None:
    note = read_note(session / FILE)
    if note is None or note.get("sources") != current:
        return None
    try:
        info = SessionInfo.from_fields(note["info"]) if note["info"] else None
        rest = list(note["seen"]), list(note["strings"]), dict(note["whole"])
        found = Digest(dict(note["config"]), dict(note["metrics"]), info, *rest)
        return found if set(map(len, found.metrics.values())) <= {len(STATISTICS)} else None
    except (KeyError, TypeError, ValueError):
        return None


def save(session: Path, made_from: Sources, digest: Digest) -> Digest:
    """`made_from` has to be taken before the rows are read. A read-only folder goes without."""
    info = SessionFolder(session).recorded_info()
    digest = dataclasses.replace(digest, info=info if info.status in _SETTLED else None)
    with contextlib.suppress(OSError):
        fields = vars(digest) | {"info": digest.info and vars(digest.info)}
        write_note(session / FILE, {"sources": made_from, **fields})
    return digest


def save_at_close(session: Path) -> None:
    with contextlib.suppress(OSError, FormatError):
        save(session, sources(session), Digester(SessionFolder(session)).digest())
