"""When to look at who holds memory, and what is written of it."""

import math
import threading
import time
from dataclasses import replace

from dash_ext.capture.arguments import NO_STEP
from dash_ext.capture.collectors.memory.exhaustion import exhaustion
from dash_ext.capture.collectors.memory.growth import Growths, largest
from dash_ext.capture.faults import Faults
from dash_ext.capture.writing.metric_queue import MetricQueue
from dash_ext.capture.writing.queued_calls import CODES, FIELDS, STEP
from dash_ext.capture.writing.writer import Writer
from dash_ext.inspection.holders import QUICK, Effort, Holders, find_holders
from dash_ext.probes.usage import usage
from dash_ext.records.evidence.memory import HeldMemory, MemoryHolders

# Looking takes this share of the time. So that a short run is judged too, a cell has some
# seconds beyond that, and more to spend only while something is seen to grow.
_SHARE, _EARLY_SECONDS, _SUSPICIOUS_SECONDS = 0.002, 0.015, 0.4
# Looks come at 4, 8, 16, ... calls, and closer together while something grows. It takes two to
# see that, so the first are made whatever they cost.
_FIRST_CALL, _SPACING, _SUSPICIOUS_SPACING, _SURE_LOOKS = 4, 2.0, 1.2, 3
# A flush looks, whatever that costs, once the steps have grown by this factor.
_FLUSH_SPACING = 1.1
# Between cells and at the end no loop is waiting. The limits stay, so that sizes can be compared.
_UNHURRIED = QUICK._replace(seconds=0.15)
# Holders of less than this in all are not worth an event.
_LISTED_BYTES = 1 << 20
# In mid-run, an event is written once a size has changed by this factor.
_CHANGE = 1.2
_ACTIVITY = "looking for what holds memory"


