"""The part that lists a recording's media, and the query that gets the items of one call."""

import json
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
from typing_extensions import NotRequired

from dash_ext.aggregates.frames import ByteArray
from dash_ext.dashboard.media.tables import ShownTable, shown_table
from dash_ext.records import columns
from dash_ext.records.automatic import PREFIX
from dash_ext.records.columns import Array
from dash_ext.records.errors import FormatError
from dash_ext.records.media import KINDS, MediaKind
from dash_ext.store.files.layout import worker_order
from dash_ext.store.read import media_list
from dash_ext.store.read.archive import Archive, PlacedRows, WorkerFilter
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.tail import Summarised

# An answer ends at either of these, and the view asks for the rest when that is scrolled to.
_PAGE_ITEMS, _PAGE_BYTES = 48, 4 << 20


class MediaSeries(TypedDict):
    name: str
    worker: str
    kind: MediaKind
    # Of each call that no resume has abandoned, by rising step. A position is what a query names.
    steps: Array
    positions: Array


class MediaPart(TypedDict):
    series: list[MediaSeries]


@dataclass(frozen=True)
class MediaQuery:
    name: str
    worker: str
    position: int
    # The first of the call's items that is wanted.
    first: int = 0
    # In a comparison, the session's place among the compared.
    session: int = 0


class ShownConfusion(TypedDict):
    labels: list[str]
    # Row by row, and a row is a true class.
    counts: Array


class ShownItem(TypedDict):
    kind: MediaKind
    caption: str | None
    note: str | None
    # Of an image or a clip.
    data: NotRequired[ByteArray]
    # Of a text, or a figure's JSON.
    text: NotRequired[str]
    table: NotRequired[ShownTable]
    confusion: NotRequired[ShownConfusion]


class MediaAnswer(TypedDict):
    step: int
    # How many items the call had.
    total: int
    items: list[ShownItem]


class _LoggedCall(NamedTuple):
    attempt: int
    time: int
    file: str
    first_row: int
    items: int


class _NamedMedia:
    def __init__(self, kind: MediaKind) -> None:
        self.kind = kind
        self.calls: list[_LoggedCall] = []
        self.steps = array("q")


class RecordedMedia:
    """Follows a recording. It keeps where each call's rows are, and none of their bytes."""

    def __init__(self, archive: Archive, view: WorkerFilter | None = None) -> None:
        self._archive = archive
        self.cursor = archive.cursor("media", view)
        self.rows = 0
        self.has_figures = False
        self._named: dict[tuple[str, str], _NamedMedia] = {}

    def catch_up(self) -> None:
        for piece in self.cursor.pieces(by_file=True):
            if isinstance(piece, Summarised):
                for batch in piece.content.cast(media_list.SCHEMA).to_batches():
                    self._add(piece.name, batch)
            elif isinstance(piece, PlacedRows):
                self._add(piece.name, media_list.listed(piece.batch, piece.first_row))

    def _add(self, file: str, listed: pa.RecordBatch) -> None:
        texts = (listed[name].to_pylist() for name in ("worker_id", "name", "mime"))
        numbers = (
            columns.to_numpy(listed[n]).tolist() for n in ("attempt", "time", "step", "item")
        )
        rows = zip(*texts, *numbers, columns.to_numpy(listed["row"]).tolist(), strict=True)
        for worker, name, mime, attempt, time, step, item, row in rows:
            if mime not in KINDS or name is None:
                continue
            self.has_figures |= KINDS[mime] == "figure"
            named = self._named.setdefault((worker, name), _NamedMedia(KINDS[mime]))
            last = named.calls[-1] if item and named.calls else None
            if last and last.time == time and last.first_row + last.items == row:
                named.calls[-1] = last._replace(items=last.items + 1)
            else:
                named.calls.append(_LoggedCall(attempt, time, file, row, 1))
                named.steps.append(step)
        self.rows += len(listed)

    def series(self, resumes: Resumes) -> list[MediaSeries]:
        found = []
        for (worker, name), named in self._named.items():
            steps = np.array(named.steps)
            positions = np.argsort(steps, kind="stable")
            if resumes.steps:
                lost = [
                    resumes.abandons(worker, call.attempt, call.time, step, name)
                    for call, step in zip(named.calls, named.steps, strict=True)
                ]
                positions = positions[~np.array(lost)[positions]]
            if len(positions):
                found.append(
                    MediaSeries(
                        name=name,
                        worker=worker,
                        kind=named.kind,
                        steps=steps[positions],
                        positions=positions,
                    )
                )
        return sorted(
            found, key=lambda s: (s["name"].startswith(PREFIX), worker_order(s["worker"]))
        )

    def answer(self, query: MediaQuery) -> MediaAnswer:
        named = self._named.get((query.worker, query.name))
        if named is None or not 0 <= query.position < len(named.calls):
            raise ValueError(f"{query.name[:200]!r} has nothing at position {query.position:,}")
        call = named.calls[query.position]
        if not 0 <= query.first < call.items:
            raise ValueError(f"that call logged {call.items:,} items")
        end = min(call.items, query.first + _PAGE_ITEMS)
        wanted = range(call.first_row + query.first, call.first_row + end)
        batches = self._archive.rows("media", call.file, wanted)
        if sum(map(len, batches)) < len(wanted):
            raise FormatError(f"{call.file} is damaged or gone where {query.name!r} was")
        return {"step": named.steps[query.position], "total": call.items, "items": _items(batches)}


def _items(batches: Sequence[pa.RecordBatch]) -> list[ShownItem]:
    items, size = [], 0
    for batch in batches:
        for row in batch.select(["mime", "caption", "note", "data"]).to_pylist():
            items.append(_item(row["mime"], row["caption"], row["note"], row["data"] or b""))
            if (size := size + len(row["data"] or b"")) >= _PAGE_BYTES:
                return items
    return items


def _item(mime: str, caption: str | None, note: str | None, data: bytes) -> ShownItem:
    item = ShownItem(kind=KINDS.get(mime, "text"), caption=caption, note=note)
    if item["kind"] in ("image", "audio"):
        item["data"] = np.frombuffer(data, np.uint8)
    elif item["kind"] == "table":
        item["table"] = shown_table(data)
    elif item["kind"] == "confusion":
        item["confusion"] = _confusion(data)
    else:
        item["text"] = data.decode(errors="replace")
    return item


def _confusion(data: bytes) -> ShownConfusion:
    try:
        matrix = json.loads(data)
        labels = list(map(str, matrix["labels"]))
        counts = np.array(matrix["counts"], float).reshape(len(labels) ** 2)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"a confusion matrix is malformed: {error}") from None
    return {"labels": labels, "counts": counts}
