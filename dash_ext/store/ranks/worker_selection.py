"""Which of many workers a reader follows in detail. The rest cost it little."""

from collections import defaultdict
from collections.abc import Container, Sequence

from dash_ext.records.status import Status
from dash_ext.store.files.layout import FEW_RANKS, rank_of
from dash_ext.store.read.archive import WorkerFilter
from dash_ext.store.read.workers import WorkerState

# The charts have a colour for so many lines.
DETAILED = 6
# The tables that are read of every worker.
_OF_ALL = ("metrics", "events", "reports")


class WorkerSelection:
    def __init__(self, *, every_curve: bool = False) -> None:
        self._every_curve = every_curve
        self._states: dict[str, WorkerState] = {}
        # The first to be killed or to fall silent.
        self.lost: set[str] = set()
        self._others: set[str] = set()
        # By table, the workers whose heartbeats stand for their rows.
        self.unread: dict[str, Container[str]] = defaultdict(set)
        # And those whose rows are read. That is never undone.
        self.read: dict[str, set[str]] = defaultdict(set)
        # By metric, the workers whose curves are kept.
        self._curves: dict[str, set[str]] = defaultdict(set)

    def heed(self, states: Sequence[WorkerState]) -> None:
        self._states.clear()
        # Of so many, a worker's files are opened only when its heartbeat tells of rows.
        if len(states) > FEW_RANKS:
            self._states.update((one.worker_id, one) for one in states)
        lost = [one for one in states if one.status in (Status.KILLED, Status.UNKNOWN)]
        lost.sort(key=lambda one: (one.status != Status.KILLED, one.updated))
        self.lost = {one.worker_id for one in lost[:1]}

    def is_detailed(self, worker: str) -> bool:
        if (rank := rank_of(worker)) is not None:
            return rank < DETAILED
        if len(self._others) < DETAILED:
            self._others.add(worker)
        return worker in self._others

    def view(self, table: str) -> WorkerFilter:
        def wants(worker: str) -> bool:
            if table == "media":
                # Any one rank may be the one that logs pictures.
                state = self._states.get(worker)
                return state is None or bool(state.attempt or state.rows.get(table, not state.rows))
            if table in _OF_ALL:
                if is_read := worker not in self.unread[table]:
                    self.read[table].add(worker)
                return is_read
            if table == "layers":
                # The other ranks stop collecting after the early steps.
                return not rank_of(worker) and self.is_detailed(worker)
            # A worker's last readings say whether it ran out of memory.
            return self.is_detailed(worker) or (table == "resources" and worker in self.lost)

        return WorkerFilter(wants, self._states)

    def with_curves(self, worker: str, names: list[str]) -> list[str]:
        """The first ranks' metrics, and any that few others have."""
        always = self._every_curve or rank_of(worker) in range(DETAILED)
        kept = []
        for name in names:
            workers = self._curves[name]
            if always or worker in workers or len(workers) < DETAILED:
                workers.add(worker)
                kept.append(name)
        return kept
