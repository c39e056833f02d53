"""Who a session's workers are: what each has reported, and how it last was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dash_ext.records.events import Event, Raised, StatusChange
from dash_ext.records.evidence.workers import Stall
from dash_ext.records.status import Status
from dash_ext.records.tables import owner
from dash_ext.store.files import layout
from dash_ext.store.ranks.rank_facts import Difference, Facts, differences
from dash_ext.store.ranks.reported import Reported, ReportReader
from dash_ext.store.read.workers import WorkerState


@dataclass
class WorkerFacts(Reported):
    """Of a worker's latest attempt."""

    attempt: int
    # The evidence, while its steps have stopped.
    stall: Stall | None = None
    # The time and the text of the exception that it ended with.
    failure: tuple[int, str] | None = None


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, WorkerFacts] = {}
        self.states: Sequence[WorkerState] = ()
        self.ranks: dict[int, WorkerState] = {}
        self._reports = ReportReader()
        # By fingerprint.
        self._facts: dict[str, dict[str, Facts]] = {}
        self._taken: dict[str, Mapping[str, Any]] = {}
        # With the ranks and attempts that they are of.
        self._differences: tuple[object, list[Difference]] | None = None
        self._raised: dict[str, int] = {}

    def member(self, state: WorkerState) -> WorkerFacts:
        found = self.members.get(state.worker_id)
        return found if found and found.attempt == state.attempt else WorkerFacts(state.attempt)

    def _member_at(self, worker: str, attempt: int) -> WorkerFacts:
        if worker not in self.members or self.members[worker].attempt < attempt:
            self.members[worker] = WorkerFacts(attempt)
        found = self.members[worker]
        return found if found.attempt == attempt else WorkerFacts(attempt)

    def add_reports(self, batch: pa.RecordBatch) -> None:
        self._differences = None
        self._reports.add(batch, self._member_at(*owner(batch)))

    def take_described(self, described: Mapping[str, Mapping[str, Any]]) -> None:
        """By worker, what the heartbeats say of those whose reports are not read.

        Each has the facts of one whose are.
        """
        if not (news := {w: one for w, one in described.items() if self._taken.get(w) != one}):
            return
        read = (one for worker, one in self.members.items() if worker not in described)
        self._facts |= {one.fingerprint(): one.facts for one in read}
        for state in self.states:
            if (one := news.get(state.worker_id)) is not None:
                member = self._member_at(state.worker_id, state.attempt)
                member.take(one, self._facts.get(one["facts"], {}))
                self._taken[state.worker_id] = one if member.facts else {}
        self._differences = None

    def add_event(self, event: Event[object]) -> None:
        member, details = self._member_at(event.worker, event.attempt), event.details
        if isinstance(details, Raised):
            self._raised[event.worker] = event.time
        elif isinstance(details, Stall):
            member.stall = None if details.seconds is None else details
        elif isinstance(details, StatusChange) and event.name == Status.FAILED:
            member.failure = self._raised.get(event.worker, 0), str(details.exception)

    def heed(self, states: Sequence[WorkerState]) -> None:
        """Only a job has `ranks`. The worker `0` may be the launcher, or rank 0 as well."""
        found = {
            rank: state
            for state in sorted(states, key=lambda one: len(one.worker_id))
            if (rank := layout.rank_of(state.worker_id)) is not None
        }
        is_job = set(found) - {0} or any(one.world for one in found.values())
        self.states, self.ranks = states, dict(sorted(found.items())) if is_job else {}

    def differences(self) -> list[Difference]:
        key = [(rank, state.attempt) for rank, state in self.ranks.items()]
        if self._differences is None or self._differences[0] != key:
            facts = {rank: self.member(state).facts for rank, state in self.ranks.items()}
            self._differences = key, differences(facts)
        return self._differences[1]
