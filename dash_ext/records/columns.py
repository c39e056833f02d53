"""Arrow arrays from Python and NumPy values, and back.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed. That costs
0.3 s and 50 MB, and on one of our threads it would race the user's own imports. So arrays are
built from buffers here, and nothing else in the package calls those three, but for a table
that the user logs.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from dash_ext.records.structs import Row

Array = npt.NDArray[Any]

_STRING, _BLOB, _FLAG = pa.string().id, pa.large_binary().id, pa.bool_().id


def _numpy_type(kind: pa.DataType) -> str:
    return f"<{'f' if pa.types.is_floating(kind) else 'i'}{kind.bit_width // 8}"


def _bits(flags: Sequence[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.frombuffer(bytes(flags), np.uint8), bitorder="little"))


def _offsets(items: Sequence[Any], code: str = "i") -> pa.Buffer:
    ends = itertools.accumulate(map(len, items))
    return pa.py_buffer(struct.pack(f"<{len(items) + 1}{code}", 0, *ends))


def from_numpy(values: Array, kind: pa.DataType) -> pa.Array:
    data = np.ascontiguousarray(values, dtype=_numpy_type(kind))
    return pa.Array.from_buffers(kind, len(data), [None, pa.py_buffer(data)])


def joined(text: bytes, lengths: bytes) -> pa.Array:
    """The strings that lie in a row in `text`, given each one's length as int32."""
    offsets = np.frombuffer(bytes(4) + lengths, "<i4").cumsum(dtype="<i4")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def to_numpy(column: pa.Array, null: float = 0) -> Array:
    """A numeric or timestamp column's values, with `null` where there is none."""
    dtype = _numpy_type(column.type)
    if len(column) == 0:
        return np.empty(0, dtype)
    validity, data = column.buffers()
    end = column.offset + len(column)
    values = np.frombuffer(data, dtype, count=end)[column.offset :]
    if column.null_count:
        valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
        return np.where(valid[column.offset : end], values, null)
    return values


def build(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """An array of type `kind`. None is null; a struct's value is a dict or has attributes."""
    present, sort = [value is not None for value in values], kind.id
    if not any(present):
        return pa.nulls(len(values), kind)
    buffers = [None if all(present) else _bits(present)]
    children = None
    if sort == _STRING:
        texts = [(value or "").encode(errors="backslashreplace") for value in values]
        buffers += [_offsets(texts), pa.py_buffer(b"".join(texts))]
    elif sort == _BLOB:
        blobs = [value or b"" for value in values]
        buffers += [_offsets(blobs, "q"), pa.py_buffer(b"".join(blobs))]
    elif sort == _FLAG:
        buffers.append(_bits([bool(value) for value in values]))
    elif isinstance(kind, pa.StructType):
        children = [build([_member(v, f.name) for v in values], f.type) for f in kind]
    elif isinstance(kind, pa.MapType):
        maps = [dict(value or {}) for value in values]
        keys = build([key for pairs in maps for key in pairs], kind.key_type)
        items = build([item for pairs in maps for item in pairs.values()], kind.item_type)
        buffers.append(_offsets(maps))
        fields = [kind.key_field, kind.item_field]
        children = [pa.StructArray.from_arrays([keys, items], fields=fields)]
    elif isinstance(kind, pa.ListType):
        lists = [() if value is None else value for value in values]
        buffers.append(_offsets(lists))
        children = [build(list(itertools.chain(*lists)), kind.value_type)]
    else:
        filled = values if buffers[0] is None else [0 if v is None else v for v in values]
        buffers.append(pa.py_buffer(np.array(filled, _numpy_type(kind))))
    return pa.Array.from_buffers(kind, len(values), buffers, children=children)


def _member(value: Any, name: str) -> Any:
    if value is None:
        return None
    return value.get(name) if isinstance(value, dict) else getattr(value, name)


def build_batch(rows: Sequence[Row], schema: pa.Schema) -> pa.RecordBatch:
    fields = zip(schema.names, schema.types, strict=True)
    arrays = [build([row.get(name) for row in rows], kind) for name, kind in fields]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def constant(value: str | int, length: int) -> pa.Array:
    """One string, at a byte a row, or one int32, `length` times."""
    if isinstance(value, int):
        return from_numpy(np.full(length, value, np.int32), pa.int32())
    zeros = from_numpy(np.zeros(length, np.int8), pa.int8())
    return pa.DictionaryArray.from_arrays(zeros, build([value], pa.string()), safe=False)


def decoded(
    batch: pa.RecordBatch, schema: pa.Schema, repeated: dict[str, pa.Array]
) -> pa.RecordBatch:
    """Without dictionaries. Columns of one string share their memory through `repeated`."""
    arrays = []
    for array, field in zip(batch.columns, schema, strict=True):
        is_coded = pa.types.is_dictionary(array.type)
        if is_coded and len(array.dictionary) == 1 and len(array) and not array.null_count:
            text = array.dictionary[0].as_py()
            if len(repeated.get(text, ())) < len(array):
                repeated[text] = array.cast(field.type)
            array = repeated[text].slice(0, len(array))
        arrays.append(array if array.type == field.type else array.cast(field.type))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def encoded(column: pa.Array) -> pa.Array:
    """`dictionary_encode`, which itself would import `pyarrow.compute` into a training process.

    That takes 30 ms of the GIL, to write docstrings. The function below it takes none.
    """
    try:
        from pyarrow._compute import call_function
    except ImportError:
        return column.dictionary_encode()
    return call_function("dictionary_encode", [column])


def codes(column: pa.Array) -> tuple[Array, list[Any]]:
    """A string column as a code a row and each code's string. Nulls get the last code, None."""
    coded = encoded(column)
    labels = [*coded.dictionary.to_pylist(), None]
    return to_numpy(coded.indices, null=len(labels) - 1), labels


def keep(batch: pa.RecordBatch, column: str, wanted: Sequence[str]) -> pa.RecordBatch:
    """The rows whose string in `column` is one of `wanted`."""
    row_codes, labels = codes(batch[column])
    mask = np.array([label in wanted for label in labels])[row_codes]
    return batch if mask.all() else batch.take(from_numpy(np.flatnonzero(mask), pa.int64()))


def to_rows(batch: pa.RecordBatch) -> list[Row]:
    """`to_pylist`, with `time` as microseconds."""
    position = batch.schema.get_field_index("time")
    rows: list[Row] = batch.set_column(position, "time", batch["time"].view(pa.int64())).to_pylist()
    return rows
