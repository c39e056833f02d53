"""The step that a call means when it gives none."""

from collections.abc import Callable

from dash_ext import frameworks
from dash_ext.capture.metrics import MetricQueue


class StepClock:
    """Follows a session's first optimizer.

    The step is that of its latest backward pass, so it is the same before and after
    `optimizer.step()`, and for every micro-batch of an accumulated gradient.
    """

    def __init__(self, metrics: MetricQueue, first_step: int) -> None:
        self._metrics = metrics
        self._completed = first_step
        self._stop: Callable[[], None] | None = None

    def follow(self, optimizer: object) -> None:
        for framework in frameworks.loaded():
            if self._stop is None and (stop := framework.follow_steps(optimizer, self)):
                self._stop = stop
                self._metrics.default_step = self._completed

    def backward(self) -> None:
        self._metrics.default_step = self._completed

    def stepped(self) -> None:
        self._metrics.default_step = self._completed
        self._completed += 1

    def stop(self) -> None:
        if self._stop is not None:
            self._stop()
            self._stop = None
