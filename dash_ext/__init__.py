"""A flight recorder for model training.

In a notebook, `%load_ext dash_ext` starts recording and `%dash` shows the dashboard. In a script,
the first call of `log`, `watch` or `tensor` starts it. Importing this package imports neither
Jupyter nor any framework.
"""

import importlib
from typing import TYPE_CHECKING, Any

from dash_ext.api import Session, alert, export, log, start, tensor, watch
from dash_ext.capture.settings import configure
from dash_ext.media.audio import Audio
from dash_ext.media.confusion import Confusion
from dash_ext.media.images import Image
from dash_ext.records.device import Device
from dash_ext.records.errors import FormatError, RecordingWarning
from dash_ext.records.version import __version__

if TYPE_CHECKING:
    from dash_ext.display.model_summary import Summary, summary
    from dash_ext.display.tensor_preview import Preview, preview
    from dash_ext.findings.finding import Finding
    from dash_ext.recording import Recording
    from dash_ext.recording import open_recording as open
    from dash_ext.sweeps import metrics, sessions

__all__ = [
    "Audio",
    "Confusion",
    "Device",
    "Finding",
    "FormatError",
    "Image",
    "Preview",
    "Recording",
    "RecordingWarning",
    "Session",
    "Summary",
    "__version__",
    "alert",
    "configure",
    "export",
    "log",
    "metrics",
    "open",
    "preview",
    "sessions",
    "start",
    "summary",
    "tensor",
    "watch",
]

# Reading is half of the package, and a run that only records never imports it.
_ON_FIRST_USE = {
    "Finding": ("findings.finding", "Finding"),
    "Preview": ("display.tensor_preview", "Preview"),
    "Recording": ("recording", "Recording"),
    "Summary": ("display.model_summary", "Summary"),
    "metrics": ("sweeps", "metrics"),
    "open": ("recording", "open_recording"),
    "preview": ("display.tensor_preview", "preview"),
    "sessions": ("sweeps", "sessions"),
    "summary": ("display.model_summary", "summary"),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "integrations", "widgets"})


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        module, own_name = _ON_FIRST_USE[name]
        return getattr(importlib.import_module(f"dash_ext.{module}"), own_name)
    if name in ("integrations", "widgets"):
        return importlib.import_module(f"dash_ext.{name}")
    raise AttributeError(f"module 'dash_ext' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    from dash_ext.jupyter.kernel import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from dash_ext.jupyter.kernel import extension

    extension.unload()


def _jupyter_server_extension_points() -> list[dict[str, Any]]:
    from dash_ext.jupyter.server.app import DashExt

    return [{"module": "dash_ext", "app": DashExt}]
