"""Choosing the summaries that a reader takes in place of rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from dash_ext.store.summaries import encoding, merging
from dash_ext.store.summaries.summary import CurveSummary

Rows = TypeVar("Rows")
# More are not held at once.
_MOST_JOINED = 256


@dataclass(frozen=True)
class SummaryUse:
    """What a reader needs of a summary."""

    needs_detail: bool
    accepts: Callable[[CurveSummary], bool] = lambda _: True

    def of(self, stored: dict[str, Any], table: str) -> CurveSummary | None:
        if self.needs_detail and "points" not in stored:
            return None
        summary = encoding.decoded(stored, table)
        if summary is None or not self.accepts(summary):
            return None
        if not self.needs_detail:
            return summary
        detail = encoding.decoded_detail(stored, summary)
        return detail and replace(summary, detail=detail)


def chosen(
    places: range, stored_at: Callable[[int], list[dict[str, Any]]], use: SummaryUse, table: str
) -> dict[int, tuple[int, CurveSummary]]:
    """By the first of the segments or blocks that it stands for: the one after them, and itself.

    A summary is stored with the last of them, so the search goes from the end.
    """
    found, end = {}, places.stop
    while end > places.start:
        start = end - 1
        for stored in stored_at(end - 1):
            if 0 < stored["length"] <= end - places.start and (summary := use.of(stored, table)):
                start = end - stored["length"]
                found[start] = end, summary
                break
        end = start
    return found


def neighbours_joined(pieces: Iterable[CurveSummary | Rows]) -> Iterator[CurveSummary | Rows]:
    """Readers work a curve at a time, and joining does all at once."""
    held: list[CurveSummary] = []
    for piece in pieces:
        owner = (piece.worker, piece.attempt) if isinstance(piece, CurveSummary) else None
        if held and (owner != (held[0].worker, held[0].attempt) or len(held) >= _MOST_JOINED):
            yield merging.joined(held)
            held = []
        if isinstance(piece, CurveSummary):
            held.append(piece)
        else:
            yield piece
    if held:
        yield merging.joined(held)
