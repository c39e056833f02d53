"""Small JSON files with a checksum, replaced whole."""

import json
import os
import stat
import time
import zlib
from pathlib import Path
from typing import Any, TypeVar

from dash_ext.records.status import Status
from dash_ext.store.files import atomic

Record = TypeVar("Record")

# Few of ours are over some kilobytes. This bounds what a stranger's file of the same name can cost.
_MAX_BYTES = 1 << 20
_USUAL_BYTES = 32 << 10
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_PAUSES = (0.001, 0.01)
_BODY_AT = len('{"crc32":"00000000","body":')


def _wrap(body: bytes) -> bytes:
    return b'{"crc32":"%08x","body":%s}\n' % (zlib.crc32(body), body)


def write_note(
    path: Path, fields: dict[str, Any], *, overwrite: bool = True, brief: bool = False
) -> None:
    with atomic.draft(path) as draft:
        draft.write_bytes(_wrap(json.dumps(fields).encode()))
        atomic.publish(draft, path, overwrite=overwrite, brief=brief)


def is_plain_file(path: str | Path) -> bool:
    """No link, and nothing that could block a reader."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _open(path: str | Path) -> int:
    """Windows refuses at the moment at which the file is being replaced."""
    for pause in _PAUSES:
        try:
            return os.open(path, _READ_FLAGS)
        except PermissionError:
            time.sleep(pause)
    return os.open(path, _READ_FLAGS)


def _read_start(path: str | Path) -> bytes:
    """A file object would cost more than the read, and a job has a note for each rank."""
    descriptor = _open(path)
    try:
        data = os.read(descriptor, _USUAL_BYTES)
        return (
            data if len(data) < _USUAL_BYTES else data + os.read(descriptor, _MAX_BYTES - len(data))
        )
    finally:
        os.close(descriptor)


def read_note(path: str | Path) -> dict[str, Any] | None:
    """The note's fields, or None if it is missing, damaged, or a link."""
    try:
        if not is_plain_file(path):
            return None
        data = _read_start(path)
        body = data[_BODY_AT:-2]
        fields = json.loads(body.decode()) if _wrap(body) == data else None
    except (OSError, ValueError):
        return None
    return fields if isinstance(fields, dict) else None


def as_record(record: type[Record], fields: dict[str, Any]) -> Record:
    """A dataclass from JSON, without what a later version has added. Raises TypeError."""
    known = {name: fields[name] for name in record.__annotations__ if name in fields}
    statuses = {name: Status(known[name]) for name in ("status", "state") if known.get(name)}
    return record(**known | statuses)
