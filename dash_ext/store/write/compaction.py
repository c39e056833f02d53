"""Turning a finished live segment into a compressed file with the same rows."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError
from dash_ext.store.files import atomic, file_summary, in_use, metadata
from dash_ext.store.files.checksummed_ipc import BlockPlace, Sealer
from dash_ext.store.files.layout import COMPACTED
from dash_ext.store.read import media_list
from dash_ext.store.read.tail import Tail
from dash_ext.store.summaries.summariser import Summariser

# Columns with few distinct strings.
_REPETITIVE = ("name", "device", "unit", "source")
# The most that one damaged byte can cost, and large enough for zstd to do well.
_BLOCK_ROWS = 1 << 16
# Each buffer is compressed by itself. A report's hundreds would take long, and not shrink.
_FEWEST_COMPRESSED_BYTES = 16 << 10
# To show one picture, its whole block is read.
_MEDIA_BLOCK_BYTES = 1 << 20


class SealedFile:
    """The bytes of an IPC file, a block at a time."""

    def __init__(self, sample: pa.RecordBatch, *, compresses: bool = True) -> None:
        self._sealer = Sealer(sample, finished=True, compresses=compresses)
        self.opening = self._sealer.opening()
        self.blocks: list[BlockPlace] = []
        self._media: list[pa.RecordBatch] = []

    def rows(self, table: str, rows: pa.RecordBatch, stored: pa.RecordBatch) -> Iterator[bytearray]:
        """`stored` are the same rows as the file holds them."""
        starts = list(range(0, len(stored), _BLOCK_ROWS))
        if table == "media":
            self._media.append(media_list.listed(rows, self._sealer.rows))
            starts = sorted({*starts, *_starts_by_size(rows["data"])})
        for start, end in itertools.pairwise([*starts, len(stored)]):
            yield self._sealer.block(table, stored.slice(start, end - start))
            self.blocks.append(self._sealer.last)

    def summary(self, curves: list[dict[str, Any]]) -> Iterator[bytearray]:
        """Of the rows so far, if more are to follow."""
        if curves:
            yield from self._details(curves)
            yield self._sealer.summary(file_summary.encoded([], {}, curves))
            self.blocks.append(self._sealer.last)

    def _details(self, curves: list[dict[str, Any]]) -> Iterator[bytearray]:
        """Each moves to a block of its own, which readers that need none never touch."""
        for one in (one for one in curves if "detail" in one):
            yield self._sealer.summary(json.dumps(one["detail"]))
            one["detail"] = self._sealer.last

    def ending(self, curves: list[dict[str, Any]]) -> Iterator[bytearray]:
        media = self._media and {"media": pa.Table.from_batches(self._media).combine_chunks()}
        yield from self._details(curves)
        if media or curves or len({block.label for block in self.blocks}) > 1:
            yield self._sealer.summary(file_summary.encoded(self.blocks, media or {}, curves))
        yield self._sealer.closing()


def _starts_by_size(data: pa.LargeBinaryArray) -> list[int]:
    offsets = np.frombuffer(data.buffers()[1], "<i8")[data.offset : data.offset + len(data)]
    return list(map(int, np.unique(offsets // _MEDIA_BLOCK_BYTES, return_index=True)[1]))


def _read(live: Path, table: str) -> list[pa.RecordBatch]:
    tail = Tail(live.name, table)
    with live.open("rb") as file:
        batches = [batch for run in tail.runs(file) for batch in run.table().to_batches()]
    if tail.damage or tail.loose_bytes:
        raise FormatError(f"{live} is damaged, and is kept as it is")
    return batches


def compact(
    live: Path,
    table: str,
    held: list[pa.RecordBatch] | None,
    summariser: Summariser,
    *,
    is_last: bool,
) -> bool:
    """Replace `live`, if it has rows. At every moment one of the two files is whole.

    `held` are its rows, if they are still in memory. The list is emptied, to free that.
    """
    if not (batches := held or _read(live, table)):
        return False
    # Arrow's own pool would fetch huge pages for this one copy, at many times its cost.
    rows = pa.concat_batches(batches, pa.system_memory_pool())
    batches.clear()
    arrays = [
        columns.encoded(column) if name in _REPETITIVE else column
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    ]
    rows = pa.RecordBatch.from_arrays(arrays, rows.schema.names, metadata=rows.schema.metadata)
    whole = tables.complete(rows, table, metadata.read_labels(rows.schema, live.name))
    target = live.with_suffix(COMPACTED)
    sealed = SealedFile(rows, compresses=rows.nbytes >= _FEWEST_COMPRESSED_BYTES)
    curves = summariser.add(whole, 1, is_last=is_last)
    blocks = itertools.chain(
        [sealed.opening], sealed.rows(table, whole, rows), sealed.ending(curves)
    )
    with atomic.draft(target) as draft:
        atomic.write_durably(draft, blocks)
        in_use.replace(draft, target)
    # If it has to stay, readers prefer the compacted file.
    with contextlib.suppress(PermissionError):
        in_use.remove(live, brief=True)
    return True
