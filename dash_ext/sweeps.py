"""All of a folder's sessions as one table."""

import json
import warnings
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError, RecordingWarning
from dash_ext.store.digest import STATISTICS, Digest
from dash_ext.store.files import layout
from dash_ext.store.files.layout import StrPath
from dash_ext.store.index import catalog
from dash_ext.store.index.session_index import all_entries
from dash_ext.store.read.kept_metrics import KeptMetrics

_SESSIONS = pa.schema(
    [
        *((name, pa.string()) for name in ("session_id", "name", "status")),
        ("created", tables.TIME),
        ("updated", tables.TIME),
        ("step", pa.int64()),
        ("origin", pa.string()),
        ("path", pa.string()),
        ("tags", pa.list_(pa.string())),
        ("note", pa.string()),
        ("hidden", pa.bool_()),
        ("state", pa.string()),
        ("duration", pa.float64()),
        ("label", pa.string()),
    ]
)
_POINTS = tables.SCHEMAS["metrics"].append(pa.field("session_name", pa.string()))
_EXACT_INTEGERS = 2**53


def _flushed(root: StrPath | None) -> Path:
    """So that the run which has just ended in this process is whole."""
    folder, recorder = layout.resolve_root(root), lifecycle.open_recorder()
    if recorder is not None and recorder.path.parent == folder:
        recorder.flush()
    return folder


def sessions(root: StrPath | None = None, *, details: bool = False) -> pa.Table:
    """A row for each session in `root`, the oldest first.

    `details` adds a column `config:NAME` for each setting, and `last:NAME`, `min:NAME` and
    `max:NAME` for each metric. A session that lacks one has null there.
    """
    folder = _flushed(root)
    entries = all_entries(folder) if details else []
    found = [(e.path, e.info) for e in entries] if details else catalog.list_sessions(folder)
    rows = [vars(info) | {"path": str(path)} for path, info in found]
    batch = columns.build_batch(rows, _SESSIONS)
    added = _details([entry.digest or Digest() for entry in entries])
    return pa.Table.from_arrays([*batch.columns, *added.values()], [*_SESSIONS.names, *added])


def _details(digests: list[Digest]) -> dict[str, pa.Array]:
    added = {}
    for name in dict.fromkeys(name for one in digests for name in one.config):
        added[f"config:{name}"] = _setting(name, digests)
    for name in dict.fromkeys(name for one in digests for name in one.metrics):
        found = [one.metrics.get(name) for one in digests]
        for position, statistic in enumerate(STATISTICS):
            values = [float(own[position]) if own else None for own in found]
            added[f"{statistic}:{name}"] = columns.build(values, pa.float64())
    return added


def _setting(name: str, digests: list[Digest]) -> pa.Array:
    """Flags, integers or numbers if every session's value is one, and else text."""
    texts = [one.whole.get(name) or one.config.get(name) for one in digests]
    is_text = [name in one.strings for one in digests]
    texts = [None if t == "null" and not own else t for t, own in zip(texts, is_text, strict=True)]
    if not any(is_text):
        values = json.loads(f"[{','.join(text or 'null' for text in texts)}]")
        kinds = set(map(type, values)) - {type(None)}
        largest = max((abs(value) for value in values if type(value) is int), default=0)
        if kinds == {bool}:
            return columns.build(values, pa.bool_())
        if kinds == {int} and largest < 2**63:
            return columns.build(values, pa.int64())
        if kinds <= {int, float} and largest <= _EXACT_INTEGERS:
            return columns.build(values, pa.float64())
    return columns.build(texts, pa.string())


def metrics(root: StrPath | None = None, names: str | Iterable[str] | None = None) -> pa.Table:
    """The points of all sessions in `root`, or only those of the metrics `names`.

    It has the columns of `Recording.metrics`, and `session_name`. As in the charts, steps that a
    resume has abandoned are left out.
    """
    wanted = None if names is None else [names] if isinstance(names, str) else list(names)
    batches, damage = [], []
    repeated: dict[str, pa.Array] = {}
    for path, info in catalog.list_sessions(_flushed(root)):
        try:
            rows = KeptMetrics(catalog.open_archive(path))
            rows.rewound()
            for batch in rows.read():
                batch = batch if wanted is None else columns.keep(batch, "name", wanted)
                batch = batch.append_column("session_name", columns.constant(info.name, len(batch)))
                batches.append(columns.decoded(batch, _POINTS, repeated))
            damage += [f"{info.name}: {loss}" for loss in rows.damage()]
        except (OSError, FormatError) as error:
            damage.append(f"{info.name} is left out: {error}")
    if damage:
        warnings.warn("; ".join(damage), RecordingWarning, stacklevel=2)
    return pa.Table.from_batches(batches, _POINTS)
