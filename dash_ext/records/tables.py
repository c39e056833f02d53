"""The schema of every table. docs/format.md describes each column."""

import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.layers import LayerStatistics
from dash_ext.records.previews import Snapshot, TensorRecord
from dash_ext.records.reports import Parameter, Reading, Report
from dash_ext.records.structs import Row, arrow_fields, to_row

TIME = pa.timestamp("us", tz="UTC")
HEADER = (
    pa.field("session_id", pa.string()),
    pa.field("worker_id", pa.string()),
    pa.field("kind", pa.string()),
    pa.field("time", TIME),
    pa.field("step", pa.int64()),
    pa.field("attempt", pa.int32()),
)
_NAME = pa.field("name", pa.string())
_MODEL_NAME = pa.field("model_name", pa.string())
_VALUE = pa.field("value", pa.float64())
_DATA = pa.field("data", pa.large_binary())
_SNAPSHOT = pa.field("snapshot", pa.struct(arrow_fields(Snapshot)))
_PARTS = ("software", "hardware", "model")

_FIELDS = {
    "reports": [*(pa.field(f"has_{part}", pa.bool_()) for part in _PARTS), *arrow_fields(Report)],
    "metrics": [_NAME, _VALUE],
    "resources": arrow_fields(Reading),
    "parameters": [_MODEL_NAME, pa.field("revision", pa.int64()), *arrow_fields(Parameter)],
    "layers": [
        *(_MODEL_NAME, _NAME, pa.field("role", pa.string())),
        *arrow_fields(TensorRecord),
        *arrow_fields(LayerStatistics),
    ],
    "tensors": [_NAME, *arrow_fields(TensorRecord), _SNAPSHOT, _DATA],
    "events": [_NAME, pa.field("details", pa.string())],
    "media": [
        *(_NAME, pa.field("mime", pa.string()), pa.field("caption", pa.string()), _DATA),
        *(pa.field("item", pa.int32()), pa.field("note", pa.string())),
    ],
}
SCHEMAS = {table: pa.schema([*HEADER, *fields]) for table, fields in _FIELDS.items()}
# No two tables share a kind: that is how the one-file export is taken apart again.
KINDS = {
    "reports": ("report",),
    "metrics": ("metric",),
    "resources": ("resource",),
    "parameters": ("parameter", "buffer"),
    "layers": ("layer",),
    "tensors": ("tensor",),
    "events": (
        *("status", "resume", "cell_start", "cell_end"),
        *("exception", "fault", "evidence", "import"),
        *("checkpoint", "checkpoint_removed", "alert"),
    ),
    "media": ("media",),
}
# The one-file export: every table's rows under one schema.
FLAT = pa.schema([*HEADER, _NAME, _VALUE, pa.field("fields", pa.string()), _DATA])


def _stored_schema(table: str) -> pa.Schema:
    constant = {"session_id", "worker_id", "attempt"}
    if len(KINDS[table]) == 1:
        constant.add("kind")
    return pa.schema([field for field in SCHEMAS[table] if field.name not in constant])


# What a worker's own files hold. The columns left out are in their metadata.
STORED = {table: _stored_schema(table) for table in SCHEMAS}


_HEADER_NAMES = frozenset(field.name for field in HEADER)
_COLUMNS = {table: {one.name: one.type for one in schema} for table, schema in SCHEMAS.items()}


def report_row(report: Report) -> Row:
    row = to_row(report)
    return row | {f"has_{part}": row[part] is not None for part in _PARTS}


def complete(batch: pa.RecordBatch, table: str, constants: dict[str, str]) -> pa.RecordBatch:
    """Give stored rows the table's columns, dropping the columns and kinds that it lacks.

    Strings may still be dictionary-encoded, which is what exports and charts want.
    """
    if "kind" in (names := batch.schema.names):
        batch = columns.keep(batch, "kind", KINDS[table])
    elif constants.get("kind") not in KINDS[table]:
        batch = batch.slice(0, 0)
    stored, arrays = dict(zip(names, batch.columns, strict=True)), []
    for name, kind in _COLUMNS[table].items():
        if (array := stored.get(name)) is not None:
            if array.type != kind and not pa.types.is_dictionary(array.type):
                array = array.cast(kind)
        elif name not in _HEADER_NAMES or name not in constants:
            array = pa.nulls(len(batch), kind)
        elif name == "attempt":
            array = columns.constant(int(constants[name]), len(batch))
        else:
            array = columns.constant(constants[name], len(batch))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, names=list(_COLUMNS[table]))


def owner(batch: pa.RecordBatch) -> tuple[str, int]:
    """The worker and the attempt of rows that a cursor has given."""
    return batch["worker_id"][0].as_py() or "", batch["attempt"][0].as_py() or 0
