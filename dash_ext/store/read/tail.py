"""Reading a sealed file from where the last read stopped."""

import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from dash_ext.records.errors import FormatError
from dash_ext.store.files import checksummed_ipc, file_summary, metadata
from dash_ext.store.files.checksummed_ipc import BlockPlace

# Small blocks are decoded together up to this many bytes, because each decode has a fixed cost.
_DECODE_BYTES = 4 << 20
# Holds the last block of all but the busiest writers.
_END_BYTES = 256 << 10


class Heading(NamedTuple):
    """What a file's first block says."""

    # What has to come before its other blocks for them to be decoded.
    preamble: bytes
    labels: dict[str, str]


class BlockRun(NamedTuple):
    """Blocks of one file that follow one another. Their checksums hold; they are not decoded."""

    name: str
    heading: Heading
    blocks: list[checksummed_ipc.Block]
    # So many of its first rows have been read already, from the file that this one replaces.
    skipped: int

    @property
    def first_row(self) -> int:
        return self.blocks[0].first_row + self.skipped

    @property
    def rows(self) -> int:
        return self.blocks[-1].first_row + self.blocks[-1].rows - self.first_row

    def table(self) -> pa.Table:
        """With a chunk for each block, which saves a copy."""
        try:
            table = checksummed_ipc.decode(
                [self.heading.preamble, *(one.data for one in self.blocks)]
            )
        except checksummed_ipc.MALFORMED as error:
            raise _malformed(self.name, error) from None
        return table.slice(self.skipped) if self.skipped else table

    def decode(self) -> pa.RecordBatch:
        return checksummed_ipc.as_batch(self.table())


class Summarised(NamedTuple):
    """A finished file's summary of a table, in place of the rows."""

    name: str
    content: pa.Table


def _malformed(name: str, error: Exception) -> FormatError:
    return FormatError(f"{name} holds malformed Arrow data: {error}")


def read_heading(opening: checksummed_ipc.Block, name: str) -> Heading:
    try:
        preamble = opening.data.removeprefix(checksummed_ipc.FILE_MAGIC)
        schema = pa.ipc.read_schema(pa.py_buffer(preamble))
    except checksummed_ipc.MALFORMED as error:
        raise _malformed(name, error) from None
    return Heading(preamble, metadata.read_labels(schema, name))


class Tail:
    """One table's rows in one file. A torn last block is left for the next read."""

    def __init__(self, name: str, table: str, *, skip_rows: int = 0) -> None:
        self.name = name
        # Rows of the file that lie behind us, read or lost.
        self.rows = 0
        self.closed = False
        # Bytes after the last intact block.
        self.loose_bytes = 0
        self.damage: list[str] = []
        self._table = table
        self._skip_rows = skip_rows
        self._offset = 0
        self._opening: checksummed_ipc.Block | None = None
        self._heading: Heading | None = None

    def read(self, file: BinaryIO) -> Iterator[pa.RecordBatch]:
        return (run.decode() for run in self.runs(file))

    def runs(
        self, file: BinaryIO, places: Iterable[BlockPlace] | None = None, *, singly: bool = False
    ) -> Iterator[BlockRun]:
        """Of all new blocks, or only of those `places` that the file's summary lists.

        Large blocks take less memory `singly`, which suits a reader that keeps few of their rows.
        """
        size = file.seek(0, 2)
        run: list[checksummed_ipc.Block] = []
        new = checksummed_ipc.scan(file, self._offset, joined=not singly)
        most = 0 if singly else _DECODE_BYTES
        for block in new if places is None else self._listed(file, places):
            if block.label == checksummed_ipc.OPEN:
                self._opening, self._heading = block, None
            elif self._opening is None:
                self._lose(f"{self.name} is damaged where its schema is: all its rows are lost")
                return
            elif places is None and block.start != self._offset:
                self._lose_rows(self._offset, block.first_row - self.rows)
            if run and (block.start != run[-1].end or block.end - run[0].start > most):
                yield self._run(run)
                run = []
            self._offset, self.rows = block.end, block.first_row + block.rows
            self.closed = places is not None or block.label == checksummed_ipc.CLOSE
            if block.label == self._table and block.rows and self.rows > self._skip_rows:
                run.append(block)
        self.loose_bytes = 0 if self.closed else max(0, size - self._offset)
        if run:
            yield self._run(run)
        elif self._opening is not None:
            # A file without rows is refused too if it is not ours, or is in a newer format.
            self._headed()

    def _listed(
        self, file: BinaryIO, places: Iterable[BlockPlace]
    ) -> Iterator[checksummed_ipc.Block]:
        yield from itertools.islice(checksummed_ipc.scan(file), 1)
        for place in places:
            if block := checksummed_ipc.block_at(file, place):
                yield block
            else:
                self._lose_rows(place.start, place.rows)

    def between(self, file: BinaryIO, rows: range) -> Iterator[pa.RecordBatch]:
        """Those of the file's rows, as far as they are intact."""
        near = None
        if summary := file_summary.read(file):
            own = (one for one in summary.blocks if one.label == self._table)
            near = [b for b in own if b.first_row < rows.stop and b.first_row + b.rows > rows.start]
        for run in self.runs(file, near):
            start, stop = max(rows.start, run.first_row), min(rows.stop, run.first_row + run.rows)
            if start < stop:
                yield run.decode().slice(start - run.first_row, stop - start)

    def last_block(self, file: BinaryIO) -> pa.RecordBatch | None:
        """The rows of the last intact block near the file's end, without decoding the others."""
        opening = next(checksummed_ipc.scan(file), None)
        if opening is None or opening.label != checksummed_ipc.OPEN:
            return None
        self._opening = opening
        blocks = checksummed_ipc.scan(file, max(0, file.seek(0, 2) - _END_BYTES))
        last = [block for block in blocks if block.label == self._table and block.rows][-1:]
        return self._run(last).decode() if last else None

    def _headed(self) -> Heading:
        assert self._opening is not None
        self._heading = self._heading or read_heading(self._opening, self.name)
        return self._heading

    def _run(self, blocks: list[checksummed_ipc.Block]) -> BlockRun:
        return BlockRun(
            self.name, self._headed(), blocks, max(0, self._skip_rows - blocks[0].first_row)
        )

    def _lose_rows(self, offset: int, rows: int) -> None:
        # Damage to a summary loses none.
        if rows:
            self._lose(f"{self.name} is damaged at byte {offset:,}: {rows:,} rows are lost")

    def _lose(self, loss: str) -> None:
        if loss not in self.damage:
            self.damage.append(loss)
