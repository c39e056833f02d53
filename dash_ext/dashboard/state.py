"""The queries that views ask. The server, the widgets and the exported page all use these."""

import math
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import cast

import pyarrow as pa

from dash_ext.aggregates.curves import Curves, lead_worker_first
from dash_ext.aggregates.frames import Part
from dash_ext.aggregates.reports import Reports
from dash_ext.dashboard.layers.history import HealthPart, LayerHistory
from dash_ext.dashboard.layers.origins import origins
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaPart, MediaQuery, RecordedMedia
from dash_ext.dashboard.memory import MemoryUse
from dash_ext.dashboard.metrics import DashboardMetrics
from dash_ext.dashboard.models import models_part
from dash_ext.dashboard.parts import EnvironmentPart, FindingsPart, Parts, plain
from dash_ext.dashboard.sent_curves import SentCurves
from dash_ext.dashboard.summary import Notices, SummaryPart, model_totals
from dash_ext.dashboard.tensors import RecordedTensors, Weights
from dash_ext.dashboard.timeline import Timeline
from dash_ext.dashboard.workers import across_part, workers_part
from dash_ext.findings import find
from dash_ext.findings.coverage import coverage
from dash_ext.findings.facts.last_moments import KEPT_SECONDS
from dash_ext.findings.facts.layer_samples import RoleSamples
from dash_ext.findings.facts.run import Run
from dash_ext.findings.finding import Finding
from dash_ext.records import columns, events
from dash_ext.records.evidence.non_finite import NonFiniteOrigin
from dash_ext.records.layers import BUDGET, COST
from dash_ext.records.status import Status
from dash_ext.records.tables import owner
from dash_ext.store.exports.exported import Export
from dash_ext.store.index.catalog import signature
from dash_ext.store.ranks.summarised_ranks import SummarisedRanks
from dash_ext.store.ranks.worker_selection import WorkerSelection
from dash_ext.store.read.archive import Archive, Cursor
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.read.workers import WorkerState
from dash_ext.store.summaries.summary import CurveSummary

_JUDGED = ("events", "reports", "parameters", "metrics", "resources", "layers")
# Each part, and the tables that it is made from.
PARTS = {
    "summary": ("events", "reports"),
    "metrics": ("metrics",),
    "timeline": ("events", "metrics"),
    "resources": ("resources",),
    "memory": ("events",),
    "environment": ("reports",),
    "models": ("reports", "parameters"),
    "weights": ("layers",),
    "layers": ("layers",),
    "health": _JUDGED,
    "tensors": ("tensors",),
    "media": ("media",),
    "workers": ("events", "reports"),
    "across": ("metrics",),
    "findings": _JUDGED,
}


def _summary_last(names: Iterable[str]) -> list[str]:
    """It has the warnings that making the other parts gives."""
    return sorted(names, key="summary".__eq__)


def _suspicion(state: WorkerState) -> object:
    """What a reader may learn of a worker that writes nothing more."""
    return state.silent, state.oom and state.oom["after"]


