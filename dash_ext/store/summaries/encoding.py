"""A summary as JSON. docs/format.md specifies it."""

import base64
import functools
import json
from typing import Any

import numpy as np
import pyarrow as pa

from dash_ext.records.columns import Array
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch
from dash_ext.store.summaries.summary import (
    BUCKET,
    CURVE,
    CURVE_COLUMNS,
    POINT,
    CurveSummary,
    Detail,
)

# It bounds what a file that was made to mislead can ask for.
_MOST_BYTES = 256 << 20
# The bits of a double that single precision lacks.
_LOW_BITS = (1 << 29) - 1
MALFORMED = (LookupError, TypeError, ValueError, OverflowError, OSError, pa.ArrowException)


def packed(data: bytes) -> list[Any]:
    return [len(data), base64.b64encode(pa.compress(data, "zstd")).decode()]


def unpacked(size: int, text: str) -> pa.Buffer:
    if not 0 <= size <= _MOST_BYTES:
        raise ValueError("too large")
    return pa.decompress(base64.b64decode(text), size, "zstd")


def _transposed(records: Array) -> bytes:
    """Like bytes side by side take half the space once compressed."""
    return records.view(np.uint8).reshape(len(records), -1).T.tobytes()


def _records(stored: list[Any], kind: np.dtype[Any]) -> Array:
    planes = np.frombuffer(unpacked(*stored), np.uint8).reshape(kind.itemsize, -1)
    return np.ascontiguousarray(planes.T).reshape(-1).view(kind)


def encoded(summary: CurveSummary) -> dict[str, Any]:
    labels = [summary.worker, summary.attempt, summary.keys, summary.latest, summary.broken]
    fields = {"labels": json.dumps(labels).encode(), "curves": _transposed(summary.curves)}
    stored: dict[str, Any] = {name: packed(data) for name, data in fields.items()}
    if summary.detail is not None:
        detail = summary.detail._replace(points=_narrowed(summary.detail.points, summary.curves))
        stored["detail"] = {name: packed(_transposed(a)) for name, a in detail._asdict().items()}
    return stored


def _narrowed(points: Array, curves: Array) -> Array:
    """With sums in single precision, where no chart could show the difference."""
    with np.errstate(all="ignore"):
        low, high = curves["min"], curves["max"]
        varies = high - low > 0.01 * np.maximum(np.abs(low), np.abs(high))
    points = points.copy()
    points["sums"].view("<i8")[...] &= np.where(varies, ~_LOW_BITS, -1)[points["curve"], None]
    return points


@functools.lru_cache(maxsize=4)
def _labels(size: int, text: str, table: str) -> tuple[Any, ...]:
    """Most of a session's summaries have the same."""
    worker, attempt, keys, latest, broken = json.loads(unpacked(size, text).to_pybytes())
    strings = [list(map(tuple, each)) for each in (keys, latest)]
    if not (
        len(set(strings[0])) == len(keys) == len(latest) == len(broken) > 0
        and [set(map(len, each)) for each in strings] == [{len(c)} for c in CURVE_COLUMNS[table]]
        and all(isinstance(one, str | None) for each in keys + latest for one in each)
    ):
        raise ValueError("the labels do not fit")
    stretches = [None if one is None else NonFiniteStretch.of(one) for one in broken]
    return str(worker), int(attempt), *strings, stretches


def decoded(fields: dict[str, Any], table: str) -> CurveSummary | None:
    """Without its detail. None if it is malformed."""
    try:
        worker, attempt, keys, latest, broken = _labels(*fields["labels"], table)
        curves = _records(fields["curves"], CURVE)
    except MALFORMED:
        return None
    is_sound = (curves["count"] >= np.maximum(1, curves["finite"])) & (curves["finite"] >= 0)
    found = CurveSummary(worker, attempt, keys, latest, broken, curves)
    return found if len(keys) == len(curves) and is_sound.all() else None


def decoded_detail(fields: dict[str, Any], summary: CurveSummary) -> Detail | None:
    """None if there is none, or it does not fit the summary."""
    try:
        points, buckets = _records(fields["points"], POINT), _records(fields["buckets"], BUCKET)
        counts = summary.curves["count"]
        is_sound = (
            all((np.diff(part["curve"]) >= 0).all() for part in (points, buckets))
            and np.array_equal(
                np.bincount(buckets["curve"].clip(-1, len(counts)), buckets["count"]), counts
            )
            and (buckets["count"] >= 1).all()
            and np.array_equal(points["curve"][points["place"] == 0], np.arange(len(counts)))
            and (points["place"] < counts[points["curve"]]).all()
            and (points["place"] >= np.maximum(0, points["skipped"] - 1)).all()
        )
    except MALFORMED:
        return None
    return Detail(points, buckets) if is_sound else None
