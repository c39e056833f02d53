"""Pictures, as PNG."""

import io
import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dash_ext.media.base import (
    CopiedArray,
    CopiedMedia,
    check_caption,
    check_numbers,
    check_size,
    is_of,
)
from dash_ext.media.pixels import as_bytes
from dash_ext.records.media import PNG, MediaItem

_CHANNELS = (1, 3, 4)
# PNG holds these as they are.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
# Level 6 takes three times as long, for files that are a tenth smaller.
_COMPRESSION = 3


def is_pil(value: object) -> bool:
    return is_of(value, "PIL.Image", "Image")


def png(picture: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=_COMPRESSION)
    return file.getvalue()


class Image(CopiedMedia):
    """A picture or a batch of them, for `log`. It keeps a copy, so `x` may change afterwards.

    `x` is an array, a tensor, a PIL image or a file's path. Values that are neither bytes nor from
    0 to 1 are rescaled, and the picture says so. A batch takes one `caption`, or one for each.
    `channels` settles a shape such as (3, 8, 3).
    """

    def __init__(
        self,
        x: Any,
        caption: object = None,
        *,
        channels: Literal["first", "last"] | None = None,
    ) -> None:
        # Here, since on another thread it would race the user's own imports.
        import PIL.Image
        import PIL.PngImagePlugin

        if channels not in (None, "first", "last"):
            raise ValueError(f"channels must be 'first' or 'last', not {channels!r}")
        self._picture: Any = None
        if isinstance(x, str | os.PathLike):
            with PIL.Image.open(x) as opened:
                x = self._copy(opened)
        elif is_pil(x):
            x = self._copy(x)
        count = 1
        if self._picture is None:
            self._array = CopiedArray(x, "the image", 1)
            check_numbers(self._array, "an image")
            is_torch = any(kind.__module__ == "torch" for kind in type(x).__mro__)
            self._shape, self._is_first = _layout(self._array.shape, channels, is_torch)
            self.size, self.held, count = self._array.size, self._array.held, self._shape[0]
        self._captions = _captions(caption, count)

    def _copy(self, picture: Any) -> Any:
        """Keep it as it is, or return its values if they need rescaling."""
        self.size = self.held = picture.width * picture.height * len(picture.getbands())
        check_size("the image", self.size)
        if not self.size:
            raise ValueError(f"the image has no pixels: its size is {picture.size}")
        if picture.mode.startswith(("I", "F")):
            return np.asarray(picture)
        self._picture = picture.copy() if picture.mode in _PNG_MODES else picture.convert("RGB")
        return None

    def has_arrived(self) -> bool:
        return self._picture is not None or self._array.has_arrived()

    def encode(self) -> list[MediaItem]:
        import PIL.Image

        if self._picture is not None:
            return [MediaItem(PNG, png(self._picture), self._captions[0])]
        batch = self._array.values().reshape(self._shape)
        found = as_bytes(np.moveaxis(batch, 1, 3) if self._is_first else batch)
        return [
            MediaItem(PNG, png(PIL.Image.fromarray(pixels)), caption, note)
            for (pixels, note), caption in zip(found, self._captions, strict=True)
        ]


def _layout(
    shape: tuple[int, ...], channels: str | None, is_torch: bool
) -> tuple[tuple[int, ...], bool]:
    """The shape as a batch with channels, and whether they come first."""
    if len(shape) == 2:
        return (1, *shape, 1), False
    if len(shape) in (3, 4):
        first = shape[-3] in _CHANNELS and channels != "last"
        last = shape[-1] in _CHANNELS and channels != "first"
        if first or last:
            return (1, *shape)[-4:], first and (is_torch or not last)
        if len(shape) == 3 and channels is None:
            return (*shape, 1), False
    flat = " Flattened pixels need a reshape." if len(shape) == 1 else ""
    raise ValueError(
        f"an image cannot have the shape {shape}: it has a height and a width, perhaps 1, 3 or 4 "
        f"channels {channels or 'first or last'}, and perhaps a batch before all those.{flat}"
    )


def _captions(caption: Any, count: int) -> list[str | None]:
    given = caption.tolist() if hasattr(caption, "tolist") else caption
    if isinstance(given, str) or not isinstance(given, Sequence):
        return [check_caption(given)] * count
    if len(given) != count:
        raise ValueError(f"there are {len(given):,} captions for {count:,} images")
    return list(map(check_caption, given))
