"""What a session records of each evaluation that was seen."""

import time
from collections import Counter

from dash_ext.capture.collectors.arrivals import Arrivals
from dash_ext.capture.writing.media_queue import MediaQueue
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.frameworks.training import Evaluated, Late
from dash_ext.media.confusion import CountedConfusion
from dash_ext.records import automatic

# A loop may evaluate at every step. After so many matrices, one is kept only this often.
_FIRST_MATRICES, _MATRIX_SECONDS = 100, 1.0


class EvaluationCollector:
    def __init__(self, metrics: MetricQueue, media: MediaQueue, arrivals: Arrivals) -> None:
        self._metrics, self._media, self._arrivals = metrics, media, arrivals
        self._counts: Counter[str] = Counter()
        self._due: dict[str, float] = {}
        # By name, the latest matrix and its step, if that has not been recorded.
        self._unrecorded: dict[str, tuple[CountedConfusion, int]] = {}

    def expect(self, result: Late[Evaluated | None], suffix: str, step: int) -> None:
        def record(found: Evaluated | None, step: int) -> None:
            if found is not None:
                self._record(found, suffix + (f"/{found.data}" if found.data else ""), step)

        self._arrivals.expect("evaluation", result, step, record)

    def _record(self, found: Evaluated, end: str, step: int) -> None:
        self._metrics.add_at([(automatic.VALIDATION_LOSS + end, found.loss)], step)
        self._metrics.add_at([(automatic.VALIDATION_ACCURACY + end, found.accuracy)], step)
        if found.confusion is not None:
            name = automatic.VALIDATION_CONFUSION + end
            self._unrecorded[name] = CountedConfusion(found.confusion), step
            self._counts[name] += 1
            if self._counts[name] <= _FIRST_MATRICES or time.monotonic() >= self._due[name]:
                self._record_matrix(name)

    def _record_matrix(self, name: str) -> None:
        matrix, step = self._unrecorded.pop(name)
        self._media.add(name, [matrix], step)
        self._due[name] = time.monotonic() + _MATRIX_SECONDS

    def finish(self) -> None:
        for name in list(self._unrecorded):
            self._record_matrix(name)
