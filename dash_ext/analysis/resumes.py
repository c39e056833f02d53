"""A resumed session as one curve, and the tails that its earlier attempts left behind."""

import json
import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from dash_ext.analysis.curves import Curves, Window, groups
from dash_ext.analysis.frames import Part
from dash_ext.records import columns


class Resumes:
    """A row is abandoned if a later attempt of its worker began at or before its step."""

    def __init__(self) -> None:
        # The step at which each worker's attempts began.
        self.starts: dict[tuple[str, int], int] = {}

    def add(self, events: pa.RecordBatch) -> None:
        for row in columns.to_rows(columns.keep(events, "kind", ["resume"])):
            if (step := _resumed_at(row)) is not None:
                self.starts[row["worker_id"], row["attempt"]] = step

    def split(self, batch: pa.RecordBatch) -> Iterator[tuple[int | None, pa.RecordBatch]]:
        """The rows that stand, under None, and the abandoned ones under their attempt."""
        if not self.starts:
            yield None, batch
            return
        steps, attempts = (columns.to_numpy(batch[name]) for name in ("step", "attempt"))
        abandoned = np.zeros(len(batch), bool)
        for (worker,), rows in groups(batch, ("worker_id",)):
            own = attempts[rows]
            for attempt in np.unique(own[np.diff(own, prepend=-1) != 0]).tolist():
                later = [s for (w, a), s in self.starts.items() if w == worker and a > attempt]
                abandoned[rows] |= (own == attempt) & (steps[rows] >= min(later, default=math.inf))
        if not abandoned.any():
            yield None, batch
            return
        tails = np.where(abandoned, attempts, -1)
        for tail in np.unique(tails).tolist():
            rows = np.flatnonzero(tails == tail)
            yield None if tail < 0 else tail, batch.take(columns.from_numpy(rows, pa.int64()))


def _resumed_at(row: Part) -> int | None:
    step = json.loads(row["details"] or "{}").get("step", row["step"])
    return step if isinstance(step, int) else None


class MetricCurves:
    """Each metric's standing curve, and a curve for each attempt's abandoned tail."""

    def __init__(self, window: Callable[[int | None], Window | None] = lambda _: None) -> None:
        self._window = window
        self.standing = Curves(("name",), smoothed=True, window=window(None))
        self._tails: dict[int, Curves] = {}

    def add(self, tail: int | None, batch: pa.RecordBatch) -> None:
        if tail is not None and tail not in self._tails:
            self._tails[tail] = Curves(("name",), smoothed=True, window=self._window(tail))
        (self.standing if tail is None else self._tails[tail]).add(batch)

    def part(self) -> Part:
        abandoned = [
            one | {"attempt": attempt}
            for attempt, curves in sorted(self._tails.items())
            for one in curves.part()["series"]
        ]
        return self.standing.part() | {"abandoned": abandoned}
