"""All that a session gathers beside its logged values, and when each part is brought up to date."""

import time
from collections.abc import Callable
from typing import Any

from dash_ext.capture.collectors.arrivals import Arrivals
from dash_ext.capture.collectors.checkpoints import CheckpointCollector
from dash_ext.capture.collectors.checks import ChecksCollector
from dash_ext.capture.collectors.evaluations import EvaluationCollector
from dash_ext.capture.collectors.layer_health import LayerHealthCollector
from dash_ext.capture.collectors.memory.watch import MemoryWatch
from dash_ext.capture.collectors.models import WatchedModels
from dash_ext.capture.collectors.reported_layers import ReportedModels
from dash_ext.capture.collectors.sampler import Sampler
from dash_ext.capture.collectors.stalls import StallWatch
from dash_ext.capture.collectors.training import TrainingCollector
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.faults import Faults
from dash_ext.capture.writing.media_queue import MediaQueue
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer
from dash_ext.probes.launch import leads_a_group

# Models and framework settings can only be read safely on the user's thread, so `log` does it:
# at most this often, and in at most this share of the time.
_UPKEEP_SECONDS, _UPKEEP_SHARE = 2.0, 0.002
# All ranks wait while any one is held up, so up to this many share the time that one process has.
_MOST_SHARING = 64


class SessionCollectors:
    def __init__(
        self,
        writer: Writer,
        metrics: MetricQueue,
        clock: StepClock,
        faults: Faults,
        log: Callable[[dict[str, Any]], None],
        sampler: Sampler | None,
        *,
        rank: int | None,
        world: int,
    ) -> None:
        """A forked child has no `sampler`, since its parent reads the machine."""
        self._writer, self._metrics, self._faults, self._sampler = writer, metrics, faults, sampler
        self._ranks = min(world, _MOST_SHARING)
        self._stalls: StallWatch | None = None
        self.next_upkeep = 0.0
        self.models = WatchedModels(writer)
        self.arrivals = Arrivals(faults)
        self.media = MediaQueue(writer, faults, has_thread=sampler is not None)
        writer.before_flush = self.media.flush
        self.evaluations = EvaluationCollector(metrics, self.media, self.arrivals)
        self.checkpoints = CheckpointCollector(writer, clock)
        self.health = LayerHealthCollector(writer, self.arrivals, has_budget=not rank)
        self.checks = ChecksCollector(writer, self.arrivals, faults, leads=not rank)
        self.memory = MemoryWatch(writer, metrics, faults, self._ranks)
        self.reported = ReportedModels(self.health, self.models, metrics)
        self.training = TrainingCollector(
            writer, self.memory, log, metrics, clock, self.models, self.health, self.arrivals
        )

    def watch_for_stalls(self) -> None:
        self._stalls = StallWatch(self._writer, self._metrics)
        self._writer.on_beat.append(self._stalls.look)

    def watch(self, call: Watch, *, hurried: bool) -> None:
        with self._faults.guard("reporting a model"):
            if call.is_followed:
                self.models.watch(call, hurried=hurried)
            else:
                self.reported.watch(call)

    def upkeep(self, *, is_training: bool) -> None:
        """Within a call of the user's, once `next_upkeep` has come."""
        # Lightning's first process becomes rank 0 of a job whose other ranks come to its session.
        if self._stalls is None and leads_a_group():
            self.watch_for_stalls()
        start, first = time.monotonic(), not self.next_upkeep
        self.next_upkeep = start + _UPKEEP_SECONDS
        self.renew_reports(previews=False)
        self.next_upkeep += (time.monotonic() - start) / _UPKEEP_SHARE * self._ranks
        if is_training and not first:
            self.memory.during_training()

    def renew_reports(self, *, previews: bool) -> None:
        if self._sampler is not None:
            self._sampler.describe_frameworks()
        with self._faults.guard("reporting a model"):
            self.models.renew(previews=previews)
        self.health.report_cost()

    def finish_sampled_steps(self) -> None:
        with self._faults.guard("collecting layer health"):
            self.reported.finish()
        self.arrivals.receive(wait=True)
        self.evaluations.finish()
        self.media.flush()
        with self._faults.guard("noting a checkpoint"):
            self.checkpoints.finish()
