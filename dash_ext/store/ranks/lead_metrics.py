"""A session's metrics, for a reader that follows each in the first worker to record it."""

from dash_ext.store.ranks.summarised_ranks import SummarisedRanks
from dash_ext.store.ranks.worker_selection import WorkerSelection
from dash_ext.store.read.archive import Archive, WorkerFilter
from dash_ext.store.read.kept_metrics import KeptMetrics
from dash_ext.store.read.workers import WorkerState


class LeadMetrics(KeptMetrics):
    """Of a large job it leaves out the ranks that have only what earlier ones have.

    `ranks.extremes` stand for those. With `needs_extremes`, no resume has abandoned any of them.
    """

    def __init__(self, archive: Archive, *, needs_extremes: bool = False) -> None:
        self._selection, self._needs_extremes = WorkerSelection(), needs_extremes
        self.states: list[WorkerState] = []
        super().__init__(archive)
        self.ranks = SummarisedRanks(archive.path, self._selection, self.resumes)

    def view(self, table: str) -> WorkerFilter:
        """It holds from the first `rewound` on."""
        # Any rank may have a model of its own, as in a pipeline.
        return self._selection.view("reports" if table == "parameters" else table)

    def rewound(self) -> bool:
        self.states = self._archive.workers()
        self._selection.heed(self.states)
        self.ranks.heed(self.states)
        is_rewound = super().rewound()
        self.ranks.turn_to_rows(every=self._needs_extremes and bool(self.resumes.steps))
        return is_rewound
