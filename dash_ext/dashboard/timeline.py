"""What ties a session's charts together: when each step was, and what happened between."""

from collections import deque
from typing import Literal, TypedDict

import numpy as np
from cachetools import FIFOCache

from dash_ext.aggregates.envelope import Envelope
from dash_ext.records.columns import Array
from dash_ext.records.events import CellEnd, CellStart, Checkpoint, Event, Resume, UserAlert

_KEPT_MARKS = 400


class TimelineMark(TypedDict):
    kind: Literal["cell_start", "cell_end", "resume"]
    time: int
    step: int | None
    cell: int | None


class MarkedCheckpoint(TypedDict):
    time: int
    step: int | None
    path: str
    bytes: int


class MarkedAlert(TypedDict):
    time: int
    step: int | None
    text: str
    number: int


class TimelinePart(TypedDict):
    marks: list[TimelineMark]
    # The latest, of any worker.
    checkpoints: list[MarkedCheckpoint]
    alerts: list[MarkedAlert]
    # Neither ever falls, so either can be looked up by the other.
    step: Array
    time: Array


class Timeline:
    """Of the lead worker that tells of a cell or a resume."""

    def __init__(self) -> None:
        self._worker: str | None = None
        self._marks: deque[TimelineMark] = deque(maxlen=_KEPT_MARKS)
        # By what several ranks have in common that save or say the same.
        self._checkpoints: FIFOCache[object, MarkedCheckpoint] = FIFOCache(_KEPT_MARKS)
        self._alerts: FIFOCache[object, MarkedAlert] = FIFOCache(_KEPT_MARKS)

    def add(self, event: Event[object]) -> None:
        mark: TimelineMark = {"kind": "cell_start", "time": event.time, "step": None, "cell": None}
        match event.details:
            case CellStart(count):
                mark["cell"] = count
            case CellEnd(count):
                mark["kind"], mark["cell"] = "cell_end", count
            case Resume(step):
                mark["kind"], mark["step"] = "resume", step
            case Checkpoint(path, size):
                saved = MarkedCheckpoint(time=event.time, step=event.step, path=path, bytes=size)
                self._checkpoints[event.attempt, event.step, path] = saved
                return
            case UserAlert(text, number):
                said = MarkedAlert(time=event.time, step=event.step, text=text, number=number)
                self._alerts.setdefault((event.attempt, text, number), said)
                return
            case _:
                return
        self._worker = self._worker or event.worker
        if event.worker == self._worker:
            self._marks.append(mark)

    def part(self, curve: Envelope | None) -> TimelinePart:
        points = (curve or Envelope()).points()
        # An imported row may have no time.
        timed = points["time"] > 0
        steps, times = points["step"][timed], np.maximum.accumulate(points["time"][timed])
        # Of steps that were run twice, the later time counts.
        latest = steps <= np.minimum.accumulate(steps[::-1])[::-1]
        return {
            "marks": list(self._marks),
            "checkpoints": list(self._checkpoints.values()),
            "alerts": list(self._alerts.values()),
            "step": steps[latest],
            "time": times[latest],
        }
