"""A session or an export, opened for reading."""

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_view
from dash_ext.display.page import export_page
from dash_ext.findings.finding import Finding
from dash_ext.records import columns, events, snapshots, tables
from dash_ext.records.columns import Array
from dash_ext.records.errors import FormatError, RecordingWarning
from dash_ext.records.previews import Snapshot
from dash_ext.records.structs import from_row
from dash_ext.store.exports import exporting
from dash_ext.store.files import layout
from dash_ext.store.files.layout import StrPath
from dash_ext.store.index import catalog
from dash_ext.store.read.archive import Archive
from dash_ext.store.read.configs import SessionConfig

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_EXPORTERS = {
    "arrow": exporting.export_file,
    "html": export_page,
    "folder": exporting.export_folder,
}
EXPORT_FORMATS = tuple(_EXPORTERS)
_ENDINGS = {"arrow": "arrow", "feather": "arrow", "ipc": "arrow", "html": "html", "htm": "html"}
# Whoever names such a file does not want a folder of that name.
_OTHER_FILES = re.compile(
    r"[ct]sv|txt|json|jsonl|ndjson|ya?ml|xml|md|xlsx?|ods|parquet|pq|orc|arrows|h5|hdf5|np[yz]|pkl"
    r"|pickle|pth?|db|sqlite3?|duckdb|ipynb|pdf|png|jpe?g|svg|zip|tar|t?gz|bz2|xz|zst"
)
_CHECKPOINTS = pa.schema([*tables.HEADER, ("path", pa.string()), ("bytes", pa.int64())])


class Recording:
    """Read-only. Each call reads the files again, so a live session shows its newest rows.

    Every table begins with `session_id`, `worker_id`, `kind`, `time`, `step` and `attempt`, and
    holds each worker's rows in the order in which they were recorded.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    @property
    def path(self) -> Path:
        return self._archive.path

    @property
    def name(self) -> str:
        return self._archive.info().name

    @property
    def label(self) -> str:
        """What differs from the session before it, if the user did not name this one."""
        return self._archive.info().label

    @property
    def status(self) -> str:
        """One of running, finished, interrupted, failed, killed and unknown."""
        return self._archive.info().status.value

    @property
    def config(self) -> dict[str, Any]:
        """What was given, and under other names what was seen."""
        return SessionConfig.of(self._archive).values

    def reports(self) -> pa.Table:
        return self._table("reports")

    def metrics(self) -> pa.Table:
        return self._table("metrics")

    def resources(self) -> pa.Table:
        return self._table("resources")

    def parameters(self) -> pa.Table:
        return self._table("parameters")

    def layers(self) -> pa.Table:
        return self._table("layers")

    def tensors(self) -> pa.Table:
        return self._table("tensors")

    def events(self) -> pa.Table:
        return self._table("events")

    def media(self) -> pa.Table:
        """A row for each item, with `name`, `mime`, `caption` and its bytes as `data`."""
        return self._table("media")

    def checkpoints(self) -> pa.Table:
        """A row for each time that one was saved, with its `path` and its size in `bytes`."""
        cursor = self._archive.cursor("events")
        session_id = self._archive.info().session_id
        rows = [
            vars(one)
            | vars(one.details)
            | {"worker_id": one.worker, "session_id": session_id, "kind": "checkpoint"}
            for batch in cursor.read()
            for one in events.of_kind(batch, events.Checkpoint)
        ]
        _warn_of(cursor.damage(), stacklevel=3)
        return pa.Table.from_batches([columns.build_batch(rows, _CHECKPOINTS)])

    def _table(self, table: str) -> pa.Table:
        cursor, schema = self._archive.cursor(table), tables.SCHEMAS[table]
        repeated: dict[str, pa.Array] = {}
        batches = [columns.decoded(batch, schema, repeated) for batch in cursor.read()]
        _warn_of(cursor.damage(), stacklevel=4)
        return pa.Table.from_batches(batches, schema)

    def tensor(
        self, name: str, step: int | None = None, *, worker: str | None = None, dtype: Any = None
    ) -> Array:
        """A snapshot's values: the last recorded under `name`, or the last at `step`."""
        snapshot = self._find_snapshot(name, step, None if worker is None else str(worker))
        # An unchanged tensor's values are stored once, in whichever row had them first.
        for batch in self._archive.cursor("tensors").read():
            for stored, data in zip(batch["snapshot"].to_pylist(), batch["data"], strict=True):
                if stored and stored["digest"] == snapshot.digest and data.is_valid:
                    values = snapshots.decode(snapshot, data.as_buffer())
                    return values if dtype is None else snapshots.cast(values, dtype)
        raise FormatError(f"the values of {name!r} were in a part of the recording that is lost")

    def _find_snapshot(self, name: str, step: int | None, worker: str | None) -> Snapshot:
        cursor = self._archive.cursor("tensors")
        wanted = ["worker_id", "step", "name", "snapshot"]
        rows = [row for batch in cursor.read() for row in batch.select(wanted).to_pylist()]
        _warn_of(cursor.damage(), stacklevel=4)
        named = [r for r in rows if r["name"] == name and worker in (None, r["worker_id"])]
        if not named:
            known = _listed([repr(row["name"]) for row in rows])
            by = "" if worker is None else f" by worker {worker}"
            raise KeyError(f"no tensor {name!r} was recorded{by}; the tensors are: {known}")
        kept = [row for row in named if row["snapshot"]]
        if not kept:
            raise KeyError(f"only previews of {name!r} were recorded; full=True keeps the values")
        found = [row for row in kept if step in (None, row["step"])]
        if not found:
            steps = _listed([str(row["step"]) for row in kept])
            raise KeyError(f"{name!r} has no snapshot at step {step}; its steps are: {steps}")
        if len({row["worker_id"] for row in found}) > 1:
            workers = _listed([row["worker_id"] for row in found])
            raise ValueError(f"several workers recorded {name!r}; pass worker= one of: {workers}")
        return from_row(Snapshot, found[-1]["snapshot"])

    def findings(self) -> list[Finding]:
        """What went wrong, as far as the recording shows, with the gravest first."""
        dashboard = DashboardState(self._archive)
        found = dashboard.findings()
        _warn_of(dashboard.damage(), stacklevel=3)
        return found

    def figure(self, name: str, *, smoothing: float = 0, abandoned: bool = False) -> "Figure":
        """A metric against its step. Long curves keep each stretch's minimum and maximum.

        `smoothing` is 0.6, 0.9, 0.99 or 0.999. `abandoned` adds the tails that a resume left.
        """
        from dash_ext.display.figures import metric_figure

        part = DashboardState(self._archive, every_curve=True).read("metrics")["metrics"]
        series = [*part["series"], *part["abandoned"]]
        chosen = [one for one in series if one["name"] == name]
        if not chosen:
            known = _listed([repr(one["name"]) for one in series])
            raise KeyError(f"no metric {name!r} was recorded; the metrics are: {known}")
        return metric_figure(name, chosen, smoothing, abandoned)

    def export(self, path: StrPath, *, format: str | None = None, overwrite: bool = False) -> Path:
        """Write the whole recording, atomically, and return where.

        `format` is "arrow" (one file), "html" (the dashboard as one page) or "folder" (a file a
        table). By default the path's ending decides; one that is no kind of file's means a folder.
        """
        target = Path(path).expanduser().resolve()
        if format is None:
            format = _format_of(Path(path))
        if format not in _EXPORTERS:
            raise ValueError(f"format must be one of {', '.join(_EXPORTERS)}, not {format!r}")
        target.parent.mkdir(parents=True, exist_ok=True)
        _warn_of(_EXPORTERS[format](self._archive, target, overwrite=overwrite), stacklevel=3)
        return target

    def __repr__(self) -> str:
        info = self._archive.info()
        return f"<Recording {info.name!r}, {info.status}, at {self.path}>"

    def _repr_html_(self) -> str:
        return static_view.html(DashboardState(self._archive))


