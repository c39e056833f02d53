"""What the rules read: a bounded digest of a recording, kept up as rows arrive."""

import copy
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, TypeVar

from dash_ext.aggregates.curves import Curves
from dash_ext.aggregates.envelope import Points
from dash_ext.aggregates.frames import Part
from dash_ext.aggregates.reports import Reports
from dash_ext.aggregates.roster import Roster
from dash_ext.findings.facts.checkpoints import Checkpoints
from dash_ext.findings.facts.last_moments import LastMoments
from dash_ext.findings.facts.layer_samples import RoleSamples
from dash_ext.findings.facts.trends import Trends
from dash_ext.records.events import CellEnd, CellStart, Event
from dash_ext.records.evidence.checks import Silenced
from dash_ext.records.evidence.data import Fit
from dash_ext.records.evidence.non_finite import NonFiniteOrigin
from dash_ext.store.ranks.worker_curves import WorkerCurves
from dash_ext.store.read.archive import SessionInfo
from dash_ext.store.read.resumes import Resumes

# Of each kind of event, the first and the latest this many events are kept.
_KEPT_EVENTS = 64
# Under this share of a constant prediction's loss, a model is doing better than that.
_BETTER = 0.9
Details = TypeVar("Details")


class Run:
    def __init__(self, reports: Reports, resources: Curves, resumes: Resumes) -> None:
        # The session's name, status and step.
        self.info = SessionInfo("", "")
        # The software, the hardware and the models.
        self.reports = reports
        # Each worker's status and reports, and which are ranks.
        self.roster = Roster()
        # The lead worker's losses, rewards, rates, gradient norms and automatic metrics over time.
        self.trends = Trends()
        # Each metric of each worker, where there are several.
        self.across = WorkerCurves()
        # The layers' statistics at the first and the latest sampled steps.
        self.samples = RoleSamples()
        # The last seconds of the machine's readings.
        self.last_moments = LastMoments()
        self.checkpoints = Checkpoints(resumes)
        # The metrics as the charts have them, thinned.
        self.metrics = Curves(("name",))
        self.rule_faults: list[str] = []
        self._resources = resources
        self._resumes = resumes
        self._heard: dict[type, set[str]] = defaultdict(set)
        self._events: dict[type, tuple[list[Event[Any]], deque[Event[Any]]]] = {}

    @classmethod
    def of_events(cls, events: list[Event[object]]) -> "Run":
        """With no metrics and no layers, for what evidence shows by itself."""
        run = cls(Reports(), Curves(("device", "name")), Resumes())
        for event in events:
            run.add_event(event)
        return run

    def silenced(self) -> list[str]:
        return next((event.details.rules for event in reversed(self.events(Silenced))), [])

    def is_learning(self) -> bool:
        """Whether the loss has clearly fallen, or a reward risen. What looks odd then works.

        A loss that has only come down to that of a constant prediction shows no learning.
        """
        fit = next((event.details for event in reversed(self.evidence(Fit))), None)
        if fit is None or not fit.guess > 0 or self.trends.reward_has_risen():
            return self.trends.is_learning()
        return fit.loss < _BETTER * fit.guess and (
            self.trends.is_learning() or fit.loss < fit.guess / 2
        )

    def add_event(self, event: Event[object]) -> None:
        self.checkpoints.add(event)
        kind = type(event.details)
        first, latest = self._events.setdefault(kind, ([], deque(maxlen=_KEPT_EVENTS)))
        # Each worker's first is kept too: of many ranks, any may have been the origin.
        is_new = event.worker not in self._heard[kind]
        self._heard[kind].add(event.worker)
        (first if len(first) < _KEPT_EVENTS or is_new else latest).append(event)

    def events(self, kind: type[Details], worker: str | None = None) -> list[Event[Details]]:
        """In the order of their arrival. `kind` is a class from records/events.py."""
        first, latest = self._events.get(kind, ([], deque()))
        return [one for one in (*first, *latest) if worker in (None, one.worker)]

    def evidence(self, kind: type[Details], worker: str | None = None) -> list[Event[Details]]:
        """Of a class from records/evidence, without the steps that a resume has abandoned."""

        def stands(one: Event[Details]) -> bool:
            step = one.details.at if isinstance(one.details, NonFiniteOrigin) else one.step
            return not self._resumes.abandons(one.worker, one.attempt, one.time, step)

        return list(filter(stands, self.events(kind, worker)))

    def cell_of_step(self, worker: str, step: int) -> str | None:
        """The id of the cell that first reached this step."""
        starts = self.events(CellStart, worker)
        before = [n for n, start in enumerate(starts) if start.step is None or start.step < step]
        if not before:
            return None
        cell, *following = starts[before[-1] : before[-1] + 2]
        counts = [event.details.execution_count or 0 for event in (cell, *following)]
        # Of very many cells, those in the middle are not kept.
        return (cell.name or None) if counts[-1] - counts[0] <= 1 else None

    def last_training_cell(self, worker: str) -> Event[CellEnd] | None:
        """The end of the latest cell that trained."""
        ends = reversed(self.events(CellEnd, worker))
        return next((event for event in ends if event.details.trained), None)

    def further_workers(self) -> Iterator[tuple[str, "Run"]]:
        """The run as each worker has it whose metrics have the names of an earlier one's."""
        for worker, trends in self.trends.further.items():
            own = copy.copy(self)
            own.trends, own.samples = trends, RoleSamples()
            yield worker, own

    def curve(self, name: str) -> Points | None:
        """Of the worker that its trend is of."""
        return self.metrics.points(self.trends.workers.get(name), name)

    def last_reading(self, worker: str, device: str, *names: str) -> float | None:
        """Of the first of these names whose latest value is known."""
        curves = (one for name in names for one in self.readings(name))
        own = (one for one in curves if (one["worker"], one["device"]) == (worker, device))
        return next(filter(math.isfinite, (float(one["value"][-1]) for one in own)), None)

    def readings(self, name: str) -> list[Part]:
        """That reading's thinned curve for each worker and device, as the views get it."""
        return [one for one in self._resources.part()["series"] if one["name"] == name]
