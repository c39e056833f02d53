"""The queue between `log` and the writer. The caller's side is the package's one hot path."""

import functools
import itertools
import operator
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dash_ext import frameworks
from dash_ext.capture.arguments import MAX_STEP, NO_STEP, check_name, check_step, to_number
from dash_ext.capture.faults import Faults
from dash_ext.capture.writing.counted_steps import StepCounter
from dash_ext.capture.writing.queued_calls import CODES, FIELDS, VALUES, Call, QueuedCalls
from dash_ext.frameworks.protocol import NUMBER_TYPES, HostReader, Pending, UnreadableError
from dash_ext.records import columns, tables
from dash_ext.records.columns import Array

MAX_NAMES = 100_000
# Remembered sets of names. A loop has a few; this bounds one that invents more at every step.
_MAX_LAYOUTS, _MAX_SPELLINGS = 4096, 64
# With this many calls queued, or this many values, `log` waits for the writer to catch up.
_BACKLOG_CALLS, _BACKLOG_VALUES = 8192, 1 << 18
_BATCH_VALUES = 1 << 14
# What a queued call takes in memory, and each of its values.
_CALL_BYTES, _VALUE_BYTES = 200, 8
# A value that has not come from its device by then never will: the device has failed.
_PENDING_NANOSECONDS = 120 * 10**9
# The first calls after a resume wait this long for one that tells the checkpoint's step.
_HELD_NANOSECONDS = 10**9

Layout = tuple[bytes, Callable[..., bytes]]


class _Spelling(NamedTuple):
    """A call's names in a row, their lengths as int32, and their codes."""

    text: bytes
    lengths: bytes
    codes: list[int]


