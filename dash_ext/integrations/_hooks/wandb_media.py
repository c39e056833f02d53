"""What is sent to wandb besides numbers, as our own media."""

import json
from pathlib import Path
from typing import Any

from dash_ext import media
from dash_ext.media import tables
from dash_ext.media.base import CopiedMedia
from dash_ext.media.encoded import EncodedAudio, EncodedImage
from dash_ext.media.figures import PlotlyFigure
from dash_ext.media.text import Text


def converted(name: str, value: Any) -> list[CopiedMedia]:
    members = value if isinstance(value, list | tuple) else [value]
    if not members or not (first := _one(name, members[0])):
        return []
    return first + [one for member in members[1:] for one in _one(name, member)]


def _one(name: str, value: Any) -> list[CopiedMedia]:
    if isinstance(value, str):
        return [Text(value, is_asked_for=False)]
    kind = type(value).__name__ if type(value).__module__.startswith("wandb.") else None
    if kind is None:
        return media.copied(name, value) or []
    if kind == "Table":
        return [tables.of_rows(list(map(str, value.columns)), value.data)]
    # wandb has written each of these to a file, unless it is an address.
    path = getattr(value, "_path", None)
    if kind not in ("Image", "Audio", "Plotly") or not path or not Path(path).is_file():
        return []
    data = Path(path).read_bytes()
    if kind == "Plotly":
        return [PlotlyFigure(json.loads(data))]
    return [(EncodedImage if kind == "Image" else EncodedAudio)(data, value._caption)]
