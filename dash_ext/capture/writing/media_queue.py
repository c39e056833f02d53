"""Encoding logged media on a thread of its own."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from dash_ext.capture.faults import Faults
from dash_ext.capture.writing.writer import Writer
from dash_ext.media.base import CopiedMedia
from dash_ext.records import columns, tables
from dash_ext.records.media import rows_of_call
from dash_ext.store.files.liveness import now

# While copies of this size wait, `log` waits too. Each call counts as at least the second.
_QUEUED_BYTES, _CALL_BYTES = 128 << 20, 16 << 10
# After so many encoded bytes the thread lets the writer catch up.
_WRITTEN_BYTES = 8 << 20
# Values that have not come from their device by then never will.
_ARRIVAL_MICROSECONDS = 120 * 10**6


class MediaQueue:
    def __init__(self, writer: Writer, faults: Faults, *, has_thread: bool) -> None:
        self._writer, self._faults = writer, faults
        # Its thread starts with the first call.
        self._encoder = ThreadPoolExecutor(1, "dash_ext-media") if has_thread else None
        self._queued: deque[tuple[Future[None], int]] = deque()
        self._queued_bytes = self._unwritten_bytes = 0
        self._lock = threading.RLock()

    def add(self, name: str, media: list[CopiedMedia], step: int) -> None:
        call = name, media, step, now()
        size = max(_CALL_BYTES, sum(one.held for one in media))
        with self._lock:
            self._wait(room=size)
            try:
                if self._encoder is not None:
                    self._queued.append((self._encoder.submit(self._encode, *call), size))
                    self._queued_bytes += size
                    return
            except RuntimeError:
                # No thread may start while the interpreter exits.
                pass
            self._encode(*call)

    def flush(self) -> None:
        with self._lock:
            self._wait(room=_QUEUED_BYTES)

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.shutdown(cancel_futures=True)

    def _wait(self, room: int) -> None:
        while self._queued:
            oldest, size = self._queued[0]
            if not oldest.done() and self._queued_bytes + room <= _QUEUED_BYTES:
                return
            if not oldest.cancelled():
                oldest.result()
            self._queued.popleft()
            self._queued_bytes -= size

    def _encode(self, name: str, media: list[CopiedMedia], step: int, logged: int) -> None:
        with self._faults.guard(f"encoding {name!r}"):
            while not all(one.has_arrived() for one in media):
                if now() - logged > _ARRIVAL_MICROSECONDS:
                    raise TimeoutError("its values did not arrive from their device")
                time.sleep(0.002)
            items = [item for one in media for item in one.encode()]
            rows = rows_of_call(items, name, step, logged)
            # As one batch, so that a call's rows are neighbours in one file.
            self._writer.add_batch("media", columns.build_batch(rows, tables.STORED["media"]))
            self._unwritten_bytes += sum(len(item.data) for item in items)
            if self._unwritten_bytes > _WRITTEN_BYTES:
                self._unwritten_bytes = 0
                self._writer.catch_up()
