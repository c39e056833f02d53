"""What all kinds of media share. Each is copied when it is made, and encoded later."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from dash_ext import frameworks
from dash_ext.frameworks.host_values import is_numeric, widened
from dash_ext.frameworks.protocol import UnreadableError
from dash_ext.records.columns import Array
from dash_ext.records.media import MediaItem
from dash_ext.records.secrets.redaction import redact_keys
from dash_ext.records.units import format_bytes

# For one name in one call, before compression. An RGB image of 4,700 pixels a side fits.
MAX_BYTES = 64 << 20
MAX_CAPTION = 10_000


class CopiedMedia:
    # Its bytes before compression, which the limit is about, and those that its copy takes.
    size: int
    held: int

    def has_arrived(self) -> bool:
        """False while its values are on their way from an accelerator."""
        return True

    def encode(self) -> list[MediaItem]:
        """Any thread may call this, once it has arrived."""
        raise NotImplementedError


def is_of(value: object, module: str, name: str) -> bool:
    """Whether it is of that class of a library, which is not imported for this."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def check_size(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} takes {format_bytes(size)} before compression, and the limit for one name in "
            f"one call is {format_bytes(MAX_BYTES)}. Log a part of it, or scale it down"
        )


def check_caption(caption: Any) -> str | None:
    """A label is as often a number, or a tensor that holds one."""
    if caption is None:
        return None
    text = str(caption.tolist() if hasattr(caption, "tolist") else caption)
    if len(text) > MAX_CAPTION:
        raise ValueError(f"a caption has at most {MAX_CAPTION:,} characters, not {len(text):,}")
    return redact_keys(text)


class CopiedArray:
    """An array's or a tensor's values as they are now. It waits for no accelerator."""

    def __init__(self, value: Any, what: str, stored_bytes: int) -> None:
        """`stored_bytes` is what each value counts towards the limit."""
        if not hasattr(value, "shape"):
            value = _stacked(value, what)
        self.shape: tuple[int, ...] = tuple(value.shape)
        count = math.prod(self.shape)
        if not count:
            raise ValueError(f"{what} has no values: its shape is {self.shape}")
        self.size = count * stored_bytes
        check_size(what, self.size)
        self._values: Array | None = None
        self._poll: Callable[[], Array | None] | None = next(
            filter(None, (one.copy_from_device(value) for one in frameworks.loaded())), None
        )
        if self._poll is None:
            self._values = _on_the_host(value, what)
        self.held = 4 * count if self._values is None else self._values.nbytes

    def has_arrived(self) -> bool:
        if self._values is None and self._poll is not None:
            self._values = self._poll()
        return self._values is not None

    def values(self) -> Array:
        assert self._values is not None
        return self._values if self._values.dtype.kind in "biufUO" else widened(self._values)


def _stacked(value: Any, what: str) -> Any:
    """A list of numbers, of arrays, or of tensors."""
    if not isinstance(value, list | tuple | range):
        raise TypeError(f"{what} must be an array or a tensor, not a {type(value).__name__}")
    if len(value) and frameworks.as_tensor(value[0]) is not None:
        value = [_on_the_host(member, what) for member in value]
    try:
        return np.array(value)
    except ValueError:
        raise ValueError(f"{what} is a list whose members differ in shape") from None


def _on_the_host(value: Any, what: str) -> Array:
    is_plain = isinstance(value, np.ndarray | np.generic)
    tensor = None if is_plain else frameworks.as_tensor(value)
    try:
        values = np.array(value if tensor is None else tensor.values().dense())
    except UnreadableError as error:
        raise ValueError(f"{what} cannot be read: {error}") from None
    if values.dtype.kind == "c" or not (is_numeric(values.dtype) or values.dtype.kind in "UO"):
        raise TypeError(f"{what} must hold real numbers, not {values.dtype}")
    return values


def check_numbers(array: CopiedArray, what: str) -> None:
    if array.has_arrived() and array.values().dtype.kind in "UO":
        raise TypeError(f"{what} must hold numbers, not {array.values().dtype}")
