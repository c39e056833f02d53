"""A logged table as a view gets it."""

from typing import TypedDict

import pyarrow as pa

from dash_ext.records.errors import FormatError
from dash_ext.store.files.checksummed_ipc import MALFORMED

# A browser sorts so many at once.
_MOST_CELLS = 500_000


class ShownColumn(TypedDict):
    name: str
    is_numeric: bool
    # As text, which keeps large integers, NaN and Inf as they are in a browser.
    cells: list[str | None]


class ShownTable(TypedDict):
    # Of the whole table, of which the columns may hold only the start.
    rows: int
    columns: list[ShownColumn]


def shown_table(data: bytes) -> ShownTable:
    try:
        table = pa.ipc.open_file(pa.py_buffer(data)).read_all()
        table.validate(full=True)
    except MALFORMED as error:
        raise FormatError(f"a logged table is malformed: {error}") from None
    start = table.slice(0, max(1, _MOST_CELLS // max(1, table.num_columns)))
    return {"rows": len(table), "columns": list(map(_column, start.column_names, start.columns))}


def _column(name: str, column: pa.ChunkedArray) -> ShownColumn:
    kind, types = column.type, pa.types
    is_numeric = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_binary_view(kind):
        cells = [None if one is None else f"{len(one):,} bytes" for one in column.to_pylist()]
    elif types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or types.is_duration(kind):
        cells = [None if one is None else str(one) for one in column.to_pylist()]
    else:
        cells = column.cast(pa.large_string()).to_pylist()
    if types.is_floating(kind):
        spelled = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
        cells = [spelled.get(cell or "", cell) for cell in cells]
    return {"name": name, "is_numeric": is_numeric, "cells": cells}
