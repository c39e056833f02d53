"""The ranks of a large job that are known from their heartbeats, and whose rows are not read."""

import base64
import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from dash_ext.records.columns import Array
from dash_ext.records.events import Event, Resume, checked
from dash_ext.store.files.layout import Worker
from dash_ext.store.files.liveness import read_heartbeat
from dash_ext.store.ranks.rank_summary import MetricLayout, layouts
from dash_ext.store.ranks.reported import Reported
from dash_ext.store.ranks.worker_curves import WorkerBins, WorkerCurves, WorkerProgress
from dash_ext.store.ranks.worker_selection import WorkerSelection
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.workers import WorkerState, tells_all
from dash_ext.store.summaries.encoding import MALFORMED
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch, followed_by

_KEPT_LAYOUTS = 4096
_Summary = dict[str, Any]


class _AttemptMetrics(NamedTuple):
    attempt: int
    # The same object for all ranks that have the same.
    layout: list[MetricLayout]
    # For each metric its bins' sums and its least, greatest and latest value, as float64.
    values: bytes
    broken: dict[str, NonFiniteStretch]
    span: WorkerProgress | None


class SummarisedRanks:
    """Call `heed`, read the rows of the other workers, and `turn_to_rows` before `added_to`."""

    def __init__(self, session: Path, selection: WorkerSelection, resumes: Resumes) -> None:
        self._session, self._selection, self._resumes = session, selection, resumes
        # By worker, what stands for its reports, and for each of its attempts' metrics.
        self.reports: dict[str, _Summary] = {}
        self._metrics: dict[str, list[_AttemptMetrics]] = {}
        self._unread: dict[str, dict[str, Any]] = {
            "events": {},
            "reports": self.reports,
            "metrics": self._metrics,
        }
        selection.unread.update(self._unread)
        # How many metric rows they stand for.
        self.rows = 0
        self._earlier: dict[str, list[_Summary]] = {}
        self._seen: dict[str, tuple[object, ...]] = {}
        self._fingerprints: set[object] = set()
        self._layouts: LRUCache[object, list[MetricLayout]] = LRUCache(_KEPT_LAYOUTS)

    def heed(self, states: Sequence[WorkerState]) -> None:
        takers = self._take_events, self._take_reports, self._take_metrics
        for state in states:
            worker = state.worker_id
            seen = state.attempt, state.rows, bool(state.summary)
            if state.world and self._seen.get(worker) != seen:
                self._seen[worker] = seen
                summaries = [*self._earlier_summaries(state), state.summary]
                for (table, unread), take in zip(self._unread.items(), takers, strict=True):
                    if worker not in self._selection.read[table]:
                        try:
                            unread[worker] = take(worker, summaries)
                        except (*MALFORMED, AttributeError):
                            unread[worker] = None
                        if unread[worker] is None or self._selection.is_detailed(worker):
                            self._read_rows(table, worker)
        self.rows = sum(s.rows.get("metrics", 0) for s in states if s.worker_id in self._metrics)

    def _earlier_summaries(self, state: WorkerState) -> list[_Summary]:
        if not state.attempt:
            return []
        known = self._earlier.setdefault(state.worker_id, [])
        for attempt in range(len(known), state.attempt):
            worker = Worker(self._session, state.worker_id, attempt)
            beat = read_heartbeat(worker.folder)
            known.append(beat.summary if beat and tells_all(worker, beat) else {})
        return known

    def _read_rows(self, table: str, worker: str) -> None:
        self._selection.read[table].add(worker)
        self._unread[table].pop(worker, None)

    def _is_like_another(self, fingerprint: object) -> bool:
        """The first rank that differs from all before it is read."""
        is_known = fingerprint in self._fingerprints
        self._fingerprints.add(fingerprint)
        return is_known

    def _take_events(self, worker: str, summaries: list[_Summary]) -> int | None:
        """How many resumes it has had."""
        told = [one["events"] for one in summaries]
        resumes = [(n, details) for n, one in enumerate(told) for details in one["resumes"]]
        if not self._is_like_another((len(resumes), *(one["likeness"] for one in told))):
            return None
        for attempt, details in resumes[self._unread["events"].get(worker, 0) :]:
            self._resumes.add(Event(worker, attempt, 0, None, "", checked(details, Resume)))
        return len(resumes)

    def _take_reports(self, worker: str, summaries: list[_Summary]) -> _Summary | None:
        described: _Summary = summaries[-1]["reports"]
        Reported().take(described, {})
        fingerprint = described["facts"], described["has"], *described["models"]
        return described if self._is_like_another(fingerprint) else None

    def _take_metrics(self, worker: str, summaries: list[_Summary]) -> list[_AttemptMetrics]:
        known = self._metrics.get(worker, [])[:-1]
        rest = range(len(known), len(summaries))
        return known + [self._decoded(attempt, summaries[attempt]["metrics"]) for attempt in rest]

    def _decoded(self, attempt: int, fields: dict[str, Any]) -> _AttemptMetrics:
        size, text = fields["layout"]
        if (layout := self._layouts.get(text)) is None:
            layout = self._layouts[text] = layouts((size, text))
        values = base64.b64decode(fields["values"])
        if len(values) != 8 * sum(len(one.counts) + 3 for one in layout):
            raise ValueError("the values do not fit the layout")
        broken = {name: NonFiniteStretch.of(one) for name, one in fields["broken"].items()}
        span = fields["span"] and WorkerProgress(
            attempt, *((int(a), int(b)) for a, b in fields["span"])
        )
        return _AttemptMetrics(attempt, layout, values, broken, span)

    def turn_to_rows(self, *, every: bool = False) -> bool:
        """Whether more ranks have to be read: for a metric that few have, or for a resume."""
        needed, common = [], set()
        for worker, attempts in self._metrics.items():
            for one in attempts:
                kind = id(one.layout), self._resumes.cut(worker, one.attempt, "")
                names = [] if kind in common else self._begun_before_resumes(worker, one)
                is_rare = self._selection.with_curves(worker, names)
                if every or is_rare or not self._is_cut_cleanly(worker, one):
                    needed.append(worker)
                else:
                    common.add(kind)
        for worker in needed:
            self._read_rows("metrics", worker)
        return bool(needed)

    def _begun_before_resumes(self, worker: str, one: _AttemptMetrics) -> list[str]:
        cuts = (self._resumes.cut(worker, one.attempt, metric.name) for metric in one.layout)
        pairs = zip(one.layout, cuts, strict=True)
        return [own.name for own, cut in pairs if cut is None or own.first << own.shift < cut]

    def _is_cut_cleanly(self, worker: str, one: _AttemptMetrics) -> bool:
        return not self._resumes.steps or (
            self._resumes.cut(worker, one.attempt, "") is not None
            and not any(
                broken.first_step
                < (self._resumes.cut(worker, one.attempt, name) or 0)
                <= broken.until
                for name, broken in one.broken.items()
            )
        )

    def added_to(self, read: WorkerCurves) -> WorkerCurves:
        if not self._metrics:
            return read
        curves = copy.deepcopy(read)
        alike: dict[tuple[Any, ...], list[tuple[int, _AttemptMetrics]]] = defaultdict(list)
        for worker, attempts in self._metrics.items():
            for one, cuts in zip(attempts, self._cuts(worker, attempts), strict=True):
                if one.span:
                    number = curves.numbers.setdefault(worker, len(curves.numbers))
                    alike[one.attempt, id(one.layout), cuts].append((number, one))
                    curves.spans[worker] = one.span
        for (*_, cuts), ranks in sorted(alike.items(), key=lambda item: item[0][0]):
            _add_alike(curves, ranks, cuts)
        return curves

    def extremes(self) -> Iterator[tuple[str, float, float]]:
        """A metric's least and greatest value in some of the ranks, abandoned or not."""
        alike = defaultdict(list)
        for one in itertools.chain(*self._metrics.values()):
            alike[id(one.layout)].append(one)
        for ranks in (ranks for ranks in alike.values() if ranks[0].layout):
            for metric, own in _by_metric(ranks):
                yield metric.name, np.fmin.reduce(own[:, -3]), np.fmax.reduce(own[:, -2])

    def _cuts(self, worker: str, attempts: list[_AttemptMetrics]) -> list[tuple[float, ...]]:
        """A metric whose latest value is abandoned is left out until it has been logged again."""
        if not self._resumes.steps:
            return [(np.inf,) * len(one.layout) for one in attempts]
        found: list[tuple[float, ...]] = []
        standing: set[str] = set()
        for one in reversed(attempts):
            cuts = {m.name: self._resumes.cut(worker, one.attempt, m.name) or 0 for m in one.layout}
            standing.update(m.name for m in one.layout if m.latest_step < cuts[m.name])
            found.insert(0, tuple(cut if n in standing else -np.inf for n, cut in cuts.items()))
        return found


