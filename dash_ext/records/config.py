"""A user's configuration as JSON without secrets."""

import dataclasses
import enum
import json
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from dash_ext.records.redaction import REMOVED, is_secret, redact_arguments, redact_text

MAX_DEPTH = 32
# Room for a classifier's 22,000 labels, twice over.
MAX_CHARACTERS = 4_000_000
# Arrays up to this size are settings, such as class weights; larger ones are data.
_MAX_ARRAY_SIZE = 1000


def encode_config(config: object) -> str:
    """JSON for a mapping, a dataclass, a namespace, or an object with `to_dict`."""
    fields = _as_mapping(config)
    if fields is None and hasattr(config, "__dict__"):
        fields = {name: getattr(config, name) for name in dir(config) if not name.startswith("_")}
        fields = {name: value for name, value in fields.items() if not callable(value)}
    if fields is None:
        raise TypeError(
            f"config must be a mapping, a dataclass or a namespace, not {type(config).__name__}"
        )
    return json.dumps(_Walk().plain(fields, 0), ensure_ascii=False, allow_nan=False)


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type) or hasattr(value, "shape"):
        return None
    for method in ("to_dict", "model_dump", "_asdict"):
        if callable(getattr(type(value), method, None)):
            return dict(getattr(value, method)())
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if type(value).__name__.endswith("Namespace") else None


class _Walk:
    """Counts what it has seen, so that a huge config is refused before it is all copied."""

    def __init__(self) -> None:
        self._characters = 0

    def _text(self, text: str) -> str:
        self._spend(len(text))
        return redact_text(text)

    def _spend(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise ValueError(f"config is larger than the limit of {MAX_CHARACTERS:,} characters")

    def plain(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"config is nested more than {MAX_DEPTH} deep, or contains itself")
        self._spend(4)
        if isinstance(value, enum.Enum):
            return value.name
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, numbers.Real):
            return float(value) if math.isfinite(value) else str(float(value))
        if isinstance(value, str):
            return self._text(value)
        if (fields := _as_mapping(value)) is not None:
            return {self._text(str(k)): self._field(str(k), v, depth) for k, v in fields.items()}
        if isinstance(value, Sequence | Set) and not isinstance(value, bytes):
            ordered = sorted(value, key=str) if isinstance(value, Set) else value
            items = [self.plain(item, depth + 1) for item in ordered]
            return redact_arguments(items)
        if hasattr(value, "tolist") and isinstance(getattr(value, "shape", None), tuple):
            if math.prod(value.shape) > _MAX_ARRAY_SIZE:
                return f"{type(value).__name__} of shape {tuple(value.shape)}"
            return self.plain(value.tolist(), depth + 1)
        return self._text(getattr(value, "__qualname__", None) or str(value))

    def _field(self, name: str, value: Any, depth: int) -> Any:
        if is_secret(name, value):
            return REMOVED
        return self.plain(value, depth + 1)


def config_lines(config: str | None) -> list[tuple[str, str]]:
    """Dotted names and values as text, which keeps large integers exact in a browser."""
    return list(_flatten(json.loads(config or "{}"), ""))


def _flatten(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict) and 0 < len(value) <= 100:
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + name, text