def _format_of(path: Path) -> str:
    ending = path.suffix.lower().removeprefix(".")
    if _OTHER_FILES.fullmatch(ending):
        raise ValueError(
            f"an export cannot be a .{ending} file: end its name in .arrow or .html, or name a "
            "folder. For a table of the metrics, use dash_ext.open(...).metrics().to_pandas()"
        )
    return _ENDINGS.get(ending, "folder")


def _listed(items: list[str]) -> str:
    distinct = list(dict.fromkeys(items))
    return ", ".join(distinct[:20]) + (", ..." if len(distinct) > 20 else "") or "none"


def _warn_of(damage: list[str], stacklevel: int) -> None:
    if damage:
        warnings.warn("; ".join(damage), RecordingWarning, stacklevel=stacklevel)


def open_recording(path: StrPath, *, salvage: bool = False) -> Recording:
    """Open a session's folder, live or not, or an export. A session's name or id will do too.

    Anything else raises FormatError, which names the cause. That includes an export that is cut
    short, unless `salvage` asks for the rows that are left.
    """
    root = layout.resolve_root(None)
    # An export may have any name, and a file that is there wins over a session so named.
    own = Path(os.path.expanduser(path))
    if os.path.isfile(own):
        return Recording(catalog.open_archive(own.resolve(), salvage=salvage))
    found = catalog.find_session(path, root)
    if not os.path.exists(found):
        raise FileNotFoundError(
            f"there is no session or export at {found}, and no session with the name or id "
            f"{os.fspath(path)!r} in {root}"
        )
    return Recording(catalog.open_archive(found, salvage=salvage))
