"""Each model's first and latest sampled steps."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.grouping import groups
from dash_ext.records.layers import GRADIENT

# A rule speaks only of what this many samples in a row agree on.
AGREEING = 3
_MAX_MODELS = 16


class LayerRow(TypedDict):
    """The columns of the layers table that rules read. docs/format.md describes them."""

    name: str
    shape: list[int] | None
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    magnitude: float | None
    norm: float | None
    ratio: float | None
    silent: float | None
    reason: str | None
    nan: int | None
    posinf: int | None


@dataclass
class RoleSample:
    """A model's weights, gradients, updates or activations at one sampled step."""

    step: int
    batches: list[pa.RecordBatch] = field(default_factory=list)
    _rows: dict[str, LayerRow] | None = None

    @property
    def rows(self) -> dict[str, LayerRow]:
        """By name, in the model's order. Most samples are dropped before anyone asks."""
        if self._rows is None:
            rows = (row for batch in self.batches for row in batch.to_pylist())
            self._rows = {row["name"]: row for row in rows if row["name"] is not None}
        return self._rows

    def broken_names(self) -> list[str]:
        """Those with a NaN or +Inf. -Inf alone may be a mask."""
        return [name for name, row in self.rows.items() if row["nan"] or row["posinf"]]

    def shape(self, name: str) -> list[int]:
        """Empty if it is not known. The name "" is the model's own output."""
        return (self.rows[name]["shape"] or []) if name in self.rows else []

    def matrices(self, column: Literal["magnitude", "ratio"]) -> dict[str, float]:
        """That column's known values, without biases and scales, which follow other laws."""
        values = {n: row[column] for n, row in self.rows.items() if len(self.shape(n)) > 1}
        return {name: value for name, value in values.items() if value is not None}


class RoleSamples:
    def __init__(self) -> None:
        self.workers: dict[str, str] = {}
        # By model and role: the first sample, and then the latest few.
        self._kept: dict[tuple[str, str], list[RoleSample]] = {}
        # The first of the latest samples in a row that have a NaN or +Inf.
        self.broken: dict[tuple[str, str], RoleSample] = {}
        # The latest sample's step, and whether it and the one before it have any.
        self._state: dict[tuple[str, str], tuple[int | None, bool, bool]] = {}
        # By model: the parameters that were seen with a gradient.
        self.trained: dict[str, set[str]] = {}

    @property
    def models(self) -> list[str]:
        return list(self.workers)

    def first(self, model: str, role: str) -> RoleSample | None:
        return next(iter(self._kept.get((model, role), ())), None)

    def last(self, model: str, role: str) -> RoleSample | None:
        return next(reversed(self._kept.get((model, role), [])), None)

    def latest(self, model: str, role: str) -> list[RoleSample]:
        """`AGREEING` samples, oldest first, or none while there are fewer."""
        kept = self._kept.get((model, role), [])
        return kept[-AGREEING:] if len(kept) >= AGREEING else []

    def add(self, batch: pa.RecordBatch) -> None:
        is_health = columns.to_numpy(batch["text"].is_null().cast(pa.int8())).astype(bool)
        steps = columns.to_numpy(batch["step"], null=-1)
        bad = columns.to_numpy(batch["nan"]) + columns.to_numpy(batch["posinf"]) > 0
        measured = columns.to_numpy(batch["sampled"].is_valid().cast(pa.int8())).astype(bool)
        codes, names = columns.codes(batch["name"])
        slim = batch.select(list(LayerRow.__annotations__))
        for (worker, model, role), rows in groups(batch, ("worker_id", "model_name", "role")):
            rows = rows[is_health[rows]]
            if len(rows) and len(self.workers) < _MAX_MODELS:
                self.workers.setdefault(model, worker)
            if not len(rows) or self.workers.get(model) != worker:
                continue
            if role == GRADIENT:
                present = np.unique(codes[rows[measured[rows]]]).tolist()
                self.trained.setdefault(model, set()).update(names[code] for code in present)
            kept = self._kept.setdefault((model, role), [])
            runs = np.split(rows, np.flatnonzero(np.diff(steps[rows])) + 1)
            for position, run in enumerate(runs):
                breaks = self._breaks(model, role, steps.item(run[0]), bool(bad[run].any()))
                if breaks or position == 0 or position >= len(runs) - AGREEING:
                    if not kept or kept[-1].step != steps[run[0]]:
                        kept.append(RoleSample(int(steps[run[0]])))
                    kept[-1].batches.append(slim.take(columns.from_numpy(run, pa.int64())))
                    kept[-1]._rows = None
                    if breaks:
                        self.broken[model, role] = kept[-1]
            del kept[1:-AGREEING]

    def _breaks(self, model: str, role: str, step: int, is_bad: bool) -> bool:
        """Whether these rows are the first bad ones after a sample that had none."""
        last_step, was_bad, before = self._state.get((model, role), (None, False, False))
        if step != last_step:
            was_bad, before = False, was_bad
        self._state[model, role] = step, was_bad or is_bad, before
        return is_bad and not (was_bad or before)
