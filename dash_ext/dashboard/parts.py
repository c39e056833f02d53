"""Every part that a view may ask for. js/generate_types.py makes the TypeScript types from this."""

from dataclasses import is_dataclass
from typing import Any, TypedDict

import numpy as np

from dash_ext.aggregates.curves import Series
from dash_ext.dashboard.layers.history import HealthPart, LayersPart
from dash_ext.dashboard.media.recorded import MediaPart
from dash_ext.dashboard.memory import MemoryPart
from dash_ext.dashboard.metric_order import MetricsPart
from dash_ext.dashboard.models import ModelsPart
from dash_ext.dashboard.summary import SummaryPart
from dash_ext.dashboard.tensors import TensorsPart, WeightsPart
from dash_ext.dashboard.timeline import TimelinePart
from dash_ext.dashboard.workers import AcrossPart, ShownWorker, WorkersPart
from dash_ext.findings.finding import Finding
from dash_ext.records.reports import Hardware, Software
from dash_ext.records.status import Status

_LEAVES = frozenset({str, int, float, bool, type(None), np.ndarray, Status})


class ResourceSeries(Series):
    """An unknown reading is NaN, and `reason` is that of the latest one."""

    device: str
    unit: str
    source: str
    reason: str | None


class ResourcesPart(TypedDict):
    series: list[ResourceSeries]


class EnvironmentPart(TypedDict):
    software: Software | None
    hardware: Hardware | None
    config: list[tuple[str, str]]


class FindingsPart(TypedDict):
    findings: list[Finding]
    # Sentences on what has been checked, and what has not.
    coverage: list[str]


class Parts(TypedDict, total=False):
    summary: SummaryPart
    metrics: MetricsPart
    timeline: TimelinePart
    resources: ResourcesPart
    memory: MemoryPart
    environment: EnvironmentPart
    models: ModelsPart
    weights: WeightsPart
    layers: LayersPart
    health: HealthPart
    tensors: TensorsPart
    media: MediaPart
    workers: WorkersPart
    across: AcrossPart
    findings: FindingsPart


def plain(value: Any) -> Any:
    """A part, or a piece of one, with dicts in place of its dataclasses."""
    if isinstance(value, dict):
        # Most values hold no others, and a call for each would take most of the time.
        return {key: one if type(one) in _LEAVES else plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return value if _LEAVES.issuperset(map(type, value)) else list(map(plain, value))
    if isinstance(value, Finding):
        return {
            name.lstrip("_"): plain(one)
            for name, one in vars(value).items()
            if name != "_is_traced"
        }
    if isinstance(value, ShownWorker):
        return value.described()
    return plain(vars(value)) if is_dataclass(value) else value
