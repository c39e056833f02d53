"""Pictures, text, tables and sound as they are stored: a row of the `media` table for each item."""

from dataclasses import dataclass
from typing import Literal

from dash_ext.records.structs import Row

PNG, WAV, TEXT = "image/png", "audio/wav", "text/plain"
TABLE = "application/vnd.apache.arrow.file"
PLOTLY = "application/vnd.plotly.v1+json"
CONFUSION = "application/vnd.dash-ext.confusion+json"
MediaKind = Literal["image", "audio", "text", "table", "figure", "confusion"]
# Views draw only these, so a file cannot have its bytes taken for a page or a script.
KINDS: dict[str, MediaKind] = {
    PNG: "image",
    WAV: "audio",
    TEXT: "text",
    TABLE: "table",
    PLOTLY: "figure",
    CONFUSION: "confusion",
}


@dataclass(frozen=True)
class MediaItem:
    mime: str
    data: bytes
    caption: str | None = None
    # What was done to the values, such as rescaling.
    note: str | None = None


def rows_of_call(items: list[MediaItem], name: str, step: int, time: int | None) -> list[Row]:
    header = {"name": name, "step": step, "time": time}
    return [vars(item) | header | {"item": number} for number, item in enumerate(items)]
