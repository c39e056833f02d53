"""Checksummed Arrow IPC, which any Arrow reader still opens.

A flipped bit can make pyarrow return wrong values or crash, so no byte is decoded before its
checksum holds. A file is a run of blocks, each ending with a record batch whose custom metadata
has a seal: the block's place in the file and its CRC-32. Seals are found by searching for their
text, so a reader needs no flatbuffer to find a block, and finds the next one after damage.
"""

import io
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

FILE_MAGIC = b"ARROW1\0\0"
# The first block holds the schema and the dictionaries; only finished files have the last.
OPEN, CLOSE = "open", "close"
# May come before the last.
SUMMARY = "summary"
# What Arrow raises for bytes that it cannot decode.
MALFORMED = (OSError, EOFError, pa.ArrowException)

_KEY, _SUMMARY_KEY = "dash_ext.seal", "dash_ext.summary"
_SUMMARY_START, _SUMMARY_END = "DASHSUMMARY:", "\n"
# Holds the seals of the last two blocks, and the footer's length is in the file's last bytes.
_ENDING_BYTES, _FOOTER_LENGTH = 1 << 15, struct.Struct("<i6x")
_SEAL = re.compile(
    rb"DASHSEAL:([a-z_]{12}):([0-9a-f]{12}):([0-9a-f]{12}):([0-9a-f]{12}):([0-9a-f]{8}):"
    rb"([0-9a-f]{8})"
)
_HEXADECIMAL = (16,) * 5
_NO_CHECKSUM = b"0" * 8
# Bytes searched at a time: many small live blocks per read, and a bound on memory.
_WINDOW = 1 << 20
_READING = pa.ipc.IpcReadOptions(use_threads=False)
_BUFFER_BYTES = 1 << 16


def _seal(label: str, start: int, end: int, first_row: int, rows: int) -> bytes:
    place = f"DASHSEAL:{label:_<12}:{start:012x}:{end:012x}:{first_row:012x}:{rows:08x}:"
    return place.encode() + _NO_CHECKSUM


_BLANK = _seal("", 0, 0, 0, 0)


def _next_seal(data: bytes, start: int) -> re.Match[bytes] | None:
    """`find` is many times quicker than a pattern's own search."""
    while (start := data.find(b"DASHSEAL:", start)) >= 0:
        if seal := _SEAL.match(data, start):
            return seal
        start += 1
    return None


class _Buffer:
    """A file whose bytes are handed on without a copy, since fresh memory is slow to touch."""

    closed = False

    def __init__(self) -> None:
        self.data = bytearray()

    def write(self, piece: bytes) -> None:
        self.data += piece

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


class BlockPlace(NamedTuple):
    label: str
    start: int
    end: int
    first_row: int
    rows: int


class Sealer:
    """Turns record batches into the bytes of an IPC stream or, if `finished`, an IPC file.

    `sample` gives the schema and, for dictionary columns, the dictionaries of all batches.
    """

    def __init__(self, sample: pa.RecordBatch, *, finished: bool, compresses: bool = False) -> None:
        self._sink = _Buffer()
        self._empty = sample.slice(0, 0)
        self._offset = 0
        self.rows = 0
        options = pa.ipc.IpcWriteOptions(
            compression="zstd" if compresses else None, use_threads=False
        )
        create = pa.ipc.new_file if finished else pa.ipc.new_stream
        # Or each of a batch's many small writes would take the GIL from the training thread.
        self._buffer = pa.BufferedOutputStream(pa.PythonFile(self._sink, "w"), _BUFFER_BYTES)
        self._writer = create(self._buffer, sample.schema, options=options)

    def opening(self) -> bytearray:
        return self.block(OPEN, self._empty)

    def summary(self, text: str) -> bytearray:
        """`text` is one line."""
        return self.block(
            SUMMARY, self._empty, {_SUMMARY_KEY: _SUMMARY_START + text + _SUMMARY_END}
        )

    def block(
        self, label: str, batch: pa.RecordBatch, more: dict[str, str] | None = None
    ) -> bytearray:
        # Metadata are laid out from the back, so the seal is near the end of a summary.
        self._writer.write_batch(batch, custom_metadata={_KEY: _BLANK, **(more or {})})
        data = self._written()
        # Users' text could spell a blank seal. It comes before the real one in the opening
        # block, and after it in all others.
        at = data.rfind(_BLANK) if label == OPEN else data.find(_BLANK)
        end = at + len(_BLANK)
        self.last = BlockPlace(label, self._offset, self._offset + len(data), self.rows, len(batch))
        data[at:end] = _seal(*self.last)
        data[end - len(_NO_CHECKSUM) : end] = b"%08x" % zlib.crc32(data)
        self._offset += len(data)
        self.rows += len(batch)
        return data

    def closing(self) -> bytearray:
        data = self.block(CLOSE, self._empty)
        self._writer.close()
        return data + self._written()

    def _written(self) -> bytearray:
        self._buffer.flush()
        data, self._sink.data = self._sink.data, bytearray()
        return data


