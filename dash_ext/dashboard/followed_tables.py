"""Reading a recording's new rows into what the parts of a dashboard are made from."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

import pyarrow as pa

from dash_ext.aggregates.curves import Curves
from dash_ext.aggregates.reports import Reports
from dash_ext.dashboard.layers.history import LayerHistory
from dash_ext.dashboard.media.recorded import RecordedMedia
from dash_ext.dashboard.memory import MemoryUse
from dash_ext.dashboard.metrics import DashboardMetrics
from dash_ext.dashboard.summary import Notices
from dash_ext.dashboard.tensors import RecordedTensors, Weights
from dash_ext.dashboard.timeline import Timeline
from dash_ext.findings.facts.last_moments import KEPT_SECONDS
from dash_ext.findings.facts.layer_samples import RoleSamples
from dash_ext.findings.facts.run import Run
from dash_ext.records import columns, events
from dash_ext.records.tables import owner
from dash_ext.store.ranks.summarised_ranks import SummarisedRanks
from dash_ext.store.ranks.worker_selection import WorkerSelection
from dash_ext.store.read.archive import Archive, Cursor
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.summaries.summary import CurveSummary


class FollowedTables:
    """An update reads only new rows, and memory does not grow with them."""

    def __init__(self, archive: Archive, *, every_curve: bool) -> None:
        self._archive = archive
        self._selection = selection = WorkerSelection(every_curve=every_curve)
        self.reports, self.notices, self.resumes = Reports(), Notices(), Resumes()
        self.timeline, self.memory, self.tensors = Timeline(), MemoryUse(), RecordedTensors()
        self.weights, self.layers = Weights(), LayerHistory()
        self.metrics = DashboardMetrics(self.resumes, selection, compares=False)
        self.ranks = SummarisedRanks(archive.path, selection, self.resumes)
        self.resources = Curves(("device", "name"), latest=("unit", "source", "reason"))
        self.media = RecordedMedia(archive, selection.view("media"))
        self.run = run = Run(self.reports, self.resources, self.resumes)
        # By table, how many have been taken in.
        self.rows: Counter[str] = Counter()
        # How many resumes the metrics were split by.
        self.split_by = 0
        self._cursors: dict[str, Cursor] = {"media": self.media.cursor}
        # The tables that have been read since the workers were last looked at.
        self._fresh: set[str] = set()
        self._highest_sampled = -math.inf
        self._malformed: list[str] = []
        self._event_readers = [
            *(one.add for one in (self.notices, self.resumes, self.timeline, self.memory)),
            run.add_event,
            run.roster.add_event,
        ]
        self._readers: dict[str, list[Callable[[pa.RecordBatch], None]]] = {
            "events": [self._add_events],
            "reports": [self._add_reports, run.roster.add_reports],
            "parameters": [self.reports.add_parameters],
            "metrics": [lambda batch: self.metrics.add(batch)],
            "resources": [self.resources.add, run.last_moments.add_resources],
            "layers": [self._add_layers],
            "tensors": [self.tensors.add],
        }
        # The tables whose summaries are taken in place of rows, and by what.
        self._takers: dict[str, tuple[SummaryUse, Callable[[CurveSummary], None]]] = {
            "metrics": (
                SummaryUse(needs_detail=True, accepts=lambda one: self.metrics.accepts(one)),
                lambda summary: self.metrics.take(summary),
            ),
            "resources": (
                SummaryUse(needs_detail=True, accepts=self._is_before_last_moments),
                self.resources.take,
            ),
        }

    def is_outdated(self) -> bool:
        return any(cursor.is_outdated() for cursor in self._cursors.values())

    def damage(self) -> list[str]:
        lost = (loss for cursor in self._cursors.values() for loss in cursor.damage())
        return [*lost, *self._malformed]

    def catch_up(self, wanted: Iterable[str]) -> bool:
        """Returns whether any of these tables had to be looked at."""
        # Taken first: if it says "finished", every row is there to be read.
        states = self._archive.workers()
        self.run.info = self._archive.info(states)
        if states is not self.run.roster.states:
            self._fresh = set()
            self._selection.heed(states)
            self.run.roster.heed(states)
            self.ranks.heed(states)
        tables = dict.fromkeys(table for table in wanted if table not in self._fresh)
        asked = set(tables)
        if not asked.isdisjoint(("metrics", "layers", "media")):
            if "events" not in self._fresh:
                self.read("events")
            self._rewind_if_needed()
            tables.pop("events", None)
        for table in tables:
            self.read(table)
        if "reports" in tables:
            self.run.roster.take_described(self.ranks.reports)
        if "metrics" in tables:
            self._complete_metrics()
        self._fresh |= asked
        return bool(asked)

    def _complete_metrics(self) -> None:
        if len(self.metrics.workers) > 1 and not self.metrics.compares:
            # A forked child has no heartbeat, and is known only by its rows.
            self._rewind_if_needed()
            self.read("metrics")
        self.metrics.settle()
        if self.ranks.turn_to_rows():
            self.read("metrics")
            self.metrics.settle()
        self.run.across = self.ranks.added_to(self.metrics.across)

    def _rewind_if_needed(self) -> None:
        """Rows are read afresh after a resume that abandons some already taken in, and the
        metrics also when a second worker comes.
        """
        metrics, starts = self.metrics, self.resumes.steps
        compares = metrics.compares or max(len(self.run.roster.states), len(metrics.workers)) > 1
        abandons = any(step <= metrics.highest for step in starts[self.split_by :])
        if abandons or compares != metrics.compares:
            metrics = self.metrics = DashboardMetrics(
                self.resumes, self._selection, compares=compares
            )
            self._cursors.pop("metrics", None)
            self.rows["metrics"] = 0
        if any(step <= self._highest_sampled for step in starts[self.split_by :]):
            self.weights, self.layers = Weights(), LayerHistory()
            self.run.samples = RoleSamples()
            self._cursors.pop("layers", None)
            self.rows["layers"], self._highest_sampled = 0, -math.inf
        self.run.trends, self.run.metrics = metrics.trends, metrics.curves.standing
        self.split_by = len(starts)

    def _add_events(self, batch: pa.RecordBatch) -> None:
        for event in events.decode(batch, self._malformed):
            for reader in self._event_readers:
                reader(event)

    def _add_layers(self, batch: pa.RecordBatch) -> None:
        self.weights.add(batch)
        if len(batch := self.resumes.standing(batch)):
            self._highest_sampled = max(
                self._highest_sampled, columns.to_numpy(batch["step"]).max()
            )
            self.layers.add(batch)
            self.run.samples.add(batch)

    def _add_reports(self, batch: pa.RecordBatch) -> None:
        if self._selection.is_detailed(owner(batch)[0]):
            self.reports.add(batch)

    def read(self, table: str) -> None:
        if table == "media":
            self.media.catch_up()
            self.rows[table] = self.media.rows
            return
        if table not in self._cursors:
            self._cursors[table] = self._archive.cursor(table, self._selection.view(table))
        cursor, (use, take) = self._cursors[table], self._takers.get(table, (None, None))
        for piece in filter(len, cursor.read_curves(use) if use else cursor.read()):
            for reader in (
                [take] if take and isinstance(piece, CurveSummary) else self._readers[table]
            ):
                reader(piece)
            self.rows[table] += len(piece)

    def _is_before_last_moments(self, summary: CurveSummary) -> bool:
        own = (one for one in self.run.roster.states if one.worker_id == summary.worker)
        end = next((one.updated for one in own), 0)
        return bool(summary.curves["max_time"].max() < end - KEPT_SECONDS * 1e6)
