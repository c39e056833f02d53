"""Reading a sealed file from where the last read stopped."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from dash_ext.records.errors import FormatError
from dash_ext.store import metadata, seals

# Small blocks are decoded together up to this many bytes, because each decode has a fixed cost.
_DECODE_BYTES = 4 << 20
# Holds the last block of all but the busiest writers.
_END_BYTES = 256 << 10


class Tail:
    """One table's rows in one file. A torn last block is left for the next read."""

    def __init__(self, name: str, table: str, *, skip_rows: int = 0) -> None:
        self.name = name
        self.labels: dict[str, str] = {}
        # Rows of the file that lie behind us, read or lost.
        self.rows = 0
        self.closed = False
        # Bytes after the last intact block.
        self.loose_bytes = 0
        self.losses: list[str] = []
        self._table = table
        self._skip_rows = skip_rows
        self._offset = 0
        self._opening: seals.Block | None = None
        self._preamble = b""

    def open(self, opening: seals.Block) -> dict[str, str]:
        """Take in the file's first block, and return its labels."""
        self.labels = metadata.read_labels(self._decode(opening, []).schema, self.name)
        self._opening = opening
        return self.labels

    def read(self, file: BinaryIO) -> Iterator[pa.RecordBatch]:
        size = file.seek(0, 2)
        run: list[seals.Block] = []
        for block in seals.scan(file, self._offset):
            if block.label == seals.OPEN:
                self._opening, self._preamble = block, b""
            elif self._opening is None:
                self._lose(f"{self.name} is damaged where its schema is: all its rows are lost")
                return
            elif block.start != self._offset:
                lost = block.first_row - self.rows
                self._lose(
                    f"{self.name} is damaged at byte {self._offset:,}: {lost:,} rows are lost"
                )
            if run and (block.start != run[-1].end or block.end - run[0].start > _DECODE_BYTES):
                yield self._batch(run)
                run = []
            self._offset, self.rows = block.end, block.first_row + block.rows
            self.closed = block.label == seals.CLOSE
            if block.label == self._table and self.rows > self._skip_rows:
                run.append(block)
        self.loose_bytes = 0 if self.closed else max(0, size - self._offset)
        if run:
            yield self._batch(run)
        elif self._opening is not None and not self.labels:
            self.open(self._opening)

    def last_block(self, file: BinaryIO) -> pa.RecordBatch | None:
        """The rows of the last intact block near the file's end, without decoding the others."""
        opening = next(seals.scan(file), None)
        if opening is None or opening.label != seals.OPEN:
            return None
        self.open(opening)
        blocks = seals.scan(file, max(0, file.seek(0, 2) - _END_BYTES))
        last = [block for block in blocks if block.label == self._table and block.rows][-1:]
        return self._batch(last) if last else None

    def _batch(self, run: list[seals.Block]) -> pa.RecordBatch:
        assert self._opening is not None
        table = self._decode(self._opening, run)
        self.labels = self.labels or metadata.read_labels(table.schema, self.name)
        batches = (table.combine_chunks() if len(run) > 1 else table).to_batches()
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        skipped = self._skip_rows - run[0].first_row
        return batch.slice(skipped) if skipped > 0 else batch

    def _decode(self, opening: seals.Block, run: list[seals.Block]) -> pa.Table:
        try:
            self._preamble = self._preamble or seals.preamble(opening)
            table = seals.decode(self._preamble, run)
            # A checksum rules out accidents, not a file that was made to mislead.
            table.validate(full=True)
        except (OSError, EOFError, pa.ArrowException) as error:
            raise FormatError(f"{self.name} holds malformed Arrow data: {error}") from None
        return table

    def _lose(self, loss: str) -> None:
        if loss not in self.losses:
            self.losses.append(loss)
