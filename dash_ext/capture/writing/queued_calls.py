"""The calls of `log` that the writer has yet to take. Adding one needs no lock."""

import threading
from collections import Counter
from typing import Any

from dash_ext.capture.arguments import NO_STEP

# Nanoseconds, step, each name's code as int32, the values, and the thread. The values are float64
# as bytes, or a list in which some are still on their way. A call without names stands for dropped
# ones, and its values count those that gave no step, by their codes and thread.
Call = tuple[int, int, bytes, Any, int]
FIELDS = 5
STEP, CODES, VALUES = 1, 2, 3


class QueuedCalls:
    def __init__(self, most: int) -> None:
        # One call's after another's. A tuple for each would keep the garbage collector busy.
        self.fields: list[Any] = []
        self.add = self.fields.extend
        # With so many, whoever adds has to wait for the writer.
        self.most_fields = most * FIELDS
        self.taken = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.fields) // FIELDS

    def forget_parent(self) -> None:
        self.fields.clear()
        self._lock = threading.Lock()

    def logged(self) -> int:
        """How many there have been, taken or not."""
        with self._lock:
            return self.taken + len(self)

    def take(self) -> list[Any]:
        with self._lock:
            fields = self.fields.copy()
            del self.fields[: len(fields)]
            self.taken += len(fields) // FIELDS
        return fields

    def put_back(self, fields: list[Any]) -> None:
        with self._lock:
            self.fields[:0] = fields
            self.taken -= len(fields) // FIELDS

    def move(self, first_step: int, shift: int) -> bool:
        """Move the steps from `first_step` on, unless some calls have been taken."""
        with self._lock:
            for position in range(STEP, 0 if self.taken else len(self.fields), FIELDS):
                if self.fields[position] >= first_step:
                    self.fields[position] += shift
            return not self.taken

    def drop_last(self) -> int:
        """Take back the newest call, and return how many values it had. Its steps still count."""
        with self._lock:
            fields, start = self.fields, len(self.fields) - FIELDS
            if start < 0 or not fields[start + CODES]:
                return 0
            last = slice(start, start + FIELDS)
            at, step, codes, _, thread = fields[last]
            if start and not fields[start - FIELDS + CODES]:
                del fields[last]
                start -= FIELDS
            else:
                fields[last] = at, NO_STEP, b"", Counter(), 0
            fields[start + VALUES][codes, thread] += step == NO_STEP
        return len(codes) // 4
