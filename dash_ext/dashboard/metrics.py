"""What a dashboard keeps of the metrics table."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from dash_ext.aggregates.curves import Curves, Series, Window, lead_worker_first
from dash_ext.dashboard.metric_order import MetricsPart, arranged
from dash_ext.findings.facts.trends import Trends
from dash_ext.records import columns
from dash_ext.records.tables import owner
from dash_ext.store.ranks.gathered_metrics import GatheredMetrics
from dash_ext.store.ranks.worker_curves import WorkerCurves
from dash_ext.store.ranks.worker_selection import WorkerSelection
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.summaries.summary import CurveSummary

_WAITING_ROWS = 1 << 16


def split(resumes: Resumes, batch: pa.RecordBatch) -> Iterator[tuple[int | None, pa.RecordBatch]]:
    """The rows that stand, under None, and the abandoned ones under their attempt."""
    if (abandoned := resumes.abandoned(batch)) is None:
        yield None, batch
        return
    tails = np.where(abandoned, columns.to_numpy(batch["attempt"]), -1)
    for tail in np.unique(tails).tolist():
        rows = np.flatnonzero(tails == tail)
        yield None if tail < 0 else tail, batch.take(columns.from_numpy(rows, pa.int64()))


class MetricCurves:
    """Each metric's standing curve, and a curve for each attempt's abandoned tail."""

    def __init__(self, window: Callable[[int | None], Window | None] = lambda _: None) -> None:
        self._window = window
        self.standing = Curves(("name",), smoothed=True, window=window(None))
        self._tails: dict[int, Curves] = {}

    def of(self, tail: int | None) -> Curves:
        if tail is not None and tail not in self._tails:
            self._tails[tail] = Curves(("name",), smoothed=True, window=self._window(tail))
        return self.standing if tail is None else self._tails[tail]

    def abandoned(self) -> list[Series]:
        return [
            {**one, "attempt": attempt}
            for attempt, curves in sorted(self._tails.items())
            for one in curves.series()
        ]

    def part(self) -> MetricsPart:
        return arranged(lead_worker_first(self.standing.series()), self.abandoned())


class DashboardMetrics:
    """With `compares`, each metric is also followed across all workers. `settle` ends a read."""

    def __init__(self, resumes: Resumes, selection: WorkerSelection, *, compares: bool) -> None:
        self.compares = compares
        self.curves, self.trends, self.across = MetricCurves(), Trends(), WorkerCurves()
        # Of the steps that have been taken in.
        self.highest = -math.inf
        self.workers: set[str] = set()
        self._resumes = resumes
        self._selection = selection
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self.workers.add(worker := owner(batch)[0])
        self.highest = max(self.highest, int(columns.to_numpy(batch["step"]).max()))
        for tail, rows in split(self._resumes, batch):
            if tail is None and self.compares:
                self._waiting.append(rows)
                self._waiting_rows += len(rows)
            elif tail is None:
                self._follow(rows)
            elif self._selection.is_detailed(worker):
                self.curves.of(tail).add(rows)
        if self._waiting_rows >= _WAITING_ROWS:
            self.settle()

    def accepts(self, summary: CurveSummary) -> bool:
        is_placed = not self.compares or summary.has_rising_steps()
        return is_placed and self._resumes.leaves_whole(summary)

    def take(self, summary: CurveSummary) -> None:
        self.settle()
        self.workers.add(summary.worker)
        self.highest = max(self.highest, int(summary.curves["max_step"].max()))
        standing, abandoned = self._resumes.split(summary)
        if abandoned and self._selection.is_detailed(summary.worker):
            self.curves.of(summary.attempt).take(abandoned)
        if standing and self.compares:
            self.across.take(standing)
            names = [name or "" for (name,) in standing.keys]
            standing = standing.named(set(self._selection.with_curves(summary.worker, names)))
        if standing:
            self.curves.standing.take(standing)
            self.trends.take(standing)

    def _follow(self, rows: pa.RecordBatch) -> None:
        self.curves.standing.add(rows)
        self.trends.add(rows)

    def settle(self) -> None:
        if not self._waiting:
            return
        batches, self._waiting, self._waiting_rows = self._waiting, [], 0
        self.across.add(gathered := GatheredMetrics(batches, list(map(owner, batches))))
        for rows, (worker, _), names in zip(
            batches, gathered.owners, gathered.names_in, strict=True
        ):
            if kept := self._selection.with_curves(worker, names):
                self._follow(rows if kept == names else columns.keep(rows, "name", kept))