class MemoryWatch:
    def __init__(self, writer: Writer, metrics: MetricQueue, faults: Faults, ranks: int) -> None:
        self._share = _SHARE / ranks
        # The recorder counts this down at each call, and calls `during_training` at zero.
        self.countdown = _FIRST_CALL
        self._writer = writer
        self._metrics = metrics
        self._faults = faults
        self._growths = Growths()
        self._lock = threading.Lock()
        self._trainer: threading.Thread | None = None
        self._calls, self._looks = _FIRST_CALL, 0
        self._early, self._suspicious = _EARLY_SECONDS, _SUSPICIOUS_SECONDS
        self._affordable_at = 0.0
        self._looked_at_step: int | None = None
        # A cell may count its steps from the start again. Looks go on counting, this far ahead.
        self._ahead, self._is_new_cell = 0, False
        self._leftovers: list[HeldMemory] = []
        self._interrupted = False
        self._written: object = [], 0, []

    def begin_cell(self) -> None:
        self._growths.begin_cell()
        self.countdown = self._calls = _FIRST_CALL
        self._looks, self._is_new_cell = 0, True
        self._early, self._suspicious = _EARLY_SECONDS, _SUSPICIOUS_SECONDS

    def during_training(self) -> None:
        """Called when the countdown ends, and every few seconds."""
        counted = self.countdown <= 0
        if self._can_afford():
            self._trainer = threading.current_thread()
            self._look(QUICK)
        if counted:
            self._calls -= self.countdown
            spacing = _SUSPICIOUS_SPACING if self._growths.suspicious else _SPACING
            self.countdown = max(_FIRST_CALL, round(self._calls * (spacing - 1)))
            self._calls += self.countdown

    def flush(self) -> None:
        """A loop may flush at every step, so this keeps to the budget unless much has happened."""
        step, before = self._step(), self._looked_at_step
        if before is None or not self._sees_the_loop():
            return
        # What was seen to grow may have been freed since, without any step.
        freed = step == before and self._growths.growing()
        if freed or self._can_afford() or step > before * _FLUSH_SPACING:
            self._look(_UNHURRIED)

    def conclude(self, error: BaseException | None, cell: str | None, *, ending: bool) -> None:
        """At the end of a cell or of the session, while the error's traceback holds its frames."""
        if error is not None:
            self._interrupted = isinstance(error, KeyboardInterrupt)
            self.note_exhaustion(error, cell)
        if self._sees_the_loop() and not (ending and self._looked_at_step is None):
            self._look(_UNHURRIED, error, between_cells=not ending, ending=ending)

    def note_exhaustion(self, error: BaseException, cell: str | None) -> None:
        with self._faults.guard(_ACTIVITY):
            if (evidence := exhaustion(error, cell)) is not None:
                self._writer.event(evidence)

    def _sees_the_loop(self) -> bool:
        trainer = self._trainer
        return trainer is None or trainer is threading.current_thread() or not trainer.is_alive()

    def _can_afford(self) -> bool:
        saved = self._early > 0 or (self._growths.suspicious and self._suspicious > 0)
        return saved or self._looks < _SURE_LOOKS or time.monotonic() >= self._affordable_at

    def _step(self) -> int:
        """The highest step so far, with the calls that the writer has not come to yet."""
        metrics, highest = self._metrics, self._writer.step
        step = metrics.first_step - 1 if highest is None else highest
        fields = metrics.calls.fields.copy()
        last = fields[STEP - FIELDS] if fields else NO_STEP
        if metrics.default_step != NO_STEP:
            step = metrics.default_step + self._ahead
        elif last != NO_STEP:
            if self._is_new_cell and last + self._ahead < (self._looked_at_step or 0):
                self._ahead = self._looked_at_step or 0
            self._is_new_cell = False
            step = last + self._ahead if self._ahead else max(step, last)
        elif fields:
            step += fields[CODES::FIELDS].count(fields[CODES - FIELDS])
        return max(step, self._looked_at_step or 0)

    def _look(
        self,
        effort: Effort,
        error: BaseException | None = None,
        *,
        between_cells: bool = False,
        ending: bool = False,
    ) -> None:
        if not self._lock.acquire(blocking=False):
            return
        began, suspicious = time.thread_time(), self._growths.suspicious
        try:
            with self._faults.guard(_ACTIVITY):
                self._looked_at_step = step = self._step()
                found = find_holders(effort, error)
                self._growths.add(found, usage(), step, ending=ending)
                if between_cells:
                    # The frames that the error left are the traceback's from now on.
                    found = found if error is None else find_holders(effort)
                    self._leftovers = self._growths.leftovers(found)
                self._write(found, exact=effort is not QUICK)
        finally:
            self._lock.release()
        if not between_cells:
            self._charge(time.thread_time() - began, suspicious)

    def _charge(self, seconds: float, suspicious: bool) -> None:
        self._looks += 1
        self._affordable_at = time.monotonic() + seconds / self._share
        if suspicious and self._suspicious > 0:
            self._suspicious -= seconds
        else:
            self._early -= seconds

    def _write(self, found: Holders, *, exact: bool) -> None:
        growing, leftovers = self._growths.growing(), self._leftovers
        growing = [replace(row, since=max(0, row.since - self._ahead)) for row in growing]
        is_listed = growing or sum(one.bytes.total() for one in found.holders) >= _LISTED_BYTES
        least = math.inf if not is_listed else 0 if exact else _LISTED_BYTES
        sizes = [(row.name, row.device, row.bytes) for row in (*growing, *leftovers)]
        sizes += [(h.name, d, n) for h in found.holders for d, n in h.bytes.items() if n >= least]
        rounded = [(name, device, _rounded(size, exact)) for name, device, size in sizes]
        state = [row.freed for row in growing], len(leftovers), rounded
        if state != self._written:
            self._written, holders = state, largest(found) if is_listed else []
            self._writer.event(
                MemoryHolders(holders, growing, leftovers, found.complete, self._interrupted)
            )


def _rounded(size: float, exact: bool) -> float:
    return size if exact else round(math.log(size + 1, _CHANGE))