class DashboardState:
    """Follows one recording. An update reads only new rows, and memory does not grow with them."""

    def __init__(self, archive: Archive, *, every_curve: bool = False) -> None:
        self._selection = WorkerSelection(every_curve=every_curve)
        self.archive = archive
        self._signature = signature(archive.path)
        self._lock = threading.Lock()
        self._id = uuid.uuid4().hex[:8]
        self._cursors: dict[str, Cursor] = {}
        self._rows: Counter[str] = Counter()
        # The tables that have been read since the workers were last looked at.
        self._fresh: set[str] = set()
        self._sent = SentCurves()
        self._reports = reports = Reports()
        self._notices = Notices()
        self._resumes, timeline = Resumes(), Timeline()
        self._metrics = DashboardMetrics(self._resumes, self._selection, compares=False)
        self._ranks = SummarisedRanks(archive.path, self._selection, self._resumes)
        # How many resumes the metrics were split by.
        self._split_by = 0
        self._highest_sampled = -math.inf
        # The findings as of one look at the files, which two parts share.
        self._found: list[Finding] | None = None
        resources = Curves(("device", "name"), latest=("unit", "source", "reason"))
        self._weights, self._layers, tensors = Weights(), LayerHistory(), RecordedTensors()
        memory = MemoryUse()
        self.media = RecordedMedia(archive, self._selection.view("media"))
        self._cursors["media"] = self.media.cursor

        self._run = run = Run(reports, resources, self._resumes)
        self._event_readers = [self._notices.add, self._resumes.add, timeline.add, memory.add]
        self._event_readers += [run.add_event, run.roster.add_event]
        self._malformed: list[str] = []
        self._part_faults: dict[str, str] = {}
        self._readers: dict[str, list[Callable[[pa.RecordBatch], None]]] = {
            "events": [self._add_events],
            "reports": [self._add_reports, run.roster.add_reports],
            "parameters": [reports.add_parameters],
            "metrics": [lambda batch: self._metrics.add(batch)],
            "resources": [resources.add, run.last_moments.add_resources],
            "layers": [self._add_layers],
            "tensors": [tensors.add],
        }
        # The tables whose summaries are taken in place of rows, and by what.
        self._takers: dict[str, tuple[SummaryUse, Callable[[CurveSummary], None]]] = {
            "metrics": (
                SummaryUse(needs_detail=True, accepts=lambda one: self._metrics.accepts(one)),
                lambda summary: self._metrics.take(summary),
            ),
            "resources": (
                SummaryUse(needs_detail=True, accepts=self._is_before_last_moments),
                resources.take,
            ),
        }
        self._makers: dict[str, Callable[[], object]] = {
            "summary": self._summary,
            "metrics": lambda: self._metrics.curves.part(),
            "timeline": lambda: timeline.part(self._metrics.curves.standing.longest()),
            "resources": lambda: {"series": lead_worker_first(resources.series())},
            "memory": memory.part,
            "environment": lambda: EnvironmentPart(
                software=reports.software, hardware=reports.hardware, config=reports.config
            ),
            "models": lambda: models_part(reports),
            "weights": lambda: self._weights.part(),
            "layers": lambda: self._layers.part(origins(run.evidence(NonFiniteOrigin))),
            "health": lambda: HealthPart(
                verdicts=self._layers.verdicts(self._find()),
                cost=resources.newest("cpu", COST),
                budget=resources.newest("cpu", BUDGET),
            ),
            "tensors": tensors.part,
            "media": lambda: MediaPart(series=self.media.series(self._resumes)),
            "workers": lambda: workers_part(run.roster),
            "across": lambda: across_part(run.across),
            "findings": lambda: FindingsPart(
                findings=self._find(), coverage=coverage(run).sentences()
            ),
        }

    def shows(self, path: Path) -> bool:
        """Whether `path` is this recording still, and not another that has taken its name."""
        if path != self.archive.path or signature(path) != self._signature:
            return False
        with self._lock:
            return not any(cursor.is_outdated() for cursor in self._cursors.values())

    def read(self, *names: str) -> Parts:
        """Those parts as they are declared, for views in Python."""
        with self._lock:
            self._catch_up(list(names))
            return cast(Parts, {name: self._makers[name]() for name in _summary_last(names)})

    def part(self, name: str) -> Part:
        return self.changes([name], {})[name]

    def changes(self, names: Iterable[str], have: Mapping[str, str]) -> dict[str, Part]:
        """The parts whose `revision` is not the one in `have`, as they are sent."""
        names = _summary_last(names)
        changed = {}
        with self._lock:
            self._catch_up(names)
            for name in names:
                revision = self._revision(name)
                try:
                    if have.get(name) != revision:
                        changed[name] = plain(self._makers[name]()) | {"revision": revision}
                        self._part_faults.pop(name, None)
                except Exception as error:  # noqa: BLE001 - one view must not take the others down
                    self._part_faults[name] = f"the view of {name} could not be made: {error!r}"
        return changed

    def _revision(self, name: str) -> str:
        info, states = self._info, self._run.roster.states
        # What a part depends on besides its rows.
        state: tuple[object, ...] = ()
        if name == "summary":
            state = (info.state, info.status, info.updated, len(self.damage()), len(states))
            state += (info.name, info.label, info.note, *info.tags)
        elif name in ("metrics", "across"):
            state = (self._split_by, self._metrics.compares, self._ranks.rows * (name == "across"))
        elif name in ("weights", "media"):
            state = (self._split_by,)
        elif name == "layers":
            state = (self._split_by, *(one.time for one in self._run.evidence(NonFiniteOrigin)))
        elif name in ("findings", "health", "workers") and len(states) > 1:
            state = tuple((one.status, one.updated, _suspicion(one)) for one in states)
        elif name in ("findings", "health", "workers"):
            state = (info.status, info.state, info.step, *map(_suspicion, states))
        return f"{self._id}-{sum(self._rows[table] for table in PARTS[name])}-{hash(state):x}"

    def continuations(self, have: Mapping[str, str]) -> dict[str, Part]:
        """`changes`, without the beginnings of arrays that the revisions in `have` hold."""
        changed = self.changes(have, have).items()
        return {name: self._sent.shortened(name, part, have[name]) for name, part in changed}

    def findings(self) -> list[Finding]:
        return self.read("findings")["findings"]["findings"]

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        with self._lock:
            self._read_table("media")
        return self.media.answer(query)

    def _find(self) -> list[Finding]:
        if self._found is None:
            self._run.info = self._info
            self._found = find(self._run)
        return self._found

    def _catch_up(self, names: list[str]) -> None:
        # Taken first: if it says "finished", every row is there to be read.
        states = self.archive.workers()
        self._info = self.archive.info(states)
        if states is not self._run.roster.states:
            self._fresh = set()
            self._selection.heed(states)
            self._run.roster.heed(states)
            self._ranks.heed(states)
        tables = dict.fromkeys(t for name in names for t in PARTS[name] if t not in self._fresh)
        asked = set(tables)
        self._found = None if asked else self._found
        if not tables.keys().isdisjoint(("metrics", "layers", "media")):
            if "events" not in self._fresh:
                self._read_table("events")
            self._rewind_if_needed()
            tables.pop("events", None)
        for table in tables:
            self._read_table(table)
        if "metrics" in tables and len(self._metrics.workers) > 1 and not self._metrics.compares:
            # A forked child has no heartbeat, and is known only by its rows.
            self._rewind_if_needed()
            self._read_table("metrics")
        self._metrics.settle()
        if "reports" in tables:
            self._run.roster.take_described(self._ranks.reports)
        if "metrics" in tables:
            if self._ranks.turn_to_rows():
                self._read_table("metrics")
                self._metrics.settle()
            self._run.across = self._ranks.added_to(self._metrics.across)
        self._fresh |= asked

    def _rewind_if_needed(self) -> None:
        """Rows are read afresh after a resume that abandons some already taken in, and the
        metrics also when a second worker comes.
        """
        metrics, starts = self._metrics, self._resumes.steps
        compares = metrics.compares or max(len(self._run.roster.states), len(metrics.workers)) > 1
        abandons = any(step <= metrics.highest for step in starts[self._split_by :])
        if abandons or compares != metrics.compares:
            metrics = self._metrics = DashboardMetrics(
                self._resumes, self._selection, compares=compares
            )
            self._cursors.pop("metrics", None)
            self._rows["metrics"] = 0
        if any(step <= self._highest_sampled for step in starts[self._split_by :]):
            self._weights, self._layers = Weights(), LayerHistory()
            self._run.samples = RoleSamples()
            self._cursors.pop("layers", None)
            self._rows["layers"], self._highest_sampled = 0, -math.inf
        self._run.trends, self._run.metrics = metrics.trends, metrics.curves.standing
        self._split_by = len(starts)

    def _add_events(self, batch: pa.RecordBatch) -> None:
        for event in events.decode(batch, self._malformed):
            for reader in self._event_readers:
                reader(event)

    def _add_layers(self, batch: pa.RecordBatch) -> None:
        self._weights.add(batch)
        if len(batch := self._resumes.standing(batch)):
            self._highest_sampled = max(
                self._highest_sampled, columns.to_numpy(batch["step"]).max()
            )
            self._layers.add(batch)
            self._run.samples.add(batch)

    def _add_reports(self, batch: pa.RecordBatch) -> None:
        if self._selection.is_detailed(owner(batch)[0]):
            self._reports.add(batch)

    def damage(self) -> list[str]:
        lost = [loss for cursor in self._cursors.values() for loss in cursor.damage()]
        faults = [*self._run.rule_faults, *self._part_faults.values()]
        return list(dict.fromkeys([*lost, *self._malformed, *faults]))

    def _read_table(self, table: str) -> None:
        if table == "media":
            self.media.catch_up()
            self._rows[table] = self.media.rows
            return
        if table not in self._cursors:
            self._cursors[table] = self.archive.cursor(table, self._selection.view(table))
        cursor, (use, take) = self._cursors[table], self._takers.get(table, (None, None))
        for piece in filter(len, cursor.read_curves(use) if use else cursor.read()):
            for reader in (
                [take] if take and isinstance(piece, CurveSummary) else self._readers[table]
            ):
                reader(piece)
            self._rows[table] += len(piece)

    def _is_before_last_moments(self, summary: CurveSummary) -> bool:
        own = (one for one in self._run.roster.states if one.worker_id == summary.worker)
        end = next((one.updated for one in own), 0)
        return bool(summary.curves["max_time"].max() < end - KEPT_SECONDS * 1e6)

    def _summary(self) -> SummaryPart:
        # A notebook that trains again has left its last error behind.
        has_moved_on = self._info.state == Status.TRAINING and len(self._run.roster.states) == 1
        return SummaryPart(
            **vars(self._info),
            exported=isinstance(self.archive, Export),
            models=[model_totals(*named) for named in self._reports.models().items()],
            workers=len(self._run.roster.states),
            exception=None if has_moved_on else self._notices.exception,
            warnings=[*self._notices.faults.values(), *self.damage()],
        )
