"""What a board keeps of the metrics table."""

import math

import pyarrow as pa

from dash_ext.analysis.crowd import Crowd
from dash_ext.analysis.findings.trends import Trends
from dash_ext.analysis.gathered import Gathered
from dash_ext.analysis.resumes import MetricCurves, split
from dash_ext.analysis.worker_curves import WorkerCurves
from dash_ext.records import columns
from dash_ext.store.resumes import Resumes

_WAITING_ROWS = 1 << 18


class BoardMetrics:
    """With `compares`, each metric is also followed across all workers. `settle` ends a read."""

    def __init__(self, resumes: Resumes, crowd: Crowd, *, compares: bool) -> None:
        self.compares = compares
        self.curves, self.trends, self.across = MetricCurves(), Trends(), WorkerCurves()
        # Of the steps that have been taken in.
        self.highest = -math.inf
        self._resumes = resumes
        self._crowd = crowd
        self._workers: list[str] = []
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        worker = batch["worker_id"][0].as_py()
        for tail, rows in split(self._resumes, batch):
            if tail is None and self.compares:
                self._workers.append(worker)
                self._waiting.append(rows)
                self._waiting_rows += len(rows)
                continue
            self.highest = max(self.highest, int(columns.to_numpy(rows["step"]).max()))
            if tail is None:
                self._follow(rows)
            elif self._crowd.is_detailed(worker):
                self.curves.add(tail, rows)
        if self._waiting_rows >= _WAITING_ROWS:
            self.settle()

    def _follow(self, rows: pa.RecordBatch) -> None:
        self.curves.add(None, rows)
        self.trends.add(rows)

    def settle(self) -> None:
        if not self._waiting:
            return
        gathered = Gathered(self._workers, self._waiting)
        self._workers, self._waiting, self._waiting_rows = [], [], 0
        self.highest = max(self.highest, int(gathered.column("step").max()))
        self.across.add(gathered)
        for number, (worker, rows) in enumerate(
            zip(gathered.workers, gathered.batches, strict=True)
        ):
            names = gathered.names_in(number)
            if kept := self._crowd.with_curves(worker, names):
                self._follow(rows if kept == names else columns.keep(rows, "name", kept))
