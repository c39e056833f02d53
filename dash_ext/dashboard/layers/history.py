"""The parts that hold layer health: all of it, and a word on it."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pyarrow as pa

from dash_ext.dashboard.layers.cells import nonfinite
from dash_ext.dashboard.layers.origins import LayerOrigin
from dash_ext.dashboard.layers.track import START, ShownTrack, Track
from dash_ext.dashboard.layers.verdict import BAND, LayerVerdict, verdict
from dash_ext.findings.finding import Finding
from dash_ext.records import columns
from dash_ext.records.grouping import groups
from dash_ext.records.layers import ACTIVATION, GRADIENT, UPDATE, WEIGHT

_ROLES = (GRADIENT, UPDATE, WEIGHT, ACTIVATION)
# A widget is sent all that is kept. A cell takes about 28 bytes, a histogram 52 and a row 100, so
# these, shared by all models and roles, keep the part under 2 MB.
_ALL_CELLS, _ALL_HISTOGRAMS, _ALL_ROWS = 32_000, 9_600, 2_400
# As much as a view can show apart.
_MAX_COLUMNS, _MAX_HISTOGRAMS, _MAX_ROWS = 128, 24, 600
_MAX_MODELS = 16


class LayeredModel(TypedDict):
    name: str
    # Whose measurements these are, if several workers made some.
    worker: str | None
    tracks: list[ShownTrack]
    # Roles, each with the reason.
    unavailable: list[tuple[str, str]]


class LayersPart(TypedDict):
    models: list[LayeredModel]
    band: tuple[float, float]
    left_out: int


class HealthPart(TypedDict):
    verdicts: list[LayerVerdict]
    # What collection took and may take, as percentages of training time.
    cost: float | None
    budget: float | None


class LayerHistory:
    """Each model's tracks, from the lead worker that measured it."""

    def __init__(self) -> None:
        self._workers: dict[str, str] = {}
        self._tracks: dict[str, dict[str, Track]] = {}
        self._unavailable: dict[tuple[str, str], str] = {}
        self._shared: set[str] = set()
        self._left_out: set[str] = set()

    def add(self, batch: pa.RecordBatch) -> None:
        previews = columns.to_numpy(batch["text"].is_valid().cast(pa.int8()))
        if previews.any():
            batch = batch.take(columns.from_numpy(np.flatnonzero(previews == 0), pa.int64()))
        if not len(batch):
            return
        codes, names = columns.codes(batch["name"])
        when = np.stack([columns.to_numpy(batch[c], null=START) for c in ("attempt", "step")])
        broken = nonfinite(batch) > 0
        for (worker, model, role), rows in groups(batch, ("worker_id", "model_name", "role")):
            model = model or "model"
            if role not in _ROLES or not self._follows(worker, model):
                continue
            unnamed = codes[rows] == len(names) - 1
            # A reason holds until the role is measured again.
            if unnamed[-1]:
                reason = batch["reason"][int(rows[-1])].as_py()
                self._unavailable[model, role] = reason or "no reason was recorded"
            else:
                self._unavailable.pop((model, role), None)
            rows = rows[~unnamed]
            if len(rows):
                track = self._tracks[model].setdefault(role, Track(role))
                present, first = np.unique(codes[rows], return_index=True)
                places = np.zeros(len(names), np.int64)
                for code in present[np.argsort(first)].tolist():
                    places[code] = track.names.setdefault(names[code], len(track.names))
                track.announce(rows, places[codes[rows]], when[:, rows], broken[rows])
        tracks = self._all_tracks()
        most_columns = min(_MAX_COLUMNS, _ALL_CELLS // self._rows())
        for track in tracks:
            track.fill(batch, most_columns, min(_MAX_ROWS, _ALL_ROWS // len(tracks)))

    def _follows(self, worker: str, model: str) -> bool:
        if model not in self._workers and len(self._workers) >= _MAX_MODELS:
            self._left_out.add(model)
            return False
        self._tracks.setdefault(model, {})
        if self._workers.setdefault(model, worker) != worker:
            self._shared.add(model)
        return self._workers[model] == worker

    def _all_tracks(self) -> list[Track]:
        return [track for tracks in self._tracks.values() for track in tracks.values()]

    def _rows(self) -> int:
        """At least as many as are shown. It never falls, so nothing thinned is wanted again."""
        rows = sum(min(len(track.names), _MAX_ROWS) for track in self._all_tracks())
        return max(1, min(rows, _ALL_ROWS))

    def _shown(self, model: str, origins: Sequence[LayerOrigin], histograms: int) -> LayeredModel:
        tracks, shown, unavailable = self._tracks.get(model, {}), [], []
        for role in _ROLES:
            own = [one for one in origins if (one.model, one.role) == (model, role)]
            if role in tracks or own:
                shown.append((tracks.get(role) or Track(role)).part(histograms, own))
            if (model, role) in self._unavailable:
                unavailable.append((role, self._unavailable[model, role]))
        worker = self._workers[model] if model in self._shared else None
        return {"name": model, "worker": worker, "tracks": shown, "unavailable": unavailable}

    def part(self, origins: Sequence[LayerOrigin] = ()) -> LayersPart:
        # A loop may stop at its first loss, before anything has been measured.
        models = dict.fromkeys([*self._workers, *(one.model for one in origins)])
        most_histograms = min(_MAX_HISTOGRAMS, _ALL_HISTOGRAMS // self._rows())
        shown = [self._shown(model, origins, most_histograms) for model in models]
        return {"models": shown, "band": BAND, "left_out": len(self._left_out)}

    def verdicts(self, findings: list[Finding]) -> list[LayerVerdict]:
        """One for each model that was measured, the gravest first."""
        found = (verdict(model, tracks, findings) for model, tracks in self._tracks.items())
        return sorted(filter(None, found), key=lambda one: -one["level"])
