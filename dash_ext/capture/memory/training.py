"""Keeping looks at memory on time, although steps that take a lane make no call."""

from typing import Any

from dash_ext.capture.lane import Lane
from dash_ext.capture.memory.watch import MemoryWatch
from dash_ext.capture.training import Training
from dash_ext.frameworks.training import Step, Trainee


class WatchedTraining(Training):
    def __init__(self, memory: MemoryWatch, *parts: Any) -> None:
        super().__init__(*parts)
        self._memory = memory
        self._given: Lane | None = None

    def stepped(self, trainee: Trainee, step: Step) -> Lane | None:
        if self._given is not None:
            self._memory.countdown -= self._given.taken
        self._given = lane = super().stepped(trainee, step)
        if lane is not None:
            lane._steps = min(lane._steps, self._memory.countdown - 1)
        return lane