class Block(NamedTuple):
    label: str
    start: int
    end: int
    # How many rows the file holds before this block.
    first_row: int
    rows: int
    data: bytes


def scan(file: BinaryIO, offset: int = 0, *, joined: bool = False) -> Iterator[Block]:
    """Every intact block from `offset` on. What lies between two of them is damaged.

    With `joined`, neighbours that have the same label may come as one.
    """
    size = file.seek(0, io.SEEK_END)
    position = offset
    while position < size:
        file.seek(position)
        window = file.read(min(_WINDOW, size - position))
        searched = 0
        # The body of an intact block is not searched.
        while match := _next_seal(window, max(searched, offset - position)):
            searched = match.end()
            if block := _block(file, window, position, match, offset, size):
                if joined and block.label != OPEN and position <= block.start:
                    block = _with_followers(block, match[1], window, position)
                offset = block.end
                yield block
        if len(window) < _WINDOW:
            return
        # The overlap catches a seal that straddles two windows.
        position = max(offset, position + _WINDOW - len(_BLANK))


def block_at(file: BinaryIO, place: BlockPlace) -> Block | None:
    """None unless it is intact. It reads no other bytes."""
    if not 0 <= place.start < place.end <= file.seek(0, io.SEEK_END):
        return None
    file.seek(place.start)
    data = file.read(place.end - place.start)
    seal = _next_seal(data, 0)
    block = seal and _block(file, data, place.start, seal, place.start, place.end)
    return block if block and block[:5] == place else None


def last_summary(file: BinaryIO) -> Block | None:
    """None unless the file is finished, and has an intact one."""
    size = file.seek(0, io.SEEK_END)
    if size < _FOOTER_LENGTH.size:
        return None
    file.seek(size - _FOOTER_LENGTH.size)
    end = size - _FOOTER_LENGTH.size - _FOOTER_LENGTH.unpack(file.read(_FOOTER_LENGTH.size))[0]
    if not 0 < end < size:
        return None
    position = file.seek(max(0, end - _ENDING_BYTES))
    window = file.read(end - position)
    seals = list(_SEAL.finditer(window))[-2:]
    blocks = [_block(file, window, position, seal, 0, size) for seal in seals]
    if [block and block.label for block in blocks] != [SUMMARY, CLOSE]:
        return None
    return blocks[0]


def summary_text(block: Block) -> bytes:
    start = block.data.find(_SUMMARY_START.encode()) + len(_SUMMARY_START)
    return block.data[start : block.data.find(_SUMMARY_END.encode(), start)]


def _block(
    file: BinaryIO, window: bytes, position: int, seal: re.Match[bytes], offset: int, size: int
) -> Block | None:
    """The block that a seal in the `window` at `position` speaks of, if that is intact."""
    label, *fields = seal.groups()
    start, end, first_row, rows, checksum = map(int, fields, _HEXADECIMAL)
    if not offset <= start <= position + seal.start() < end <= size:
        return None
    if position <= start and end <= position + len(window):
        data = window[start - position : end - position]
    else:
        file.seek(start)
        data = file.read(end - start)
    if _checksum(data, position + seal.start(6) - start) != checksum:
        return None
    return Block(label.decode().rstrip("_"), start, end, first_row, rows, data)


def _with_followers(first: Block, label: bytes, window: bytes, position: int) -> Block:
    """As far as intact blocks follow without a gap. A live file has thousands, each small."""
    view, end, last = memoryview(window), first.end - position, None
    while (seal := _next_seal(window, end)) and seal[1] == label:
        at, after = seal.span(6)
        stop = int(seal[3], 16) - position
        if int(seal[2], 16) - position != end or not after <= stop <= len(window):
            break
        head = zlib.crc32(window[end:at] + _NO_CHECKSUM)
        if zlib.crc32(view[after:stop], head) != int(seal[6], 16):
            break
        end, last = stop, seal
    if last is None:
        return first
    rows = int(last[4], 16) + int(last[5], 16) - first.first_row
    data = window[first.start - position : end]
    return Block(first.label, first.start, position + end, first.first_row, rows, data)


def _checksum(data: bytes, at: int) -> int:
    view = memoryview(data)
    return zlib.crc32(
        view[at + len(_NO_CHECKSUM) :], zlib.crc32(_NO_CHECKSUM, zlib.crc32(view[:at]))
    )


def decode(messages: Iterable[bytes]) -> pa.Table:
    """Of bytes whose checksums hold."""
    stream = pa.ipc.open_stream(b"".join(messages), options=_READING)
    table = pa.Table.from_batches(filter(len, stream), stream.schema)
    # A checksum rules out accidents, not a file that was made to mislead.
    table.validate(full=True)
    return table


def as_batch(table: pa.Table) -> pa.RecordBatch:
    batches = table.combine_chunks().to_batches()
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
