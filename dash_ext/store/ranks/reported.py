"""What a worker's reports say that is shown beside, or held against, those of the others."""

import hashlib
import json
from collections.abc import Mapping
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

_SOFTWARE = ("hostname", "pid", "frameworks", "environment", *VERSIONS)


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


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
        return fingerprint(self.facts)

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

    def add(self, batch: pa.RecordBatch, member: Reported) -> None:
        """Only the fields that are used: the rest is most of a report."""
        if software := _latest(batch["software"]):
            fields = {name: software[name].as_py() for name in _SOFTWARE if name in software}
            member.host, member.pid = fields.get("hostname"), fields.get("pid")
            member.facts = member.facts | software_facts(fields)
            member.facts["package"] = self._packages_of(software["packages"].values)
        if hardware := _latest(batch["hardware"]):
            cards = hardware["accelerators"].as_py() or []
            member.devices = [(card["device"], card["name"]) for card in cards]
            member.facts = member.facts | hardware_facts(member.devices)
        for name, model in zip(batch["model_name"].to_pylist(), batch["model"], strict=True):
            if name is not None and model.is_valid:
                member.models[name] = model["num_params"].as_py(), model["num_local"].as_py()
        if (config := _latest(batch["config"])) is not None:
            member.facts = member.facts | config_facts(config.as_py())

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


def _latest(column: pa.Array) -> pa.Scalar | None:
    return next((one for one in reversed(list(column)) if one.is_valid), None)
