"""The one owner of a session's life: it starts, moves, closes and removes this process's sessions.

A process has at most one open session, and knows it by its `Recorder`. `automatic.py` and
`routing.py` work out which session a step or a call belongs to, and ask for it here.
"""

import atexit
import contextlib
import dataclasses
import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dash_ext import frameworks
from dash_ext.capture import settings
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.faults import Faults
from dash_ext.capture.origin import find_origin
from dash_ext.capture.sessions import destinations, joining, lineage, process_exit, routing
from dash_ext.capture.sessions.automatic import AutomaticCapture
from dash_ext.capture.sessions.destinations import Destination, StartRequest
from dash_ext.capture.sessions.endings import Ending, error_on_its_way
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.frameworks.saves import Saved, SaveHooks
from dash_ext.probes.launch import in_ray_worker, is_distributed
from dash_ext.store.files import launched, layout

# A cell that runs this long may be training unseen, and its readings are worth keeping.
_TRAINING_SECONDS = 10.0


class RunRecorder(Recorder):
    """A recorder that also knows of runs in which no model is watched."""

    # A booster has been fitted here, so a fresh model's training is another run.
    has_library_run = False

    @property
    def is_trained(self) -> bool:
        return self.has_library_run or super().is_trained

    def metric_names(self) -> list[str]:
        return self._metrics.names()


