"""A `.safetensors` file as a model, from its header alone."""

import json
import math
from pathlib import Path
from typing import Any

from dash_ext.frameworks.protocol import Tensor, unreadable

# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
_PREFIXES = {"BF": "bfloat", "F": "float", "I": "int", "U": "uint", "C": "complex"}
_SPECIAL = {"BOOL": "bool", "F8_E4M3": "float8_e4m3fn", "F8_E8M0": "float8_e8m0fnu"}


def _dtype_name(code: str) -> str:
    prefix = next((prefix for prefix in _PREFIXES if code.startswith(prefix)), "")
    return _SPECIAL.get(code) or _PREFIXES.get(prefix, "") + code.removeprefix(prefix).lower()


def read_header(path: Path) -> tuple[list[tuple[str, Tensor]], dict[str, Any]]:
    """The file's tensors by name, aliases included, and its other metadata."""
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _MAX_HEADER_BYTES or file.peek(1)[:1] != b"{":
            raise ValueError(f"{path.name} is not a safetensors file")
        if 8 + length > size:
            raise ValueError(f"{path.name} is cut short inside its header")
        text = file.read(length)
    try:
        header = json.loads(text)
        metadata = dict(header.pop("__metadata__", None) or {})
        tensors = {name: _tensor(name, entry) for name, entry in header.items()}
        # `save_model` stores a tied tensor once, and maps its other names to that one here.
        aliases = [(name, tensors[twin]) for name, twin in metadata.items() if twin in tensors]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path.name} has a malformed safetensors header: {error!r}") from None
    named = sorted(tensors.items(), key=lambda item: _natural_order(item[0]))
    return named + aliases, {name: text for name, text in metadata.items() if text not in tensors}


def _natural_order(name: str) -> list[str]:
    """Files sort their names as text, which puts block 10 before block 2."""
    return [part.zfill(12) if part.isdigit() else part for part in name.split(".")]


def _tensor(name: str, entry: dict[str, Any]) -> Tensor:
    shape = tuple(entry["shape"])
    start, end = entry["data_offsets"]
    if not all(type(number) is int and number >= 0 for number in (*shape, start, end - start)):
        raise ValueError(f"{name} has an impossible shape or size")
    count, values = math.prod(shape), unreadable("only the file's header was read")
    return Tensor(
        _dtype_name(entry["dtype"]), shape, "disk", count, count, end - start, name, values
    )
