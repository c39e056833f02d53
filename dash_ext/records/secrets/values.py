"""Secrets that are known by their value, since this process also holds them under a secret's name.

That finds a key of no particular shape wherever it turns up: in another setting, or in an error.
"""

import os
import re
from collections.abc import Iterable

from dash_ext.records.secrets.names import is_secret, words
from dash_ext.records.secrets.shapes import REMOVED

# Each costs a search of every text.
MAX_KNOWN = 64
# As in `HF_TOKEN_PATH` and `secret_name`: these tell about a secret, and are none.
_ABOUT_A_SECRET = frozenset(
    {"path", "file", "dir", "name", "type", "mode", "backend", "region", "user", "username", "host"}
)
# Taking a short text, a plain word or a path out of everything would spoil ordinary settings.
_MIN_LENGTH = 8
_ORDINARY = re.compile(r"[A-Za-z][a-z]{0,14}|(?:[~.]{0,2}/|[A-Z]:\\).*")


_remembered: dict[str, None] = {}


def remember(secrets: Iterable[str]) -> None:
    """Those that dash_ext itself was given."""
    _remembered.update(dict.fromkeys(one for one in secrets if len(one) >= _MIN_LENGTH))


def is_distinctive(name: str, value: str) -> bool:
    """Whether a secret's value can be taken for that secret wherever else it appears."""
    if len(value) < _MIN_LENGTH or _ORDINARY.fullmatch(value) or value in REMOVED:
        return False
    return _ABOUT_A_SECRET.isdisjoint(words(name)[-1:])


def secrets_in_environment() -> list[str]:
    # Another thread may take a variable away meanwhile.
    pairs = ((name, os.environ.get(name, "").strip()) for name in os.environ)
    found = (v for name, v in pairs if is_secret(name, v) and is_distinctive(name, v))
    return list(dict.fromkeys([*_remembered, *found]))[:MAX_KNOWN]


def remove_known(text: str, known: Iterable[str]) -> str:
    # One may be the start of another.
    for value in sorted((one for one in known if one in text), key=len, reverse=True):
        text = text.replace(value, REMOVED)
    return text
