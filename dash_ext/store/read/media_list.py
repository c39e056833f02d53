"""Which media there are and where, without their bytes."""

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, tables

_COLUMNS = ("worker_id", "attempt", "time", "step", "name", "mime", "item")
# `row` is the item's place among the rows of its file.
SCHEMA = pa.schema([*map(tables.SCHEMAS["media"].field, _COLUMNS), ("row", pa.int64())])


def listed(media: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
    """A copy, or it would keep the items' bytes in memory."""
    rows = columns.from_numpy(first_row + np.arange(len(media)), pa.int64())
    batch = media.select(_COLUMNS).append_column("row", rows)
    return pa.concat_batches([columns.decoded(batch, SCHEMA, {})])
