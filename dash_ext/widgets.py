"""Live views as ipywidgets, to arrange as you like. They need no server extension.

Each shows the current session, and moves on with it, unless it is given a `source`: a session, a
recording, or the path of either. Other keywords, such as `layout`, are those of any widget.
"""

from pathlib import Path
from typing import Any

from dash_ext.api import Session
from dash_ext.jupyter.kernel.feeds import DashboardWidget
from dash_ext.recording import Recording
from dash_ext.records.device import Device
from dash_ext.store.files.layout import StrPath

__all__ = ["Dashboard", "DeviceMemory", "Media", "ParameterCounts", "TensorPreview"]

_Source = Session | Recording | StrPath | None


def _path(source: _Source) -> Path | None:
    if isinstance(source, Session):
        source.flush()
    if isinstance(source, Session | Recording):
        return source.path
    if source is not None and not isinstance(source, str) and not hasattr(source, "__fspath__"):
        raise TypeError(
            f"a widget shows a session, a recording or a path, not a {type(source).__name__}. "
            "Record that with dash_ext.watch or dash_ext.tensor, and the widget will show it"
        )
    return None if source is None else Path(source).expanduser().resolve()


class Dashboard(DashboardWidget):
    """The whole dashboard."""

    def __init__(self, source: _Source = None, **traits: Any) -> None:
        super().__init__(_path(source), "dashboard", **traits)


class DeviceMemory(DashboardWidget):
    """Memory over time, of all the job's devices or of `devices`, such as "cpu+gpu0"."""

    _sections = ("memory",)

    def __init__(self, source: _Source = None, *, devices: object = None, **traits: Any) -> None:
        only = [] if devices is None else list(map(str, Device.parse(devices).devices))
        super().__init__(_path(source), "memory", _only=only, **traits)


class Media(DashboardWidget):
    """The logged pictures, text, tables and clips, or only those called `name`."""

    _sections = ("media",)

    def __init__(self, source: _Source = None, *, name: str | None = None, **traits: Any) -> None:
        super().__init__(_path(source), "media", _only=[] if name is None else [name], **traits)


class ParameterCounts(DashboardWidget):
    """The watched models' parameters, as a tree with totals."""

    _sections = ("model",)

    def __init__(self, source: _Source = None, **traits: Any) -> None:
        super().__init__(_path(source), "model", **traits)


class TensorPreview(DashboardWidget):
    """The recorded tensors, or only the one called `name`."""

    _sections = ("tensors",)

    def __init__(self, source: _Source = None, *, name: str | None = None, **traits: Any) -> None:
        super().__init__(_path(source), "tensors", _only=[] if name is None else [name], **traits)
