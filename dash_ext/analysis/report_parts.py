"""The parts made from reports and events: models, the environment and notices."""

import dataclasses
import json
from collections.abc import Iterable

import pyarrow as pa

from dash_ext.analysis.frames import Part
from dash_ext.records import columns
from dash_ext.records.config import config_lines
from dash_ext.records.reports import Model, Parameter, Report
from dash_ext.records.structs import from_row, to_row
from dash_ext.store.layout import worker_order


def model_part(
    name: str, model: Model, parameters: Iterable[Parameter], buffers: Iterable[Parameter]
) -> Part:
    part = to_row(model)
    del part["parameter_names"]
    return part | {
        "name": name,
        "config": config_lines(model.config),
        # Pairs, because a browser would put keys such as "0" first, out of their order.
        "layers": list(model.layers.items()),
        "memory": list(map(to_row, model.memory)),
        "parameters": list(map(to_row, parameters)),
        "buffers": list(map(to_row, buffers)),
    }


class Reports:
    """The latest word on each thing, from the first worker in `worker_order` that spoke of it."""

    def __init__(self) -> None:
        # By what was spoken of.
        self._speakers: dict[object, str] = {}
        self._environment: Part = {"software": None, "hardware": None, "config": []}
        self._models: dict[str, tuple[tuple[str, int], Model]] = {}
        self._tensors: dict[
            tuple[tuple[str, int], str], tuple[int, dict[str, list[Parameter]]]
        ] = {}

    def _speaks(self, worker: str, topic: object) -> bool:
        speaker = min(self._speakers.get(topic, worker), worker, key=worker_order)
        self._speakers[topic] = speaker
        return speaker == worker

    def add(self, batch: pa.RecordBatch) -> None:
        for row in columns.to_rows(batch):
            report, worker = from_row(Report, row), row["worker_id"]
            if report.model and report.model_name and self._speaks(worker, (report.model_name,)):
                self._models[report.model_name] = (worker, row["attempt"]), report.model
            for name, part in (("software", report.software), ("hardware", report.hardware)):
                if part is not None and self._speaks(worker, name):
                    self._environment[name] = dataclasses.asdict(part)
            if report.config is not None and self._speaks(worker, "config"):
                self._environment["config"] = config_lines(report.config)

    def add_parameters(self, batch: pa.RecordBatch) -> None:
        for row in columns.to_rows(batch):
            key = (row["worker_id"], row["attempt"]), row["model_name"]
            if key not in self._tensors or self._tensors[key][0] != row["revision"]:
                self._tensors[key] = row["revision"], {"parameter": [], "buffer": []}
            self._tensors[key][1][row["kind"]].append(from_row(Parameter, row))

    def latest_models(self) -> dict[str, tuple[Model, list[Parameter]]]:
        return {
            name: (model, self._tensors.get((writer, name), (0, {}))[1].get("parameter", []))
            for name, (writer, model) in self._models.items()
        }

    def environment(self) -> Part:
        return dict(self._environment)

    def models(self) -> Part:
        parts = []
        for name, (writer, model) in self._models.items():
            _, tensors = self._tensors.get((writer, name), (0, {"parameter": [], "buffer": []}))
            parts.append(model_part(name, model, tensors["parameter"], tensors["buffer"]))
        return {"models": parts}

    def model_totals(self) -> list[Part]:
        fields = ("num_params", "num_trainable", "bytes", "partial")
        return [
            {"name": name, **{field: getattr(model, field) for field in fields}}
            for name, (_, model) in self._models.items()
        ]


class Notices:
    """Faults of the recorder, and the exception that ended the run if one did."""

    def __init__(self) -> None:
        self._faults: dict[str, str] = {}
        self._exceptions: dict[str, str | None] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        for row in columns.to_rows(columns.keep(batch, "kind", ["fault", "status"])):
            details = json.loads(row["details"] or "{}")
            message, count = details.get("message"), details.get("count", 1)
            if row["kind"] == "status":
                self._exceptions[row["worker_id"]] = details.get("exception")
            else:
                self._faults[row["name"]] = f"{message}" + (f" (count: {count:,})" * (count > 1))

    @property
    def exception(self) -> str | None:
        worker, text = next(((w, t) for w, t in self._exceptions.items() if t), (None, None))
        return f"Worker {worker}: {text}" if text and len(self._exceptions) > 1 else text

    def faults(self) -> list[str]:
        return list(self._faults.values())
