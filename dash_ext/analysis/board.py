"""The queries that views ask. The server, the widgets and the exported page all use these."""

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from dash_ext.analysis.curves import Curves
from dash_ext.analysis.findings import find
from dash_ext.analysis.findings.finding import Finding, finding_part
from dash_ext.analysis.findings.run import Run
from dash_ext.analysis.frames import Part
from dash_ext.analysis.layer_parts import LayerHealth
from dash_ext.analysis.memory_parts import MemoryUse
from dash_ext.analysis.metric_order import arranged
from dash_ext.analysis.report_parts import Notices, Reports
from dash_ext.analysis.tensor_parts import RecordedTensors, Weights
from dash_ext.records.layers import BUDGET, COST
from dash_ext.store.archive import Archive, Cursor
from dash_ext.store.catalog import signature
from dash_ext.store.exported import Export

# Each part, and the tables that it is made from.
PARTS = {
    "summary": ("events", "reports"),
    "metrics": ("metrics",),
    "resources": ("resources",),
    "memory": ("events",),
    "environment": ("reports",),
    "models": ("reports", "parameters"),
    "weights": ("layers",),
    "layers": ("layers",),
    "health": ("layers", "resources"),
    "tensors": ("tensors",),
    "findings": ("events", "reports", "parameters", "metrics", "resources", "layers"),
}


class Board:
    """Follows one recording. An update reads only new rows, and memory does not grow with them."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._signature = signature(archive.path)
        self._lock = threading.Lock()
        self._id = uuid.uuid4().hex[:8]
        self._cursors: dict[str, Cursor] = {}
        self._rows: Counter[str] = Counter()
        self._reports, self._notices = Reports(), Notices()
        metrics = Curves(("name",))
        resources = Curves(("device", "name"), latest=("unit", "source", "reason"))
        weights, layers, tensors = Weights(), LayerHealth(), RecordedTensors()
        memory = MemoryUse()

        self._run = run = Run(self._reports, resources)
        self._readers: dict[str, list[Callable[[pa.RecordBatch], None]]] = {
            "events": [self._notices.add, run.add_events, memory.add],
            "reports": [self._reports.add],
            "parameters": [self._reports.add_parameters],
            "metrics": [metrics.add, run.add_metrics],
            "resources": [resources.add, run.last_moments.add_resources],
            "layers": [weights.add, layers.add, run.add_layers],
            "tensors": [tensors.add],
        }
        self._makers: dict[str, Callable[[], Part]] = {
            "summary": self._summary,
            "metrics": lambda: arranged(metrics.part()),
            "resources": resources.part,
            "memory": memory.part,
            "environment": self._reports.environment,
            "models": self._reports.models,
            "weights": weights.part,
            "layers": layers.part,
            "health": lambda: {
                "verdicts": layers.verdicts(),
                "cost": resources.newest("cpu", COST),
                "budget": resources.newest("cpu", BUDGET),
            },
            "tensors": tensors.part,
            "findings": lambda: {"findings": list(map(finding_part, self._find()))},
        }

    def shows(self, path: Path) -> bool:
        """Whether `path` is this recording still, and not another that has taken its name."""
        return path == self.archive.path and signature(path) == self._signature

    def part(self, name: str) -> Part:
        return self.changes([name], {})[name]

    def changes(self, names: Iterable[str], have: Mapping[str, str]) -> dict[str, Part]:
        """The parts whose `revision` is not the one in `have`."""
        names = list(names)
        changed = {}
        with self._lock:
            self._catch_up(names)
            for name in names:
                revision = f"{self._id}-{sum(self._rows[table] for table in PARTS[name])}"
                if name == "summary":
                    revision += f"-{self._info.status}-{self._info.updated}-{len(self.losses())}"
                elif name == "findings":
                    revision += f"-{self._info.status}"
                if have.get(name) != revision:
                    changed[name] = self._makers[name]() | {"revision": revision}
        return changed

    def findings(self) -> list[Finding]:
        with self._lock:
            self._catch_up(["findings"])
            return self._find()

    def _find(self) -> list[Finding]:
        self._run.info = self._info
        return find(self._run)

    def _catch_up(self, names: list[str]) -> None:
        # Taken first: if it says "finished", every row is there to be read.
        self._info = self.archive.info()
        for table in dict.fromkeys(table for name in names for table in PARTS[name]):
            self._read(table)

    def losses(self) -> list[str]:
        return list(dict.fromkeys(loss for c in self._cursors.values() for loss in c.losses()))

    def _read(self, table: str) -> None:
        if table not in self._cursors:
            self._cursors[table] = self.archive.cursor(table)
        for batch in filter(len, self._cursors[table].read()):
            for reader in self._readers[table]:
                reader(batch)
            self._rows[table] += len(batch)

    def _summary(self) -> Part:
        return vars(self._info) | {
            "exported": isinstance(self.archive, Export),
            "models": self._reports.model_totals(),
            "exception": self._notices.exception,
            "warnings": [*self._notices.faults(), *self.losses()],
        }