def _by_metric(ranks: list[_AttemptMetrics]) -> Iterator[tuple[MetricLayout, Array]]:
    """The values of ranks that have one layout, with a row for each."""
    values = np.frombuffer(b"".join(one.values for one in ranks), "<f8").reshape(len(ranks), -1)
    ends = np.cumsum([len(one.counts) + 3 for one in ranks[0].layout])
    return zip(ranks[0].layout, np.split(values, ends[:-1], axis=1), strict=True)


def _add_alike(
    curves: WorkerCurves, ranks: list[tuple[int, _AttemptMetrics]], cuts: Sequence[float]
) -> None:
    """A bin that a resume has cut through is left out."""
    numbers = np.array([number for number, _ in ranks])
    broken = [(number, one.broken) for number, one in ranks if one.broken]
    for (metric, own), cut in zip(_by_metric([one for _, one in ranks]), cuts, strict=True):
        kept = int(np.clip(cut / 2**metric.shift - metric.first, 0, len(metric.counts)))
        kept = len(metric.counts) if metric.latest_step < cut else kept
        if kept and (grid := curves.grid_to_fill(metric.name)):
            totals = metric.counts[:kept], metric.steps[:kept], own[:, :kept]
            grid.take_bins(numbers, metric.shift, metric.first, totals, len(curves.numbers))
            for number, each in broken:
                _note_break(grid, number, each.get(metric.name), cut)
            if metric.latest_step < cut:
                grid.latest[numbers], grid.latest_steps[numbers] = own[:, -1], metric.latest_step


def _note_break(grid: WorkerBins, number: int, broken: NonFiniteStretch | None, cut: float) -> None:
    if broken and broken.until < cut:
        grid.breaks[number] = followed_by(grid.breaks.get(number), 0, broken, 0) or broken
