"""Automatic capture in one process: its hooks, and which session a model's steps belong to."""

import weakref
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dash_ext.capture import settings
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions import rounds
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.frameworks import trainers
from dash_ext.frameworks.imports import ImportWatch
from dash_ext.frameworks.training import (
    BadLoss,
    CaptureOptions,
    CopiedModel,
    Evaluated,
    FastStepSink,
    Late,
    ModelCopy,
    Step,
    StopTraining,
    Trainee,
    learner,
)
from dash_ext.probes.launch import is_distributed
from dash_ext.records.evidence.checks import Fact

if TYPE_CHECKING:
    from dash_ext.frameworks.pytorch.training.loop.hooks import Hooks

# Once living models have returned to their earlier sessions this often in one cell, they are
# taking turns, and nothing splits any more.
_MAX_RETURNS = 2
_ACTIVITY = "following the training loop"


def _options() -> CaptureOptions:
    current = settings.current()
    stop, replay = current.stop_on_non_finite, current.replay_non_finite
    return CaptureOptions(current.automatic, stop, replay, current.layer_budget)


def _sure_learner(copy: ModelCopy | None) -> CopiedModel | None:
    if copy is not None:
        copy.make_sure()
    return learner(copy)


class SessionOwner(Protocol):
    """What automatic capture asks of `Lifecycle`."""

    def open_recorder(self) -> Recorder | None: ...

    def start_implicit(self, resume: Path | None = None) -> Recorder: ...

    def move_to_job(self) -> None: ...

    def remove(self, closed: Recorder) -> None: ...


