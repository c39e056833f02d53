"""What the workers have reported of their software, hardware, config and models."""

import itertools

import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.reports import Hardware, Model, Parameter, Report, Software
from dash_ext.records.structs import from_row
from dash_ext.records.tables import owner
from dash_ext.store.files.layout import worker_order
from dash_ext.store.read.configs import SessionConfig

# What a report may speak of, besides a model and the config.
_TOPICS = ("software", "hardware")


class _Tensors:
    """One revision of a model's parameters and buffers. Of a job's, only one rank's are shown."""

    def __init__(self, revision: int | None) -> None:
        self.revision = revision
        self.unread: list[pa.RecordBatch] = []
        self._by_kind: dict[str, list[Parameter]] = {"parameter": [], "buffer": []}

    def of_kind(self, kind: str) -> list[Parameter]:
        while self.unread:
            for row in columns.to_rows(self.unread.pop(0)):
                self._by_kind[row["kind"]].append(from_row(Parameter, row))
        return self._by_kind[kind]


class Reports:
    """The latest word on each thing, from the lead worker of those that spoke of it."""

    def __init__(self) -> None:
        # By what was spoken of.
        self._speakers: dict[object, str] = {}
        self.software: Software | None = None
        self.hardware: Hardware | None = None
        self.settings = SessionConfig()
        self._models: dict[str, tuple[tuple[str, int], Model]] = {}
        # By writer and model.
        self._tensors: dict[tuple[tuple[str, int], str], _Tensors] = {}

    @property
    def config(self) -> list[tuple[str, str]]:
        return self.settings.lines

    def _speaks(self, worker: str, topic: object) -> bool:
        speaker = min(self._speakers.get(topic, worker), worker, key=worker_order)
        self._speakers[topic] = speaker
        return speaker == worker

    def add(self, batch: pa.RecordBatch) -> None:
        self.settings.add(batch)
        worker, _ = owner(batch)
        if not self._may_speak(worker, batch):
            return
        for row in columns.to_rows(batch):
            report = from_row(Report, row)
            if report.model and report.model_name and self._speaks(worker, (report.model_name,)):
                self._models[report.model_name] = (worker, row["attempt"]), report.model
            if report.software and self._speaks(worker, "software"):
                self.software = report.software
            if report.hardware and self._speaks(worker, "hardware"):
                self.hardware = report.hardware

    def _may_speak(self, worker: str, batch: pa.RecordBatch) -> bool:
        """Spares converting the reports of a rank that only says what an earlier one has."""
        topics: list[object] = [(name,) for name in batch["model_name"].to_pylist() if name]
        topics += [name for name in _TOPICS if batch[name].null_count < len(batch)]
        order = worker_order(worker)
        return any(order <= worker_order(self._speakers.get(one, worker)) for one in topics)

    def add_parameters(self, batch: pa.RecordBatch) -> None:
        writer = owner(batch)
        owners = zip(batch["model_name"].to_pylist(), batch["revision"].to_pylist(), strict=True)
        start = 0
        for (name, revision), rows in itertools.groupby(owners):
            tensors, count = self._tensors.get((writer, name)), len(list(rows))
            if tensors is None or tensors.revision != revision:
                tensors = self._tensors[writer, name] = _Tensors(revision)
            tensors.unread.append(batch.slice(start, count))
            start += count

    def tensors_of(self, name: str, kind: str) -> list[Parameter]:
        tensors = self._tensors.get((self._models[name][0], name))
        return tensors.of_kind(kind) if tensors else []

    def models(self) -> dict[str, Model]:
        return {name: model for name, (_, model) in self._models.items()}

    def latest_models(self) -> dict[str, tuple[Model, list[Parameter]]]:
        return {
            name: (model, self.tensors_of(name, "parameter"))
            for name, model in self.models().items()
        }
