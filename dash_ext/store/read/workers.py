"""The state of each of a session's workers, from their heartbeats."""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dash_ext.records import columns
from dash_ext.records.errors import FormatError
from dash_ext.records.status import Status
from dash_ext.store.files import layout, liveness, oom_counter
from dash_ext.store.files.json_files import is_plain_file
from dash_ext.store.files.layout import LIVE, MAIN_WORKER, Worker
from dash_ext.store.files.liveness import Heartbeat, MemoryInUse, read_heartbeat, terminated_at
from dash_ext.store.files.oom_counter import OomKills
from dash_ext.store.read.tail import Tail

# A session has the first of these that any of its workers has.
_STATUS_ORDER = (
    Status.RUNNING,
    Status.KILLED,
    Status.FAILED,
    Status.INTERRUPTED,
    Status.UNKNOWN,
    Status.FINISHED,
)
# So many ranks write only every four seconds, so one look at them serves all who ask for a while.
_SLOW_RANKS, _RECENT_SECONDS = 1024, 3.0
_recent: dict[Path, tuple[float, list[Worker], list["WorkerState"]]] = {}
_looking = threading.Lock()


@dataclass(frozen=True)
class WorkerState:
    """Of a worker's latest attempt."""

    worker_id: str
    attempt: int
    status: Status
    # The last heartbeat.
    updated: int
    step: int | None
    memory: list[MemoryInUse] = field(default_factory=list)
    # How many ranks its job has, if it is one and that is known.
    world: int | None = None
    # When SIGTERM ended it, if that is known.
    terminated: int | None = None
    # By table, how many rows its files held at the last heartbeat.
    rows: dict[str, int] = field(default_factory=dict, compare=False)
    # As in `liveness.Activity`.
    state: Status | None = None
    seconds: float | None = None
    # As in `liveness.Standing`.
    silent: bool | None = None
    # Of one that is killed or unknown, if it recorded the count.
    oom: OomKills | None = None
    # As in its heartbeat, unless it has left rows that this does not tell of.
    summary: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def has_stopped_reporting(self) -> bool:
        """And its process cannot be checked from here."""
        return self.status == Status.UNKNOWN and bool(self.silent)

    def described(self) -> dict[str, Any]:
        fields = vars(self).copy()
        del fields["rows"], fields["summary"]
        return fields


@functools.lru_cache(maxsize=4096)
def _dying_step(worker: Worker, last_beat: int) -> int | None:
    """A dead worker's rows go up to a second past its last heartbeat, which keys the cache."""
    path = worker.segment("metrics", max(worker.segments("metrics"), default=0), LIVE)
    if is_plain_file(path):
        with contextlib.suppress(OSError, FormatError), path.open("rb") as file:
            batch = Tail(path.name, "metrics").last_block(file)
            if batch is not None and "step" in batch.schema.names:
                return int(columns.to_numpy(batch["step"]).max())
    return None


def _last_step(worker: Worker, beat: Heartbeat) -> int | None:
    steps = (beat.step, _dying_step(worker, beat.time))
    return max((step for step in steps if step is not None), default=None)


def tells_all(worker: Worker, beat: Heartbeat) -> bool:
    """Whether a rank's files still end where its summary says."""
    try:
        sizes = beat.summary["sizes"].items()
        return all(worker.segment_size(name) == size for name, size in sizes)
    except (KeyError, TypeError, AttributeError):
        return False


def _state(worker: Worker, beat: Heartbeat, silent: bool | None) -> WorkerState:
    folder, status = worker.folder, beat.status
    is_gone = status == Status.KILLED
    is_lost = is_gone or (status == Status.UNKNOWN and silent is not None)
    is_cut_off = status not in (Status.RUNNING, Status.FINISHED) and not tells_all(worker, beat)
    has_died = is_lost or status == Status.INTERRUPTED
    return WorkerState(
        worker.worker_id,
        worker.attempt,
        status,
        beat.time,
        _last_step(worker, beat) if has_died and is_cut_off else beat.step,
        beat.memory,
        beat.world,
        terminated_at(folder, beat) if status == Status.INTERRUPTED else None,
        beat.rows,
        beat.state,
        beat.seconds,
        silent=silent,
        oom=oom_counter.since(beat.oom, beat.time, folder, is_gone=is_gone) if is_lost else None,
        summary={} if is_cut_off else beat.summary,
    )


