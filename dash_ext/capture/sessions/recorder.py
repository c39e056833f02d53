"""One worker's side of a session: it takes the user's calls, and notes how cells and runs end.

Only `Lifecycle` makes and closes one.
"""

import os
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

from dash_ext import media
from dash_ext.capture.arguments import NO_STEP, check_name, check_step, flatten
from dash_ext.capture.collectors.memory.cells import CellMemory
from dash_ext.capture.collectors.sampler import Sampler
from dash_ext.capture.collectors.session_collectors import SessionCollectors
from dash_ext.capture.collectors.tensors import tensor_rows
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.faults import Faults
from dash_ext.capture.origin import SessionOrigin
from dash_ext.capture.sessions import termination
from dash_ext.capture.sessions.activity import TrainingTime
from dash_ext.capture.sessions.cell_steps import CellSteps
from dash_ext.capture.sessions.configuration import ACTIVITY, ConfigCollector
from dash_ext.capture.sessions.destinations import Destination, StartRequest
from dash_ext.capture.sessions.endings import Ending, ending_of
from dash_ext.capture.sessions.resumption import Resumption
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer
from dash_ext.inspection.previews import find_tensors
from dash_ext.records.events import CellEnd, CellStart, Raised, StatusChange, UserAlert
from dash_ext.records.status import Status
from dash_ext.store.files import annotations
from dash_ext.store.files.layout import FORK_PREFIX
from dash_ext.store.files.liveness import now, was_terminated
from dash_ext.store.read import workers

# A loop that logs checks this often whether the program has set a new handler of SIGTERM.
_SIGNAL_SECONDS = 0.05


