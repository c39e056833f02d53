"""The short way from a plain loop's step to the queue, on which the cost of a step depends."""

import time
from collections.abc import Sequence

from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer


class FastStepQueue:
    """Open until something else is due: a sampled step, a gradient norm or a look at the model."""

    def __init__(
        self,
        names: Sequence[str],
        accuracy: str,
        metrics: MetricQueue,
        clock: StepClock,
        writer: Writer,
        seconds: float,
        steps: float,
    ) -> None:
        self.taken = 0
        self._codes, self._pack = metrics.layout(tuple(names))
        self._accuracy_name = accuracy
        self._append = metrics.calls.add
        self._metrics = metrics
        self._clock = clock
        self._writer = writer
        self._until = time.perf_counter() + seconds
        self._steps = steps

    def backward(self) -> None:
        self._metrics.default_step = self._clock.completed

    def record_accuracy(self, accuracy: float) -> None:
        codes, pack = self._metrics.layout((self._accuracy_name,))
        self._append((time.time_ns(), self._clock.completed, codes, pack(accuracy), 0))

    def record(self, numbers: list[float], now: float) -> bool:
        clock = self._clock
        self._append((time.time_ns(), clock.completed, self._codes, self._pack(*numbers), 0))
        clock.completed += 1
        self.taken += 1
        if self._writer.asleep:
            self._writer.wake()
        return now < self._until and self.taken < self._steps
