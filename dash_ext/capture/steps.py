"""The step that a call means when it gives none."""

from dash_ext import frameworks
from dash_ext.capture.metrics import MetricQueue
from dash_ext.frameworks.protocol import Following


class StepClock:
    """Follows a session's leading optimizer.

    The step is that of its latest backward pass, so it is the same before and after
    `optimizer.step()`, and for every micro-batch of an accumulated gradient.
    """

    def __init__(self, metrics: MetricQueue, first_step: int) -> None:
        self._metrics = metrics
        self._first_step = self._completed = first_step
        self._following: Following | None = None

    def follow(self, optimizer: object) -> None:
        for framework in frameworks.loaded():
            if not self._following and (following := framework.follow_steps(optimizer, self)):
                self._following = following
                self._metrics.default_step = self._completed
        if self._following:
            self._following.add(optimizer)

    def backward(self) -> None:
        self._metrics.default_step = self._completed

    def stepped(self) -> None:
        self._metrics.default_step = self._completed
        self._completed += 1

    def partner_stepped(self) -> None:
        self._metrics.default_step = max(self._first_step, self._completed - 1)

    def stop(self) -> None:
        if self._following:
            self._following.stop()
            self._following = None
