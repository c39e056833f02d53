"""What a session records of each optimizer step."""

import functools
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

from dash_ext.capture import settings
from dash_ext.capture.collectors.arrivals import Arrivals
from dash_ext.capture.collectors.budget import Schedule
from dash_ext.capture.collectors.layer_health import NORM_PART, SAMPLE_PART, LayerHealthCollector
from dash_ext.capture.collectors.memory.watch import MemoryWatch
from dash_ext.capture.collectors.models import WatchedModels
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.writing.fast_step_queue import FastStepQueue
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer
from dash_ext.frameworks.training import (
    BadLoss,
    CopiedModel,
    ModelCopy,
    Number,
    Step,
    Trainee,
    learner,
)
from dash_ext.records import automatic
from dash_ext.records.evidence.training import (
    DataLoaderUse,
    EnvironmentUse,
    OptimizerChange,
    ParametersWithoutOptimizer,
    StepsWithoutGradients,
)

# Meta-learning makes a model and an optimizer at every step. Past this many, they go unreported.
_MAX_REPORTED = 64
_UNREPORTED = "others"
_IDLE_STEPS, _MOST_NAMED = 10, 20
# Seconds for which the fast path stays open. A step off it costs several times as much.
_LEAST_FAST_PATH, _LONGEST_FAST_PATH = 0.8, 1.0
# A larger budget than this shortens the least in proportion.
_USUAL_BUDGET = 0.01
# A rank's own time is known only off the fast path. So many steps stay off it, for a short job.
_TIMED_STEPS = 32
# Whether a loop has a data loader is told once so many more of its steps say so than not.
_LOADER_VOTES = 3
# Rules speak of what three sampled steps agree on. An accelerator's first samples cost far more
# than the early allowance, since it loads each kernel at its first use, so these are owed to it.
_SURE_SAMPLES = 3


@dataclass
class _TraineeState:
    """A trainee's part in this session."""

    # Follows the names of its metrics: nothing for the first, and else a slash and its name.
    suffix: str
    model_names: list[str]
    # Its backward passes are also another optimizer's, on the same model.
    second: bool
    sampling: Schedule
    norms: Schedule
    steps: int = 0
    # Steps in a row without any gradient.
    idle: int = 0
    skipped: Number = 0.0
    rate_names: list[str] = field(default_factory=list)


@dataclass
class _Known:
    value: Number

    def ready(self) -> bool:
        return True

    def collect(self) -> Number:
        return self.value


