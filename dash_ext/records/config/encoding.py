"""A user's configuration as JSON without secrets."""

import enum
import json
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from dash_ext.records.config.members import (
    Field,
    FromSecret,
    Unreadable,
    attempt,
    fields_of,
    has_shape,
    items_of,
    top_fields,
)
from dash_ext.records.config.secrets import Mark, redact_config
from dash_ext.records.secrets.redaction import REMOVED, is_secret

MAX_DEPTH = 32
# Room for a classifier's 22,000 labels, twice over.
MAX_CHARACTERS = 4_000_000
# Arrays up to this size are settings, such as class weights; larger ones are data.
_MAX_ARRAY_SIZE = 1000


class _OverLimit(ValueError):
    """Ours, as opposed to what reading one of the user's values raises."""


def encode_config(config: object) -> str:
    """JSON for a mapping, a dataclass, a namespace, or an object with `to_dict`.

    A value that cannot be read is marked. Only another kind of object, or one over a limit, raises.
    """
    try:
        plain = _Walk().mapping(top_fields(config), 0)
    except _OverLimit as error:
        raise ValueError(str(error)) from None
    return json.dumps(redact_config(plain), ensure_ascii=False, allow_nan=False)


def _not_recorded(value: object) -> Mark:
    what = f"raised {value.error}" if isinstance(value, Unreadable) else type(value).__name__
    return Mark(f"[{what}, not recorded]")


class _Walk:
    """Makes plain values. It counts them, so that a huge config is refused before it is copied."""

    def __init__(self) -> None:
        self._characters = 0

    def _text(self, text: str) -> str:
        self._spend(len(text))
        # A file's name may have bytes that are not Unicode, which no file of ours can hold.
        return text.encode(errors="backslashreplace").decode()

    def _spend(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_CHARACTERS:
            raise _OverLimit(f"config is larger than the limit of {MAX_CHARACTERS:,} characters")

    def mapping(self, fields: Iterable[Field], depth: int) -> dict[str, Any]:
        plain = {}
        for key, value in fields:
            text = attempt(str, key)
            name = self._text(text if isinstance(text, str) else _not_recorded(key))
            # What a secret's name holds is of no interest, even if it is over a limit.
            skipped = attempt(_is_secret_object, name, value) is True
            plain[name] = Mark(REMOVED) if skipped else self._member(value, depth + 1)
        return plain

    def _member(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise _OverLimit(f"config is nested more than {MAX_DEPTH} deep, or contains itself")
        self._spend(4)
        try:
            return self._plain(value, depth)
        except _OverLimit:
            raise
        except Exception:  # noqa: BLE001
            return _not_recorded(value)

    def _plain(self, value: Any, depth: int) -> Any:
        if isinstance(value, Unreadable):
            return _not_recorded(value)
        if isinstance(value, FromSecret):
            return value
        if isinstance(value, enum.Enum):
            return value.name
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, numbers.Integral):
            # Through text, since Python refuses to write an integer of very many digits.
            return int(str(int(value)))
        if isinstance(value, numbers.Real):
            return float(value) if math.isfinite(value) else str(float(value))
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, bytes | bytearray | memoryview):
            # Those that are no text are data or a key, and raise here.
            text = bytes(value).decode()
            return self._text(text) if "".join(text.split()).isprintable() else _not_recorded(value)
        if (fields := fields_of(value)) is not None:
            return self.mapping(fields, depth)
        if isinstance(value, Sequence | Set):
            items = [self._member(item, depth + 1) for item in items_of(value)]
            return sorted(items, key=str) if isinstance(value, Set) else items
        if has_shape(value) and not isinstance(value, type):
            if hasattr(value, "tolist") and math.prod(value.shape) <= _MAX_ARRAY_SIZE:
                return self._member(value.tolist(), depth + 1)
            # The text of a table is a sample of its data.
            if value.shape:
                return f"{type(value).__name__} of shape {tuple(value.shape)}"
        name = attempt(getattr, value, "__qualname__")
        return self._text(name if isinstance(name, str) else str(value))


def _is_secret_object(name: str, value: object) -> bool:
    """Texts are left for `redact_config`, which looks for them in the other settings too."""
    return not isinstance(value, str | Unreadable | FromSecret) and is_secret(name, value)


def config_lines(config: str | None) -> list[tuple[str, str]]:
    """Dotted names and values as text, which keeps large integers exact in a browser."""
    return [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in flattened(json.loads(config or "{}"))
    ]


def flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and 0 < len(value) <= 100:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
