"""What a finished file says of itself, so that a reader need not decode its rows.

It is text in the metadata of a batch without rows, which other Arrow readers pass over. Whoever
finds none, or a damaged one, reads the rows.
"""

import base64
import contextlib
import json
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from dash_ext.store.files import checksummed_ipc
from dash_ext.store.files.checksummed_ipc import BlockPlace

_WRITING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class FileSummary(NamedTuple):
    blocks: list[BlockPlace]
    # By table, an Arrow stream that stands for its rows, in base64.
    tables: dict[str, str]
    # Summaries of curves, the longest first, each with the `length` that it reaches back.
    curves: list[dict[str, Any]]

    def of(self, table: str) -> pa.Table | None:
        try:
            return checksummed_ipc.decode([base64.b64decode(self.tables[table])])
        except (KeyError, TypeError, ValueError, *checksummed_ipc.MALFORMED):
            return None


def encoded(
    blocks: list[BlockPlace], tables: dict[str, pa.Table], curves: list[dict[str, Any]]
) -> str:
    streams = {}
    for name, table in tables.items():
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_WRITING) as writer:
            writer.write_table(table)
        streams[name] = base64.b64encode(sink.getvalue()).decode()
    return json.dumps(
        {"blocks": blocks, "tables": streams, "curves": curves}, separators=(",", ":")
    )


def read(file: BinaryIO, place: BlockPlace | None = None) -> FileSummary | None:
    """The one at the file's end, unless another's `place` is given."""
    block = checksummed_ipc.block_at(file, place) if place else checksummed_ipc.last_summary(file)
    try:
        fields = json.loads(checksummed_ipc.summary_text(block) if block else b"")
        curves = [one for one in fields["curves"] if type(one["length"]) is int]
        blocks = [BlockPlace(label, *map(int, rest)) for label, *rest in fields["blocks"]]
        return FileSummary(blocks, dict(fields["tables"]), curves)
    except (KeyError, TypeError, ValueError):
        return None


def with_details(file: BinaryIO, curves: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those that have an intact one, with that in place of where it is."""
    found = []
    for one in (one for one in curves if "detail" in one):
        with contextlib.suppress(TypeError, ValueError):
            if block := checksummed_ipc.block_at(file, BlockPlace(*one["detail"])):
                found.append(one | {"detail": json.loads(checksummed_ipc.summary_text(block))})
    return found