class Recorder:
    def __init__(
        self, request: StartRequest, destination: Destination, faults: Faults, origin: SessionOrigin
    ) -> None:
        files, first_step, config = destination.files, destination.first_step, request.config
        self.request, self.destination = request, destination
        self.path = files.worker.session
        self.identity = files.identity
        self.faults = faults
        # Started by us rather than by the user.
        self.implicit = request.implicit
        # Until it has recorded a value, it can move to the session of a job that it joins.
        self.may_move = destination.may_move
        self.moved_to: Recorder | None = None
        # The user has asked for a PyTorch model to be followed.
        self.follows = False
        # Fresh models that were watched, and belong to the next session if they begin to step.
        self.deferred: list[weakref.ref[Any]] = []
        self.closed = False
        self.began, self.status = now(), Status.RUNNING
        # How often each text has been given to `alert`, by its hash.
        self.alerts: Counter[int] = Counter()
        self.has_recorded = False
        self.longest_cell_seconds = 0.0
        self.in_child = False
        self._cell_began = time.monotonic()
        self._other_calls = 0
        self._metrics = MetricQueue(faults, first_step)
        self.names_with_steps = self._metrics.names_with_steps
        earlier_seconds = 0.0 if destination.remote else workers.seconds_before(files.worker)
        self.training_time = TrainingTime(self._metrics.calls.logged, earlier_seconds)
        self.clock = StepClock(self._metrics)
        self._stored_digests: set[str] = set()
        self.cell_steps = CellSteps()
        self._steps_before_cell = first_step
        self.writer = Writer(files, self._metrics, faults, destination.world or 1)
        self._cell_memory = CellMemory()
        self._sampler = Sampler(self.writer, faults, origin, config)
        self._sampler.on_sample = self._cell_memory.sample
        self._connect_to_writer()
        self._config = ConfigCollector(
            config, destination, origin, self.writer, self._sampler, faults
        )
        self.writer.event(StatusChange(), Status.RUNNING)
        self.collectors.checks.note_silenced(is_resumed=bool(files.worker.attempt))
        if files.worker.attempt:
            self.resumption.begin_attempt(request, destination)

    def _connect_to_writer(self) -> None:
        writer, metrics, clock, faults = self.writer, self._metrics, self.clock, self.faults
        writer.activity = self.training_time.now
        sampler = None if self.in_child else self._sampler
        rank, world = self.destination.rank, self.destination.world or 1
        self.collectors = SessionCollectors(
            writer, metrics, clock, faults, self.log, sampler, rank=rank, world=world
        )
        self.resumption = Resumption(writer, metrics, clock, self.collectors.arrivals, faults)
        self._memory = self.collectors.memory
        self._next_check = 0.0

    def after_moves(self) -> "Recorder":
        """A session that has moved into its job's goes on with another recorder."""
        return self if self.moved_to is None else self.moved_to.after_moves()

    def start(self) -> None:
        if self.destination.rank is not None:
            self.collectors.watch_for_stalls()
        if not self.destination.remote:
            termination.note_in(self.writer.files.worker.folder)
            if self.request.tags:
                with self.faults.guard("tagging the session"):
                    annotations.change(self.path, {"add_tags": list(self.request.tags)})
        self.writer.start()
        self._sampler.start(self.destination.brief_seconds)

    def log(self, values: Mapping[str, Any], step: Any = None) -> None:
        if self.closed:
            raise self._closed_error()
        if not self._metrics.add_plain(values, step):
            self._log_any(values, step)
        self.may_move = False
        if self.writer.asleep:
            self.writer.wake()
        memory = self._memory
        memory.countdown -= 1
        if time.monotonic() >= self._next_check:
            self._periodic_check()
        elif memory.countdown <= 0:
            memory.during_training()
        calls = self._metrics.calls
        if len(calls.fields) >= calls.most_fields:
            self.writer.throttle()

    def _log_any(self, values: Mapping[str, Any], step: Any) -> None:
        """A wrong value raises before any is recorded."""
        given = None if step is None else check_step(step)
        numbers, others = [], []
        for name, value in flatten(values):
            if (found := None if type(value) is float else media.copied(name, value)) is None:
                numbers.append((name, value))
            elif found:
                others.append((check_name(name, "a metric"), found))
        names = self._metrics.add_at(numbers, self._metrics.own_step if given is None else given)
        if given is not None:
            self.names_with_steps.update(names, (name for name, _ in others))
        for name, found in others:
            number = self._step_of(("media", name)) if given is None else given
            self.collectors.media.add(name, found, number)
            self._metrics.saw_step(number)
            self._other_calls += 1

    def tensor(self, name: str, value: object, step: Any, full: bool) -> None:
        if self.closed:
            raise self._closed_error()
        if self.faults.happened("dropped rows", "deleted folder"):
            # After rows were lost, a digest no longer proves that its values are on disk.
            self._stored_digests.clear()
        given = None if step is None else check_step(step)
        check_name(name, "a tensor")
        found = find_tensors(value)
        # Only a call that has turned out to be right takes a step.
        number = self._step_of(name) if given is None else given
        rows, refusals = tensor_rows(name, found, number, self._stored_digests, full)
        if given is not None:
            self.names_with_steps.update(row["name"] for row in rows)
        self.may_move = False
        self._other_calls += 1
        for row in rows:
            self.writer.add("tensors", row)
            # Only now are its values sure to be stored: making a row can be interrupted.
            if "snapshot" in row:
                self._stored_digests.add(row["snapshot"].digest)
            self._metrics.saw_step(row["step"])
        if full:
            # Snapshots are large, so they are not left to pile up.
            self.writer.catch_up()
        self._upkeep_if_due()
        if refusals:
            raise ValueError(f"{refusals[0]}. Its preview was recorded.")

    def alert(self, text: str) -> None:
        if self.closed:
            raise self._closed_error()
        if self._metrics.calls:
            self.writer.catch_up()
        self.writer.event(UserAlert(text, self.alerts[hash(text)]))
        self.alerts[hash(text)] += 1
        self.has_recorded, self.may_move = True, False
        self.writer.catch_up()

    def _step_of(self, name: Hashable) -> int:
        if (step := self._metrics.own_step) != NO_STEP:
            return step
        if self._metrics.calls:
            # The queued calls get their steps when the writer takes them.
            self.writer.catch_up()
        return self._metrics.counter.count(threading.get_ident(), [name], 1)[0]

    def skips_watch(self, model: object, gradients: object, step: object) -> bool:
        """Whether this is one of a loop's calls at which nothing is due. If so, it is counted."""
        if step is not None:
            check_step(step)
        skips = not self.closed and self.collectors.reported.skips(model, gradients is not None)
        self.may_move &= not skips
        return skips

    def watch(self, call: Watch, *, hurried: bool = False) -> None:
        if self.closed:
            raise self._closed_error()
        self._other_calls += 1
        self.collectors.watch(call, hurried=hurried)
        self._upkeep_if_due()

    def watch_deferred(self) -> None:
        while self.deferred:
            if (model := self.deferred.pop(0)()) is not None:
                self.watch(Watch.checked(model), hurried=True)

    def add_config(self, config: str) -> None:
        """The session's own settings stay where both have a name."""
        self._config.add(config)

    def note_settings(self, values: Mapping[str, object]) -> None:
        """Settings that were seen, which give way to all others. A later call's value wins."""
        if not self.closed:
            with self.faults.guard(ACTIVITY):
                self._config.note(values)

    def suggest_name(self, text: str) -> None:
        """A library's name for the run, which counts if the user gave the session none."""
        if not self.closed:
            with self.faults.guard("naming the session"):
                self._config.suggest_name(text)
                self.identity = self.writer.files.identity

    @property
    def is_trained(self) -> bool:
        """Whether some model has been trained here, seen by us or told of by the user."""
        without_hooks = self.collectors.models.frameworks - {"torch"}
        return self.clock.has_steps or (self.has_steps and bool(without_hooks))

    @property
    def has_steps(self) -> bool:
        return bool(self._metrics.calls) or self.writer.step is not None

    @property
    def is_behind(self) -> bool:
        """Whether some logged values have yet to reach the writer."""
        return bool(self._metrics.calls)

    def progress(self) -> tuple[int, int]:
        """Changes whenever the user has recorded something."""
        return self._metrics.rows, self._other_calls

    @property
    def trained_only_in_earlier_cells(self) -> bool:
        return self.training_time.ending is not None and not self.training_time.has_logged

    @property
    def has_stepped_in_cell(self) -> bool:
        return self.clock.completed != self._steps_before_cell

    def begin_cell(self, cell_id: str | None, execution_count: int | None) -> None:
        self._steps_before_cell = self.clock.completed
        self.cell_steps.begin_cell()
        self.training_time.begin_cell()
        self._cell_began = time.monotonic()
        self.collectors.models.cell = (cell_id, execution_count)
        self.writer.event(CellStart(execution_count), cell_id or "")
        self._sampler.set_idle(False)
        self._memory.begin_cell()
        with self.faults.guard("reading a cell's memory"):
            self._cell_memory.begin()

    def end_cell(
        self, cell_id: str | None, execution_count: int | None, error: BaseException | None
    ) -> None:
        self.collectors.arrivals.receive(wait=True)
        ending = self._write_exception(self.ending_of(error))
        seconds = time.monotonic() - self._cell_began
        self.longest_cell_seconds = max(seconds, self.longest_cell_seconds)
        memory, trained = [], self.training_time.has_logged
        with self.faults.guard("reading a cell's memory"):
            memory = self._cell_memory.end()
        ended = CellEnd(execution_count, ending.status, trained, ending.exception, memory)
        self.writer.event(ended, cell_id or "")
        # Previews carry the step, so what the cell logged has to be counted first.
        self.writer.catch_up()
        firsts, highest = self._metrics.take_first_steps()
        # Where an optimizer steps, it is the model that tells one run from the next.
        self.cell_steps.end_cell({} if self.has_stepped_in_cell else firsts, highest)
        self.training_time.end_cell(ending)
        # So that views are told at once, and a restart from now on is known to have cost nothing.
        self.writer.catch_up()
        self.collectors.health.budget.pause()
        self.collectors.checks.read_if_doubtful()
        self._memory.conclude(error, cell_id, ending=False)
        self._write_pending()
        self.collectors.renew_reports(previews=True)
        self._sampler.set_idle(True)
        termination.renew()

    def call_raised(self, error: Exception, progress_before: tuple[int, int]) -> None:
        """A method of a Ray actor has raised. As with cells, the last to log sets the status."""
        ending = self._write_exception(self.ending_of(error))
        self._memory.note_exhaustion(error, None)
        self.writer.catch_up()
        if self.progress() != progress_before:
            self.training_time.end_call(ending)

    def flush(self) -> None:
        if not self.closed:
            self._write_pending()
            self.collectors.renew_reports(previews=False)
            if not self.in_child:
                self._memory.flush()
                self._sampler.report_now()
            self.writer.flush()

    def close(self, error: BaseException | None = None, by_exit: Ending | None = None) -> None:
        """A Ctrl-C in here skips the last reports, but still ends the session.

        `by_exit` stands for a SystemExit that is gone by now.
        """
        if self.closed:
            return
        ending = Ending()
        try:
            self._write_pending()
            self.closed = True
            if error is not None or by_exit is not None:
                ending = self._write_exception(by_exit or self.ending_of(error))
            elif not self.training_time.has_logged:
                ending = self.training_time.ending or ending
            if not self.in_child:
                ending = self._after_sigterm(ending)
                self.writer.catch_up()
                self.collectors.checks.read_if_doubtful()
                self._memory.conclude(error, self.collectors.models.cell[0], ending=True)
                self.collectors.renew_reports(previews=True)
        finally:
            self.closed, self.status = True, ending.status
            try:
                if not self.in_child:
                    self._sampler.stop()
                    self.writer.event(StatusChange(ending.exception), ending.status)
            finally:
                try:
                    self.writer.close(ending.status)
                finally:
                    self.collectors.media.close()
                    termination.stop_noting()

    def enter_child(self) -> None:
        """After a fork, which no thread survives.

        Most children never record, and get no folder. One that does becomes another worker, and
        writes at each call, since a child often ends without running exit handlers.
        """
        name = f"{FORK_PREFIX}{os.getpid()}-{uuid.uuid4().hex[:4]}"
        self.destination = Destination(
            self.writer.files.for_child(name), remote=self.destination.remote
        )
        self.in_child = self.may_move = True
        termination.stop_noting()
        self.faults = Faults()
        self._metrics.forget_parent()
        parents, self.training_time = self.resumption, TrainingTime(self._metrics.calls.logged, 0.0)
        self.writer = Writer(self.destination.files, self._metrics, self.faults)
        self._connect_to_writer()
        self._config.enter_child(self.writer)
        self.resumption.inherit(parents)
        self.deferred = []
        self._stored_digests.clear()

    def _periodic_check(self) -> None:
        termination.renew()
        self._config.logged()
        self._upkeep_if_due()
        self._next_check = min(time.monotonic() + _SIGNAL_SECONDS, self.collectors.next_upkeep)

    def _upkeep_if_due(self) -> None:
        """It is due at the first call that records anything, and in a forked child at every one."""
        if time.monotonic() >= self.collectors.next_upkeep:
            self.has_recorded = True
            if self.in_child:
                self.writer.flush()
            else:
                self.collectors.upkeep(is_training=self.has_steps)

    def _write_pending(self) -> None:
        """Write what was waiting for a next step, which may not come."""
        self.watch_deferred()
        self.resumption.follow_rank_zero(at_once=True)
        self.collectors.finish_sampled_steps()
        self._config.finish()

    def ending_of(self, error: BaseException | None) -> Ending:
        return ending_of(error, self.faults, is_rank=self.destination.rank is not None)

    def _write_exception(self, ending: Ending) -> Ending:
        if ending.kind is not None:
            self.writer.event(Raised(ending.message, list(ending.frames)), ending.kind)
        return ending

    def _after_sigterm(self, ending: Ending) -> Ending:
        """A program that handles the signal leaves its loop, or exits with a code of its choice."""
        is_orderly = ending.kind in (None, SystemExit.__name__)
        if is_orderly and was_terminated(self.writer.files.worker.folder, now()):
            return ending._replace(status=Status.INTERRUPTED)
        return ending

    def _closed_error(self) -> ValueError:
        return ValueError(
            f"the session {self.identity.name!r} is closed; dash_ext.start() begins another"
        )
