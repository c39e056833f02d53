"""Whether a worker is training now, how its last training ended, and how long it has trained.

A script trains for as long as its session is open. A notebook does in the cells that log metrics,
and between cells while a thread of its own goes on logging.
"""

import threading
import time
from collections.abc import Callable

from dash_ext.capture.sessions.endings import Ending
from dash_ext.records.status import Status
from dash_ext.store.files.liveness import Activity

# Between cells, training has stopped when nothing has been logged for so long.
_QUIET_SECONDS = 10.0


class TrainingTime:
    def __init__(self, rows: Callable[[], int], earlier_seconds: float) -> None:
        """`rows` is the number of calls that have logged metrics."""
        # How the last cell or call that logged anything ended.
        self.ending: Ending | None = None
        self._rows = rows
        self._lock = threading.Lock()
        self._seconds = earlier_seconds
        self.is_script = True
        # When the running cell, or the script, began.
        self._began: float | None = time.monotonic()
        self._rows_before = rows()
        # When rows last came between cells.
        self._heard: float | None = None

    @property
    def has_logged(self) -> bool:
        """In the running cell, or since the last one."""
        return self._rows() > self._rows_before

    def enter_notebook(self) -> None:
        """For a session that begins while no cell runs."""
        self.is_script, self._began = False, None

    def begin_cell(self) -> None:
        with self._lock:
            self.is_script, self._began, self._heard = False, time.monotonic(), None
            self._rows_before = self._rows()

    def end_cell(self, ending: Ending) -> None:
        with self._lock:
            trained, began, self._began = self.has_logged, self._began, None
            if trained and began is not None:
                self._seconds += time.monotonic() - began
            self.end_call(ending if trained else self.ending)

    def end_call(self, ending: Ending | None) -> None:
        self.ending, self._rows_before = ending, self._rows()

    def now(self) -> Activity:
        with self._lock:
            now = time.monotonic()
            if self._began is not None and (self.is_script or self.has_logged):
                return Activity(Status.TRAINING, self._seconds + now - self._began)
            if self._heard is not None and now - self._heard > _QUIET_SECONDS:
                self._heard = None
            if self._began is None and self.has_logged:
                self._seconds += now - (self._heard or now)
                self._heard = now
                self.end_call(Ending())
            if self._heard is not None:
                return Activity(Status.TRAINING, self._seconds)
            resting = Status.IDLE if self.ending is None else self.ending.status
            return Activity(resting, self._seconds, idle=self._began is None)
