"""Working out where a run was resumed from, by the first step that it logs again.

The earlier attempts' rows say what else was recorded when that metric was at that step. That holds
whatever the metric's steps count: batches, epochs or samples.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dash_ext.records import automatic, columns
from dash_ext.records.columns import Array
from dash_ext.records.events import Resume, of_kind
from dash_ext.store.files.layout import Worker, rank_zero_beside
from dash_ext.store.read.archive import PlacedRows
from dash_ext.store.read.kept_metrics import KeptMetrics
from dash_ext.store.read.session_folder import SessionFolder
from dash_ext.store.read.streams import Stream

_FAR = np.iinfo(np.int64).max


class EarlierRows:
    """A worker's metrics from before this attempt, without those that are abandoned already."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._counts: Counter[str] = Counter()
        for batch in self._batches():
            codes, names = columns.codes(batch["name"])
            self._counts.update(dict(zip(names, np.bincount(codes).tolist(), strict=False)))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        rows = KeptMetrics(SessionFolder(self._worker.session), [self._worker.worker_id])
        rows.rewound()
        return (one for one in rows.read() if one["attempt"][0].as_py() < self._worker.attempt)

    def _curve(self, name: str) -> tuple[Array, Array]:
        """Its steps and times."""
        own = [columns.keep(batch, "name", [name]) for batch in self._batches()]
        steps, times = ([columns.to_numpy(one[c]) for one in own] for c in ("step", "time"))
        return np.concatenate(steps), np.concatenate(times)

    def has_curve(self, name: str) -> bool:
        return self._counts[name] > 1

    def is_dense(self, name: str) -> bool:
        """Whether it was logged about as often as any, as a training metric is."""
        return 2 * self._counts[name] > max(self._counts.values(), default=0)

    def resume_of(self, name: str, step: int, taken: int) -> Resume | None:
        """`name` is logged at `step`, after `taken` optimizer steps. None if that tells nothing."""
        steps, times = self._curve(name)
        own = (n for other, n in self._counts.items() if not other.startswith(automatic.PREFIX))
        # A script may evaluate at step 0 whenever it starts, or count batches within each epoch.
        is_baseline = step <= steps[0] and len(steps) < max(own, default=0)
        if is_baseline or steps[0] == steps[-1] or np.any(np.diff(steps) < 0):
            return None
        if not times.all():
            # An imported log need not have times.
            return Resume(step)
        replayed = times[steps >= step]
        moment = int(replayed[0]) if len(replayed) else _FAR
        if not self.has_curve(automatic.RATE):
            return self._resume_at(moment, None) if len(replayed) else None
        counted, counted_at = self._curve(automatic.RATE)
        completed = np.append(counted[0], counted + 1)[np.searchsorted(counted_at, times, "right")]
        first = max(0, round(_on_the_line(step, steps, completed)) - taken)
        return self._resume_at(int(counted_at[counted >= first].min(initial=moment)), first)

    def _resume_at(self, moment: int, first: int | None) -> Resume:
        """What was recorded from `moment` on is abandoned."""
        # By name: the highest step before it, and the lowest and the highest after.
        before: dict[str, int] = {}
        after: dict[str, tuple[int, int]] = {}
        for batch in self._batches():
            (codes, names), steps = columns.codes(batch["name"]), columns.to_numpy(batch["step"])
            late = columns.to_numpy(batch["time"]) >= moment
            ends = np.full((3, len(names)), -_FAR)
            for end, rows, sign in zip(ends, (~late, late, late), (1, -1, 1), strict=True):
                np.maximum.at(end, codes[rows], sign * steps[rows])
            for name, (kept, low, high) in zip(names, ends.T.tolist(), strict=True):
                before[name] = max(kept, before.get(name, kept))
                lowest, highest = after.get(name, (_FAR, -_FAR))
                after[name] = min(-low, lowest), max(high, highest)
        if first is None:
            first = max(before.values()) + 1
            first = min(low for low, _ in after.values()) if first == 1 - _FAR else first
        # One that never gets as far as `first` counts in larger units, and one that is past it in
        # smaller ones.
        own = {name: low for name, (low, high) in after.items() if -_FAR < high < first}
        own |= {name: kept + 1 for name, kept in before.items() if kept >= first}
        return Resume(first, own)


def rows_of(worker: Worker, table: str) -> Iterator[pa.RecordBatch]:
    """Of that one attempt."""
    return (one.batch for one in Stream(worker, table, None).read() if isinstance(one, PlacedRows))


def last_resume_of_rank_zero(worker: Worker) -> int | None:
    """The step that rank 0 has gone back to, in the same attempt of this worker's job."""
    rank_zero = dataclasses.replace(worker, worker_id=rank_zero_beside(worker.worker_id))
    batches = rows_of(rank_zero, "events")
    steps = [event.details.step for batch in batches for event in of_kind(batch, Resume)]
    return steps[-1] if steps else None


def _on_the_line(x: int, xs: Array, ys: Array) -> float:
    """Between the points, or past them at their mean slope."""
    nearest = min(max(x, xs[0]), xs[-1])
    slope = (ys[-1] - ys[0]) / (xs[-1] - xs[0])
    distinct, firsts = np.unique(xs, return_index=True)
    return float(np.interp(nearest, distinct, ys[firsts]) + (x - nearest) * slope)
