"""Media for widgets. A busy kernel cannot answer, so each name's latest is sent unasked."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from dash_ext.aggregates.frames import pack
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaQuery, MediaSeries

# Of all names together. The rest waits until a view asks.
_LATEST_BYTES, _LATEST_NAMES = 2 << 20, 32
Answering = Callable[[MediaQuery], MediaAnswer]


class LatestMedia:
    def __init__(self) -> None:
        self._answers: dict[MediaQuery, MediaAnswer | None] = {}
        self._has_sent = False
        # The browser keeps what it was sent, until this changes.
        self._id = uuid.uuid4().hex

    def frame(self, series: Iterable[tuple[int, MediaSeries]], answer: Answering) -> bytes | None:
        """Each series comes with its session's place. None if nothing has changed."""
        queries = [
            MediaQuery(one["name"], one["worker"], int(one["positions"][-1]), session=session)
            for session, one in series
        ][:_LATEST_NAMES]
        if self._has_sent and queries == list(self._answers):
            return None
        answers: dict[MediaQuery, MediaAnswer | None] = dict.fromkeys(queries)
        room = _LATEST_BYTES
        for query in queries:
            found = self._answers[query] if query in self._answers else _or_none(answer, query)
            if found is not None and (size := len(pack(found))) <= room:
                answers[query], room = found, room - size
        self._answers, self._has_sent = answers, True
        return pack({"of": self._id, "latest": [pair for pair in answers.items() if pair[1]]})


def _or_none(answer: Answering, query: MediaQuery) -> MediaAnswer | None:
    """The view will ask, and be told why."""
    try:
        return answer(query)
    except (OSError, ValueError):
        return None


def reply(widget: Any, message: dict[str, Any], answer: Answering) -> None:
    try:
        frame = pack(answer(MediaQuery(**message["query"])))
    except (OSError, ValueError, TypeError) as error:
        widget.send({"id": message["id"], "error": str(error)})
    else:
        widget.send({"id": message["id"]}, [frame])
