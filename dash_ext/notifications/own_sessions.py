"""The thread that follows this process's sessions, and sends what there is to say of them."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dash_ext.notifications.outbox import Outbox
from dash_ext.notifications.session_news import SessionNews
from dash_ext.records.status import Status
from dash_ext.store.files import launched
from dash_ext.store.index import catalog

# It looks this often, or less if that would take more than this share of a core.
_LOOK_SECONDS, _TIME_SHARE, _LONGEST_PAUSE = 2.0, 0.005, 30.0
# For a job's other ranks to end too, and for all that is left at the process's exit.
_RANK_SECONDS, EXIT_SECONDS = 1.5, 5.0


@dataclass(frozen=True)
class OwnSession:
    path: Path
    # When this process began to record there.
    since: int
    # Only the main worker follows a session. Another speaks only if it ends badly.
    leads: bool
    # How this worker has ended, once it has.
    status: Status | None = None


class Notifier:
    def __init__(self, targets: Sequence[str], report: Callable[[str], None]) -> None:
        self.outbox = Outbox(targets, report)
        self._report = report
        self._changes: queue.SimpleQueue[OwnSession | bool] = queue.SimpleQueue()
        self._news: SessionNews | None = None
        self._has_failed = False
        self._thread = threading.Thread(target=self._run, name="dash_ext-news", daemon=True)
        self._thread.start()

    def follow(self, session: OwnSession) -> None:
        """It has begun, or has ended."""
        self._changes.put(session)

    def look_now(self) -> None:
        # One look takes in all that has come by then.
        if self._changes.empty():
            self._changes.put(True)

    def close(self) -> None:
        deadline = time.monotonic() + EXIT_SECONDS
        self._changes.put(False)
        self._thread.join(EXIT_SECONDS - 1)
        self.outbox.close(deadline)
        # A launcher ends all ranks once the first has gone, also the one that is sending.
        while self._news and self._news.is_being_told() and time.monotonic() < deadline:
            time.sleep(0.05)

    def _run(self) -> None:
        current: OwnSession | None = None
        pause = _LOOK_SECONDS
        while True:
            change: OwnSession | bool = True
            with contextlib.suppress(queue.Empty):
                change = self._changes.get(timeout=pause if current and current.leads else None)
            if change is False:
                return
            current = change if isinstance(change, OwnSession) else current
            began = time.thread_time()
            if current is not None and (change is True or current.status is not None):
                self._look(current)
            pause = min(
                _LONGEST_PAUSE, max(_LOOK_SECONDS, (time.thread_time() - began) / _TIME_SHARE)
            )
            current = current if current and current.status is None else None

    def _look(self, session: OwnSession) -> None:
        if not session.leads and session.status in (None, Status.FINISHED):
            return
        try:
            self._send_news(session)
        except Exception as error:  # noqa: BLE001
            # A session that went unused is removed.
            if not (self._has_failed or catalog.is_gone(session.path)):
                self._has_failed = True
                self._report(f"looking for what to notify of failed ({error!r}). Training goes on.")

    def _send_news(self, session: OwnSession) -> None:
        path = launched.shown(session.path)
        deadline = time.monotonic() + _RANK_SECONDS
        while session.status and time.monotonic() < deadline and _has_ranks_running(path):
            time.sleep(0.1)
        if self._news is None or self._news.path != path:
            self._news = SessionNews(path)
        else:
            self._news.read()
        news = self._news
        messages = [*news.alerts(session.since), *news.findings(), *news.ending(session.status)]
        for message in messages:
            self.outbox.send(message)


def _has_ranks_running(path: Path) -> bool:
    return catalog.open_archive(path).info().status == Status.RUNNING
