"""The config and metric columns of a table of sessions."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from dash_ext.analysis.frames import Part
from dash_ext.analysis.metric_order import arranged
from dash_ext.records.automatic import PREFIX
from dash_ext.store import digest
from dash_ext.store.archive import SessionInfo
from dash_ext.store.digest import STATISTICS, Digest, Digester, Sources
from dash_ext.store.liveness import RUNNING
from dash_ext.store.session_folder import SessionFolder

MAX_COLUMNS = 40
_DEFAULT_CONFIG, _DEFAULT_METRICS = 4, 3
# The names on offer are those that most sessions have. Any other can still be asked for.
_MAX_OFFERED = 2000
# Sessions without a digest are read for this long, and the rest for the next answer.
_READING_SECONDS = 0.3


class SessionTable:
    """A column is `config:NAME`, or a statistic and a metric, such as `min:val/loss`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[Path, tuple[Sources, Digest]] = {}
        self._running: dict[Path, Digester] = {}

    def part(self, sessions: Sequence[tuple[Path, SessionInfo]], wanted: list[str] | None) -> Part:
        """`values` has a row for each session. Without `wanted`, telling columns are chosen."""
        if wanted is not None and len(wanted) > MAX_COLUMNS:
            raise ValueError(f"a table has at most {MAX_COLUMNS} config and metric columns")
        with self._lock:
            found = self._digests(sessions)
        digests = [one or Digest() for one in found]
        shown = [one for one, (_, info) in zip(digests, sessions, strict=True) if not info.hidden]
        chosen = _default_columns(shown) if wanted is None else wanted
        parsed = [column.partition(":")[::2] for column in chosen]
        return {
            "columns": chosen,
            "values": [[_cell(one, kind, name) for kind, name in parsed] for one in digests],
            "config": _commonest(one.config for one in digests),
            "metrics": _commonest(one.metrics for one in digests),
            "pending": sum(one is None for one in found),
        }

    def _digests(self, sessions: Sequence[tuple[Path, SessionInfo]]) -> list[Digest | None]:
        known, running, spent = {}, {}, 0.0
        for path, info in sessions:
            current, live = digest.sources(path), info.status == RUNNING
            before = self._known.get(path)
            if live and path in self._running:
                running[path] = self._running[path]
            if before and before[0] == current:
                known[path] = before
            elif not live and (saved := digest.load(path, current)):
                known[path] = current, saved
            elif spent < _READING_SECONDS or path in running:
                began, made = time.monotonic(), Digest()
                try:
                    # Rows are only added, unless the folder was emptied in the meantime.
                    grown = before and {_segment(n) for n in before[0]} <= {*map(_segment, current)}
                    reader = (grown and running.get(path)) or Digester(SessionFolder(path))
                    made = reader.digest()
                except (OSError, ValueError):
                    # It is listed with empty cells, and opening it says what is wrong.
                    running.pop(path, None)
                else:
                    if live:
                        running[path] = reader
                    else:
                        digest.save(path, current, made)
                known[path] = current, made
                spent += time.monotonic() - began
        self._known, self._running = known, running
        return [known[path][1] if path in known else None for path, _ in sessions]


def _segment(file: str) -> str:
    return file.rpartition(".")[0]


def _cell(one: Digest, kind: str, name: str) -> str | None:
    if kind == "config":
        return one.config.get(name)
    values = one.metrics.get(name)
    return values[STATISTICS.index(kind)] if values and kind in STATISTICS else None


def _commonest(names: Iterable[Iterable[str]]) -> list[str]:
    counts = Counter(name for some in names for name in some)
    return [name for name, _ in counts.most_common(_MAX_OFFERED)]


def by_interest(names: Iterable[str]) -> list[str]:
    return [one["name"] for one in arranged({"series": [{"name": n} for n in names]})["series"]]


def _default_columns(digests: list[Digest]) -> list[str]:
    names = _commonest(one.config for one in digests)
    varying: list[str] = []
    for name in names:
        if len(varying) == _DEFAULT_CONFIG:
            break
        if len({one.config[name] for one in digests if name in one.config}) > 1:
            varying.append(name)
    metrics = by_interest(_commonest(one.metrics for one in digests))
    metrics = [name for name in metrics if not name.startswith(PREFIX) or "loss" in name]
    return [
        *(f"config:{name}" for name in varying or names[:_DEFAULT_CONFIG]),
        *(f"last:{name}" for name in metrics[:_DEFAULT_METRICS]),
    ]
