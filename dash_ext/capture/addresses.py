"""The addresses that notifications go to. No error quotes one, since each is a secret."""

import contextlib
import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from dash_ext.records.secrets import values

VARIABLE = "DASH_EXT_NOTIFY"
# A comma also separates the recipients within one address.
_SEPARATOR = re.compile(r"\s+|,(?=\s*\w+://)")
_thread = threading.local()


def _is_logged(record: logging.LogRecord) -> bool:
    return not getattr(_thread, "is_unlogged", False)


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    """Apprise and urllib3 would write the address to the user's log."""
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry"):
        logging.getLogger(name).addFilter(_is_logged)
    _thread.is_unlogged = True
    try:
        yield
    finally:
        _thread.is_unlogged = False


def split(given: str | Iterable[str] | None) -> tuple[str, ...]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    texts: list[Any] = [] if given is None else [given] if is_one else list(given)
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise TypeError(f"expected Apprise URLs as strings, not a {type(wrong[0]).__name__}")
    found = tuple(filter(None, (part for text in texts for part in _SEPARATOR.split(text))))
    values.remember(found)
    return tuple(dict.fromkeys(found))


def from_environment() -> tuple[str, ...]:
    return split(os.environ.get(VARIABLE))


@unlogged()
def receiver(address: str, number: int) -> Any:
    """Apprise's sender for it. The first call takes a second, to load all of its services."""
    try:
        import apprise
    except ModuleNotFoundError:
        raise ValueError("notifications need Apprise. Run `pip install apprise`") from None
    # Either would have it send from a thread pool, and at a script's exit those have shut down.
    asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, app_id="dash_ext")
    sender = apprise.Apprise(asset=asset)
    if not sender.add(address):
        raise ValueError(
            f"address {number} is not one that Apprise knows, or lacks a part. It looks like "
            "slack://TOKEN/CHANNEL, mailtos://USER:PASSWORD@HOST or json://HOST/PATH"
        )
    return sender


def checked(given: str | Iterable[str] | None) -> tuple[str, ...]:
    found = split(given)
    for number, address in enumerate(found, 1):
        receiver(address, number)
    return found
