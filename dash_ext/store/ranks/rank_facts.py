"""What should be the same in all ranks of a job, by topic, and where it is not."""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dash_ext.records.config.encoding import config_lines

Facts = dict[str, str]

VERSIONS = ("python_version", "cuda_version", "cudnn_version", "driver_version", "git_commit")
# Launchers and programs give each rank its own of these.
_OWN = re.compile(
    r"(^|[^a-z])(rank|procid|seed|devices?|gpus?|index|host(name)?|node|port|pid|dir|path"
    r"|world|master|main|chief|primary)"
    r"([^a-z]|$)|hashseed",
    re.I,
)
# Here a name that only some ranks have is a difference. Elsewhere it may not be known yet.
_WHOLE = ("package", "variable")


def _shared(facts: Mapping[str, Any]) -> Facts:
    return {name: str(one) for name, one in facts.items() if one is not None and _is_shared(name)}


@functools.lru_cache(maxsize=4096)
def _is_shared(name: str) -> bool:
    return not _OWN.search(name)


def software_facts(software: Mapping[str, Any]) -> dict[str, Facts]:
    settings: dict[str, str] = {}
    for one in software.get("frameworks") or ():
        own = {"default_dtype": one["default_dtype"], **dict(one["settings"] or ())}
        settings |= {f"{one['name']}.{name}": value for name, value in own.items()}
    return {
        "version": _shared({name: software.get(name) for name in VERSIONS}),
        "setting": _shared(settings),
        "variable": _shared(dict(software.get("environment") or ())),
    }


def hardware_facts(devices: list[tuple[str, str | None]]) -> dict[str, Facts]:
    names = sorted({name for _, name in devices if name})
    return {"hardware": {"accelerator": ", ".join(names)} if names else {}}


@functools.lru_cache(maxsize=8)
def config_facts(config: str) -> dict[str, Facts]:
    return {"config": _shared(dict(config_lines(config)))}


@dataclass(frozen=True)
class Difference:
    topic: str
    name: str
    # Each value, or None for none, with its ranks. The commonest is first.
    values: list[tuple[str | None, list[int]]]


def differences(ranks: Mapping[int, Mapping[str, Facts]]) -> list[Difference]:
    # Most ranks have the very same object.
    groups: dict[int, tuple[Mapping[str, Facts], list[int]]] = {}
    for rank, topics in ranks.items():
        groups.setdefault(id(topics), (topics, []))[1].append(rank)
    found = []
    for topic in ("version", "package", "hardware", "setting", "variable", "config"):
        kinds: list[tuple[Facts, list[int]]] = []
        for topics, own in groups.values():
            if (facts := topics.get(topic)) is not None:
                alike = next((who for one, who in kinds if one is facts or one == facts), None)
                if alike is None:
                    kinds.append((facts, [*own]))
                else:
                    alike += own
        names = dict.fromkeys(name for facts, _ in kinds for name in facts)
        for name in names if len(kinds) > 1 else ():
            values: dict[str | None, list[int]] = defaultdict(list)
            for facts, who in kinds:
                if name in facts or topic in _WHOLE:
                    values[facts.get(name)] += who
            # What is different in each of many ranks is meant to be.
            meant = topic == "config" and len(values) == len(ranks) > 2
            if len(values) > 1 and not meant:
                ordered = sorted(values.items(), key=lambda item: (-len(item[1]), min(item[1])))
                found.append(Difference(topic, name, [(v, sorted(who)) for v, who in ordered]))
    return found
