"""Reading exports, and saying why another file is not one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError
from dash_ext.store.exports import flat
from dash_ext.store.files import checksummed_ipc, file_summary, metadata
from dash_ext.store.files.checksummed_ipc import BlockPlace
from dash_ext.store.files.json_files import as_record
from dash_ext.store.read.archive import Cursor, Piece, PlacedRows, SessionInfo, WorkerFilter
from dash_ext.store.read.summary_choice import SummaryUse, chosen
from dash_ext.store.read.tail import BlockRun, Summarised, Tail, read_heading
from dash_ext.store.read.workers import WorkerState
from dash_ext.store.summaries.summary import CurveSummary
from dash_ext.store.summaries.thinning import run_starts

# The `table` label of the one-file export.
WHOLE_SESSION = "session"

# What a folder has unless its files list their `tables`.
_FIRST_TABLES = "reports,metrics,resources,parameters,layers,tensors,events"
_END_MAGIC = checksummed_ipc.FILE_MAGIC.rstrip(b"\0")
_STREAM_MAGIC = b"\xff\xff\xff\xff"
# Enough for any real schema; it bounds what is looked at in a file that is not ours.
_SCHEMA_BYTES = 4 << 20


def table_file(folder: Path, table: str) -> Path:
    return folder / f"{table}.arrow"


def is_export_folder(path: Path) -> bool:
    return any(table_file(path, table).is_file() for table in tables.SCHEMAS)


class Export:
    """A one-file export, a folder of tables, or one file out of such a folder."""

    def __init__(self, path: Path, *, salvage: bool) -> None:
        self.path = path
        self._files: dict[str, Path] = {}
        self._damage: list[str] = []
        labels = self._find_in_folder(salvage) if path.is_dir() else self._find_in_file(salvage)
        self._flat = labels.get("table") == WHOLE_SESSION
        try:
            self._info = SessionInfo.from_fields(json.loads(labels["session"]))
            self._damage += json.loads(labels.get("losses", "[]"))
            workers = json.loads(labels.get("workers", "[]"))
            self._workers = [as_record(WorkerState, one) for one in workers]
        except (ValueError, TypeError) as error:
            raise FormatError(f"{path.name} has malformed metadata: {error}") from None

    def _find_in_file(self, salvage: bool) -> dict[str, str]:
        labels = _inspect(self.path, salvage)
        held = [t for t in tables.SCHEMAS if labels.get("table") in (t, WHOLE_SESSION)]
        self._files = dict.fromkeys(held, self.path)
        return labels

    def _find_in_folder(self, salvage: bool) -> dict[str, str]:
        labels: dict[str, str] = {}
        for table in tables.SCHEMAS:
            file = table_file(self.path, table)
            if file.is_file() and not file.is_symlink():
                labels = _inspect(file, salvage)
                self._files[table] = file
        expected = labels.get("tables", _FIRST_TABLES).split(",")
        missing = (t for t in tables.SCHEMAS if t in expected and t not in self._files)
        self._damage += [f"{table_file(self.path, table).name} is missing" for table in missing]
        if not labels:
            raise FormatError(f"{self.path.name} holds only links, which are not followed")
        return labels

    def workers(self) -> list[WorkerState]:
        return self._workers

    def info(self, states: Sequence[WorkerState] | None = None) -> SessionInfo:
        return self._info

    def cursor(self, table: str, view: WorkerFilter | None = None) -> "_ExportCursor":
        return _ExportCursor(self._files.get(table), table, self._flat, [*self._damage], view)

    def rows(self, table: str, name: str, rows: range) -> list[pa.RecordBatch]:
        with self._files[table].open("rb") as file:
            found = Tail(name, table).between(file, rows)
            return [flat.unflatten(batch, table) if self._flat else batch for batch in found]


@dataclass
class _ExportCursor(Cursor):
    # None once it has been read.
    _path: Path | None
    _table: str
    _flat: bool
    _damage: list[str]
    _view: WorkerFilter | None

    def pieces(self, use: SummaryUse | None = None, *, by_file: bool = False) -> Iterator[Piece]:
        path, self._path = self._path, None
        if path is None:
            return
        tail = Tail(path.name, self._table)
        with path.open("rb") as file:
            if (listing := file_summary.read(file)) is None:
                yield from self._placed(tail.runs(file))
            elif by_file and (content := listing.of(self._table)) is not None:
                yield Summarised(path.name, content)
                return
            else:
                # With a list of the blocks, those of other tables need not be read.
                places = [one for one in listing.blocks if one.label == self._table]
                summaries = self._summaries(file, listing.blocks, use) if use else {}
                start = 0
                for first, (end, summary) in sorted(summaries.items()):
                    if start < first:
                        yield from self._placed(tail.runs(file, places[start:first]))
                    if self._wants(summary.worker):
                        yield summary
                    start = end
                yield from self._placed(tail.runs(file, places[start:]))
        self._damage += tail.damage
        if not tail.closed:
            self._damage.append(
                f"{path.name} is cut short or damaged: any rows after the first "
                f"{tail.rows:,} are lost"
            )

    def _summaries(
        self, file: BinaryIO, blocks: list[BlockPlace], use: SummaryUse
    ) -> dict[int, tuple[int, CurveSummary]]:
        """A summary follows the last block that it stands for."""
        following = [b for a, b in pairwise([*blocks, None]) if a and a.label == self._table]

        def stored_at(number: int) -> list[dict[str, Any]]:
            place = following[number]
            is_summary = place and place.label == checksummed_ipc.SUMMARY
            return use.stored_in(file, place) if is_summary else []

        return chosen(range(len(following)), stored_at, use, self._table)

    def _wants(self, worker: str) -> bool:
        return self._view is None or self._view.wants(worker)

    def _placed(self, runs: Iterator[BlockRun]) -> Iterator[PlacedRows]:
        for run in runs:
            batch = run.decode()
            if not {"worker_id", "attempt"} <= set(batch.schema.names):
                raise FormatError("an export's rows do not say whose they are")
            # Small blocks are decoded together, whoever wrote them.
            workers, attempts = columns.codes(batch["worker_id"])[0], batch["attempt"]
            starts = run_starts(workers, columns.to_numpy(attempts)).tolist()
            for start, end in pairwise([*starts, len(batch)]):
                if self._wants(batch["worker_id"][start].as_py()):
                    own = batch.slice(start, end - start)
                    own = flat.unflatten(own, self._table) if self._flat else own
                    own = tables.complete(own, self._table, {})
                    yield PlacedRows(run.name, run.first_row + start, own)

    def damage(self) -> list[str]:
        return self._damage


def _inspect(path: Path, salvage: bool) -> dict[str, str]:
    """An export's labels, or a FormatError that names what the file is instead."""
    name = path.name
    with path.open("rb") as file:
        head = file.read(len(checksummed_ipc.FILE_MAGIC))
        if not head:
            raise FormatError(f"{name} is empty: it is not an Arrow file, or was cut short")
        if not (checksummed_ipc.FILE_MAGIC.startswith(head) or head.startswith(_STREAM_MAGIC)):
            raise FormatError(f"{name} is not an Arrow file")
        whole = head.startswith(_STREAM_MAGIC) or _has_ending(file)
        opening = next(checksummed_ipc.scan(file), None) if _mentions_us(file) else None
        if opening is None or opening.label != checksummed_ipc.OPEN:
            _refuse(file, name, whole)
    labels = read_heading(opening, name).labels
    if "session" not in labels:
        raise FormatError(f"{name} is one segment of a session; open the session's folder")
    if not whole and not salvage:
        raise FormatError(
            f"{name} is cut short: its end is missing. Copy or export it again, or read what is "
            "left with dash_ext.open(path, salvage=True)"
        )
    return labels


