"""The thread that turns queued rows into files.

Rows reach the operating system in the order of their arrival, within a quarter of a second. While
the disk fails they wait in memory, up to the `buffer_bytes` setting; rows past that are dropped and
counted. No caller ever waits for a writer that has stopped making progress.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

import pyarrow as pa

from dash_ext.capture import settings
from dash_ext.capture.faults import Faults
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.wakeup import Wakeup
from dash_ext.records import columns, events, tables
from dash_ext.records.status import Status
from dash_ext.records.structs import Row
from dash_ext.records.units import format_bytes
from dash_ext.store.files import liveness
from dash_ext.store.files.layout import FEW_RANKS
from dash_ext.store.files.oom_counter import OomCounter
from dash_ext.store.write.worker_files import Files

# In each cycle the thread writes all that is queued. This is the time from one to the next. A crash
# loses it and the cycle's own time, which beside a busy interpreter is 5 ms for each GIL handover.
_WRITE_SECONDS = 0.12
# So a brief cycle leaves room for a longer wait, which a loop on the same core gains from.
_BRIEF_SECONDS, _WRITE_SECONDS_AFTER_BRIEF = 0.01, 0.18
# A larger job's ranks share a file server, and readers pay for each write. So they write only
# with each heartbeat, and in the largest jobs space those out too.
_RANKS_A_SECOND, _LONGEST_SPACING = 256, 4.0
# A cycle that takes longer than this is waiting for a disk that hangs: `log` stops waiting for it.
_STALL_SECONDS = 0.5
# `flush` and `close` are more patient, since a slow disk may need a while for a large snapshot.
_DEADLINE_SECONDS = 10.0
# Roughly what a queued row takes in memory, without its text and data.
_ROW_BYTES = 1000


def _size(rows: Row | pa.RecordBatch) -> int:
    if isinstance(rows, dict):
        return _ROW_BYTES + len(rows.get("data") or b"") + len(rows.get("text") or "")
    return int(rows.get_total_buffer_size())


class Writer:
    def __init__(self, files: Files, metrics: MetricQueue, faults: Faults, world: int = 1) -> None:
        self.files = files
        spacing = min(max(world / _RANKS_A_SECOND, liveness.BEAT_SECONDS), _LONGEST_SPACING)
        self._spacing = spacing if world > FEW_RANKS else 0.0
        # Gives what the heartbeat says about memory; the sampler sets it.
        self.memory: Callable[[], list[liveness.MemoryInUse]] = list
        self.activity: Callable[[], liveness.Activity] = liveness.Activity
        self.oom: OomCounter | None = None
        self.on_beat: list[Callable[[], None]] = []
        # Waits for rows that are still being made.
        self.before_flush: Callable[[], None] = lambda: None
        # How often the folder had to be made again, after which everything is reported anew.
        self.restorations = 0
        # Whoever queues something while this is set has to call `wake`.
        self.asleep = False
        self._rows_before = 0
        self._period = _WRITE_SECONDS
        self._metrics = metrics
        self._faults = faults
        self._rows: deque[tuple[str, Row | pa.RecordBatch]] = deque()
        # Since the last cycle began; close enough without a lock.
        self._queued_bytes = 0
        self._is_full = False
        self._requests: deque[Wakeup] = deque()
        self._wakeup = Wakeup()
        self._thread: threading.Thread | None = None
        self._cycle_began: float | None = None
        self._last_beat = self._last_cycle = -float("inf")
        self._final_status: Status | None = None

    @property
    def step(self) -> int | None:
        return self._metrics.highest_step

    def logged(self) -> int:
        return self._metrics.calls.logged()

    def start(self) -> None:
        self._beat(Status.RUNNING)
        self._thread = threading.Thread(target=self._run, name="dash_ext-writer", daemon=True)
        self._thread.start()

    def add(self, table: str, row: Row) -> None:
        """Queue a row. `time` and `step` default to now and to the highest step so far."""
        self._queue(table, {"time": liveness.now(), "step": self.step} | row, 1)

    def add_batch(self, table: str, batch: pa.RecordBatch) -> None:
        self._queue(table, batch, len(batch))

    def write_again(
        self, table: str, batches: Iterable[pa.RecordBatch], move: Callable[[Row], Row | None]
    ) -> None:
        """For rows whose steps were wrong. `move` mends each, or gives None to drop it."""
        for batch in batches:
            if rows := list(filter(None, map(move, columns.to_rows(batch)))):
                self.add_batch(table, columns.build_batch(rows, tables.STORED[table]))
        self.flush()

    def _queue(self, table: str, rows: Row | pa.RecordBatch, count: int) -> None:
        if self._queued_bytes > settings.current().buffer_bytes and self._stalled():
            self._drop(count)
        else:
            self._queued_bytes += _size(rows)
            self._rows.append((table, rows))
            if self.asleep:
                self.wake()

    def wake(self) -> None:
        self.asleep = False
        self._wakeup.ring()

    def _rest(self) -> None:
        """With nothing being logged, waking this often would be our main cost."""
        if self._spacing:
            self._wakeup.wait(max(0.0, self._last_cycle + self._spacing - time.monotonic()))
            return
        if self._metrics.rows == self._rows_before:
            # Set before looking, so that a call in between either is seen or sees this.
            self.asleep = True
        self._rows_before = self._metrics.rows
        waiting = self._metrics.calls or self._rows or self.files.waiting_bytes
        left = max(0.0, self._last_cycle + self._period - time.monotonic())
        self._wakeup.wait(liveness.BEAT_SECONDS if self.asleep and not waiting else left)
        self.asleep = False

    def event(self, details: object, name: str | None = None) -> None:
        """`details` is of a class from records/events.py or records/evidence."""
        self.add("events", events.encode(details, name))

    def catch_up(self) -> None:
        """Wait for a cycle, briefly, and not at all for a disk that hangs."""
        if not self._stalled():
            self._wait_for_cycle(_STALL_SECONDS)

    def throttle(self) -> None:
        """Slow a caller that outruns the disk. If the disk hangs, bound the queue instead."""
        if not self._stalled():
            self._wait_for_cycle(_STALL_SECONDS)
        elif self._metrics.waiting_bytes > settings.current().buffer_bytes:
            self._drop(self._metrics.calls.drop_last())

    def flush(self) -> None:
        self.before_flush()
        deadline = time.monotonic() + _DEADLINE_SECONDS
        calls, wanted = self._metrics.calls, self.logged()
        while self._wait_for_cycle(_DEADLINE_SECONDS):
            # Values may still be on their way from a GPU; later calls are not ours to wait for.
            if not calls or calls.taken >= wanted:
                return
            if time.monotonic() > deadline:
                break
            time.sleep(0.002)
        self._faults.add(
            "waiting for the disk",
            f"rows for {self.files.worker.session} were not written within "
            f"{_DEADLINE_SECONDS:.0f} s. They are lost if the process ends first.",
        )

    def close(self, status: Status) -> None:
        try:
            self.flush()
        finally:
            self._final_status = status
            self._wakeup.ring()
            if self._thread is None:
                self.files.close()
            elif self._thread.is_alive():
                self._thread.join(0 if self._stalled() else _DEADLINE_SECONDS)

    def _stalled(self) -> bool:
        began = self._cycle_began
        return began is not None and time.monotonic() - began >= _STALL_SECONDS

    def _wait_for_cycle(self, seconds: float) -> bool:
        self._metrics.holds &= not self._metrics.calls
        if self._thread is None:
            self._write()
            return True
        done = Wakeup()
        self._requests.append(done)
        self._wakeup.ring()
        return not self._thread.is_alive() or done.wait(seconds)

    def _run(self) -> None:
        while self._final_status is None:
            self._rest()
            requests = [self._requests.popleft() for _ in range(len(self._requests))]
            self._last_cycle = self._cycle_began = time.monotonic()
            self._write()
            is_due = self._cycle_began - self._last_beat >= liveness.BEAT_SECONDS
            if requests or is_due or self._spacing:
                self._beat(Status.RUNNING)
                for look in self.on_beat:
                    with self._faults.guard("watching the job"):
                        look()
            for request in requests:
                request.ring()
            with self._faults.guard("compacting"):
                self.files.compact()
            self._cycle_began = None
            is_brief = time.monotonic() - self._last_cycle < _BRIEF_SECONDS
            self._period = _WRITE_SECONDS_AFTER_BRIEF if is_brief else _WRITE_SECONDS
        self._finish(self._final_status)

    def _finish(self, status: Status) -> None:
        self._write(final=True)
        # Before compaction: being killed during that does not make a finished run a crash.
        self._beat(status)
        with self._faults.guard("compacting"):
            self.files.compact(everything=True)
            self.files.summarise()
        self.files.close()
        for request in self._requests:
            request.ring()

    def _write(self, *, final: bool = False) -> None:
        # What this cycle adds does not count: one call's media may be as much as the limit.
        self._is_full = self.files.waiting_bytes > settings.current().buffer_bytes
        with self._faults.guard("encoding rows"):
            for batch in self._metrics.drain():
                self._append("metrics", batch)
        grouped: dict[str, list[Row]] = {}
        self._queued_bytes = 0
        for table, row in (self._rows.popleft() for _ in range(len(self._rows))):
            if isinstance(row, dict):
                grouped.setdefault(table, []).append(row)
            else:
                self._append(table, row)
        for table, rows in grouped.items():
            with self._faults.guard("encoding rows"):
                self._append(table, columns.build_batch(rows, tables.STORED[table]))
        for activity, message, count in self._faults.news(final=final):
            self.event(events.RecorderFault(message, count), activity)
        try:
            if self.files.waiting_bytes:
                self._restore()
                self.files.write()
        except OSError as error:
            self._disk_failed(error)
        if final and self._rows:
            self._write()

    def _append(self, table: str, batch: pa.RecordBatch) -> None:
        # Events are few, and among them is the count of what was dropped.
        if table != "events" and self._is_full:
            self._drop(len(batch))
        else:
            self.files.append(table, batch)

    def _drop(self, rows: int) -> None:
        limit = format_bytes(settings.current().buffer_bytes)
        message = f"more than {limit} of rows wait for the disk, so new rows are being dropped."
        self._faults.add("dropped rows", message, rows)

    def _beat(self, status: Status) -> None:
        self._last_beat = time.monotonic()
        try:
            self._restore()
            known = status, liveness.now(), self.step, self.memory()
            self.files.beat(liveness.Heartbeat(*known, **self.activity()._asdict(), oom=self.oom))
        except OSError as error:
            self._disk_failed(error)

    def _restore(self) -> None:
        # A forked child makes its folder only when it first writes.
        if self._thread is not None and self.files.restore():
            self.restorations += 1
            self._faults.add(
                "deleted folder",
                f"{self.files.worker.session} was deleted while recording, and its rows with it. "
                "It has been made again for the rows to come.",
            )

    def _disk_failed(self, error: OSError) -> None:
        self._faults.add(
            "writing",
            f"cannot write to {self.files.worker.session} ({error.strerror or error}). Training "
            "goes on; rows wait in memory and are written when the disk works again.",
        )
