"""The parts that hold previews: recorded tensors and the weights of models."""

import dataclasses
import math
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.analysis.frames import Part
from dash_ext.records import columns
from dash_ext.records.layers import WEIGHT
from dash_ext.records.previews import TensorRecord
from dash_ext.records.structs import from_row

# A preview takes up to 25 KB, and a widget is sent all that are kept.
_ALL_PREVIEWS, _FEWEST_PREVIEWS = 96, 2
_MAX_NAMES = 256
_MAX_WEIGHTS = 2000


def preview_part(record: TensorRecord, step: int | None = None) -> Part:
    part: Part = dataclasses.asdict(record) | {"step": step}
    for name in ("min", "max", "mean", "std"):
        if part[name] is not None and not math.isfinite(part[name]):
            part[name] = None
    if record.grid is not None:
        values = np.frombuffer(record.grid.values, "<f8")
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        part["grid"]["values"] = (
            narrow if np.array_equal(narrow, values, equal_nan=True) else values
        )
    return part


def _previews(batch: pa.RecordBatch, rows: list[int]) -> list[Part]:
    chosen = batch.take(columns.build(rows, pa.int64()))
    return [preview_part(from_row(TensorRecord, r), r["step"]) for r in columns.to_rows(chosen)]


class _History:
    """Every `stride`-th preview of one name, and its latest."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        self.kept: dict[int, Part] = {}

    def wants(self, number: int) -> bool:
        return number % self.stride == 0 or number == self.count - 1

    def thin(self, most: int) -> None:
        while -(-(self.count - 1) // self.stride) >= most:
            self.stride *= 2
        self.kept = {number: part for number, part in self.kept.items() if self.wants(number)}


class RecordedTensors:
    def __init__(self) -> None:
        self._histories: dict[tuple[str, str], _History] = {}
        self._left_out: set[tuple[str, str]] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        batch = batch.drop_columns("data")
        numbered = []
        keys = zip(batch["worker_id"].to_pylist(), batch["name"].to_pylist(), strict=True)
        for row, key in enumerate(keys):
            if key not in self._histories and len(self._histories) >= _MAX_NAMES:
                self._left_out.add(key)
                continue
            history = self._histories.setdefault(key, _History())
            numbered.append((row, history, history.count))
            history.count += 1
        for history in self._histories.values():
            history.thin(max(_FEWEST_PREVIEWS, _ALL_PREVIEWS // len(self._histories)))
        wanted = [entry for entry in numbered if entry[1].wants(entry[2])]
        previews = _previews(batch, [row for row, _, _ in wanted])
        for (_, history, number), preview in zip(wanted, previews, strict=True):
            history.kept[number] = preview

    def part(self) -> Part:
        return {
            "tensors": [
                {"name": name, "worker": worker, "count": h.count, "previews": [*h.kept.values()]}
                for (worker, name), h in self._histories.items()
            ],
            "left_out": len(self._left_out),
        }


class Weights:
    """The latest preview of each weight."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Any, Any], Part] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        # Rows without text are layer health.
        batch = columns.keep(batch.filter(batch["text"].is_valid()), "role", [WEIGHT])
        keys = zip(batch["model_name"].to_pylist(), batch["name"].to_pylist(), strict=True)
        rows = {key: row for row, key in enumerate(keys)}
        new = [key for key in rows if key not in self._latest]
        for key in new[max(0, _MAX_WEIGHTS - len(self._latest)) :]:
            del rows[key]
        self._latest.update(zip(rows, _previews(batch, list(rows.values())), strict=True))

    def part(self) -> Part:
        return {
            "weights": [
                {"model": model, "name": name, "preview": preview}
                for (model, name), preview in self._latest.items()
            ]
        }
