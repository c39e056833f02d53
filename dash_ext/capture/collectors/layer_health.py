"""Writing a session's layer health, and what it cost."""

import time

from dash_ext.capture import settings
from dash_ext.capture.collectors.arrivals import Arrivals
from dash_ext.capture.collectors.budget import Budget, EarlyAllowance, Schedule
from dash_ext.capture.writing.readings import readings_batch
from dash_ext.capture.writing.writer import Writer
from dash_ext.frameworks.training import Late, LateCost, LayerSample
from dash_ext.inspection import layers
from dash_ext.records import columns, tables
from dash_ext.records.layers import BUDGET, COST
from dash_ext.records.reports import Reading
from dash_ext.store.files.liveness import now

_SAMPLE_ALLOWANCE, _NORM_ALLOWANCE = 0.14, 0.004
# How sampled steps and gradient norms share the budget. The rest is for what else holds up the
# loop: renewing the models' reports, and looking at what holds memory.
SAMPLE_PART, NORM_PART = 0.6, 0.15
# So many sampled steps may be on their way from an accelerator at once.
_MOST_ARRIVING, _SAMPLES = 4, "samples"
_OUTDATED = 1.25


class LayerHealthCollector:
    def __init__(self, writer: Writer, arrivals: Arrivals, *, has_budget: bool) -> None:
        self.budget = Budget(is_open=has_budget)
        self._arrivals = arrivals
        self._writer = writer
        self._allowances = EarlyAllowance(_SAMPLE_ALLOWANCE), EarlyAllowance(_NORM_ALLOWANCE)
        self._reported = 0.0, 0.0
        writer.on_beat.append(self._report_cost_if_outdated)

    def sample_schedule(self) -> Schedule:
        return Schedule(self.budget, self._allowances[0], thinned=True)

    def norm_schedule(self) -> Schedule:
        return Schedule(self.budget, self._allowances[1], thinned=False)

    def write(self, samples: list[LayerSample], model_names: list[str], step: int | None) -> None:
        """Encoded here rather than by the writer, so that the caller's timing includes it."""
        when = {"time": now(), "step": step}
        rows = [row | when for row in layers.rows(samples, model_names)]
        if rows:
            self._writer.add_batch("layers", columns.build_batch(rows, tables.STORED["layers"]))

    @property
    def has_room(self) -> bool:
        return self._arrivals.counts[_SAMPLES] < _MOST_ARRIVING

    def expect(
        self,
        samples: Late[list[LayerSample] | None],
        names: list[str],
        step: int,
        schedule: Schedule,
    ) -> None:
        def record(arrived: list[LayerSample] | None, step: int) -> None:
            if arrived is None:
                schedule.repeat()
                return
            self.write(arrived, names, step)
            schedule.took_longer(time.perf_counter() - self._arrivals.collecting_since)

        self._arrivals.expect(_SAMPLES, samples, step, record)

    def charge(self, schedule: Schedule, cost: LateCost | None) -> None:
        """The host's seconds now, and any more that the device took once it tells."""
        if cost is not None:
            schedule.ran(host := cost.host)
            self._arrivals.expect(
                "cost", cost, 0, lambda total, _: schedule.took_longer(total - host)
            )

    def _report_cost_if_outdated(self) -> None:
        """The first steps' share is many times the run's, and a killed run has no last report."""
        if self.budget.elapsed > _OUTDATED * self._reported[1]:
            self.report_cost()

    def report_cost(self) -> None:
        spent, elapsed = self.budget.spent, self.budget.elapsed
        if spent and elapsed and (spent, elapsed) != self._reported:
            self._reported = spent, elapsed
            shares = {COST: min(1, spent / elapsed), BUDGET: settings.current().layer_budget}
            readings = [
                Reading("cpu", n, 100 * s, "percent", "dash_ext") for n, s in shares.items()
            ]
            self._writer.add_batch("resources", readings_batch(readings, now(), self._writer.step))
