"""What a worker's reports say that is shown beside, or held against, those of the others."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dash_ext.store.ranks.rank_facts import (
    VERSIONS,
    Facts,
    config_facts,
    hardware_facts,
    software_facts,
)
from dash_ext.store.read.shares import Share

_SOFTWARE = ("hostname", "pid", "frameworks", "environment", *VERSIONS)


@dataclass(kw_only=True)
class Reported:
    host: str | None = None
    pid: int | None = None
    # Each accelerator's device and name.
    devices: list[tuple[str, str | None]] = field(default_factory=list)
    # By model: its parameters in all, and those that this worker holds.
    models: dict[str, tuple[int, int]] = field(default_factory=dict)
    facts: dict[str, Facts] = field(default_factory=dict)

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.facts, sort_keys=True).encode()).hexdigest()[:16]

    def described(self) -> dict[str, Any]:
        """As JSON. Most ranks have the same facts, so it has only their fingerprint."""
        return vars(self) | {"models": dict(self.models), "facts": self.fingerprint()}

    def take(self, described: Mapping[str, Any], facts: dict[str, Facts]) -> None:
        self.host, self.pid, self.facts = described["host"], described["pid"], facts
        self.devices = [(device, name) for device, name in described["devices"]]
        self.models = {name: (total, local) for name, (total, local) in described["models"].items()}


class ReportReader:
    def __init__(self) -> None:
        # Ranks have the same few hundred packages, which are read and kept once.
        self._packages: list[tuple[pa.Array, dict[str, str]]] = []

    def add(
        self, batch: pa.RecordBatch, shares: list[Share], member_at: Callable[[str, int], Reported]
    ) -> None:
        """A column at a time, and only the fields that are used: the rest is most of a report."""
        software = _fields(batch["software"], _SOFTWARE)
        hardware = _fields(batch["hardware"], ("accelerators",))
        models = _fields(batch["model"], ("num_params", "num_local"))
        names, configs = batch["model_name"].to_pylist(), batch["config"].to_pylist()
        packages = batch["software"].field("packages")
        for worker, attempt, start, end in shares:
            member, rows = member_at(worker, attempt), range(start, end)
            if (row := _latest(software, rows)) is not None:
                fields = software[row]
                member.host, member.pid = fields.get("hostname"), fields.get("pid")
                member.facts = member.facts | software_facts(fields)
                member.facts["package"] = self._packages_of(packages[row].values)
            if (row := _latest(hardware, rows)) is not None:
                cards = hardware[row]["accelerators"] or []
                member.devices = [(card["device"], card["name"]) for card in cards]
                member.facts = member.facts | hardware_facts(member.devices)
            for name, counts in zip(names[start:end], models[start:end], strict=True):
                if name is not None and counts is not None:
                    member.models[name] = counts["num_params"], counts["num_local"]
            if (row := _latest(configs, rows)) is not None:
                member.facts = member.facts | config_facts(configs[row])

    def _packages_of(self, pairs: pa.Array | None) -> dict[str, str]:
        if pairs is None:
            return {}
        for known, packages in self._packages:
            if known.equals(pairs):
                return packages
        packages = dict(zip(*(pairs.field(n).to_pylist() for n in range(2)), strict=True))
        # A copy, or it would keep the whole batch in memory.
        self._packages = [(pa.concat_arrays([pairs]), packages), *self._packages[:7]]
        return packages


def _fields(structs: pa.StructArray, wanted: Sequence[str]) -> list[Any]:
    """For each row a dict of those of the fields that the file has, or None."""
    names = [one.name for one in structs.type if one.name in wanted]
    rows = zip(
        (one.is_valid for one in structs),
        *(structs.field(n).to_pylist() for n in names),
        strict=True,
    )
    return [dict(zip(names, values, strict=True)) if valid else None for valid, *values in rows]


def _latest(values: list[Any], rows: range) -> int | None:
    return next((row for row in reversed(rows) if values[row] is not None), None)
