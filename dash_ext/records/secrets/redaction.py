"""Taking secrets out of what is recorded, before it is written, in time linear in the text.

A secret is recognised by its value, by its shape, or by the name before it. Redact a text before
cutting it: half a secret may have none of these.
"""

import re
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import unquote

from dash_ext.records.secrets.names import Secrecy, is_secret, looks_random, secrecy
from dash_ext.records.secrets.phrases import CommandLine, is_flag, remove_named
from dash_ext.records.secrets.shapes import (
    PRIVATE_KEY_END,
    PRIVATE_KEY_START,
    REMOVED,
    remove_shaped,
)
from dash_ext.records.secrets.values import remove_known, secrets_in_environment

__all__ = ["REMOVED", "is_secret", "redact_arguments", "redact_keys", "redact_text", "redact_value"]

Item = TypeVar("Item")

_ARGUMENT_NAME = re.compile(r"[\w.+-]+")
_WORD = re.compile(r"\S+")
# An address in the query of another is encoded once, and twice after a redirect.
_MOST_ENCODINGS = 2


def redact_text(text: str, known: Sequence[str] | None = None) -> str:
    """`known` are the values of secrets, by default those in environment variables."""
    known = secrets_in_environment() if known is None else known
    return _redact(text, known, _MOST_ENCODINGS)


def redact_keys(text: str) -> str:
    """For text that the user logs on purpose: only what is a secret by its value or its shape."""
    return remove_shaped(remove_known(text, secrets_in_environment()))


def _redact(text: str, known: Sequence[str], encodings: int) -> str:
    text = remove_named(remove_shaped(remove_known(text, known)))
    if encodings and "%" in text:
        return _WORD.sub(lambda word: _redact_encoded(word[0], known, encodings), text)
    return text


def _redact_encoded(word: str, known: Sequence[str], encodings: int) -> str:
    """A percent-encoded word stays as it is, unless decoding it shows a secret."""
    if (decoded := unquote(word)) == word:
        return word
    redacted = _redact(decoded, known, encodings - 1)
    return word if redacted == decoded else redacted


def redact_value(name: str, text: str) -> str:
    return REMOVED if is_secret(name, text) else redact_text(text)


def redact_arguments(
    arguments: Sequence[Item], known: Sequence[str] | None = None
) -> list[Item | str]:
    """A command line, or a list like one, without the values of `--token X` and `token=X`."""
    known = secrets_in_environment() if known is None else known
    kept: list[Item | str] = []
    # `owner` is what the next argument may be the value of.
    command, owner, in_key = CommandLine(), "", False
    for argument in arguments:
        text = argument if isinstance(argument, str) else ""
        name, equals, value = text.partition("=")
        named = _ARGUMENT_NAME.fullmatch(name) is not None
        if in_key or (owner and not text.startswith("--") and _owns(command, owner, argument)):
            kept.append(REMOVED)
            # A plural flag takes several values.
            owner = owner if owner.startswith("-") and owner.endswith("s") else ""
        else:
            if named and equals and command.holds_secret(name, value):
                kept.append(f"{name}={REMOVED}")
            elif command.has_password_attached(text):
                kept.append(f"{text[:2]}{REMOVED}")
            else:
                kept.append(redact_text(text, known) if text else argument)
            owner = name if named and not equals and command.may_hold_secret(name) else ""
            command.note(text.rpartition("/")[2])
        # A key that was read as a list of lines.
        in_key = bool(in_key or PRIVATE_KEY_START.search(text)) and not PRIVATE_KEY_END.search(text)
    return kept


def _owns(command: CommandLine, name: str, value: object) -> bool:
    if name.startswith("-"):
        return is_flag(name) and command.holds_secret(name, value)
    if secrecy(name) is Secrecy.ALWAYS:
        return is_secret(name, value)
    # A list may as well be of labels, such as "pass" and "fail".
    is_header = name.lower() == "cookie" or (name.lower() != "pass" and not name.isalpha())
    return isinstance(value, str) and (
        looks_random(value) or (is_header and is_secret(name, value))
    )
