"""The parts that hold previews: recorded tensors and the weights of models."""

import math
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TypedDict

import numpy as np
import pyarrow as pa
from typing_extensions import NotRequired

from dash_ext.aggregates.frames import NarrowedArray
from dash_ext.records import columns
from dash_ext.records.layers import WEIGHT
from dash_ext.records.previews import Grid, TensorRecord
from dash_ext.records.structs import from_row
from dash_ext.store.read.archive import Archive, WorkerFilter

# A preview takes up to 25 KB, and a widget is sent all that are kept.
_ALL_PREVIEWS, _FEWEST_PREVIEWS = 96, 2
# As many again may have NaN or Inf, and of each name at least this many.
_FEWEST_BROKEN, _MAX_RUNS = 4, 128
_MAX_NAMES = 256
_MAX_WEIGHTS = 2000

# Whether a preview has NaN, +Inf and -Inf.
_Faults = tuple[bool, ...]
_FINITE: _Faults = (False, False, False)


@dataclass(frozen=True)
class ShownGrid(Grid):
    values: NarrowedArray  # type: ignore[assignment]


@dataclass(frozen=True)
class ShownPreview(TensorRecord):
    grid: ShownGrid | None = None
    step: int | None = None
    # Its place among the previews of a recorded tensor.
    position: int = 0


class BrokenPreviews(TypedDict):
    """How many have NaN or Inf, and the first and last position of each run of them."""

    count: int
    runs: list[tuple[int, int]]


class ShownTensor(TypedDict):
    name: str
    worker: str
    count: int
    previews: list[ShownPreview]
    broken: NotRequired[BrokenPreviews]


class TensorsPart(TypedDict):
    """Saved outputs of `preview` hold one."""

    tensors: list[ShownTensor]
    left_out: int
    title: NotRequired[str | None]


class ShownWeight(TypedDict):
    model: str
    name: str
    preview: ShownPreview


class WeightsPart(TypedDict):
    weights: list[ShownWeight]


def shown_preview(record: TensorRecord, step: int | None = None) -> ShownPreview:
    fields = vars(record).copy()
    for name in ("min", "max", "mean", "std"):
        if fields[name] is not None and not math.isfinite(fields[name]):
            fields[name] = None
    if (grid := record.grid) is not None:
        values = np.frombuffer(grid.values, "<f8")
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        sent = narrow if np.array_equal(narrow, values, equal_nan=True) else values
        fields["grid"] = ShownGrid(grid.facets, grid.rows, grid.columns, sent)
    return ShownPreview(**fields, step=step)


def _previews(batch: pa.RecordBatch, rows: list[int]) -> list[ShownPreview]:
    chosen = batch.take(columns.build(rows, pa.int64()))
    return [shown_preview(from_row(TensorRecord, r), r["step"]) for r in columns.to_rows(chosen)]


class _History:
    """Every `stride`-th preview of one name, its latest, and those with NaN or Inf."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        self.kept: dict[int, ShownPreview] = {}
        self.broken = 0
        # The first and last position of each run of previews that are broken in the same way.
        self.runs: list[tuple[int, int]] = []
        self._faults = _FINITE
        self._kept_broken: set[int] = set()

    def add(self, faults: _Faults) -> int:
        position, self.count = self.count, self.count + 1
        if faults != _FINITE:
            self.broken += 1
            if faults != self._faults:
                self.runs.append((position, position))
            self.runs[-1] = self.runs[-1][0], position
            if len(self.runs) > _MAX_RUNS:
                # The marks of the latest merge, since the first ones say where it began.
                self.runs[-2:] = [(self.runs[-2][0], position)]
        self._faults = faults
        return position

    def wants(self, position: int) -> bool:
        is_regular = position % self.stride == 0 or position == self.count - 1
        return is_regular or position in self._kept_broken

    def thin(self, most: int) -> None:
        while -(-(self.count - 1) // self.stride) >= most:
            self.stride *= 2
        # If not all fit, the first of each run come before the others.
        firsts = (first for first, _ in self.runs)
        others = (n for first, last in self.runs for n in range(first + 1, last + 1))
        self._kept_broken = set(islice(chain(firsts, others), max(most, _FEWEST_BROKEN)))
        self.kept = {position: part for position, part in self.kept.items() if self.wants(position)}

    def shown(self, worker: str, name: str) -> ShownTensor:
        kept, broken = [*self.kept.values()], BrokenPreviews(count=self.broken, runs=[*self.runs])
        return ShownTensor(name=name, worker=worker, count=self.count, previews=kept, broken=broken)


class RecordedTensors:
    def __init__(self) -> None:
        self._histories: dict[tuple[str, str], _History] = {}
        self._left_out: set[tuple[str, str]] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        batch = batch.drop_columns("data")
        numbered = []
        keys = zip(batch["worker_id"].to_pylist(), batch["name"].to_pylist(), strict=True)
        flags = ((columns.to_numpy(batch[n]) > 0).tolist() for n in ("nan", "posinf", "neginf"))
        for row, (key, *faults) in enumerate(zip(keys, *flags, strict=True)):
            if key not in self._histories and len(self._histories) >= _MAX_NAMES:
                self._left_out.add(key)
                continue
            history = self._histories.setdefault(key, _History())
            numbered.append((row, history, history.add(tuple(faults))))
        for history in self._histories.values():
            history.thin(max(_FEWEST_PREVIEWS, _ALL_PREVIEWS // len(self._histories)))
        wanted = [entry for entry in numbered if entry[1].wants(entry[2])]
        previews = _previews(batch, [row for row, _, _ in wanted])
        for (_, history, position), preview in zip(wanted, previews, strict=True):
            history.kept[position] = replace(preview, position=position)

    def part(self) -> TensorsPart:
        tensors = [history.shown(*key) for key, history in self._histories.items()]
        return {"tensors": tensors, "left_out": len(self._left_out)}


def find_preview(archive: Archive, worker: str, name: str, position: int) -> ShownPreview:
    """Any of a tensor's previews, by its place among them."""
    before = 0
    for batch in filter(len, archive.cursor("tensors", WorkerFilter.of([worker])).read()):
        own = columns.keep(batch.drop_columns("data"), "worker_id", [worker])
        own = columns.keep(own, "name", [name])
        if before <= position < before + len(own):
            return replace(_previews(own, [position - before])[0], position=position)
        before += len(own)
    raise ValueError(f"{name!r} has {before:,} previews, and none at position {position:,}")


class Weights:
    """The latest preview of each weight."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], ShownPreview] = {}

    def add(self, batch: pa.RecordBatch) -> None:
        # Rows without text are layer health.
        batch = columns.keep(batch.filter(batch["text"].is_valid()), "role", [WEIGHT])
        keys = zip(batch["model_name"].to_pylist(), batch["name"].to_pylist(), strict=True)
        rows = {key: row for row, key in enumerate(keys)}
        new = [key for key in rows if key not in self._latest]
        for key in new[max(0, _MAX_WEIGHTS - len(self._latest)) :]:
            del rows[key]
        self._latest.update(zip(rows, _previews(batch, list(rows.values())), strict=True))

    def part(self) -> WeightsPart:
        return {
            "weights": [
                {"model": model, "name": name, "preview": preview}
                for (model, name), preview in self._latest.items()
            ]
        }
