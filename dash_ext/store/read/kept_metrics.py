"""A session's metric rows, without those that a resume has abandoned."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from dash_ext.store.read.archive import Archive, WorkerFilter
from dash_ext.store.read.resumes import Resumes
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.summaries.summary import CurveSummary


class KeptMetrics:
    """Call `rewound`, then `read`, as often as the session may have grown."""

    def __init__(self, archive: Archive, workers: Sequence[str] = ()) -> None:
        self._archive, self._workers = archive, workers
        self._events = archive.cursor("events", self.view("events"))
        self._metrics = archive.cursor("metrics", self.view("metrics"))
        self.resumes = Resumes()
        self._known = 0

    def view(self, table: str) -> WorkerFilter | None:
        return WorkerFilter.of(self._workers)

    def rewound(self) -> bool:
        """Whether a new resume has made void what was read, so that `read` begins again."""
        for batch in filter(len, self._events.read()):
            self.resumes.add_batch(batch)
        if len(self.resumes.steps) == self._known:
            return False
        self._known = len(self.resumes.steps)
        self._metrics = self._archive.cursor("metrics", self.view("metrics"))
        return True

    def read(self) -> Iterator[pa.RecordBatch]:
        return filter(len, map(self.resumes.standing, filter(len, self._metrics.read())))

    def read_curves(
        self, *, needs_detail: bool, accepts: Callable[[CurveSummary], bool] = lambda _: True
    ) -> Iterator[CurveSummary | pa.RecordBatch]:
        """In place of `read`, with summaries for the rows that have one."""
        resumes = self.resumes
        use = SummaryUse(needs_detail, lambda one: resumes.leaves_whole(one) and accepts(one))
        for piece in self._metrics.read_curves(use):
            own = (
                resumes.split(piece)[0]
                if isinstance(piece, CurveSummary)
                else resumes.standing(piece)
            )
            if len(own):
                yield own

    def damage(self) -> list[str]:
        return self._metrics.damage()