class TrainingCollector:
    def __init__(
        self,
        writer: Writer,
        memory: MemoryWatch,
        log: Callable[[dict[str, Any]], None],
        metrics: MetricQueue,
        clock: StepClock,
        models: WatchedModels,
        health: LayerHealthCollector,
        arrivals: Arrivals,
    ) -> None:
        self.members: weakref.WeakKeyDictionary[Trainee, _TraineeState] = (
            weakref.WeakKeyDictionary()
        )
        self._memory = memory
        self._log = log
        self._metrics = metrics
        self._clock = clock
        self._models = models
        self._health = health
        self._arrivals = arrivals
        self._writer = writer
        self._fast_path: tuple[FastStepQueue, _TraineeState] | None = None
        self._orphans: dict[str, list[str]] = {}
        self._last_loss: Number = None
        self._joined = 0
        self._loader_votes, self._had_loader, self._told_of_loader = 0, False, False
        self._first_model: str | None = None
        self._first_copy: ModelCopy | None = None
        # The copies of a model that learns from them are one member, one after the other.
        self._copies: weakref.WeakKeyDictionary[CopiedModel, _TraineeState] = (
            weakref.WeakKeyDictionary()
        )
        # By each model's key, what its first optimizer's metrics end in.
        self._suffixes: weakref.WeakKeyDictionary[Hashable, str] = weakref.WeakKeyDictionary()
        # Of the steps of other optimizers since the leader's last.
        self._seconds: dict[str, Any] = {}

    @property
    def takes_newcomers(self) -> bool:
        return self._joined < _MAX_REPORTED

    def stepped(self, trainee: Trainee, step: Step) -> FastStepQueue | None:
        if self._fast_path is not None:
            self._fast_path[1].steps += self._fast_path[0].taken
            self._memory.countdown -= self._fast_path[0].taken
            self._fast_path = None
        member, begun = self.members.get(trainee), self._clock.completed
        leads = self._clock.stepped(trainee, is_new=member is None)
        health, current = self._health, settings.current()
        costs = (cost.host for cost in (step.sample_cost, step.norm_cost) if cost)
        health.budget.tick((step.seconds[0] or 0.0) + sum(costs))
        if member is None:
            member = self._join(trainee, leads, step.shares_backward)
            self._suffixes.setdefault(trainee.key, member.suffix)
        if step.has_environment and self.takes_newcomers:
            self._writer.event(EnvironmentUse(type(trainee.optimizer()).__name__))
        member.steps += 1
        self._expect_late_parts(member, step, begun)
        values = self._values(member, step, leads) if current.automatic else {}
        values = self._without_late(values)
        if self._arrivals and not self._metrics.holds:
            self._arrivals.receive(wait=False)
        self._note_untrained(trainee, member, step)
        self._note_loader(step, leads)
        sampling, norms = (part / len(self.members) for part in (SAMPLE_PART, NORM_PART))
        has_room = bool(member.model_names) and health.has_room
        samples = has_room and member.sampling.is_due(member.steps, sampling)
        if samples:
            trainee.sample_next(current.scratch_bytes)
        trainee.wants_norm = current.automatic and member.norms.is_due(0, norms)
        self._log(values)

        values.pop(automatic.GRADIENT_NORM + member.suffix, None)
        values.pop(automatic.OWN_TIME, None)
        values.pop(accuracy := automatic.ACCURACY + member.suffix, None)
        if step.own_seconds is not None and member.steps < _TIMED_STEPS:
            return None
        plain = step.loss_scale is None and automatic.LOSS + member.suffix in values
        if samples or trainee.wants_norm or not (plain and self._clock.is_alone(trainee)):
            return None
        due = min(member.sampling.seconds_left(sampling), member.norms.seconds_left(norms))
        least = _LEAST_FAST_PATH * _USUAL_BUDGET / max(current.layer_budget, _USUAL_BUDGET)
        seconds = 0.0 if self._arrivals else min(max(due, least), _LONGEST_FAST_PATH)
        # The step before a sampled one has to come this way, to ask for it.
        steps = min(member.sampling.steps_left(member.steps), self._memory.countdown) - 1
        # The fast path has no brake of its own.
        calls = self._metrics.calls
        if not seconds or steps < 1 or len(calls.fields) >= calls.most_fields:
            return None
        fast_path = FastStepQueue(
            list(values), accuracy, self._metrics, self._clock, self._writer, seconds, steps
        )
        self._fast_path = fast_path, member
        return fast_path

    def _expect_late_parts(self, member: _TraineeState, step: Step, begun: int) -> None:
        """`begun` is how many steps had been taken when its backward pass ran."""
        if member.steps == 1 and step.on_accelerator and self._health.budget.is_open:
            member.sampling.owed = _SURE_SAMPLES
        if step.samples is not None and member.model_names:
            self._health.charge(member.sampling, step.sample_cost)
            at = self._metrics.default_step
            self._health.expect(step.samples, member.model_names, at, member.sampling)
        self._health.charge(member.norms, step.norm_cost)
        if step.bad_losses is not None:
            broke = functools.partial(self.broke, likely=next(iter(member.model_names), None))
            self._arrivals.expect("bad losses", step.bad_losses, begun, broke)

    def _without_late(self, values: dict[str, Any]) -> dict[str, Any]:
        """Those are recorded when they arrive, and so is any value that would overtake one."""
        now = {}
        for name, value in values.items():
            is_late = hasattr(value, "collect")
            if is_late or self._arrivals.counts.get(name):
                record = functools.partial(self._record_late, name)
                late = value if is_late else _Known(value)
                self._arrivals.expect(name, late, self._metrics.default_step, record)
            else:
                now[name] = value
        return now

    def has_trained(self, key: Hashable) -> bool:
        return key in self._suffixes

    def suffix_of(self, key: Hashable) -> str | None:
        """What the names of a model's metrics end in. None if it was trained in another session."""
        return None if key is None else self._suffixes.get(key)

    def _record_late(self, name: str, value: Number, step: int) -> None:
        self._metrics.add_at([(name, value)], step)

    def broke(self, losses: list[BadLoss], step: int, likely: str | None = None) -> None:
        """`likely` names the model if that has been freed."""
        cell, count = self._models.cell
        for model, value, origin in losses:
            name = likely
            if model is not None:
                name = self._models.watch(Watch.checked(model), hurried=True)
            known = replace(origin, model=name, loss=str(value), at=step)
            self._writer.event(replace(known, cell=cell, execution_count=count))

    def _note_loader(self, step: Step, leads: bool) -> None:
        """A loop without a loader may still have one for its validation."""
        self._had_loader |= step.had_loader
        if not leads:
            return
        votes = self._loader_votes + (1 if self._had_loader else -1)
        self._loader_votes, self._had_loader = max(0, min(votes, _LOADER_VOTES)), False
        if self._loader_votes == (0 if self._told_of_loader else _LOADER_VOTES):
            self._told_of_loader = not self._told_of_loader
            self._writer.event(DataLoaderUse(self._told_of_loader))

    def _note_untrained(self, trainee: Trainee, member: _TraineeState, step: Step) -> None:
        before, member.idle = member.idle, member.idle + 1 if step.idle else 0
        if (member.idle >= _IDLE_STEPS) != (before >= _IDLE_STEPS):
            since = self._metrics.default_step - before if member.idle else None
            kind = type(trainee.optimizer()).__name__
            self._writer.event(StepsWithoutGradients(kind, since))
        # Another optimizer may be unknown until it has stepped.
        if step.orphans is not None and member.steps > 1:
            for model, names in zip(member.model_names, step.orphans, strict=False):
                if names != self._orphans.get(model, []):
                    self._orphans[model] = names
                    first = names[:_MOST_NAMED]
                    self._writer.event(ParametersWithoutOptimizer(model, first, len(names)))

    def _values(self, member: _TraineeState, step: Step, leads: bool) -> dict[str, Any]:
        values, suffix = {}, member.suffix
        repeats = step.shares_backward and (member.second or step.loss is self._last_loss)
        self._last_loss = step.loss
        if step.loss is not None and not repeats:
            values[automatic.LOSS + suffix] = step.loss
            if step.accuracy is not None:
                values[automatic.ACCURACY + suffix] = step.accuracy
        if len(step.rates) != len(member.rate_names):
            member.rate_names = automatic.rate_names(suffix, len(step.rates))
        for name, rate in zip(member.rate_names, step.rates, strict=True):
            if rate is not None:
                values[name] = rate
        if step.gradient_norm is not None:
            values[automatic.GRADIENT_NORM + suffix] = step.gradient_norm
        if step.loss_scale is not None:
            member.skipped = member.skipped + (step.skipped > 0) * 1.0
            values[automatic.LOSS_SCALE + suffix] = step.loss_scale
            values[automatic.SKIPPED_STEPS + suffix] = member.skipped
        for name, seconds in zip(automatic.STEP_TIMES, step.seconds, strict=True):
            if seconds is not None:
                self._seconds[name] = self._seconds.get(name, 0.0) + seconds
        if (own := step.own_seconds) is not None:
            self._seconds[automatic.OWN_TIME] = self._seconds.get(automatic.OWN_TIME, 0.0) + own
        if leads:
            names = (*automatic.STEP_TIMES, automatic.OWN_TIME)
            values |= {n: self._seconds.pop(n) for n in names if n in self._seconds}
        return values

    def suffix_of_copies(self, source: CopiedModel) -> str:
        came_first = self._first_copy is not None and self._first_copy.source is source
        return "" if came_first or not self._joined else automatic.COPIES

    def _join(self, trainee: Trainee, leads: bool, shares_loss: bool) -> _TraineeState:
        if not self._joined:
            self._first_copy = trainee.copy
        if (source := learner(trainee.copy)) is None:
            return self._add_member(trainee, leads, shares_loss)
        if source in self._copies:
            self._joined += 1
            self.members[trainee] = self._copies[source]
        else:
            suffix = self.suffix_of_copies(source)
            self._copies[source] = self._add_member(trainee, leads, shares_loss)
            self._copies[source].suffix = suffix
        return self._copies[source]

    def _add_member(self, trainee: Trainee, leads: bool, shares_loss: bool) -> _TraineeState:
        optimizer, names = trainee.optimizer(), []
        for model in trainee.models() if self.takes_newcomers else ():
            names.append(self._models.watch(Watch.checked(model, trainee.optimizers), hurried=True))
        self._joined += 1
        others = [(t, member) for t, member in self.members.items() if t.optimizer() is not None]
        replaced = [member for other, member in others if leads and trainee.follows(other)]
        second = not replaced and any(other.key is trainee.key for other, _ in others)
        name = type(optimizer).__name__ if second else names[0] if names else _UNREPORTED
        self._first_model = self._first_model or name
        if name != self._first_model and names and not (replaced or (second and shares_loss)):
            name = trainee.variable_name(of_part=second) or name
            name = f"{name}#2" if name == self._first_model else name
        suffix = "" if name == self._first_model else f"/{name}"
        if replaced:
            suffix = replaced[0].suffix
        elif not leads and (taken := sum(m.suffix.partition("#")[0] == suffix for _, m in others)):
            suffix = f"/{name}#{taken + 1}"
        if leads and not suffix and self._joined > 1:
            self._writer.event(OptimizerChange(type(optimizer).__name__))
        member = _TraineeState(
            suffix, names, second, self._health.sample_schedule(), self._health.norm_schedule()
        )
        self.members[trainee] = member
        return member
