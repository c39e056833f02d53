"""Text, as UTF-8."""

from dash_ext.media.base import CopiedMedia, check_size
from dash_ext.records.media import TEXT, MediaItem
from dash_ext.records.secrets.redaction import redact_keys, redact_text

SECRET_NOTE = "A key or a password was removed"


class Text(CopiedMedia):
    def __init__(self, text: str, *, is_asked_for: bool = True) -> None:
        """Text that was meant for another tracker is often a dump of settings, and is redacted as
        a config is.
        """
        check_size("the text", len(text))
        self._text, self._redact = text, redact_keys if is_asked_for else redact_text
        self.size = self.held = len(text)

    def encode(self) -> list[MediaItem]:
        kept = self._redact(self._text)
        note = None if kept == self._text else SECRET_NOTE
        return [MediaItem(TEXT, kept.encode(errors="backslashreplace"), note=note)]
