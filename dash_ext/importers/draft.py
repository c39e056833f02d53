"""A session being written out of sight, in batches, so that memory does not grow with it."""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from dash_ext.capture.arguments import check_name
from dash_ext.importers.source import ImportSink, SourceError
from dash_ext.media.base import CopiedMedia
from dash_ext.records import columns, tables
from dash_ext.records.config.encoding import encode_config
from dash_ext.records.events import Imported, RecorderFault, Resume, encode
from dash_ext.records.media import rows_of_call
from dash_ext.records.previews import TensorRecord
from dash_ext.records.reports import Report
from dash_ext.records.secrets.redaction import redact_text
from dash_ext.records.status import Status
from dash_ext.records.structs import Row, to_row
from dash_ext.store.files import layout
from dash_ext.store.files.liveness import Heartbeat
from dash_ext.store.write.worker_files import WorkerFiles

_BATCH_POINTS, _BATCH_ROWS = 1 << 15, 1 << 10
_BATCH_BYTES = 4 << 20
# More than this is a column of ids taken for names, and would not fit in the import's note.
_MAX_SERIES = 50_000


class Draft(ImportSink):
    def __init__(self, folder: Path, identity: layout.Identity) -> None:
        super().__init__()
        self.folder = folder
        self.identity = identity
        self.histograms = self.media_items = self._media_bytes = 0
        self.first_time: int | None = None
        self.last_time: int | None = None
        self.step: int | None = None
        # A checksum of each series' first point, which stays the same as a log grows.
        self.heads: dict[tuple[str, str], int] = {}
        self._workers: dict[str, WorkerFiles] = {}
        self._all_files: list[WorkerFiles] = []
        self._points: list[tuple[int | None, int, str, float]] = []
        self._rows: dict[str, list[Row]] = {"tensors": [], "media": [], "events": [], "reports": []}
        self._worker = layout.MAIN_WORKER
        self._begin_attempt()

    def switch(self, worker: str) -> None:
        self._flush()
        self._worker = worker
        if worker not in self._workers:
            self._begin_attempt()

    def resume(self, where: str, step: int, time: int | None) -> None:
        super().resume(where, step, time)
        self._flush()
        self._begin_attempt()
        self._event(Resume(step), time)

    def point(self, name: str, step: int, time: int | None, value: float) -> None:
        if (self._worker, name) not in self.heads:
            self._begin_series(name, step, time, value)
        self._points.append((time, step, name, value))
        self.points += 1
        if len(self._points) >= _BATCH_POINTS:
            self._flush()

    def histogram(self, name: str, step: int, time: int | None, record: TensorRecord) -> None:
        if (self._worker, name) not in self.heads:
            self._begin_series(name, step, time, 0.0)
        self._rows["tensors"].append(to_row(record) | {"name": name, "step": step, "time": time})
        self.histograms += 1
        if len(self._rows["tensors"]) >= _BATCH_ROWS:
            self._flush()

    def media(self, name: str, step: int, time: int | None, media: list[CopiedMedia]) -> None:
        try:
            items = [item for one in media for item in one.encode()]
        except (OSError, ValueError):
            self.damage.append(
                f"{name!r} cannot be decoded at step {step:,}, and is left out there"
            )
            return
        if (self._worker, name) not in self.heads:
            self._begin_series(name, step, time, 0.0)
        self._rows["media"] += rows_of_call(items, name, step, time)
        self.media_items += len(items)
        self._media_bytes += sum(len(item.data) for item in items)
        if self._media_bytes >= _BATCH_BYTES:
            self._flush()

    def finish(self, source_format: str) -> None:
        self.switch(layout.MAIN_WORKER)
        if self.config:
            report = tables.report_row(Report(config=encode_config(self.config)))
            self._rows["reports"].append(report | {"time": self.first_time})
        notes = list(map(redact_text, self.notes))
        steps = "epochs" if self.steps_are_epochs else None
        self._event(Imported(source_format, notes, steps), self.last_time)
        for number, loss in enumerate(self.damage, 1):
            self._event(RecorderFault(redact_text(loss)), self.last_time, f"import {number}")
        self._flush()
        # A log does not say how its run ended.
        last_seen = Heartbeat(
            Status.UNKNOWN, self.last_time or self.identity.created, self.step, []
        )
        for files in self._all_files:
            files.compact(everything=True)
            last_seen.write(files.worker.folder)

    def close(self) -> None:
        for files in self._all_files:
            files.close()

    def _begin_attempt(self) -> None:
        files = WorkerFiles(self.identity, layout.claim_worker(self.folder, self._worker))
        self._workers[self._worker] = files
        self._all_files.append(files)

    def _begin_series(self, name: str, step: int, time: int | None, value: float) -> None:
        check_name(name, "a metric")
        if len(self.heads) >= _MAX_SERIES:
            raise SourceError(f"it has more than {_MAX_SERIES:,} different names")
        head = (self._worker, name, step, time, value)
        self.heads[self._worker, name] = zlib.crc32(repr(head).encode())

    def _event(self, details: object, time: int | None, name: str | None = None) -> None:
        self._rows["events"].append(encode(details, name) | {"time": time, "step": self.step})

    def _flush(self) -> None:
        files = self._workers[self._worker]
        if self._points:
            schema = tables.STORED["metrics"]
            fields = zip(zip(*self._points, strict=True), schema, strict=True)
            arrays = [columns.build(values, field.type) for values, field in fields]
            batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
            files.append("metrics", self._note_extent(batch))
            self._points.clear()
        for table, rows in self._rows.items():
            if rows:
                batch = columns.build_batch(rows, tables.STORED[table])
                files.append(
                    table, self._note_extent(batch) if table in ("tensors", "media") else batch
                )
                rows.clear()
        self._media_bytes = 0
        files.write()
        files.compact()

    def _note_extent(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        step = int(columns.to_numpy(batch["step"]).max())
        self.step = step if self.step is None else max(step, self.step)
        times = columns.to_numpy(batch["time"])
        if len(times := times[np.flatnonzero(times)]):
            first, last = int(times.min()), int(times.max())
            self.first_time = min(first, self.first_time or first)
            self.last_time = max(last, self.last_time or last)
        return batch
