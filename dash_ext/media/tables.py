"""Tables of pandas, polars and Arrow, as Arrow files."""

import contextlib
import copy
import importlib
import math
import sys
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.media.base import CopiedMedia, check_size, is_of
from dash_ext.media.text import SECRET_NOTE
from dash_ext.records import columns
from dash_ext.records.media import TABLE, MediaItem
from dash_ext.records.secrets.redaction import redact_keys


class CopiedTable(CopiedMedia):
    def __init__(self, size: int, to_arrow: Callable[[], pa.Table]) -> None:
        # Here, since on another thread it would race the user's own imports.
        importlib.import_module("pyarrow.compute")
        self.size = self.held = size
        self._to_arrow = to_arrow

    def encode(self) -> list[MediaItem]:
        table, note = self._to_arrow(), None
        for position, column in enumerate(table.columns):
            if (kept := _without_keys(column)) is not column:
                table = table.set_column(position, table.column_names[position], kept)
                note = SECRET_NOTE
        return [MediaItem(TABLE, _file(table.unify_dictionaries()).to_pybytes(), note=note)]


def copied(value: Any) -> CopiedTable | None:
    if is_of(value, "pandas", "DataFrame"):
        # The first is known at once, and the second counts the text in cells.
        for is_deep in (False, True):
            check_size("the table", size := int(value.memory_usage(deep=is_deep).sum()))
        frame = value.copy()
        for position in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
            frame.isetitem(position, _frozen(frame.iloc[:, position]))
        return CopiedTable(size, lambda: _from_pandas(frame))
    if is_of(value, "polars", "DataFrame"):
        check_size("the table", int(value.estimated_size()))
        objects = [one for one in value.get_columns() if one.dtype.is_object()]
        texts = [type(one)(one.name, _texts(one.to_list())) for one in objects]
        value = value.with_columns(texts).to_arrow()
    if isinstance(value, pa.RecordBatch):
        value = pa.Table.from_batches([value])
    if not isinstance(value, pa.Table):
        return None
    check_size("the table", value.nbytes)
    # Its columns may be views of the user's arrays.
    file = _file(value.unify_dictionaries())
    return CopiedTable(value.nbytes, lambda: pa.ipc.open_file(file).read_all())


def of_rows(names: list[str], rows: list[list[Any]]) -> CopiedTable:
    cells = [[row[position] for row in rows] for position in range(len(names))]
    check_size("the table", size := sum(sys.getsizeof(cell) for own in cells for cell in own))
    table = pa.Table.from_arrays([_array(own, from_pandas=False) for own in cells], names)
    return CopiedTable(size, lambda: table)


def _array(values: Any, *, from_pandas: bool) -> pa.Array:
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        if getattr(values, "dtype", object) != np.dtype(object) or not _is_mixed(values):
            array = pa.array(values, from_pandas=from_pandas)
            # Such as the intervals of `pd.cut`, which only pandas could read back.
            if "extension<" not in str(array.type):
                return array
    return columns.build(_texts(list(values)), pa.string())


def _is_mixed(values: Any) -> bool:
    """Arrow would make 1.0 of True beside a number, and a date of 5 beside a date."""
    kinds = {type(one) for one in values if one is not None and _is_present(one)}
    numbers = {kind for kind in kinds if issubclass(kind, Real)} - {bool}
    return len(kinds - numbers) + bool(numbers) > 1


def _is_present(cell: Any) -> bool:
    return type(cell).__name__ not in ("NAType", "NaTType") and not (
        type(cell) is float and math.isnan(cell)
    )


def _frozen(column: Any) -> Any:
    """A frame's copy shares the lists and arrays in its cells."""
    kinds = list, dict, set, np.ndarray
    cells = [copy.deepcopy(one) if isinstance(one, kinds) else one for one in column]
    return type(column)(cells, column.index, object)


def _file(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _texts(values: list[Any]) -> list[str | None]:
    return [None if value is None else str(value) for value in values]


def _from_pandas(frame: Any) -> pa.Table:
    """Unlike `Table.from_pandas`, it keeps NaN, and takes repeated names and mixed columns."""
    index = frame.index
    if any(index.names) or not index.equals(sys.modules["pandas"].RangeIndex(len(index))):
        frame = frame.reset_index(allow_duplicates=True)
    arrays = [_array(one, from_pandas=one.dtype.kind != "f") for _, one in frame.items()]
    names = [
        " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    return pa.Table.from_arrays(arrays, names)


def _without_keys(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if "string" not in str(kind):
        return column
    # Lists and dicts, such as a chat's messages, become text if they hold a key.
    cells = _texts(column.to_pylist())
    # One search of all cells costs a fraction of a search of each.
    whole = "\n".join(filter(None, cells))
    if redact_keys(whole) == whole:
        return column
    return columns.build([cell and redact_keys(cell) for cell in cells], pa.string())
