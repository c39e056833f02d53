"""What a finished file says of itself, so that a reader need not decode its rows.

It is text in the metadata of a batch without rows, which other Arrow readers pass over. Whoever
finds none, or a damaged one, reads the rows.
"""

import base64
import json
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from dash_ext.store.files import checksummed_ipc
from dash_ext.store.files.checksummed_ipc import BlockPlace

_WRITING = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class FileSummary(NamedTuple):
    blocks: list[BlockPlace]
    # By table, an Arrow stream that stands for its rows, in base64.
    tables: dict[str, str]

    def of(self, table: str) -> pa.Table | None:
        try:
            return checksummed_ipc.decode([base64.b64decode(self.tables[table])])
        except (KeyError, TypeError, ValueError, *checksummed_ipc.MALFORMED):
            return None


def encoded(blocks: list[BlockPlace], tables: dict[str, pa.Table]) -> str:
    streams = {}
    for name, table in tables.items():
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_WRITING) as writer:
            writer.write_table(table)
        streams[name] = base64.b64encode(sink.getvalue()).decode()
    return json.dumps({"blocks": blocks, "tables": streams}, separators=(",", ":"))


def read(file: BinaryIO) -> FileSummary | None:
    try:
        fields = json.loads(checksummed_ipc.summary_text(file))
        blocks = [BlockPlace(label, *map(int, rest)) for label, *rest in fields["blocks"]]
        return FileSummary(blocks, dict(fields["tables"]))
    except (KeyError, TypeError, ValueError):
        return None
