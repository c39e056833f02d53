"""Choosing the summaries that a reader takes in place of rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, TypeVar

from dash_ext.records.errors import FormatError
from dash_ext.store.files import file_summary
from dash_ext.store.files.checksummed_ipc import BlockPlace
from dash_ext.store.summaries import encoding, merging
from dash_ext.store.summaries.summary import CurveSummary

Rows = TypeVar("Rows")
# More are not held at once.
_MOST_JOINED = 256


@dataclass(frozen=True)
class SummaryUse:
    """What a reader needs of a summary."""

    needs_detail: bool
    # Asked before its detail has been decoded, and again after.
    accepts: Callable[[CurveSummary], bool] = lambda _: True

    def stored_in(self, file: BinaryIO, place: BlockPlace | None = None) -> list[dict[str, Any]]:
        """At the file's end, unless another `place` is given."""
        stored = found.curves if (found := file_summary.read(file, place)) else []
        return file_summary.with_details(file, stored) if self.needs_detail else stored

    def of(self, stored: dict[str, Any], table: str) -> CurveSummary | None:
        summary = encoding.decoded(stored, table)
        if summary is None or not self.accepts(summary):
            return None
        if not self.needs_detail:
            return summary
        whole = replace(summary, detail=encoding.decoded_detail(stored["detail"], summary))
        return whole if whole.detail and self.accepts(whole) else None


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


def neighbours_joined(
    pieces: Iterable[CurveSummary | Rows], use: SummaryUse
) -> Iterator[CurveSummary | Rows]:
    """Readers work a curve at a time, and joining does all at once."""
    held: list[CurveSummary] = []
    try:
        for piece in pieces:
            owner = (piece.worker, piece.attempt) if isinstance(piece, CurveSummary) else None
            if held and (owner != (held[0].worker, held[0].attempt) or len(held) >= _MOST_JOINED):
                yield from _joined(held, use)
                held = []
            if isinstance(piece, CurveSummary):
                held.append(piece)
            else:
                yield piece
    except (OSError, FormatError):
        # No file gives its summary twice.
        yield from _joined(held, use)
        raise
    yield from _joined(held, use)


def _joined(parts: list[CurveSummary], use: SummaryUse) -> list[CurveSummary]:
    """As far as they are still of use: a resume may have abandoned only the later ones."""
    if len(parts) < 2:
        return parts
    if use.accepts(whole := merging.joined(parts)):
        return [whole]
    return _joined(parts[: len(parts) // 2], use) + _joined(parts[len(parts) // 2 :], use)
