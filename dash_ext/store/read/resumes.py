"""Which rows a resume has abandoned."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.events import Event, Resume, of_kind
from dash_ext.records.tables import owner
from dash_ext.store.files.layout import FORK_PREFIX, MAIN_WORKER
from dash_ext.store.summaries.summary import CurveSummary


def _resumed(worker: str) -> str:
    return MAIN_WORKER if worker.startswith(FORK_PREFIX) else worker


def _of_own_rows(resume: Resume) -> Resume:
    return resume if resume.own_step is None else Resume(resume.own_step)


class Resumes:
    """A row is abandoned if its worker later went back to its step, or to one before.

    A forked child is never resumed itself, and goes with the attempt that forked it.
    """

    def __init__(self) -> None:
        # The lowest step that each resume concerns, in the order in which they were read.
        self.steps: list[int] = []
        # By worker, and then by attempt and `until`.
        self._known: dict[str, dict[tuple[int, int | None], Resume]] = defaultdict(dict)

    def add(self, event: Event[object]) -> None:
        if isinstance(resume := event.details, Resume):
            known, key = self._known[_resumed(event.worker)], (event.attempt, resume.until)
            # A rank may name its step after its attempt has begun.
            self.steps.append(min(resume.step, known.get(key, resume).step, *resume.names.values()))
            known[key] = resume

    def add_batch(self, events: pa.RecordBatch) -> None:
        if "resume" in columns.codes(events["kind"])[1]:
            for event in of_kind(events, Resume):
                self.add(event)

    def _since(self, worker: str, attempt: int) -> list[tuple[Resume, float]]:
        """Each resume that concerns rows of this attempt, and the time up to which it does."""
        known = self._known.get(_resumed(worker), {})
        return [
            (resume, np.inf) if at > attempt else (_of_own_rows(resume), until or 0)
            for (at, until), resume in known.items()
            if at > attempt or (at == attempt and until)
        ]

    def cut(self, worker: str, attempt: int, name: str) -> float | None:
        """The step from which its rows are abandoned, or None if that depends on their times."""
        later = self._since(worker, attempt)
        if any(end != np.inf for _, end in later):
            return None
        return min((one.names.get(name, one.step) for one, _ in later), default=np.inf)

    def abandons(
        self, worker: str, attempt: int, time: int, step: int | None, name: str = ""
    ) -> bool:
        """Of one row that is no metric."""
        later = self._since(worker, attempt)
        return step is not None and any(
            step >= one.names.get(name, one.step) and time < end for one, end in later
        )

    def abandoned(self, batch: pa.RecordBatch) -> Array | None:
        """A flag for each row of one attempt's metrics or layers, or None if every row stands."""
        if not self._known or not len(batch):
            return None
        later = self._since(*owner(batch))
        flags = np.zeros(len(batch), bool)
        for resume, end in later:
            first: int | Array = resume.step
            if resume.names:
                codes, names = columns.codes(batch["name"])
                first = np.array([resume.names.get(name, resume.step) for name in names])[codes]
            steps, times = (columns.to_numpy(batch[name]) for name in ("step", "time"))
            flags |= (steps >= first) & (times < end)
        return flags if flags.any() else None

    def abandoned_curves(self, summary: CurveSummary) -> Array | None:
        """A flag for each, or None if only a part of one may be."""
        curves = summary.curves
        wholly, partly = np.zeros((2, len(curves)), bool)
        for resume, end in self._since(summary.worker, summary.attempt):
            first = np.array(
                [resume.names.get(name or "", resume.step) for (name,) in summary.keys]
            )
            wholly |= (curves["min_step"] >= first) & (curves["max_time"] < end)
            partly |= (curves["max_step"] >= first) & (curves["min_time"] < end)
        return None if (partly & ~wholly).any() else wholly

    def leaves_whole(self, summary: CurveSummary) -> bool:
        return self.abandoned_curves(summary) is not None

    def split(self, summary: CurveSummary) -> tuple[CurveSummary, CurveSummary]:
        """The curves that stand and those that are abandoned, of one that `leaves_whole`."""
        abandoned = self.abandoned_curves(summary)
        assert abandoned is not None
        return summary.only(~abandoned), summary.only(abandoned)

    def standing(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if (abandoned := self.abandoned(batch)) is None:
            return batch
        return batch.take(columns.from_numpy(np.flatnonzero(~abandoned), pa.int64()))
