"""The queries that views ask. The server, the widgets and the exported page all use these."""

import math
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
from dash_ext.analysis.findings.trends import Trends
from dash_ext.analysis.frames import Part
from dash_ext.analysis.layer_parts import LayerHealth
from dash_ext.analysis.memory_parts import MemoryUse
from dash_ext.analysis.metric_order import arranged
from dash_ext.analysis.read_ahead import read_ahead
from dash_ext.analysis.report_parts import Notices, Reports
from dash_ext.analysis.resumes import MetricCurves, split
from dash_ext.analysis.sent_curves import SentCurves
from dash_ext.analysis.tensor_parts import RecordedTensors, Weights
from dash_ext.analysis.timeline import Timeline
from dash_ext.records import columns
from dash_ext.records.layers import BUDGET, COST
from dash_ext.store.archive import Archive, Cursor
from dash_ext.store.catalog import signature
from dash_ext.store.exported import Export
from dash_ext.store.resumes import Resumes

# Each part, and the tables that it is made from.
PARTS = {
    "summary": ("events", "reports"),
    "metrics": ("metrics",),
    "timeline": ("events", "metrics"),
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
        self._sent = SentCurves()
        self._reports, self._notices = Reports(), Notices()
        self._resumes, self._metrics, timeline = Resumes(), MetricCurves(), Timeline()
        # How many resumes the metrics were split by, and the highest step among them.
        self._split_by, self._highest = 0, -math.inf
        resources = Curves(("device", "name"), latest=("unit", "source", "reason"))
        weights, layers, tensors = Weights(), LayerHealth(), RecordedTensors()
        memory = MemoryUse()

        self._run = run = Run(self._reports, resources)
        self._readers: dict[str, list[Callable[[pa.RecordBatch], None]]] = {
            "events": [
                self._notices.add,
                run.add_events,
                memory.add,
                self._resumes.add,
                timeline.add,
            ],
            "reports": [self._reports.add],
            "parameters": [self._reports.add_parameters],
            "metrics": [self._add_metrics],
            "resources": [resources.add, run.last_moments.add_resources],
            "layers": [weights.add, layers.add, run.add_layers],
            "tensors": [tensors.add],
        }
        self._makers: dict[str, Callable[[], Part]] = {
            "summary": self._summary,
            "metrics": lambda: arranged(self._metrics.part()),
            "timeline": lambda: timeline.part(self._metrics.standing.longest()),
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
                    revision += f"-{hash((self._info.name, self._info.note, *self._info.tags))}"
                elif name == "metrics":
                    revision += f"-{self._split_by}"
                elif name == "findings":
                    revision += f"-{self._info.status}"
                if have.get(name) != revision:
                    changed[name] = self._makers[name]() | {"revision": revision}
        return changed

    def continuations(self, have: Mapping[str, str]) -> dict[str, Part]:
        """`changes`, without the beginnings of arrays that the revisions in `have` hold."""
        changed = self.changes(have, have).items()
        return {name: self._sent.shortened(name, part, have[name]) for name, part in changed}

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
        tables = dict.fromkeys(table for name in names for table in PARTS[name])
        if "metrics" in tables:
            self._read("events")
            self._heed_resumes()
            tables.pop("events", None)
        for table in tables:
            self._read(table)

    def _heed_resumes(self) -> None:
        """A resume that abandons rows already taken in makes us read the metrics afresh."""
        starts = list(self._resumes.starts.values())
        if any(step <= self._highest for step in starts[self._split_by :]):
            self._metrics, self._run.trends, self._highest = MetricCurves(), Trends(), -math.inf
            del self._cursors["metrics"], self._rows["metrics"]
        self._split_by = len(starts)

    def _add_metrics(self, batch: pa.RecordBatch) -> None:
        self._highest = max(self._highest, int(columns.to_numpy(batch["step"]).max()))
        for tail, rows in split(self._resumes, batch):
            self._metrics.add(tail, rows)
            if tail is None:
                self._run.add_metrics(rows)

    def losses(self) -> list[str]:
        return list(dict.fromkeys(loss for c in self._cursors.values() for loss in c.losses()))

    def _read(self, table: str) -> None:
        if table not in self._cursors:
            self._cursors[table] = self.archive.cursor(table)
        for batch in filter(len, read_ahead(self._cursors[table].read())):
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