class MetricQueue:
    def __init__(self, faults: Faults, first_step: int) -> None:
        self.calls = QueuedCalls(_BACKLOG_CALLS)
        # The step of a call that gives none; without an optimizer it is `counter`'s to say.
        self.default_step = NO_STEP
        self.counter = StepCounter(first_step)
        # Has a `step` in each thread that trains a model of its own, once there is any.
        self.apart: threading.local | None = None
        self.highest_step: int | None = None
        # The names that have been logged with a step.
        self.names_with_steps: set[str] = set()
        self.holds = False
        # Called once, before the next calls are written.
        self.before_next_rows: Callable[[], None] | None = None
        # How many values have been drained.
        self.rows = 0
        self._widest = 1
        self._read_on_host: HostReader | None = None
        self._faults = faults
        self.first_step = first_step
        self._layouts: dict[tuple[Any, ...], Layout] = {}
        self._codes: dict[str, int] = {}
        self._lock = threading.Lock()
        self._names: list[bytes] = []
        self._spelling = functools.lru_cache(_MAX_SPELLINGS)(self._spell)
        # Since `take_first_steps`: each set of names' first step, and the highest of all.
        self._first_steps: dict[bytes, int] = {}
        self._highest_given = NO_STEP

    def forget_parent(self) -> None:
        """In a forked child, the queued calls are the parent's to write."""
        self.calls.forget_parent()
        self.counter.forget_parent()
        self.holds, self.before_next_rows = False, None
        self._lock = threading.Lock()

    @property
    def own_step(self) -> int:
        """`default_step`, for this thread."""
        return int(getattr(self.apart, "step", self.default_step))

    def add_plain(self, values: Mapping[str, Any], step: Any) -> bool:
        """False, and nothing is queued, unless these are numbers under names that are known."""
        if step is None:
            step = self.default_step if self.apart is None else self.own_step
        elif type(step) is not int or not NO_STEP < step <= MAX_STEP:
            step = check_step(step)
        if type(values) is not dict or (layout := self._layouts.get(tuple(values))) is None:
            return False
        numbers = values.values()
        try:
            if NUMBER_TYPES.issuperset(map(type, numbers)):
                packed = layout[1](*numbers)
            elif self._read_on_host and (read := self._read_on_host(numbers)):
                packed = layout[1](*read)
            else:
                return False
        except Exception:  # noqa: BLE001 - `add_at` names the cause
            return False
        self.calls.add((time.time_ns(), step, layout[0], packed, get_ident()))
        return True

    def add_at(self, values: Iterable[tuple[str, object]], step: int) -> tuple[str, ...]:
        """Returns the names that had a value."""
        read = [(name, self._number(name, value)) for name, value in values]
        if not (pairs := [pair for pair in read if pair[1] is not None]):
            return ()
        numbers = [number for _, number in pairs]
        names = tuple(name for name, _ in pairs)
        codes, pack = self.layout(names)
        ready = NUMBER_TYPES.issuperset(map(type, numbers))
        packed = pack(*numbers) if ready else numbers
        self.calls.add((time.time_ns(), step, codes, packed, get_ident()))
        return names

    def _number(self, name: str, value: object) -> float | Pending | None:
        if self._read_on_host is None and hasattr(value, "device"):
            readers = (one.host_reader(value) for one in frameworks.loaded())
            self._read_on_host = next(filter(None, readers), None)
        try:
            return None if value is None else to_number(name, value)
        except UnreadableError as error:
            # Raising might end one rank of a job, and leave the others waiting for it.
            self._faults.add("reading a logged tensor", f"{name!r} is left out: {error}.")
            return None

    def announce(self) -> None:
        with self._lock:
            announce, self.before_next_rows = self.before_next_rows, None
        if announce is not None:
            announce()

    def names(self) -> list[str]:
        return list(self._codes)

    def count_from(self, first_step: int) -> None:
        self.first_step, self.counter = first_step, StepCounter(first_step)

    def take_first_steps(self) -> tuple[dict[str, int], int]:
        """Of the written calls that had a step: each name's first, and the highest of all."""
        by_layout, highest = self._first_steps, self._highest_given
        self._first_steps, self._highest_given = {}, NO_STEP
        firsts = {
            self._names[code].decode(): step
            for layout, step in reversed(by_layout.copy().items())
            for code in np.frombuffer(layout, "<i4").tolist()
        }
        return {name: firsts[name] for name in firsts.keys() & self.names_with_steps}, highest

    def layout(self, names: tuple[str, ...]) -> Layout:
        return self._layouts.get(names) or self._new_layout(names)

    def _new_layout(self, names: tuple[str, ...]) -> Layout:
        with self._lock:
            new = [check_name(n, "a metric") for n in dict.fromkeys(names) if n not in self._codes]
            if len(self._codes) + len(new) > MAX_NAMES:
                raise ValueError(
                    f"a session holds at most {MAX_NAMES:,} metric names, and {new[-1]!r} is one "
                    "more. Is a step or an id part of the name?"
                )
            for name in new:
                self._codes[name] = len(self._codes)
            codes = struct.pack(f"<{len(names)}i", *(self._codes[name] for name in names))
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            self._widest = max(self._widest, len(names))
            most = min(_BACKLOG_CALLS, max(2, _BACKLOG_VALUES // self._widest))
            self.calls.most_fields = most * FIELDS
            layout = self._layouts[names] = (codes, struct.Struct(f"<{len(names)}d").pack)
        return layout

    @property
    def waiting_bytes(self) -> int:
        return len(self.calls) * (_CALL_BYTES + _VALUE_BYTES * self._widest)

    def drain(self) -> Iterator[pa.RecordBatch]:
        """The queued calls as rows, up to the first whose values have not arrived."""
        oldest = self.calls.fields[:1]
        if not oldest or (self.holds and time.time_ns() - oldest[0] < _HELD_NANOSECONDS):
            return
        self.holds, fields = False, self.calls.take()
        self.announce()
        if set(map(type, fields[VALUES::FIELDS])) <= {bytes}:
            yield from self._batches(fields)
            return
        for has_names, run in itertools.groupby(self._settle(fields), lambda c: bool(c[CODES])):
            if has_names:
                yield from self._batches(list(itertools.chain(*run)))
            else:
                self._count_dropped(sum((dropped for *_, dropped, _ in run), Counter()))

    def _count_dropped(self, dropped: Counter[tuple[bytes, int]]) -> None:
        self._learn_names()
        for (layout, thread), calls in dropped.items():
            self.counter.count(thread, self._spelling(layout).codes, calls)

    def _batches(self, fields: list[Any]) -> Iterator[pa.RecordBatch]:
        """In pieces that fit the processor's cache, and whose names fit a column's offsets."""
        size = FIELDS * max(1, _BATCH_VALUES // self._widest)
        return (self._batch(fields[start : start + size]) for start in range(0, len(fields), size))

    def _batch(self, fields: list[Any]) -> pa.RecordBatch:
        """Most of NumPy and Arrow lets go of the GIL, and each handover stalls the training
        thread for longer than this work takes. So what can be is done on bytes, a call at a time.
        """
        times, steps, layouts, values, threads = (fields[n::FIELDS] for n in range(FIELDS))
        self._learn_names()
        repeats: int | Array
        if layouts.count(layouts[0]) == len(steps):
            text, length, codes = self._spelling(layouts[0])
            repeats = len(codes)
            names = columns.joined(text * len(steps), length * len(steps))
        else:
            texts, lengths, each = zip(*map(self._spelling, layouts), strict=True)
            repeats = np.array(list(map(len, each)))
            names = columns.joined(b"".join(texts), b"".join(lengths))
        row_steps = np.array(steps, np.int64).repeat(repeats)
        self.rows += len(row_steps)
        highest = max(steps)
        self._highest_given = max(self._highest_given, highest)
        if NO_STEP in steps or self.default_step == NO_STEP:
            highest = max(highest, self._count_steps(row_steps, steps, layouts, threads))
        self.saw_step(highest)
        self._note_first_steps(steps, layouts)
        arrays = [
            columns.from_numpy((np.array(times, np.int64) // 1000).repeat(repeats), tables.TIME),
            columns.from_numpy(row_steps, pa.int64()),
            names,
            columns.from_numpy(np.frombuffer(b"".join(values), "<f8"), pa.float64()),
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=tables.STORED["metrics"])

    def _spell(self, layout: bytes) -> _Spelling:
        codes = np.frombuffer(layout, "<i4").tolist()
        names = [self._names[code] for code in codes]
        return _Spelling(b"".join(names), struct.pack(f"<{len(names)}i", *map(len, names)), codes)

    def _note_first_steps(self, steps: list[int], layouts: list[bytes]) -> None:
        for layout in set(layouts).difference(self._first_steps):
            step = steps[layouts.index(layout)]
            if step != NO_STEP and len(self._first_steps) < _MAX_LAYOUTS:
                self._first_steps[layout] = step

    def saw_step(self, step: int) -> None:
        self.highest_step = step if self.highest_step is None else max(step, self.highest_step)

    def _settle(self, fields: list[Any]) -> list[Call]:
        settled = []
        for position in range(0, len(fields), FIELDS):
            at, step, codes, values, thread = fields[position : position + FIELDS]
            if type(values) is list:
                values[:] = [self._poll(value, at) for value in values]
                if not NUMBER_TYPES.issuperset(map(type, filter(None, values))):
                    self.calls.put_back(fields[position:])
                    break
                arrived = np.array([value is not None for value in values])
                codes = np.frombuffer(codes, "<i4")[arrived].tobytes()
                values = np.array([value for value in values if value is not None], "<f8").tobytes()
            if codes or type(values) is Counter:
                settled.append((at, step, codes, values, thread))
        return settled

    def _poll(self, value: float | Pending | None, logged: int) -> float | Pending | None:
        """The number, the same pending value, or None if it is lost."""
        if value is None or isinstance(value, float):
            return value
        with self._faults.guard("reading a value from its device"):
            number = value.poll()
            if number is None and time.time_ns() - logged > _PENDING_NANOSECONDS:
                raise TimeoutError("it did not arrive")
            return value if number is None else number
        return None

    def _learn_names(self) -> None:
        if len(self._codes) > len(self._names):
            with self._lock:
                new = list(self._codes)[len(self._names) :]
            self._names += [name.encode(errors="backslashreplace") for name in new]

    def _count_steps(
        self, rows: Array, steps: list[int], layouts: list[bytes], threads: list[int]
    ) -> int:
        """Fill in the missing steps, a run of like calls at a time, and return the highest."""
        row, call, highest = 0, 0, NO_STEP
        kinds = zip(layouts, threads, map(NO_STEP.__eq__, steps), strict=True)
        for kind, run in itertools.groupby(kinds):
            layout, thread, is_missing = kind
            calls, codes = operator.countOf(run, kind), self._spelling(layout).codes
            end, call = row + calls * len(codes), call + calls
            if is_missing:
                firsts = self.counter.count(thread, codes, calls)
                rows[row:end] = firsts if calls == 1 else np.add.outer(range(calls), firsts).ravel()
                highest = max(highest, max(firsts) + calls - 1)
            else:
                self.counter.note(thread, codes[0], calls, steps[call - 1])
            row = end
        return highest
