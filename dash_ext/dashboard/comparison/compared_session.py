"""What a comparison keeps of one recording."""

from pathlib import Path

import pyarrow as pa

from dash_ext.aggregates.curves import points_by_curve
from dash_ext.aggregates.envelope import Envelope
from dash_ext.aggregates.reports import Reports
from dash_ext.dashboard.comparison.spread import StepBins
from dash_ext.dashboard.media.recorded import RecordedMedia
from dash_ext.records.events import Imported, of_kind
from dash_ext.store.index.catalog import open_archive, signature
from dash_ext.store.ranks.lead_metrics import LeadMetrics
from dash_ext.store.summaries.summary import CurveSummary


class ComparedCurve:
    def __init__(self, worker: str) -> None:
        self.worker = worker
        self.envelope = Envelope(smoothed=True)
        self.bins = StepBins()


class ComparedSession:
    """Each metric is that of the lead worker to record it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.signature = signature(path)
        self.archive = open_archive(path)
        self.metrics = LeadMetrics(self.archive)
        self.reports = Reports()
        self.media = RecordedMedia(self.archive, self.metrics.view("media"))
        self._readers = [
            (self.archive.cursor(table, self.metrics.view(table)), add)
            for table, add in (
                ("reports", self.reports.add),
                ("parameters", self.reports.add_parameters),
                ("events", self._add_events),
            )
        ]
        self.curves: dict[str, ComparedCurve] = {}
        # True of an imported log such as Keras's, which has a row for each epoch.
        self.steps_are_epochs = False
        self._rows = 0

    def catch_up(self) -> object:
        """Read what is new, and return something that changes when the comparison would."""
        if self.metrics.rewound():
            self.curves = {}
        info = self.info = self.archive.info(self.metrics.states)
        for cursor, add in self._readers:
            for batch in filter(len, cursor.read()):
                add(batch)
                self._rows += len(batch)
        for piece in self.metrics.read_curves(
            needs_detail=True, accepts=CurveSummary.has_rising_steps
        ):
            (self._take if isinstance(piece, CurveSummary) else self._add_metrics)(piece)
            self._rows += len(piece)
        self.media.catch_up()
        return (
            self.signature,
            self.media.rows,
            self._rows,
            len(self.curves),
            info.name,
            info.label,
            info.state,
            info.tags,
        )

    def _curve(self, worker: str, name: str) -> ComparedCurve | None:
        curve = self.curves.get(name) or self.curves.setdefault(name, ComparedCurve(worker))
        return curve if curve.worker == worker else None

    def _add_metrics(self, batch: pa.RecordBatch) -> None:
        for worker, name, steps, times, values in points_by_curve(batch):
            if curve := self._curve(worker, name):
                curve.envelope.extend(steps, times, values)
                curve.bins.extend(steps, values)

    def _take(self, summary: CurveSummary) -> None:
        for own in summary:
            if curve := self._curve(summary.worker, own.key[0] or ""):
                curve.envelope.take(own)
                curve.bins.take(own)

    def _add_events(self, events: pa.RecordBatch) -> None:
        for event in of_kind(events, Imported):
            self.steps_are_epochs = event.details.steps == "epochs"
