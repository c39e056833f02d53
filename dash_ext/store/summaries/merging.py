"""Making one summary of several, and a coarser one of a finer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dash_ext.records.columns import Array
from dash_ext.store.summaries import thinning
from dash_ext.store.summaries.moving_sums import left_after
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch, followed_by
from dash_ext.store.summaries.summary import BUCKET, CURVE, TOTALS, CurveSummary, Detail

_EXTREMES = {
    f"{end}{of}": pick
    for end, pick in (("min", np.fmin), ("max", np.fmax))
    for of in ("_step", "_time", "")
}


def joined(parts: Sequence[CurveSummary]) -> CurveSummary:
    """Of rows that follow one another. It has detail if all of them have."""
    if len(parts) == 1:
        return parts[0]
    latest = {key: one for part in parts for key, one in zip(part.keys, part.latest, strict=True)}
    numbers = {key: number for number, key in enumerate(latest)}
    curves = np.zeros(len(numbers), CURVE)
    broken: list[NonFiniteStretch | None] = [None] * len(numbers)
    details: list[Detail] | None = []
    with np.errstate(all="ignore"):
        for part in parts:
            own = np.array([numbers[key] for key in part.keys], np.intp)
            before = curves.take(own)
            if part.detail is None or details is None:
                details = None
            else:
                details.append(_moved(part.detail, own, before))
            for n in np.flatnonzero(part.curves["finite"] < part.curves["count"]).tolist():
                later = part.broken[n], part.curves["first"][n]
                broken[own[n]] = followed_by(broken[own[n]], before["last"][n], *later)
            curves.put(own, _followed(before, part.curves))
    detail = Detail(*map(_by_curve, zip(*details, strict=True))) if details else None
    keys, values = list(latest), list(latest.values())
    return replace(parts[0], keys=keys, latest=values, broken=broken, curves=curves, detail=detail)


def _followed(before: Array, later: Array) -> Array:
    curves, has_begun = later.copy(), before["count"] > 0
    for name, pick in _EXTREMES.items():
        pick(before[name], later[name], out=curves[name], where=has_begun)
    np.copyto(curves["first"], before["first"], where=has_begun)
    curves["sums"] += left_after(later["finite"]) * before["sums"]
    curves["count"] += before["count"]
    curves["finite"] += before["finite"]
    return curves


def _moved(detail: Detail, numbers: Array, before: Array) -> Detail:
    """As it is after the rows of `before`, with these numbers for its curves."""
    points, buckets = (part.copy() for part in detail)
    own = points["curve"].copy()
    if before["count"].any():
        finite = points["place"] + 1 - points["skipped"]
        points["sums"] += left_after(finite) * before["sums"].take(own, axis=0)
        points["place"] += before["count"][own]
        points["skipped"] += (before["count"] - before["finite"])[own]
    points["curve"], buckets["curve"] = numbers[own], numbers[buckets["curve"]]
    return Detail(points, buckets)


def _by_curve(parts: Sequence[Array]) -> Array:
    # As bytes, or NumPy would copy a field at a time.
    kind = parts[0].dtype
    whole = np.concatenate([part.view(np.uint8) for part in parts]).view(kind)
    return whole.take(np.argsort(whole["curve"], kind="stable"))


def coarsened(summary: CurveSummary, before: Array, widths: Array) -> CurveSummary:
    """Each curve has had so many points `before` it, and gets buckets of that width."""
    if summary.detail is None:
        return summary
    points, fine = summary.detail
    counts, own = summary.curves["count"], points["curve"]
    starts = thinning.run_starts(own, (before[own] + points["place"]) // widths[own])
    keep = thinning.extremes(points["value"], starts) | (widths[own] <= 2)
    keep |= (points["place"] == 0) | (points["place"] == counts[own] - 1)

    own, sizes = fine["curve"], fine["count"].astype(np.int64)
    places = sizes.cumsum() - sizes - (counts.cumsum() - counts)[own]
    starts = thinning.run_starts(own, (before[own] + places) // widths[own])
    buckets = np.zeros(len(starts), BUCKET)
    buckets["curve"] = own[starts]
    with np.errstate(all="ignore"):
        for name in TOTALS:
            buckets[name] = np.add.reduceat(fine[name], starts)
    return replace(summary, detail=Detail(points.take(keep.nonzero()[0]), buckets))