def listed(session: Path) -> list[Worker]:
    """As the last survey found them, if that still stands."""
    until, workers, _ = _recent.get(session, (0, [], None))
    return workers if time.monotonic() < until else layout.workers(session)


def survey(session: Path) -> list[WorkerState]:
    """Without the ranks that a restart with fewer of them has left behind."""
    workers = layout.workers(session)
    if len(workers) < _SLOW_RANKS:
        return _survey(workers)
    with _looking:
        for path in [path for path, one in _recent.items() if one[0] < time.monotonic()]:
            del _recent[path]
        _, known, states = _recent.get(session, (0, None, []))
        if known != workers:
            states = _survey(workers)
            _recent[session] = time.monotonic() + _RECENT_SECONDS, workers, states
        return states


def _survey(workers: list[Worker]) -> list[WorkerState]:
    latest = {worker.worker_id: worker for worker in workers}.values()
    states = [
        _state(one, *found) for one in latest if (found := liveness.read_standing(one.folder))
    ]
    if any(one.worker_id == MAIN_WORKER and one.attempt and not one.world for one in states):
        # A process by itself has resumed the session.
        states = [s for s in states if not (s.world and s.worker_id.isdecimal())]
    ranked = [one for one in states if one.world]
    world = max(ranked, key=lambda one: (one.attempt, one.updated)).world if ranked else None
    return [
        s for s in states if not (s.world and (layout.rank_of(s.worker_id) or 0) >= (world or 0))
    ]


def overall_status(states: Sequence[WorkerState]) -> Status:
    statuses = {one.status for one in states}
    return next((status for status in _STATUS_ORDER if status in statuses), Status.UNKNOWN)


def overall_state(states: Sequence[WorkerState]) -> Status:
    """What views say: the status, but of an open session whether it trains, or how it last did."""
    if (status := overall_status(states)) != Status.RUNNING:
        return status
    found = {
        (one.state or Status.TRAINING) if one.status == Status.RUNNING else one.status
        for one in states
    }
    return next((one for one in (Status.TRAINING, *_STATUS_ORDER) if one in found), Status.IDLE)


def duration(states: Sequence[WorkerState], created: int | None) -> float | None:
    """The seconds of training. For workers that do not count them, the time since `created`."""
    seconds = [one.seconds for one in states if one.seconds is not None]
    ends = [one.updated for one in states if one.seconds is None]
    # An imported log without times ends when it begins.
    if created is not None and max(ends, default=created) > created:
        seconds.append((max(ends) - created) / 1e6)
    return max(seconds, default=None)


def seconds_before(worker: Worker) -> float:
    """How long its earlier attempts trained."""
    for attempt in reversed(range(worker.attempt)):
        beat = read_heartbeat(dataclasses.replace(worker, attempt=attempt).folder)
        if beat is not None:
            return beat.seconds or 0.0
    return 0.0


def step_before(worker: Worker, rank_zero: str, *, resumed: bool) -> int | None:
    """The highest step that the worker `rank_zero` reached before this attempt of its job began."""
    if not (worker.attempt or resumed):
        return None
    for earlier in reversed(layout.workers(worker.session)):
        # A rank that is new to the job counts its attempts from 0.
        is_before = earlier.attempt < worker.attempt or not worker.attempt
        if (
            earlier.worker_id == rank_zero
            and is_before
            and (beat := read_heartbeat(earlier.folder))
        ):
            step = _last_step(earlier, beat)
            if step is not None and (worker.attempt or beat.status != Status.RUNNING):
                return step
    return None
