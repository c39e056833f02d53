"""Frozen dataclasses as Arrow structs, so that a record's fields are declared once."""

import dataclasses
import functools
import types
import typing
from typing import Any, TypeVar

import pyarrow as pa

Row = dict[str, Any]
Record = TypeVar("Record")

_PLAIN = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.large_binary(),
}


@functools.cache
def _hints(record: Any) -> dict[str, Any]:
    """Each field's type, without its `| None`: every Arrow field is nullable."""
    hints = {}
    for field in dataclasses.fields(record):
        hint = field.type
        if isinstance(hint, types.UnionType):
            hint = typing.get_args(hint)[0]
        hints[field.name] = hint
    return hints


def arrow_fields(record: type) -> list[pa.Field]:
    return [pa.field(name, _arrow_type(hint)) for name, hint in _hints(record).items()]


def _arrow_type(hint: Any) -> pa.DataType:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(pa.string(), _arrow_type(arguments[1]))
    return _PLAIN[hint] if hint in _PLAIN else pa.struct(arrow_fields(hint))


def to_row(record: Any) -> Row:
    """One level deep: `columns.build` reads nested dataclasses as they are."""
    return {name: getattr(record, name) for name in _hints(record.__class__)}


def from_row(record: type[Record], row: Row) -> Record:
    """Rebuild a record from `to_pylist` output. Fields that it does not know are ignored."""
    hints = _hints(typing.cast(Any, record))
    return record(**{name: _from_value(hint, row.get(name)) for name, hint in hints.items()})


def _from_value(hint: Any, value: Any) -> Any:
    if value is None or hint in _PLAIN:
        return value
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        return tuple(_from_value(arguments[0], item) for item in value)
    if origin is dict:
        return {key: _from_value(arguments[1], item) for key, item in dict(value).items()}
    return from_row(hint, value)
