"""What a user says about a session afterwards: a new name, tags, a note, and whether to hide it."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dash_ext.store.files.json_files import read_note, write_note

FILE = "annotations.json"
MAX_NAME, MAX_TAGS, MAX_TAG, MAX_NOTE = 1024, 32, 64, 10_000

# A change to one field must not undo another's, made at the same moment.
_changing = threading.Lock()


def _text(value: object, what: str, fewest: int, most: int) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{what} must be text, not {type(value).__name__}")
    text = value.strip()
    if not fewest <= len(text) <= most:
        allowed = f"{fewest} to {most:,}" if fewest else f"at most {most:,}"
        raise ValueError(f"{what} must have {allowed} characters, not {len(text):,}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{what} is not valid Unicode") from None
    return text


def checked_tags(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError(f"tags must be a list, not {type(value).__name__}")
    tags = list(dict.fromkeys(_text(tag, "a tag", 1, MAX_TAG) for tag in value))
    if len(tags) > MAX_TAGS:
        raise ValueError(f"a session can have at most {MAX_TAGS} tags, not {len(tags):,}")
    if any("," in tag for tag in tags):
        raise ValueError("a tag cannot contain a comma, which separates tags")
    return tags


def _hidden(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"hidden must be true or false, not {type(value).__name__}")
    return value


_CHECKS: dict[str, Callable[[object], Any]] = {
    "name": lambda value: _text(value, "a name", 1, MAX_NAME),
    "tags": checked_tags,
    "note": lambda value: _text(value, "a note", 0, MAX_NOTE),
    "hidden": _hidden,
}


def read(session: Path) -> dict[str, Any]:
    """Those fields of `SessionInfo` that the user has set. A damaged file sets none."""
    # Most sessions have none, and a long list is quicker for finding that out cheaply.
    if not os.access(f"{session}/{FILE}", os.F_OK):
        return {}
    note = read_note(session / FILE) or {}
    try:
        return {field: check(note[field]) for field, check in _CHECKS.items() if field in note}
    except ValueError:
        return {}


def change(session: Path, fields: dict[str, Any]) -> None:
    """Set some fields and keep the others, or raise ValueError and set none.

    `add_tags` and `remove_tags` act on the tags that there are now, whoever has set them.
    """
    fields = dict(fields)
    added, removed = (checked_tags(fields.pop(key, [])) for key in ("add_tags", "remove_tags"))
    if unknown := fields.keys() - _CHECKS.keys():
        raise ValueError(f"{min(unknown)!r} cannot be set; only {', '.join(_CHECKS)} can")
    checked = {field: _CHECKS[field](value) for field, value in fields.items()}
    with _changing:
        if added or removed:
            tags = (read(session) | checked).get("tags", [])
            checked["tags"] = checked_tags([tag for tag in tags if tag not in removed] + added)
        write_note(session / FILE, (read_note(session / FILE) or {}) | checked)
