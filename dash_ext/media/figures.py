"""matplotlib's figures as PNG, and plotly's as JSON."""

import importlib
import io
import json
from types import ModuleType
from typing import Any

import numpy as np

from dash_ext.media.base import CopiedMedia, check_size, is_of
from dash_ext.media.images import png
from dash_ext.media.text import SECRET_NOTE
from dash_ext.records.media import PLOTLY, PNG, MediaItem
from dash_ext.records.secrets.redaction import redact_keys


def copied(value: Any) -> CopiedMedia | None:
    if is_of(value, "plotly.basedatatypes", "BaseFigure"):
        check_size("the figure", _size([trace._props for trace in value.data]))
        return PlotlyFigure(value.to_dict())
    if isinstance(value, ModuleType) and value.__name__ == "matplotlib.pyplot":
        value = value.gcf()
    # Axes and seaborn's grids know their figure.
    if type(value).__module__.startswith(("matplotlib.", "mpl_toolkits.", "seaborn.")):
        value = getattr(value, "figure", value)
    return DrawnFigure(value) if is_of(value, "matplotlib.figure", "Figure") else None


class DrawnFigure(CopiedMedia):
    """It is drawn at once, since matplotlib is not safe for threads. Only compressing waits."""

    def __init__(self, figure: Any) -> None:
        check_size("the figure", int(4 * figure.bbox.width * figure.bbox.height))
        file = io.BytesIO()
        figure.savefig(file, format="png", dpi="figure", pil_kwargs={"compress_level": 0})
        self._uncompressed = file.getvalue()
        self.size = self.held = len(self._uncompressed)

    def encode(self) -> list[MediaItem]:
        import PIL.Image

        return [MediaItem(PNG, png(PIL.Image.open(io.BytesIO(self._uncompressed))))]


class PlotlyFigure(CopiedMedia):
    def __init__(self, figure: dict[str, Any]) -> None:
        self.size = self.held = _size(figure.get("data"))
        self._to_json = importlib.import_module("plotly.io.json").to_json_plotly
        self._figure = figure

    def encode(self) -> list[MediaItem]:
        figure = json.loads(self._to_json(self._figure))
        kept = _without_keys(figure)
        note = None if kept == figure else SECRET_NOTE
        return [MediaItem(PLOTLY, json.dumps(kept, separators=(",", ":")).encode(), note=note)]


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list | tuple):
        is_nested = bool(value) and not isinstance(value[0], int | float)
        return sum(map(_size, value)) if is_nested else 8 * len(value)
    return value.nbytes if isinstance(value, np.ndarray) else len(str(value))


def _without_keys(value: Any) -> Any:
    """A map's layout holds its access token. `bdata` is an array's bytes."""
    if isinstance(value, dict):
        return {
            name: one if name == "bdata" else _without_keys(one)
            for name, one in value.items()
            if name != "accesstoken"
        }
    if isinstance(value, list):
        return list(map(_without_keys, value))
    return redact_keys(value) if isinstance(value, str) and len(value) >= 8 else value
