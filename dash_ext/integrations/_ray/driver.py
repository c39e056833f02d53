"""The driver's side: it keeps a collector, and tells it which session is the current one."""

import atexit
import contextlib
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dash_ext import api
from dash_ext.capture import settings
from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.integrations._ray import assignments
from dash_ext.integrations._ray.collector import Collector, actor_name
from dash_ext.integrations._ray.collector_client import PATIENCE_SECONDS
from dash_ext.integrations._ray.received import ReceivedFiles, is_open
from dash_ext.probes.launch import in_ray_worker
from dash_ext.records.status import Status
from dash_ext.store.files import layout
from dash_ext.store.files.liveness import BEAT_SECONDS

# Starting a process on a busy machine, perhaps after building its runtime environment.
_START_SECONDS = 60.0
# These describe the driver's own machine and launch.
_OWN_SETTINGS = ("devices", "join_ranks", "notify")


def _job_key() -> tuple[str, str]:
    context = ray.get_runtime_context()
    return context.get_session_name(), context.get_job_id()


class _Job:
    """From the first `collect` after `ray.init` until Ray or the process ends."""

    def __init__(self) -> None:
        self.key = _job_key()
        self.pid = os.getpid()
        self.faults = Faults()
        self.down_since: float | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="dash_ext-ray-"))
        self._collector: Any = None

    def offer(self, session: Recorder) -> None:
        chosen = {n: value for n, value in settings.changed().items() if n not in _OWN_SETTINGS}
        assignments.offer(self._folder, session.path, session.identity, chosen)

    def keep_collector(self) -> None:
        """Ray restarts one that dies, but not one that `ray.kill` has ended."""
        if self._collector is not None:
            with contextlib.suppress(ActorDiedError):
                return self._wait_until_ready()
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor = ray.remote(Collector).options(
            name=actor_name(),
            num_cpus=0,
            scheduling_strategy=here,
            max_restarts=-1,
            max_task_retries=-1,
            # Or its calls would crowd the user's own tasks out of Ray's dashboard.
            enable_task_events=False,
        )
        self._collector = actor.remote(self._folder)
        self._wait_until_ready()

    def _wait_until_ready(self) -> None:
        ray.get(self._collector.ready.remote(), timeout=_START_SECONDS)

    def end(self) -> None:
        """Ray ends a job's workers and its collector together, so the driver notes the end."""
        if self._collector is not None and ray.is_initialized() and _job_key() == self.key:
            with contextlib.suppress(RayError):
                ray.get(self._collector.stop.remote(), timeout=PATIENCE_SECONDS)
        log = assignments.AssignmentLog(self._folder)
        for assignment in filter(is_open, log.assignments.values()):
            # It is normal for an actor to live until the driver ends.
            status = Status.FINISHED if assignment.claim.kind == "actor" else Status.INTERRUPTED
            with contextlib.closing(ReceivedFiles(assignment)) as files:
                files.end(status, None)
        shutil.rmtree(self._folder, ignore_errors=True)


_job: _Job | None = None
_lock = threading.RLock()


def collect() -> api.Session:
    """On the driver, after `ray.init`: take workers into the current session, and return it.

    A session that you did not start yourself gives way to a new one if it already holds a run.
    """
    global _job
    _check_driver()
    if _job is not None and _job.key != _job_key():
        _end()
    session = _unused_session()
    with _lock:
        if _job is None:
            _job = _Job()
            lifecycle.listeners.append(_follow)
            settings.listeners.append(_follow)
            # Registered after Ray's own handler, so it runs while Ray is still up.
            atexit.register(_end)
        job = _job
    _follow()
    with job.faults.guard("starting the collector"):
        job.keep_collector()
    return api.session_of(session)


def _check_driver() -> None:
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running: call ray.init() before collect()")
    if ray.util.client.ray.is_connected():
        raise RuntimeError(
            "collect() needs a driver on one of the cluster's nodes, and Ray Client (ray://) is "
            "outside them. Submit the script as a Ray job, or run the notebook on a node."
        )
    if in_ray_worker():
        raise RuntimeError("collect() is for the driver; in a worker, @record is all it takes")


def _unused_session() -> Recorder:
    """As with a fresh model, only a session that the user did not start gives way."""
    session = lifecycle.current()
    has_workers = any(w.worker_id != layout.MAIN_WORKER for w in layout.workers(session.path))
    gives_way = session.implicit and (has_workers or session.has_steps)
    return lifecycle.start_implicit() if gives_way else session


def _follow() -> None:
    """Once the driver's session is closed, workers go on joining that one."""
    with _lock:
        job, recorder = _job, lifecycle.open_recorder()
        if job is not None and job.pid == os.getpid() and recorder is not None:
            if _notice_shutdown not in recorder.writer.on_beat:
                recorder.writer.on_beat.append(_notice_shutdown)
            with job.faults.guard("telling the collector of the session"):
                job.offer(recorder)
    if not ray.is_initialized():
        _end()


def _notice_shutdown() -> None:
    """Ray has no hook for `ray.shutdown`, and its collector may write for a moment longer."""
    if (job := _job) is not None and not ray.is_initialized():
        job.down_since = job.down_since or time.monotonic()
        if time.monotonic() - job.down_since >= BEAT_SECONDS:
            _end()


def _end() -> None:
    global _job
    with _lock:
        job, _job = _job, None
        if job is not None and job.pid == os.getpid():
            # New lists, since this may be running within a loop over the old ones.
            lifecycle.listeners = [one for one in lifecycle.listeners if one is not _follow]
            settings.listeners = [one for one in settings.listeners if one is not _follow]
            with job.faults.guard("closing the workers' folders"):
                job.end()
            atexit.unregister(_end)
