"""Decoding many workers' new rows in one call. A call for each would cost more than their rows."""

import contextlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError
from dash_ext.store.files import checksummed_ipc
from dash_ext.store.read.tail import BlockRun, Summarised
from dash_ext.store.summaries.summary import CurveSummary

# Rows that are checked and not decoded, or what stands for them.
Piece: TypeAlias = BlockRun | Summarised | CurveSummary

# A pool is full at either of these, since a larger one loses more to page faults than it saves.
_POOL_BYTES, _POOL_ROWS = 2 << 20, 1 << 17


def alone(piece: Piece, table: str) -> pa.RecordBatch:
    if isinstance(piece, BlockRun):
        return tables.complete(piece.decode(), table, piece.heading.labels)
    return piece


def pooled(pieces: Iterator[Piece], table: str, damage: list[str]) -> Iterator[pa.RecordBatch]:
    """The same rows in the same order, in batches that may hold those of several workers.

    No file gives its rows twice, so an error is raised only after all that were read have been
    handed on. A file that cannot be decoded is added to `damage` too.
    """
    errors: list[Exception] = []
    for pool in _pools(pieces, errors):
        if (batch := _together(pool.runs, table)) is not None:
            yield batch
            continue
        for piece in pool.pieces:
            try:
                yield alone(piece, table)
            except FormatError as error:
                damage.append(str(error))
                errors.append(error)
    if errors:
        raise errors[0]


class _Pool:
    """Pieces that follow one another. If there are several, they are runs of one `likeness`."""

    def __init__(self, likeness: object = None) -> None:
        self.likeness = likeness
        self.pieces: list[Piece] = []
        self.runs: list[BlockRun] = []
        self._bytes = self._rows = 0

    def add(self, piece: Piece) -> None:
        self.pieces.append(piece)
        if isinstance(piece, BlockRun):
            self.runs.append(piece)
            self._bytes += piece.blocks[-1].end - piece.blocks[0].start
            self._rows += piece.rows

    @property
    def is_full(self) -> bool:
        return self._bytes >= _POOL_BYTES or self._rows >= _POOL_ROWS


def _likeness(piece: Piece) -> object:
    """What the runs of a pool have in common, or None for a piece that stays by itself."""
    if not isinstance(piece, BlockRun) or piece.skipped or piece.rows <= 0:
        return None
    labels = piece.heading.labels
    if "worker_id" not in labels or not labels.get("attempt", "").isdecimal():
        return None
    return piece.heading.columns, labels.get("session_id"), labels.get("kind")


def _pools(pieces: Iterator[Piece], errors: list[Exception]) -> Iterator[_Pool]:
    pool = _Pool()
    try:
        for piece in pieces:
            if (likeness := _likeness(piece)) != pool.likeness:
                yield pool
                pool = _Pool(likeness)
            pool.add(piece)
            if likeness is None or pool.is_full:
                yield pool
                pool = _Pool(likeness)
    except (OSError, FormatError) as error:
        errors.append(error)
    yield pool


def _together(runs: list[BlockRun], table: str) -> pa.RecordBatch | None:
    """None unless there are several, and all are as their seals say."""
    if len(runs) < 2:
        return None
    messages = [runs[0].heading.preamble.schema]
    for run in runs:
        # In a stream, a dictionary replaces the one before it.
        messages += [run.heading.preamble.dictionaries, *(block.data for block in run.blocks)]
    counts = [run.rows for run in runs]
    with contextlib.suppress(*checksummed_ipc.MALFORMED):
        stored = checksummed_ipc.decode(messages)
        if len(stored) == sum(counts) and {"worker_id", "attempt"}.isdisjoint(stored.schema.names):
            batch = _with_owners(checksummed_ipc.as_batch(stored), runs, counts)
            return tables.complete(batch, table, runs[0].heading.labels)
    return None


def _with_owners(batch: pa.RecordBatch, runs: list[BlockRun], counts: list[int]) -> pa.RecordBatch:
    numbers: dict[str, int] = {}
    owners = [numbers.setdefault(run.heading.labels["worker_id"], len(numbers)) for run in runs]
    attempts = [int(run.heading.labels["attempt"]) for run in runs]
    codes, attempt = (
        columns.from_numpy(np.repeat(np.array(each, np.int32), counts), pa.int32())
        for each in (owners, attempts)
    )
    names = columns.build(list(numbers), pa.string())
    workers = pa.DictionaryArray.from_arrays(codes, names, safe=False)
    return batch.append_column("worker_id", workers).append_column("attempt", attempt)
