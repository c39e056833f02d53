"""Which messages about a session have been sent. Ranks and servers agree through these files."""

import contextlib
import hashlib
import re
from pathlib import Path

_NAME = re.compile(r"\.notified-[0-9a-f]{16}")

_claimed_here: set[Path] = set()


def is_ours(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def _file(session: Path, key: object) -> Path:
    return session / f".notified-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


def claim(session: Path, key: object) -> bool:
    """True for only the first who asks. In a folder that cannot be written, for everyone."""
    try:
        _file(session, key).touch(exist_ok=False)
    except FileExistsError:
        return False
    except OSError:
        pass
    return True


def claim_for_process(session: Path, key: object) -> bool:
    """As `claim`, and true again whenever the process that got it asks."""
    if claim(session, key):
        _claimed_here.add(_file(session, key))
    return _file(session, key) in _claimed_here


def mark_sent(session: Path, key: object) -> None:
    with contextlib.suppress(OSError), _file(session, key).open("r+") as file:
        file.write("sent")


def is_on_its_way(session: Path, key: object) -> bool:
    with contextlib.suppress(OSError):
        return not _file(session, key).stat().st_size
    return False