class Lifecycle:
    def __init__(self) -> None:
        # The newest session. It stays here once closed, so that it can be shown and exported.
        self.latest: Recorder | None = None
        # Called when a session starts or ends.
        self.listeners: list[Callable[[], None]] = []
        # Called when `keeps_recording` is set. Unlike `listeners`, they stay in a forked child.
        self.mode_listeners: list[Callable[[], None]] = []
        # Like `listeners`, but they stay too; and those that are called last, at the exit.
        self.session_listeners: list[Callable[[], None]] = []
        self.exit_listeners: list[Callable[[], None]] = []
        # What a spawned rank calls before it begins. It is pickled, so it is a plain function.
        self.record_as_rank: Callable[[], None] = _record_as_rank
        # How often a cell has begun or ended.
        self.pauses = 0
        # Set in a worker that sends its rows elsewhere. Asked once the last session is closed.
        self.remote_destination: Callable[[StartRequest], Destination] | None = None
        self._automatic = AutomaticCapture(self)
        self._lock = threading.RLock()
        self._asked_for: weakref.WeakSet[Recorder] = weakref.WeakSet()
        # Where implicit sessions go, if not to the default.
        self._implicit_root: Path | None = None
        # Set while one session gives way to the next, between which the hooks stay.
        self._switching = False
        # If the latest was closed while an exception was handled, that may yet end the process.
        self._closed_in_handler = False
        self._exit_hooked_in: int | None = None
        self._saves: SaveHooks | None = None
        settings.listeners.append(self._refresh_save_hooks)
        settings.listeners.append(self._automatic.refresh)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def open_recorder(self) -> Recorder | None:
        recorder = self.latest
        return None if recorder is None or recorder.closed else recorder

    def current(self) -> Recorder:
        """The session of the model that is being trained, started if there is none."""
        recorder = self.latest
        if recorder is None or recorder.closed or recorder.may_move or self._automatic.unsettled:
            with self._lock:
                self.move_to_job()
                self._automatic.settle()
                return self.open_recorder() or self.start_implicit()
        return recorder

    def shown(self) -> Recorder:
        """The session that views and exports mean: the newest, open or closed. It is then kept."""
        recorder = self.latest if self.latest and self.latest.path.exists() else self.current()
        self.keep(recorder)
        return recorder

    def shown_path(self) -> Path:
        """Its folder, or that of the job which this process has launched since it last logged."""
        return launched.shown(self.shown().path)

    def watch(self, call: Watch, *, will_step: bool, asked: bool = True) -> None:
        """In the session that the model belongs to, which may be a new or an earlier one.

        Unless the user `asked` for it, the model is followed only while capture is automatic.
        """
        with self._lock:
            automatic = self._automatic
            recorder = routing.session_of(automatic, self.current(), call, will_step=will_step)
        if recorder is not None:
            self.watch_in(recorder, call, asked=asked)

    def watch_in(self, recorder: Recorder, call: Watch, *, asked: bool = True) -> None:
        recorder.watch(call, hurried=not asked)
        if call.is_followed:
            follows = recorder.follows or asked
            self._automatic.watch(recorder, call.model, call.optimizer)
            recorder.follows = follows

    def may_split(self) -> bool:
        """Whether the next run may have a session of its own."""
        recorder = self.open_recorder()
        return not is_distributed() if recorder is None else self._automatic.may_split(recorder)

    def split(self) -> Recorder:
        """Begin the next run's session, where `may_split` allows it."""
        with self._lock:
            recorder = self.open_recorder()
            return self.start_implicit() if recorder is None else self._automatic.split(recorder)

    def start_undivided(self, name: str) -> Recorder:
        """A session that no fresh model splits in this cell. It is removed if it goes unused."""
        with self._lock:
            self._automatic.judge_losses()
            before = self.open_recorder()
            root = self._implicit_root if before is None else before.path.parent
            recorder = self.start(StartRequest(name, root))
            recorder.implicit = False
            return recorder

    def session_of_log(self, current: Recorder, values: Mapping[str, Any], step: int) -> Recorder:
        with self._lock:
            return routing.session_of_log(self._automatic, current, values, step)

    def record_everything(self, root: layout.StrPath | None = None) -> Recorder:
        """Capture training from now on, also after the user has closed a session of their own."""
        self._implicit_root = None if root is None else layout.resolve_root(root)
        recorder = self.current()
        self.keep_recording(True)
        return recorder

    def keep_recording(self, keep: bool) -> None:
        """Whether a step that finds no open session begins one."""
        self._automatic.begins_sessions = keep
        self._refresh_hooks()
        for listener in self.mode_listeners:
            listener()

    @property
    def keeps_recording(self) -> bool:
        return self._automatic.begins_sessions

    def pause(self) -> None:
        """A cell begins or ends."""
        self.pauses += 1
        if (recorder := self.latest) is not None:
            recorder.implicit = recorder.request.implicit
        self._automatic.pause()

    def start_implicit(self, resume: Path | None = None) -> Recorder:
        """It lies beside the open session, if there is one, whatever the working directory is."""
        with self._lock:
            before = self.open_recorder()
            root = self._implicit_root if before is None else before.path.parent
            return self.start(StartRequest(root=root, resume=resume))

    def start(self, request: StartRequest, *, moved: Recorder | None = None) -> Recorder:
        """Close the open session and begin the next, which carries on for `moved` if given."""
        with self._lock:
            if not request.implicit and moved is None:
                self._automatic.judge_losses()
            origin, faults = find_origin(), Faults()
            if (remote := self.remote_destination) is None:
                # First, so that a session that cannot be resumed leaves the open one as it is.
                destination = self._find_destination(request, origin.path, faults)
            self._switching = True
            try:
                self.finish()
            finally:
                self._switching = False
            if remote is not None:
                destination, request = remote(request), dataclasses.replace(request, implicit=False)
            recorder = self.latest = RunRecorder(request, destination, faults, origin)
            self._closed_in_handler = False
            if moved is not None:
                moved.moved_to = recorder
            self._hook_exit()
            # Only now, so that whatever interrupts this leaves a session that can be closed.
            recorder.start()
            self._announce()
            return recorder

    def _find_destination(
        self, request: StartRequest, origin: str | None, faults: Faults
    ) -> Destination:
        """The latest session is closed here only if the next one needs its folder."""
        if request.resume is not None:
            destinations.check_resumable(request.resume, request.name)
        if (before := self.latest) is not None:
            is_rank = before.destination.rank is not None and not before.closed
            is_beside = request.resume is None and request.root in (None, before.path.parent)
            stays_in_job = is_rank and is_beside and not self.is_kept(before)
            if stays_in_job or before.path == request.resume:
                self.keep(before)
                self.close(before)
            if stays_in_job:
                return joining.stay(before.destination, request)
        if (launch := joining.own_launch()) is not None:
            return joining.join(request, launch, origin, faults)
        if request.resume is not None:
            return destinations.next_attempt(request.resume, request.step)
        if request.implicit and in_ray_worker():
            faults.add(
                "finding the driver",
                "this Ray worker records a session of its own, on its own node. To have it join "
                "the driver's, see collect and record in dash_ext.integrations.ray.",
            )
        return destinations.new_session(request, origin, faults)

    def move_to_job(self) -> None:
        """Take a session that has no values yet to the job's, if this process is now a rank.

        A process can become one after its session has begun, or inherit a session by a fork.
        """
        with self._lock:
            before = self.open_recorder()
            if before is None or not before.may_move or self._switching:
                return
            forked = before.in_child
            if joining.belongs_in_job(before.destination, forked=forked):
                request = StartRequest(root=before.path.parent) if forked else before.request
                self.start(request, moved=before).follows = before.follows
                if not forked:
                    self.remove(before)

    def close(self, recorder: Recorder) -> None:
        """As the user's call of `close`: the status follows from the exception being handled."""
        if not recorder.closed:
            self._closed_in_handler = sys.exc_info()[1] is not None
        self.end(recorder, error_on_its_way())

    def end(
        self, recorder: Recorder, error: BaseException | None, by_exit: Ending | None = None
    ) -> None:
        """Close a session with the status that `error`, or else a call of `sys.exit`, gives it."""
        if not (self._switching or recorder.closed):
            self._automatic.pause()
        recorder.close(error, by_exit)
        if not self._switching:
            self._announce()

    def finish(self, error: BaseException | None = None, by_exit: Ending | None = None) -> None:
        """Close the latest session, and remove it unless there is a reason to keep it."""
        if (recorder := self.latest) is not None:
            self.end(recorder, error or (None if self._switching else error_on_its_way()), by_exit)
            if not self.is_kept(recorder):
                self.remove(recorder)

    def keep(self, recorder: Recorder) -> None:
        """The user has asked for this session, as by showing it, so it stays even if empty."""
        self._asked_for.add(recorder)

    def is_kept(self, recorder: Recorder) -> bool:
        """Every reason for which a session's folder outlasts it."""
        return (
            not recorder.request.implicit
            or recorder.request.resume is not None
            or recorder.has_recorded
            or recorder.collectors.checks.has_facts
            or recorder.longest_cell_seconds >= _TRAINING_SECONDS
            or recorder in self._asked_for
            # The folder is the parent process's.
            or recorder.in_child
        )

    def remove(self, closed: Recorder) -> None:
        """For a session that went unused, or whose contents are now in another."""
        destinations.remove_files(closed.destination)

    def _refresh_hooks(self) -> None:
        """Those in the framework and in `sys.exit`, and what child processes are told."""
        self._automatic.refresh()
        self._refresh_save_hooks()
        recorder, goes_on = self.open_recorder(), self._automatic.begins_sessions
        process_exit.follow_exits(None if recorder is None else recorder.ending_of)
        lineage.record_spawned_ranks(self.record_as_rank if recorder or goes_on else None)
        if recorder is not None:
            is_rank = recorder.destination.rank is not None
            lineage.announce(recorder.path, implicit=recorder.implicit, is_rank=is_rank)
        else:
            # A closed session takes in no ranks, but its views still follow what is launched next.
            lineage.announce(self.latest.path if self.latest and goes_on else None, implicit=True)

    def _refresh_save_hooks(self) -> None:
        wanted = self.open_recorder() is not None and settings.current().automatic
        if wanted and self._saves is None:
            self._saves = SaveHooks(self._saving, self._saved, self._guard_of_saves)
        elif not wanted and self._saves is not None:
            self._saves.remove()
            self._saves = None

    def _guard_of_saves(self) -> contextlib.AbstractContextManager[None]:
        return (self.latest.faults if self.latest else Faults()).guard("noting a checkpoint")

    def _saving(self, path: Path) -> None:
        if (recorder := self.open_recorder()) is not None:
            recorder.collectors.checkpoints.saving(path)

    def _saved(self, saved: Saved) -> None:
        if (recorder := self.open_recorder()) is not None:
            recorder.collectors.checkpoints.saved(saved)

    def _announce(self) -> None:
        self._refresh_hooks()
        for listener in (*self.listeners, *self.session_listeners):
            listener()

    def _hook_exit(self) -> None:
        if self._exit_hooked_in != os.getpid():
            self._exit_hooked_in = os.getpid()
            atexit.register(self._at_exit)
            # A forked multiprocessing child skips `atexit`, but runs these.
            if (util := sys.modules.get("multiprocessing.util")) is not None:
                util.Finalize(None, self._at_exit, exitpriority=0)

    def _at_exit(self) -> None:
        # At a prompt, the last exception was only a typing mistake long ago.
        interactive = hasattr(sys, "ps1") or "get_ipython" in vars(sys.modules["__main__"])
        error = None if interactive else getattr(sys, "last_value", None)
        self._automatic.begins_sessions = False
        # A session that was closed earlier had ended by then, whatever the process went on to do.
        ends_now = self.open_recorder() is not None or self._closed_in_handler
        self.finish(error, process_exit.ending)
        for listener in self.exit_listeners:
            listener()
        last = self.latest
        if ends_now and last and not (interactive or last.in_child or last.destination.remote):
            process_exit.leave_exit_code(last.writer.files.worker.folder)

    def _before_fork(self) -> None:
        """Our threads import these on first use. A child forked in mid-import would hang on it."""
        if self.open_recorder() is not None:
            for name in ("pyarrow.compute", "importlib.metadata", "dash_ext.probes.machine"):
                importlib.import_module(name)
            list(frameworks.loaded())

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        lineage.enter_child()
        self.listeners.clear()
        if (recorder := self.open_recorder()) is not None:
            recorder.enter_child()
        self._automatic.refresh()


def _record_as_rank() -> None:
    lifecycle.keep_recording(True)


lifecycle = Lifecycle()
