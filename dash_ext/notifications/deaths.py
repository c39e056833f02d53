"""A server's messages about processes that were ended before they could send their own."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path

from dash_ext.notifications.outbox import Outbox
from dash_ext.notifications.session_news import SessionNews
from dash_ext.records.status import Status
from dash_ext.store.files import layout, liveness
from dash_ext.store.index.session_index import Entry
from dash_ext.store.read.workers import WorkerState, survey

LOOK_SECONDS = 2.0
# A job's surviving ranks get this long to speak for themselves.
_SURVIVOR_SECONDS = 6.0


class DeathWatch:
    """Of the sessions that have been heard from since it began."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self._since = liveness.now() - 2e6 * liveness.BEAT_SECONDS
        # By session and attempt: when a death was first seen, or None once that is dealt with.
        self._seen: dict[tuple[Path, int], float | None] = {}

    def look(self, entries: Iterable[Entry]) -> None:
        for path, info, _ in entries:
            if info.status != Status.FINISHED and (info.updated or 0) >= self._since:
                with contextlib.suppress(OSError, ValueError):
                    self._look_at(path)

    def _look_at(self, path: Path) -> None:
        states = survey(path)
        key = path, max((one.attempt for one in states), default=0)
        if self._seen.get(key, 0) is None or not _was_ended(path, states):
            return
        seen = self._seen.setdefault(key, time.monotonic()) or 0
        if len(states) == 1 or time.monotonic() - seen >= _SURVIVOR_SECONDS:
            self._seen[key] = None
            for message in SessionNews(path).ending():
                self.outbox.send(message)


def _was_ended(path: Path, states: list[WorkerState]) -> bool:
    if any(one.status == Status.KILLED or one.has_stopped_reporting for one in states):
        return True
    # SIGTERM, as when a scheduler takes the machine back, leaves no time to close a session.
    return all(one.status != Status.RUNNING for one in states) and any(
        not liveness.has_closed(layout.Worker(path, one.worker_id, one.attempt).folder)
        for one in states
        if one.status == Status.INTERRUPTED
    )
