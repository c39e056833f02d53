"""How parts travel to the browser. js/src/sources/frames.ts reads this.

A frame is a little-endian uint32, that many bytes of JSON, and then arrays. In the JSON each
array is `{"$array": [bytes per value, offset, length]}`; offsets count from the JSON's end.
"""

import base64
import json
import struct
from typing import Any

import numpy as np

Part = dict[str, Any]

MIME_TYPE = "application/vnd.dash-ext.v1+json"
# Typed arrays can only look at aligned memory.
_ALIGNMENT = 8
# Any other type travels as float64.
_KEPT_TYPES: dict[type, np.dtype[Any]] = {np.uint8: np.dtype("u1"), np.float32: np.dtype("<f4")}
_DOUBLE = np.dtype("<f8")


def pack(content: Part) -> bytes:
    arrays = bytearray()

    def place(values: Any) -> Part:
        if not isinstance(values, np.ndarray):
            raise TypeError(f"a frame cannot hold a {type(values).__name__}")
        dtype = _KEPT_TYPES.get(values.dtype.type, _DOUBLE)
        reference = {"$array": [dtype.itemsize, len(arrays), len(values)]}
        arrays.extend(values.astype(dtype, copy=False).tobytes())
        arrays.extend(bytes(-len(arrays) % _ALIGNMENT))
        return reference

    text = json.dumps(content, default=place, allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-(4 + len(text)) % _ALIGNMENT)
    return struct.pack("<I", len(text)) + text + arrays


def pack_as_text(parts: dict[str, Part]) -> str:
    """For a frame that lives inside a notebook or a page."""
    return base64.b64encode(pack({"parts": parts})).decode()
