"""Pictures and clips that another tracker has encoded already."""

import io
import zlib

from dash_ext.media.base import CopiedMedia, check_caption, check_size
from dash_ext.media.images import Image
from dash_ext.records.media import PNG, WAV, MediaItem

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND" + zlib.crc32(b"IEND").to_bytes(4, "big")


class _Encoded(CopiedMedia):
    def __init__(self, data: bytes, caption: object = None) -> None:
        self.size = self.held = len(data)
        check_size("it", self.size)
        self._data, self._caption = data, check_caption(caption or None)


class EncodedImage(_Encoded):
    def encode(self) -> list[MediaItem]:
        if self._data.startswith(_PNG_START) and self._data.endswith(_PNG_END):
            return [MediaItem(PNG, self._data, self._caption)]
        import PIL.Image

        with PIL.Image.open(io.BytesIO(self._data), formats=("PNG", "JPEG", "BMP")) as picture:
            return Image(picture, self._caption).encode()


class EncodedAudio(_Encoded):
    def encode(self) -> list[MediaItem]:
        if self._data[8:12] != b"WAVE":
            raise ValueError("it is no WAV file")
        return [MediaItem(WAV, self._data, self._caption)]
