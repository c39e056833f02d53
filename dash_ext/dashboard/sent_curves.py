"""Sending a browser only the ends of curves whose beginnings it has."""

from collections import deque
from typing import Any

import numpy as np

from dash_ext.aggregates.frames import Continued, Part

# In these, new rows change little but the ends of arrays.
_GROWING = ("metrics", "resources", "timeline", "media")
# Enough for a cell's output and the panel, which poll out of step.
_REVISIONS = 3


class SentCurves:
    """The latest revisions of one recording's parts, as they were sent."""

    def __init__(self) -> None:
        self._sent: dict[str, deque[Part]] = {name: deque(maxlen=_REVISIONS) for name in _GROWING}

    def shortened(self, name: str, part: Part, have: str | None) -> Part:
        """For a browser that has that revision. If we no longer do, it gets the whole part."""
        if name not in self._sent:
            return part
        sent = {one["revision"]: one for one in self._sent[name].copy()}
        if part["revision"] not in sent:
            self._sent[name].append(part)
        shortened: Part = _since(sent.get(have), part)
        return shortened


def _since(old: Any, new: Any) -> Any:
    if type(old) is not type(new):
        return new
    if isinstance(new, dict):
        return {key: _since(old.get(key), value) for key, value in new.items()}
    if isinstance(new, list):
        return [*map(_since, old, new), *new[len(old) :]]
    if isinstance(new, np.ndarray) and old.dtype == new.dtype:
        shared = min(len(old), len(new))
        # By their bits, since NaN equals nothing.
        bits = f"u{new.itemsize}"
        differ = (old[:shared].view(bits) != new[:shared].view(bits)).nonzero()[0]
        kept = int(differ[0]) if len(differ) else shared
        return Continued(kept, new[kept:]) if kept else new
    return new
