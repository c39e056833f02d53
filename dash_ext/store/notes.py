"""Small JSON files with a checksum, replaced whole."""

import json
import os
import stat
import zlib
from pathlib import Path
from typing import Any

from dash_ext.store import atomic

# Ours are a few hundred bytes. This bounds what a stranger's file of the same name can cost.
_MAX_BYTES = 1 << 20
_BODY_AT = len('{"crc32":"00000000","body":')


def _wrap(body: bytes) -> bytes:
    return b'{"crc32":"%08x","body":%s}\n' % (zlib.crc32(body), body)


def write_note(path: Path, fields: dict[str, Any], *, overwrite: bool = True) -> None:
    with atomic.draft(path) as draft:
        draft.write_bytes(_wrap(json.dumps(fields).encode()))
        atomic.publish(draft, path, overwrite=overwrite)


def is_plain_file(path: str | Path) -> bool:
    """No link, and nothing that could block a reader."""
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def read_note(path: str | Path) -> dict[str, Any] | None:
    """The note's fields, or None if it is missing, damaged, or a link."""
    try:
        if not is_plain_file(path):
            return None
        with open(path, "rb", buffering=0) as file:
            data = file.read(min(_MAX_BYTES, os.fstat(file.fileno()).st_size))
        body = data[_BODY_AT:-2]
        fields = json.loads(body) if _wrap(body) == data else None
    except (OSError, ValueError):
        return None
    return fields if isinstance(fields, dict) else None
