"""Going back to a checkpoint's step, whoever tells of it: the user, a trainer, or rank 0."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dash_ext.capture.arguments import check_step, flatten
from dash_ext.capture.collectors.arrivals import Arrivals
from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions.destinations import Destination, StartRequest
from dash_ext.capture.sessions.earlier_rows import EarlierRows, last_resume_of_rank_zero, rows_of
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.step_clock import StepClock
from dash_ext.capture.writing.writer import Writer
from dash_ext.records.events import Resume
from dash_ext.records.structs import Row
from dash_ext.store.files.liveness import now

# A rank looks at rank 0's events this soon, and then twice as long after each look.
_FIRST_LOOK_SECONDS = 0.1


class Resumption:
    """A resume is written down with the next metrics, so one that logs none abandons nothing."""

    def __init__(
        self,
        writer: Writer,
        metrics: MetricQueue,
        clock: StepClock,
        arrivals: Arrivals,
        faults: Faults,
    ) -> None:
        # An attempt that was not told its step counts on after the highest, until it learns better.
        self.is_guessing = False
        self._writer = writer
        self._metrics = metrics
        self._clock = clock
        self._arrivals = arrivals
        self._faults = faults
        self._unannounced: Resume | None = None
        self._earlier: EarlierRows | None = None
        self._tried_names: set[str] = set()
        self._follows_rank_zero = False
        self._look_at, self._look_seconds = 0.0, _FIRST_LOOK_SECONDS
        # The steps that were taken before a trainer last began to count.
        self._trainer_offset = 0

    def begin_attempt(self, request: StartRequest, destination: Destination) -> None:
        if destination.reached is not None:
            self._metrics.saw_step(destination.reached)
        # A model that comes back to its session by itself has gone back to no checkpoint.
        is_return = request.implicit and destination.rank is None
        self.is_guessing = (
            request.step is None and not is_return and destination.reached is not None
        )
        self._metrics.holds = self.is_guessing
        self._follows_rank_zero = bool(destination.rank)
        self._announce(Resume(destination.first_step))

    def _announce(self, resume: Resume) -> None:
        def announce() -> None:
            self._unannounced = None
            self._metrics.highest_step = resume.step - 1 if resume.step else None
            self._writer.event(resume)

        self._unannounced, self._metrics.before_next_rows = resume, announce

    def inherit(self, parent: "Resumption") -> None:
        """A forked child may be the first of its attempt to log."""
        if parent._unannounced is not None and not parent.is_guessing:
            self._announce(parent._unannounced)

    def go_back(self, step: int, names: dict[str, int] | None = None, taken: int = 0) -> None:
        """Training went on from `step`, and has taken `taken` steps since."""
        shift, guess = step + taken - self._clock.completed, self._metrics.first_step
        resume = Resume(step, names or {})
        if self.is_guessing and self._metrics.calls.move(self._metrics.first_step, shift):
            self._arrivals.move(shift)
        else:
            self._arrivals.receive(wait=True)
            self._writer.flush()
            resume = replace(resume, until=now(), own_step=guess if self.is_guessing else None)
        self._metrics.count_from(step)
        self._clock.move(shift)
        self._announce(resume)
        if resume.own_step is not None:
            self._move_written(resume, guess)
        self.stop_guessing()

    def _move_written(self, resume: Resume, guess: int) -> None:
        """This attempt's rows so far are abandoned, and written again at their real steps."""
        highest = resume.step

        def move(row: Row) -> Row | None:
            nonlocal highest
            if row["step"] < guess or row["name"] in self._metrics.names_with_steps:
                return None
            step = row["step"] + resume.step - guess
            highest = max(highest, step)
            # With its own time, one that is still past the guess would be abandoned as well.
            return row | {"step": step, "time": row["time"] if step < guess else resume.until}

        self._metrics.announce()
        for table in ("metrics", "media"):
            self._writer.write_again(table, list(rows_of(self._writer.files.worker, table)), move)
        self._metrics.saw_step(highest)

    def stop_guessing(self) -> None:
        self.is_guessing = self._metrics.holds = False
        self._earlier = None

    @property
    def _taken(self) -> int:
        return self._clock.completed - self._metrics.first_step

    def follow_log(self, values: Mapping[str, Any], step: object) -> None:
        """Before a call of the user's that gives its step."""
        number, names = check_step(step), [name for name, _ in flatten(values)]
        with self._faults.guard("finding the checkpoint's step"):
            # A fault here is not repeated at every call.
            self.is_guessing = False
            earlier = self._earlier = self._earlier or EarlierRows(self._writer.files.worker)
            known = (n for n in names if n not in self._tried_names and earlier.has_curve(n))
            # A session may be resumed only to score one of its checkpoints.
            trains = self._taken or any(map(earlier.is_dense, (*names, *self._metrics.names())))
            name = next(known, "") if trains else ""
            resume = earlier.resume_of(name, number, self._taken) if name else None
            self._tried_names.add(name)
            self.is_guessing = True
            if resume is not None and resume.step < self._metrics.first_step:
                self.go_back(resume.step, resume.names, self._taken)
            elif resume is not None:
                self.stop_guessing()

    def follow_trainer(self, completed: int, *, restored: bool) -> None:
        """Before a step of a trainer that has counted so many. It may have loaded a checkpoint."""
        step = self._trainer_offset + completed
        if completed and (restored or self.is_guessing) and step < self._clock.completed:
            self.go_back(step)
        self.stop_guessing()
        self._trainer_offset = max(0, self._clock.completed - completed)

    def follow_rank_zero(self, *, at_once: bool = False) -> None:
        """Often only rank 0 logs, and the others' steps have to stay beside its own."""
        if not (self.is_guessing and self._follows_rank_zero):
            return
        if at_once or time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + self._look_seconds
            self._look_seconds *= 2
            with self._faults.guard("finding the checkpoint's step"):
                step = last_resume_of_rank_zero(self._writer.files.worker)
                if step is not None and step < self._metrics.first_step:
                    self.go_back(step, taken=self._taken)
