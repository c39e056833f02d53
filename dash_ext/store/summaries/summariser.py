"""Which summaries each of a worker's segments carries.

Each has one of its own rows. The nth also has one of as many segments, up to itself, as the
greatest power of two that divides n. So a few of them cover any number of segments.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dash_ext.records.columns import Array
from dash_ext.records.metric_names import meaning
from dash_ext.store.summaries import encoding, merging, thinning
from dash_ext.store.summaries.from_rows import SortedRows
from dash_ext.store.summaries.summary import CURVE_COLUMNS, CurveSummary, Strings
from dash_ext.store.summaries.thinning import RULES_BUCKETS

# A summary is stored if it has at least so many rows for each record, which takes about 20 bytes.
# Detail that other summaries have already must be cheaper still.
_ROWS_A_CURVE, _ROWS_A_POINT, _ROWS_A_REPEATED_POINT = 32, 48, 384
# Fewer are read as quickly as their summary.
_FEWEST_ROWS = 1 << 12


class _Span(NamedTuple):
    segments: int
    # In whatever units its reader counts.
    length: int
    summary: CurveSummary


class Summariser:
    """Of one table of one attempt of one worker."""

    def __init__(self, table: str) -> None:
        self._table = table
        self._counts: Counter[Strings] = Counter()
        # Of powers of two of segments, the longest first.
        self._spans: list[_Span] = []
        # The segments since the last detail that was stored. While a curve is short, a chart
        # needs so many of its points that they would take as much space as its rows.
        self._waiting: _Span | None = None

    def add(
        self, rows: pa.RecordBatch, length: int, *, is_last: bool = False
    ) -> list[dict[str, Any]]:
        """What the next segment carries, the longest first."""
        if self._table not in CURVE_COLUMNS or (len(rows) < _FEWEST_ROWS and not self._spans):
            return []
        try:
            return self._stored(rows, length, is_last)
        except Exception:  # noqa: BLE001 - the rows matter more, and readers turn to them
            self._spans, self._waiting = [], None
            return []

    def _stored(self, rows: pa.RecordBatch, length: int, is_last: bool) -> list[dict[str, Any]]:
        own = _Span(1, length, self._summarised(SortedRows(rows, self._table), is_last))
        waiting = self._waiting = self._joined([self._waiting, own] if self._waiting else [own])
        parts = [own]
        while self._spans and self._spans[-1].segments == sum(one.segments for one in parts):
            parts.insert(0, self._spans.pop())
        is_waiting = sum(one.segments for one in parts) == waiting.segments
        self._spans.append(span := waiting if is_waiting else self._joined(parts))

        stored = {one.length: _brief(one.summary) for one in (own, span)}
        if self._is_cheap(waiting.summary, _ROWS_A_POINT):
            stored[waiting.length], self._waiting = waiting.summary, None
        if self._is_cheap(span.summary, _ROWS_A_REPEATED_POINT):
            stored[span.length] = span.summary
        return [
            {"length": length, **encoding.encoded(one)}
            for length, one in sorted(stored.items(), reverse=True)
            if len(one) >= _ROWS_A_CURVE * len(one.keys)
        ]

    def _summarised(self, rows: SortedRows, is_last: bool) -> CurveSummary:
        self._counts.update(dict(zip(rows.keys, rows.counts.tolist(), strict=True)))
        if len(self._counts) > thinning.MOST_SHARING:
            return rows.summary()
        before, widths = self._buckets(rows.keys, rows.counts)
        is_unused = is_last and not self._spans and not _fits(rows.counts, widths, _ROWS_A_POINT)
        return rows.summary(None if is_unused else (before, widths))

    def _buckets(self, keys: list[Strings], counts: Array) -> tuple[Array, Array]:
        """Of the latest rows: each curve's points before them, and its buckets' width by now."""
        each = thinning.buckets_of_each(len(self._counts))
        totals = [self._counts[key] for key in keys]
        most = [
            RULES_BUCKETS if each < RULES_BUCKETS and meaning(key[-1] or "").is_followed else each
            for key in keys
        ]
        return np.array(totals) - counts, np.array(list(map(thinning.stride, totals, most)))

    def _joined(self, parts: list[_Span]) -> _Span:
        if len(parts) == 1:
            return parts[0]
        whole = merging.joined([one.summary for one in parts])
        whole = merging.coarsened(whole, *self._buckets(whole.keys, whole.curves["count"]))
        return _Span(sum(one.segments for one in parts), sum(one.length for one in parts), whole)

    def _is_cheap(self, summary: CurveSummary, rows_a_point: int) -> bool:
        if summary.detail is None:
            return False
        counts = summary.curves["count"]
        return _fits(counts, self._buckets(summary.keys, counts)[1], rows_a_point)


def _fits(counts: Array, widths: Array, rows_a_point: int) -> bool:
    """A bucket is worth three points, and a curve's ends and its own record four."""
    return bool((3 * -(-counts // widths) + 4).sum() * rows_a_point <= counts.sum())


def _brief(summary: CurveSummary) -> CurveSummary:
    return replace(summary, detail=None)
