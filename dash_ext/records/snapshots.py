"""The codec of full tensors: little-endian row-major bytes in one zstd frame."""

import hashlib
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.records.columns import Array
from dash_ext.records.errors import FormatError, RecordingWarning
from dash_ext.records.previews import Snapshot


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The name of a dtype, whatever its byte order: `float32`, `bfloat16`, `U12`."""
    return dtype.str[1:] if dtype.kind in "US" else dtype.name


def named_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        # Importing it teaches NumPy the names of bfloat16, float8 and the like.
        import ml_dtypes  # noqa: F401

        return np.dtype(name)


def raw_bytes(values: Array) -> bytes:
    """A copy of the array's own elements."""
    if values.dtype.hasobject or values.dtype.names:
        raise TypeError(f"values of dtype {values.dtype} have no portable bytes")
    if values.dtype.str.startswith(">"):
        values = values.astype(values.dtype.newbyteorder("<"))
    return values.tobytes()


def digest(dtype: str, shape: Sequence[int], raw: bytes) -> str:
    hashed = hashlib.sha256(f"{dtype};{','.join(map(str, shape))};".encode())
    hashed.update(raw)
    return hashed.hexdigest()


def compress(raw: bytes) -> bytes:
    packed: bytes = pa.Codec("zstd").compress(raw, asbytes=True)
    return packed


def decode(snapshot: Snapshot, data: bytes | pa.Buffer) -> Array:
    dtype, shape = snapshot.dtype, snapshot.shape
    try:
        kind = named_dtype(dtype)
        if kind.hasobject:
            raise TypeError("objects are never stored")
        size = math.prod(shape) * kind.itemsize
        raw = pa.Codec("zstd").decompress(data, size, asbytes=True)
    except (TypeError, OSError, pa.ArrowException) as error:
        raise FormatError(f"cannot decode a {dtype} snapshot: {error}") from None
    if digest(dtype, shape, raw) != snapshot.digest:
        raise FormatError("the snapshot's values do not match its digest")
    return np.ndarray(tuple(shape), kind, bytearray(raw))


def cast(values: Array, dtype: Any) -> Array:
    """`astype`, with a warning if any value changes."""
    target = named_dtype(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    with np.errstate(all="ignore"):
        result = _convert(values, target)
        back = _convert(result, values.dtype)
        changed = (back != values) & ~((back != back) & (values != values))
        if values.dtype.kind in "iu" and target.kind in "iu":
            # -1 survives the trip through an unsigned type, but not the stay.
            changed |= (result < 0) != (values < 0)
    if changed.any():
        warnings.warn(
            f"casting {dtype_name(values.dtype)} to {dtype_name(target)} loses precision in "
            f"{int(changed.sum()):,} of {values.size:,} values",
            RecordingWarning,
            stacklevel=3,
        )
    return result


def _convert(values: Array, target: np.dtype[Any]) -> Array:
    # NumPy's own warning about the imaginary part would come even where that part is zero.
    real = values.dtype.kind == "c" and target.kind != "c"
    return (values.real if real else values).astype(target)