def _has_ending(file: BinaryIO) -> bool:
    size = file.seek(0, 2)
    file.seek(max(0, size - len(_END_MAGIC)))
    return size > len(checksummed_ipc.FILE_MAGIC) and file.read() == _END_MAGIC


def _mentions_us(file: BinaryIO) -> bool:
    """Spares searching the whole of a stranger's large file for seals."""
    file.seek(0)
    return b"dash_ext." in file.read(_SCHEMA_BYTES)


def _refuse(file: BinaryIO, name: str, whole: bool) -> NoReturn:
    if not whole:
        raise FormatError(f"{name} is cut short: it begins like an Arrow file, but has no end")
    file.seek(0)
    head = file.read(_SCHEMA_BYTES).removeprefix(checksummed_ipc.FILE_MAGIC)
    if b"DASHSEAL:open" in head:
        raise FormatError(f"{name} is damaged where its schema is, so no row can be read")
    try:
        # Arrow verifies a schema message before use, and the result only chooses our words.
        schema = pa.ipc.read_schema(pa.py_buffer(head))
    except (OSError, pa.ArrowException):
        # Some writers frame the schema their own way, and leave the usual one to the footer.
        schema = pa.schema([])
    metadata.read_labels(schema, name)
    raise FormatError(
        f"{name} has no valid dash_ext checksums: it is damaged, or another program saved it "
        "again. Export the session again"
    )
