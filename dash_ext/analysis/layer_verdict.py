"""Layer health in a word, from each model's latest pass."""

from collections.abc import Iterator, Mapping

import numpy as np

from dash_ext.analysis.frames import Part
from dash_ext.analysis.layer_track import START, Track
from dash_ext.records.columns import Array
from dash_ext.records.layers import GRADIENT, UPDATE

# The healthy range of an update's norm over its weight's.
BAND = (1e-4, 1e-2)
# Healthy networks' gradients differ by ten or a hundred times between their two ends.
_STEEP = 1e3
_FEWEST_FOR_A_SLOPE = 4
_FINE, _NOTE, _ALERT = 0, 1, 2


def _verdict(level: int, word: str, evidence: str, track: Track, place: int | None = None) -> Part:
    layer = None if place is None else list(track.names)[place]
    return {"level": level, "word": word, "evidence": evidence, "role": track.role, "layer": layer}


def _nonfinite(track: Track) -> Iterator[Part]:
    cells = track.latest.cells
    broken = cells.places[cells.field("nonfinite") > 0]
    if len(broken):
        step = track.first_broken_step
        first = "before the first step" if step == START else f"at step {step:,}"
        evidence = f"in {len(broken):,} of {len(cells.places):,} {track.role}s, first seen {first}"
        yield _verdict(_ALERT, "NaN or Inf", evidence, track, int(broken[0]))


def steep_slope(magnitudes: Array) -> float | None:
    """The decades by which the first layers' are above the last layers', if that is a lot."""
    # Exactly zero is usually by design, as at the start of a LoRA run.
    logs = np.log10(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)].astype(np.float64))
    if len(logs) < _FEWEST_FOR_A_SLOPE:
        return None
    quarter = len(logs) // 4
    slope = float(np.median(logs[:quarter]) - np.median(logs[-quarter:]))
    return slope if abs(slope) >= np.log10(_STEEP) else None


def _slope(gradients: Track) -> Iterator[Part]:
    cells = gradients.latest.cells
    if (slope := steep_slope(cells.field("magnitude"))) is not None:
        word, than = ("Vanishing", "smaller") if slope < 0 else ("Exploding", "larger")
        evidence = f"gradients are about 1e{abs(slope):.0f} times {than} in the first layers"
        yield _verdict(
            _ALERT, word, f"{evidence} than in the last", gradients, int(cells.places[0])
        )


def _ratios(updates: Track) -> Iterator[Part]:
    ratios = updates.latest.cells.field("ratio")
    ratios = ratios[np.isfinite(ratios)]
    small, large = int((ratios < BAND[0]).sum()), int((ratios > BAND[1]).sum())
    for level, word, count, where in (
        (_NOTE, "Small updates", small, "below"),
        (_NOTE, "Large updates", large, "above"),
        (_FINE, "In band", len(ratios) - small - large, "within"),
    ):
        if count and count >= max(small, large, len(ratios) - small - large):
            evidence = f"{count:,} of {len(ratios):,} update ratios are {where} the healthy band"
            yield _verdict(level, word, evidence, updates)


def verdict(tracks: Mapping[str, Track]) -> Part | None:
    """The gravest thing that one model's tracks show, or None if nothing was measured."""
    found = [one for track in tracks.values() for one in _nonfinite(track)]
    if GRADIENT in tracks:
        found += _slope(tracks[GRADIENT])
    if UPDATE in tracks:
        found += _ratios(tracks[UPDATE])
    for track in tracks.values():
        if np.isfinite(track.latest.cells.field("mean")).any():
            found.append(_verdict(_FINE, "Finite", "the latest pass has no NaN or Inf", track))
    return found[0] if found else None
