"""Turning a finished live segment into a compressed file with the same rows."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError
from dash_ext.store.files import atomic, file_summary, in_use, metadata
from dash_ext.store.files.checksummed_ipc import Sealer
from dash_ext.store.files.layout import COMPACTED
from dash_ext.store.read import media_list
from dash_ext.store.read.tail import Tail

# Columns with few distinct strings.
_REPETITIVE = ("name", "device", "unit", "source")
# The most that one damaged byte can cost, and large enough for zstd to do well.
_BLOCK_ROWS = 1 << 16
# To show one picture, its whole block is read.
_MEDIA_BLOCK_BYTES = 1 << 20


def sealed_file(
    sample: pa.RecordBatch, batches: Iterable[tuple[str, pa.RecordBatch, pa.RecordBatch]]
) -> Iterator[bytearray]:
    """The bytes of a compressed IPC file.

    Each of `batches` is a table's name, rows of that table, and the same as the file holds them.
    """
    sealer, blocks, media = Sealer(sample, finished=True), [], []
    yield sealer.opening()
    for table, rows, stored in batches:
        starts = list(range(0, len(stored), _BLOCK_ROWS))
        if table == "media":
            media.append(media_list.listed(rows, sealer.rows))
            starts = sorted({*starts, *_starts_by_size(rows["data"])})
        for start, end in itertools.pairwise([*starts, len(stored)]):
            yield sealer.block(table, stored.slice(start, end - start))
            blocks.append(sealer.last)
    summaries = {"media": pa.Table.from_batches(media).combine_chunks()} if media else {}
    if summaries or len({block.label for block in blocks}) > 1:
        yield sealer.summary(file_summary.encoded(blocks, summaries))
    yield sealer.closing()


def _starts_by_size(data: pa.LargeBinaryArray) -> list[int]:
    offsets = np.frombuffer(data.buffers()[1], "<i8")[data.offset : data.offset + len(data)]
    return list(map(int, np.unique(offsets // _MEDIA_BLOCK_BYTES, return_index=True)[1]))


def compact(live: Path, table: str) -> None:
    """Replace `live`. At every moment one of the two files is whole."""
    tail = Tail(live.name, table)
    with live.open("rb") as file:
        batches = [batch for run in tail.runs(file) for batch in run.table().to_batches()]
    if tail.damage or tail.loose_bytes:
        raise FormatError(f"{live} is damaged, and is kept as it is")
    if not batches:
        return
    rows = pa.concat_batches(batches)
    arrays = [
        columns.encoded(column) if name in _REPETITIVE else column
        for name, column in zip(rows.schema.names, rows.columns, strict=True)
    ]
    rows = pa.RecordBatch.from_arrays(arrays, rows.schema.names, metadata=rows.schema.metadata)
    whole = tables.complete(rows, table, metadata.read_labels(rows.schema, live.name))
    target = live.with_suffix(COMPACTED)
    with atomic.draft(target) as draft:
        atomic.write_durably(draft, sealed_file(rows, [(table, whole, rows)]))
        in_use.replace(draft, target)
    # If it has to stay, readers prefer the compacted file.
    with contextlib.suppress(PermissionError):
        in_use.remove(live, brief=True)
