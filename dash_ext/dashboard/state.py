"""The queries that views ask. The server, the widgets and the exported page all use these."""

import threading
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import cast

from dash_ext.aggregates.curves import lead_worker_first
from dash_ext.aggregates.frames import Part
from dash_ext.dashboard.followed_tables import FollowedTables
from dash_ext.dashboard.layers.history import HealthPart
from dash_ext.dashboard.layers.origins import origins
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaPart, MediaQuery
from dash_ext.dashboard.models import models_part
from dash_ext.dashboard.parts import EnvironmentPart, FindingsPart, Parts, plain
from dash_ext.dashboard.sent_curves import SentCurves
from dash_ext.dashboard.summary import SummaryPart, model_totals
from dash_ext.dashboard.workers import across_part, workers_part
from dash_ext.findings import find
from dash_ext.findings.coverage import coverage
from dash_ext.findings.finding import Finding
from dash_ext.records.evidence.non_finite import NonFiniteOrigin
from dash_ext.records.layers import BUDGET, COST
from dash_ext.records.status import Status
from dash_ext.store.exports.exported import Export
from dash_ext.store.index.catalog import signature
from dash_ext.store.read.archive import Archive
from dash_ext.store.read.workers import WorkerState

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
    """Follows one recording."""

    def __init__(self, archive: Archive, *, every_curve: bool = False) -> None:
        self.archive = archive
        self._signature = signature(archive.path)
        self._lock = threading.Lock()
        self._id = uuid.uuid4().hex[:8]
        self._tables = tables = FollowedTables(archive, every_curve=every_curve)
        self.media, self._run = tables.media, tables.run
        self._sent = SentCurves()
        # The findings as of one look at the files, which two parts share.
        self._found: list[Finding] | None = None
        self._part_faults: dict[str, str] = {}
        run, reports, resources = tables.run, tables.reports, tables.resources
        self._makers: dict[str, Callable[[], object]] = {
            "summary": self._summary,
            "metrics": lambda: tables.metrics.curves.part(),
            "timeline": lambda: tables.timeline.part(tables.metrics.curves.standing.longest()),
            "resources": lambda: {"series": lead_worker_first(resources.series())},
            "memory": tables.memory.part,
            "environment": lambda: EnvironmentPart(
                software=reports.software, hardware=reports.hardware, config=reports.config
            ),
            "models": lambda: models_part(reports),
            "weights": lambda: tables.weights.part(),
            "layers": lambda: tables.layers.part(origins(run.evidence(NonFiniteOrigin))),
            "health": lambda: HealthPart(
                verdicts=tables.layers.verdicts(self._find()),
                cost=resources.newest("cpu", COST),
                budget=resources.newest("cpu", BUDGET),
            ),
            "tensors": tables.tensors.part,
            "media": lambda: MediaPart(series=self.media.series(tables.resumes)),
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
            return not self._tables.is_outdated()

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
        tables, info, states = self._tables, self._run.info, self._run.roster.states
        # What a part depends on besides its rows.
        state: tuple[object, ...] = ()
        if name == "summary":
            state = (info.state, info.status, info.updated, len(self.damage()), len(states))
            state += (info.name, info.label, info.note, *info.tags)
        elif name in ("metrics", "across"):
            state = (
                tables.split_by,
                tables.metrics.compares,
                tables.ranks.rows * (name == "across"),
            )
        elif name in ("weights", "media"):
            state = (tables.split_by,)
        elif name == "layers":
            state = (tables.split_by, *(one.time for one in self._run.evidence(NonFiniteOrigin)))
        elif name in ("findings", "health", "workers") and len(states) > 1:
            state = (sum(hash((one.status, one.updated, _suspicion(one))) for one in states),)
        elif name in ("findings", "health", "workers"):
            state = (info.status, info.state, info.step, *map(_suspicion, states))
        return f"{self._id}-{sum(tables.rows[table] for table in PARTS[name])}-{hash(state):x}"

    def continuations(self, have: Mapping[str, str]) -> dict[str, Part]:
        """`changes`, without the beginnings of arrays that the revisions in `have` hold."""
        changed = self.changes(have, have).items()
        return {name: self._sent.shortened(name, part, have[name]) for name, part in changed}

    def findings(self) -> list[Finding]:
        return self.read("findings")["findings"]["findings"]

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        with self._lock:
            self._tables.read("media")
        return self.media.answer(query)

    def _find(self) -> list[Finding]:
        if self._found is None:
            self._found = find(self._run)
        return self._found

    def _catch_up(self, names: list[str]) -> None:
        found, self._found = self._found, None
        if not self._tables.catch_up(table for name in names for table in PARTS[name]):
            self._found = found

    def damage(self) -> list[str]:
        faults = [*self._run.rule_faults, *self._part_faults.values()]
        return list(dict.fromkeys([*self._tables.damage(), *faults]))

    def _summary(self) -> SummaryPart:
        # A notebook that trains again has left its last error behind.
        has_moved_on = self._run.info.state == Status.TRAINING and len(self._run.roster.states) == 1
        return SummaryPart(
            **vars(self._run.info),
            exported=isinstance(self.archive, Export),
            models=[model_totals(*named) for named in self._tables.reports.models().items()],
            workers=len(self._run.roster.states),
            exception=None if has_moved_on else self._tables.notices.exception,
            warnings=[*self._tables.notices.faults.values(), *self.damage()],
        )