class AutomaticCapture:
    """The `Observer` of the framework's hooks."""

    def __init__(self, owner: SessionOwner) -> None:
        # Whether the hooks stay in between sessions, so that the next step begins one.
        self.begins_sessions = False
        # Another session's model may be about to step, so the user's next call has to `settle`.
        self.unsettled = False
        self._owner = owner
        self._imports: ImportWatch | None = None
        self._hooks: Hooks | None = None
        self._faults = Faults()
        # By a model's key, the folder of the implicit session that it was trained in.
        self._session_of: weakref.WeakKeyDictionary[Hashable, Path] = weakref.WeakKeyDictionary()
        # What may step next: a fresh model, or the key of one from an earlier session.
        self._fresh: Trainee | None = None
        self._returning: Hashable | None = None
        # Whether a model of the current session has begun a step.
        self.is_training = False
        # For each return to an earlier session in this cell, the key of its model.
        self._returns: list[weakref.ref[Hashable]] = []
        self._copies = rounds.CopySessions()

    def refresh(self) -> None:
        """Put the hooks in or take them out, as the settings and the session now ask."""
        recorder, automatic = self._owner.open_recorder(), settings.current().automatic
        wanted = (automatic or recorder.follows) if recorder else automatic and self.begins_sessions
        if wanted and self._imports is None:
            self._imports = ImportWatch()
            self._imports.when_imported("torch", self._install_hooks)
        elif not wanted and self._imports is not None:
            self._imports.stop()
            if self._hooks is not None:
                self._hooks.stop()
            self._imports = self._hooks = None
            self._returns.clear()
            self._copies.clear()
            self._session_of.clear()
            self._expect_nothing()
        if self._hooks is not None:
            self._hooks.set_options(_options())
        if recorder is not None:
            recorder.collectors.checks.note_silenced()

    def _install_hooks(self) -> None:
        """Only PyTorch, which must have been imported, lets a loop be followed from outside."""
        with self._faults.guard(_ACTIVITY):
            from dash_ext.frameworks.pytorch.training.loop.hooks import Hooks

            assert self._imports is not None
            self._hooks = Hooks(self, self._imports)
            self._hooks.set_options(_options())

    def pause(self) -> None:
        """Between cells, and before a session is closed."""
        self._returns.clear()
        self._copies.clear()
        self.is_training = False
        if self._hooks is not None:
            self._hooks.pause()

    def judge_losses(self) -> None:
        """Before the user begins another session, which the last losses are no part of."""
        if self._hooks is not None:
            self._hooks.judge_losses()

    def is_fresh(self, model: object) -> bool:
        return self._hooks is not None and self._hooks.trainees.is_fresh(model)

    def is_next_round(self, model: object) -> bool:
        """Whether this fresh model is a copy of one that learns from its copies."""
        with self._faults.guard(_ACTIVITY):
            hooks = self._hooks
            return hooks is not None and bool(_sure_learner(hooks.trainees.copies.compare(model)))
        return False

    def may_split(self, recorder: Recorder) -> bool:
        returns = sum(key() is not None for key in self._returns)
        return returns < _MAX_RETURNS and self._may_leave(recorder)

    def _may_leave(self, recorder: Recorder) -> bool:
        alone = not recorder.in_child and recorder.destination.rank is None
        # Another thread's run would be cut in two.
        is_shared = self._hooks is not None and self._hooks.others_are_training()
        return recorder.implicit and alone and not (is_shared or is_distributed())

    def watch(self, recorder: Recorder, model: object, optimizer: object) -> None:
        recorder.follows = True
        self.refresh()
        with recorder.faults.guard(_ACTIVITY):
            trainee = self._hooks and self._hooks.add(model, optimizer)
            if trainee and trainee not in recorder.collectors.training.members:
                recorder.clock.expect(trainee, watched=True)
                self._sample_first_step(trainee)

    def settle(self) -> None:
        """Before a call of the user's, so that it lands with the model that is being trained."""
        recorder, fresh, key = self._owner.open_recorder(), self._fresh, self._returning
        self._expect_nothing()
        if recorder is not None and self.may_split(recorder):
            if fresh is not None and fresh.optimizer() is not None and recorder.is_trained:
                if not _sure_learner(fresh.copy):
                    self.split(recorder).clock.expect(fresh, watched=False)
            elif key is not None:
                self._return(recorder, key)

    def split(self, recorder: Recorder) -> Recorder:
        moving, recorder.deferred = recorder.deferred, []
        self._expect_nothing()
        successor = self._owner.start_implicit()
        successor.deferred, successor.follows = moving, recorder.follows
        successor.watch_deferred()
        return successor

    def return_to_own(self, recorder: Recorder, call: Watch) -> Recorder:
        """The session in which this model has been trained before, or else this one."""
        trainee = self._hooks and self._hooks.add(call.model, call.optimizer)
        return (trainee and self._return(recorder, trainee.key)) or recorder

    def _return(self, recorder: Recorder | None, key: Hashable) -> Recorder | None:
        folder = self._session_of.get(key)
        if folder is not None and (recorder is None or recorder.path != folder) and folder.exists():
            self._returns.append(weakref.ref(key))
            return self._resume(recorder, folder)
        return recorder

    def _resume(self, recorder: Recorder | None, folder: Path) -> Recorder | None:
        if recorder is None or recorder.path != folder:
            with self._faults.guard("going back to a model's session"):
                follows = recorder is not None and recorder.follows
                recorder = self._owner.start_implicit(folder)
                recorder.follows = follows
                recorder.clock.resume()
                self._copies.resumed(recorder)
        return recorder

    def _expect_nothing(self) -> None:
        self.unsettled = self.is_training = False
        self._fresh = self._returning = None

    def _sample_first_step(self, trainee: Trainee) -> None:
        current = settings.current()
        if current.layer_budget:
            trainee.wants_norm = current.automatic
            trainee.sample_next(current.scratch_bytes)

    def made(self, trainee: Trainee) -> None:
        self._owner.move_to_job()
        recorder = self._owner.open_recorder()
        is_run = trainee.fresh and not learner(trainee.copy)
        leaves = recorder is not None and is_run and self.may_split(recorder)
        if self._fresh is trainee and not leaves:
            self._expect_nothing()
        if recorder is None or leaves or recorder.collectors.training.takes_newcomers:
            self._sample_first_step(trainee)
        if recorder is None:
            return
        recorder.clock.expect(trainee, watched=False)
        if leaves and recorder.is_trained:
            self._fresh, self.unsettled = trainee, True
            if recorder.deferred:
                self.settle()

    def running(self, key: Hashable) -> None:
        folder, recorder = self._session_of.get(key), self._owner.open_recorder()
        if folder is None or recorder is None:
            return
        if folder == recorder.path:
            self.is_training, self._returning = True, None
        elif not self.is_training:
            self._returning, self.unsettled = key, True

    def backward(self) -> None:
        if (recorder := self._owner.open_recorder()) is not None:
            recorder.clock.backward()

    def stepped(self, trainee: Trainee, step: Step) -> FastStepSink | None:
        recorder = self._owner.open_recorder()
        if recorder is None or trainee not in recorder.collectors.training.members:
            self._owner.move_to_job()
            recorder = self._session_for(trainee, self._owner.open_recorder())
        self._expect_nothing()
        if recorder.deferred:
            recorder.watch_deferred()
        recorder.resumption.follow_rank_zero()
        if not step.shares_backward and (completed := trainers.completed_steps()) is not None:
            recorder.resumption.follow_trainer(completed, restored=step.restored)
        # A further optimizer's would replace the first one's.
        if step.settings is not None and not recorder.clock.has_steps:
            recorder.note_settings(step.settings)
        sink = recorder.collectors.training.stepped(trainee, step)
        # A forked child writes at each step, which the fast path would not do.
        return None if recorder.in_child else sink

    def _session_for(self, trainee: Trainee, recorder: Recorder | None) -> Recorder:
        may_end = recorder is not None and recorder.is_trained and self._may_leave(recorder)
        source = _sure_learner(trainee.copy) if may_end else learner(trainee.copy)
        if recorder is not None and source:
            if self._may_leave(recorder):
                recorder = self._join_rounds(recorder, source)
        elif recorder is None or self.may_split(recorder):
            if trainee.key in self._session_of:
                recorder = self._return(recorder, trainee.key)
            elif recorder is not None and recorder.is_trained and trainee.fresh:
                recorder = self.split(recorder)
        recorder = recorder or self._owner.start_implicit()
        if recorder.implicit and trainee.copy is not None and not recorder.is_trained:
            self._copies.setdefault(recorder.path, (trainee.copy, recorder))
        if recorder.implicit:
            self._session_of[trainee.key] = recorder.path
        else:
            self._session_of.pop(trainee.key, None)
        return recorder

    def _join_rounds(self, recorder: Recorder, source: CopiedModel) -> Recorder:
        """The one session of a model's rounds, which takes in those that its copies began."""
        begun = self._copies.take(source)
        paths = [one.path for one in begun]
        # If no copy began the current session, that is the copied model's own, and stays so.
        folder = self._session_of.get(source, paths[0] if recorder.path in paths else recorder.path)
        self._session_of[source] = folder if folder.exists() else recorder.path
        if paths:
            recorder = self._resume(recorder, self._session_of[source]) or recorder
        for closed in begun:
            if closed.path != recorder.path:
                with recorder.faults.guard("joining the sessions of a first round"):
                    suffix = recorder.collectors.training.suffix_of_copies(source)
                    rounds.take_in(recorder, closed, suffix)
                    self._owner.remove(closed)
        for key in [key for key, path in self._session_of.items() if path in paths]:
            self._session_of[key] = recorder.path
        return recorder

    def broke(self, bad: BadLoss) -> None:
        self.settle()
        recorder = self._owner.open_recorder() or self._owner.start_implicit()
        recorder.clock.backward()
        step = recorder.clock.completed
        recorder.collectors.training.broke([bad], step)
        if settings.current().stop_on_non_finite:
            raise StopTraining(
                f"the loss is {bad.value} at step {step:,}, so dash_ext stopped before the "
                "backward pass. `%dash findings` or `dash-ext show` says where it came from"
            )

    def evaluating(self, key: Hashable, result: Late[Evaluated | None]) -> None:
        recorder = self._owner.open_recorder()
        if recorder and (suffix := recorder.collectors.training.suffix_of(key)) is not None:
            recorder.collectors.evaluations.expect(result, suffix, recorder.clock.completed - 1)

    def checked(self, key: Hashable, facts: Late[list[Fact]]) -> None:
        if key is None:
            self.settle()
        recorder = self._owner.open_recorder()
        if recorder is None and key is None and self.begins_sessions:
            recorder = self._owner.start_implicit()
        if recorder is not None and (key is None or recorder.collectors.training.has_trained(key)):
            recorder.collectors.checks.expect(facts, max(0, recorder.clock.completed - 1))

    def other_thread(self, *, stepped: bool) -> None:
        if (recorder := self._owner.open_recorder()) is not None:
            recorder.clock.count_apart(stepped=stepped)
        if not (stepped and settings.current().automatic):
            return
        self._current_faults().add(
            "following threads",
            "several threads are training at once, and only the first is recorded automatically.",
        )

    def unavailable(self, feature: str, reason: str) -> None:
        self._current_faults().add(feature, f"this is unavailable, since {reason}: {feature}.")

    def failed(self, error: Exception) -> None:
        self._current_faults().failed(_ACTIVITY, error)

    def _current_faults(self) -> Faults:
        recorder = self._owner.open_recorder()
        return self._faults if recorder is None else recorder.faults
