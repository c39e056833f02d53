"""Who a session's workers are: what each has reported, and how it last was."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dash_ext.analysis.frames import Part
from dash_ext.analysis.rank_facts import (
    VERSIONS,
    Difference,
    Facts,
    config_facts,
    differences,
    hardware_facts,
    software_facts,
)
from dash_ext.records import columns
from dash_ext.records.ranks import STALLED
from dash_ext.store import layout
from dash_ext.store.workers import WorkerState

_READ = frozenset({"hostname", "pid", "frameworks", "environment", *VERSIONS})


@dataclass
class Member:
    """Of a worker's latest attempt."""

    attempt: int
    host: str | None = None
    pid: int | None = None
    # Each accelerator's device and name.
    devices: list[tuple[str, str | None]] = field(default_factory=list)
    # By model: its parameters in all, and those that this worker holds.
    models: dict[str, tuple[int, int]] = field(default_factory=dict)
    facts: dict[str, Facts] = field(default_factory=dict)
    # The evidence, while its steps have stopped.
    stall: dict[str, Any] | None = None
    # The time and the text of the exception that it ended with.
    failure: tuple[int, str] | None = None


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.states: Sequence[WorkerState] = ()
        self.ranks: dict[int, WorkerState] = {}
        # Ranks have the same few hundred packages, which are read and kept once.
        self._packages: list[tuple[pa.Array, dict[str, str]]] = []
        # With the ranks and attempts that they are of.
        self._differences: tuple[object, list[Difference]] | None = None
        self._raised: dict[str, int] = {}

    def member(self, state: WorkerState) -> Member:
        found = self.members.get(state.worker_id)
        return found if found and found.attempt == state.attempt else Member(state.attempt)

    def _writer_of(self, batch: pa.RecordBatch) -> Member:
        worker, attempt = batch["worker_id"][0].as_py(), batch["attempt"][0].as_py()
        if worker not in self.members or self.members[worker].attempt < attempt:
            self.members[worker] = Member(attempt)
        found = self.members[worker]
        return found if found.attempt == attempt else Member(attempt)

    def add_reports(self, batch: pa.RecordBatch) -> None:
        member, self._differences = self._writer_of(batch), None
        software, hardware, model = (batch[name] for name in ("software", "hardware", "model"))
        if (row := _latest(software)) is not None:
            report = software[row]
            fields = {name: report[name].as_py() for name in report if name in _READ}
            member.host, member.pid = fields.get("hostname"), fields.get("pid")
            member.facts |= software_facts(fields)
            member.facts["package"] = self._packages_of(report["packages"].values)
        if (row := _latest(hardware)) is not None:
            cards = hardware[row]["accelerators"].as_py() or []
            member.devices = [(card["device"], card["name"]) for card in cards]
            member.facts |= hardware_facts(member.devices)
        for row, name in enumerate(batch["model_name"].to_pylist()):
            if name is not None and model[row].is_valid:
                counts = model[row]
                member.models[name] = counts["num_params"].as_py(), counts["num_local"].as_py()
        if (row := _latest(batch["config"])) is not None:
            member.facts |= config_facts(batch["config"][row].as_py())

    def _packages_of(self, pairs: pa.Array | None) -> dict[str, str]:
        if pairs is None:
            return {}
        for known, packages in self._packages:
            if known.equals(pairs):
                return packages
        packages = dict(zip(*(pairs.field(n).to_pylist() for n in range(2)), strict=True))
        self._packages = [(pairs, packages), *self._packages[:7]]
        return packages

    def add_events(self, batch: pa.RecordBatch) -> None:
        member, worker = self._writer_of(batch), batch["worker_id"][0].as_py()
        kinds, names = batch["kind"].to_pylist(), batch["name"].to_pylist()
        for row, (kind, name) in enumerate(zip(kinds, names, strict=True)):
            if kind == "exception":
                self._raised[worker] = int(columns.to_numpy(batch["time"])[row])
            elif (kind, name) in (("evidence", STALLED), ("status", "failed")):
                details = json.loads(batch["details"][row].as_py() or "{}")
                if kind == "evidence":
                    member.stall = None if details.get("seconds") is None else details
                else:
                    member.failure = self._raised.get(worker, 0), str(details.get("exception"))

    def heed(self, states: Sequence[WorkerState]) -> None:
        self.states, self.ranks = states, self._ranks(states)

    @staticmethod
    def _ranks(states: Sequence[WorkerState]) -> dict[int, WorkerState]:
        """Empty unless this is a job. The worker `0` may be the launcher, or rank 0 as well."""
        found = {
            rank: state
            for state in sorted(states, key=lambda one: len(one.worker_id))
            if (rank := layout.rank_of(state.worker_id)) is not None
        }
        is_job = set(found) - {0} or any(one.world for one in found.values())
        return dict(sorted(found.items())) if is_job else {}

    def differences(self) -> list[Difference]:
        key = [(rank, state.attempt) for rank, state in self.ranks.items()]
        if self._differences is None or self._differences[0] != key:
            facts = {rank: self.member(state).facts for rank, state in self.ranks.items()}
            self._differences = key, differences(facts)
        return self._differences[1]

    def part(self) -> Part:
        numbers = {state.worker_id: rank for rank, state in self.ranks.items()}
        rows = []
        for state in sorted(self.states, key=lambda one: layout.worker_order(one.worker_id)):
            member = self.member(state)
            total, local = next(iter(member.models.values()), (None, None))
            rows.append(
                state.described()
                | {"rank": numbers.get(state.worker_id), "host": member.host, "pid": member.pid}
                | {"devices": member.devices, "params": total, "local_params": local}
                | {"exception": member.failure and member.failure[1]}
            )
        return {"workers": rows}


def _latest(column: pa.Array) -> int | None:
    return next((row for row in reversed(range(len(column))) if column[row].is_valid), None)
