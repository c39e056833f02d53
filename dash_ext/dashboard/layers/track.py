"""The history of one role of one model, such as its gradients, thinned as it grows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, get_args

import numpy as np
import pyarrow as pa

from dash_ext.aggregates.frames import ByteArray, SingleArray
from dash_ext.dashboard.layers.cells import BINS, FIELDS, NO_CELLS, Cells, read_cells
from dash_ext.dashboard.layers.origins import LayerOrigin
from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.layers import ACTIVATION
from dash_ext.store.summaries.thinning import stride

# Stands for a null step, which is one before the first.
START = -1
# Tensors with NaN or Inf that are kept beside the evenly spaced ones of a very large model.
_BROKEN_ROWS = 16
_DESCRIBED = ("shape", "saved_bytes", "reason")

ShownField = Literal[
    "mean", "std", "magnitude", "norm", "zeros", "nonfinite", "ratio", "silent", "min", "max"
]


class TrackHistograms(TypedDict):
    """For some `columns` of the steps. Each has room for `width` heights, and uses `bins`."""

    columns: list[int]
    width: int
    # An entry a name. A histogram may be of a sample even where the statistics are exact.
    sampled: ByteArray
    heights: ByteArray
    low: SingleArray
    high: SingleArray
    bins: SingleArray


class ShownTrack(TypedDict):
    """One role of one model. Arrays of cells hold the first name's steps, then the second's."""

    role: str
    # How many were recorded, which may be more than there are names and steps.
    tensors: int
    sampled_steps: int
    names: list[str]
    steps: Array
    # The latest sampled step. Later steps are only those of origins.
    latest: int | None
    origins: list[LayerOrigin]
    # NaN is unknown, and what is never known is left out. A `nonfinite` of Inf was not counted.
    values: dict[ShownField, SingleArray]
    # These four have an entry a name, and the last three describe the latest sampled step.
    sampled: ByteArray
    shapes: list[list[int] | None]
    saved: Array
    reasons: dict[int, str]
    all_saved: int | None
    histograms: TrackHistograms


@dataclass
class TrackColumn:
    """The tensors measured at one sampled step."""

    number: int
    attempt: int
    step: int
    # Its number among the columns that have NaN or Inf.
    broken: int | None = None
    cells: Cells = NO_CELLS


class Track:
    """Keeps evenly spaced columns, more among those with NaN or Inf, and the whole of the latest.

    Rows come in two moves, `announce` and then `fill`, because how much there is room for depends
    on the other tracks. The result does not depend on how rows were split into batches.
    """

    def __init__(self, role: str) -> None:
        self.role = role
        self.names: dict[str, int] = {}
        self.columns: list[TrackColumn] = []
        self.count = self.broken = 0
        self._row_stride = 1
        self._arrived: list[tuple[TrackColumn, Array, Array]] = []
        # The latest column's shape, saved bytes and reason for each tensor.
        self._described: dict[int, tuple[Any, ...]] = {}

    def announce(self, rows: Array, places: Array, when: Array, broken: Array) -> None:
        """`when` has the rows' attempts and steps, and `broken` says which have NaN or Inf."""
        starts = [0, *(np.flatnonzero(np.diff(when).any(axis=0)) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
            attempt, step = when[:, start].tolist()
            if not self.columns or (attempt, step) != (self.latest.attempt, self.latest.step):
                self.columns.append(TrackColumn(self.count, attempt, step))
                self.count += 1
                self._described = {}
            if self.latest.broken is None and broken[start:end].any():
                self.latest.broken = self.broken
                self.broken += 1
            self._arrived.append((self.latest, rows[start:end], places[start:end]))

    @property
    def latest(self) -> TrackColumn:
        return self.columns[-1]

    def fill(self, batch: pa.RecordBatch, most_columns: int, most_rows: int) -> None:
        """Thin, and read only those announced rows whose columns are left."""
        column_stride = stride(self.count, most_columns)
        broken_stride = stride(self.broken, max(1, most_columns // 4))
        self.columns = [
            one
            for one in self.columns
            if one.number % column_stride == 0
            or one is self.latest
            or (one.broken is not None and one.broken % broken_stride == 0)
        ]
        kept = {one.number for one in self.columns}
        for one, rows, places in self._arrived:
            if one.number not in kept:
                continue
            chosen = batch.take(columns.from_numpy(rows, pa.int64()))
            one.cells = one.cells.merged(read_cells(chosen, places))
            if one is self.latest:
                described = zip(*(chosen[name].to_pylist() for name in _DESCRIBED), strict=True)
                self._described.update(zip(places.tolist(), described, strict=True))
        self._arrived = []
        self._row_stride = stride(len(self.names), most_rows)
        if self._row_stride > 1:
            for one in self.columns[:-1]:
                one.cells = self._thinned(one.cells)

    def _spaced(self, places: Array) -> Array:
        spaced: Array = (places % self._row_stride == 0) | (places == len(self.names) - 1)
        return spaced

    def _thinned(self, cells: Cells) -> Cells:
        keep = self._spaced(cells.places)
        keep[np.flatnonzero(cells.field("nonfinite") > 0)[:_BROKEN_ROWS]] = True
        return cells if keep.all() else cells[keep]

    def _shown(self) -> Array:
        everything = np.arange(len(self.names))
        broken = dict.fromkeys(
            place
            for one in self.columns
            for place in one.cells.places[one.cells.field("nonfinite") > 0][:_BROKEN_ROWS].tolist()
        )
        keep = self._spaced(everything)
        keep[list(broken)[:_BROKEN_ROWS]] = True
        return everything[keep]

    def _marked(self, origins: Sequence[LayerOrigin]) -> "Track":
        """A copy in which each origin has a row, a column, and a cell that is not finite."""
        marked = copy.copy(self)
        marked.names, marked.columns = dict(self.names), [replace(one) for one in self.columns]
        for origin in origins:
            place = marked.names.setdefault(origin.layer, len(marked.names))
            at = next((one for one in reversed(marked.columns) if one.step == origin.step), None)
            if at is None:
                at = TrackColumn(-1, 0, origin.step)
                marked.columns.insert(sum(one.step < at.step for one in marked.columns), at)
            cell = at.cells[at.cells.places == place]
            if not len(cell.places):
                values = np.full((1, len(FIELDS)), np.nan, np.float32)
                cell = Cells(np.array([place]), values, np.zeros((1, BINS), np.uint8))
            if not cell.field("nonfinite")[0] > 0:
                # They were not counted.
                cell.field("nonfinite")[0] = np.inf
            at.cells = at.cells.merged(cell)
        return marked

    def part(self, most_histograms: int, origins: Sequence[LayerOrigin]) -> ShownTrack:
        part = (self._marked(origins) if origins else self)._part(most_histograms, origins)
        return {**part, "latest": self.latest.step if self.columns else None}

    def _part(self, most_histograms: int, origins: Sequence[LayerOrigin]) -> ShownTrack:
        wanted_names = [one.layer for one in origins]
        shown = np.union1d(self._shown(), [self.names[n] for n in wanted_names]).astype(np.int64)
        row_of = np.full(len(self.names), -1)
        row_of[shown] = np.arange(len(shown))
        values = np.full((len(shown), len(self.columns), len(FIELDS)), np.nan, np.float32)
        heights = np.zeros((len(shown), len(self.columns), BINS), np.uint8)
        for column, one in enumerate(self.columns):
            cells = one.cells[row_of[one.cells.places] >= 0]
            values[row_of[cells.places], column] = cells.values
            heights[row_of[cells.places], column] = cells.heights
        field = dict(zip(FIELDS, np.moveaxis(values, 2, 0), strict=True))
        wanted = [
            n for n in get_args(ShownField) if self.role == ACTIVATION or n not in ("min", "max")
        ]
        evenly = np.linspace(0, len(self.columns) - 1, min(most_histograms, len(self.columns)))
        drawn = evenly.round().astype(np.int64)
        names = list(self.names)
        described = [self._described.get(place, (None,) * 3) for place in shown.tolist()]
        saved = [size for _, size, _ in self._described.values() if size is not None]
        return {
            "role": self.role,
            "tensors": len(names),
            "sampled_steps": self.count,
            "names": [names[place] for place in shown],
            "steps": np.array([one.step for one in self.columns], np.float64),
            "latest": None,
            "origins": list(origins),
            "values": {n: field[n].ravel() for n in wanted if not np.isnan(field[n]).all()},
            "sampled": np.asarray((field["sampled"] > 0).any(axis=1), np.uint8),
            "shapes": [shape for shape, _, _ in described],
            "saved": np.array([size for _, size, _ in described], np.float64),
            "all_saved": sum(saved) if saved else None,
            "reasons": {row: why for row, (_, _, why) in enumerate(described) if why},
            "histograms": {
                "columns": drawn.tolist(),
                "width": BINS,
                "sampled": np.asarray((field["binned_sample"] > 0).any(axis=1), np.uint8),
                "heights": heights[:, drawn].ravel(),
                "low": field["low"][:, drawn].ravel(),
                "high": field["high"][:, drawn].ravel(),
                "bins": field["bins"][:, drawn].ravel(),
            },
        }
