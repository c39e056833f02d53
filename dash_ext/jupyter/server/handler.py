"""What all of the server extension's routes have in common."""

import asyncio
import contextlib
import errno
import json
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import locks, web
from tornado.iostream import StreamClosedError

from dash_ext.dashboard.media.recorded import MediaQuery
from dash_ext.jupyter.server.library import Library
from dash_ext.records.errors import FormatError

Result = TypeVar("Result")

_STATUSES = {PermissionError: 403, FileNotFoundError: 404, FormatError: 422, ValueError: 400}


class Handler(APIHandler):
    # Whoever may read or write the server's files may do so to its recordings, and nobody else.
    auth_resource = "contents"

    def initialize(self, library: Library) -> None:
        self.library = library

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        # A view drops its request whenever it is scrolled away or closed.
        if not isinstance(value, StreamClosedError):
            super().log_exception(typ, value, tb)

    def argument(self, name: str) -> str:
        return self.get_query_argument(name, "", strip=False)

    def arguments(self, name: str) -> list[str]:
        return self.get_query_arguments(name, strip=False)

    async def read(self, work: Callable[[], Result]) -> Result:
        """Do `work` off the event loop, and turn what it refuses into an answer that says why."""
        self.set_header("Cache-Control", "no-store")
        try:
            return await asyncio.to_thread(work)
        except (OSError, ValueError) as error:
            otherwise = 400 if getattr(error, "errno", None) == errno.ENAMETOOLONG else 500
            statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
            self.set_status(next(statuses, otherwise))
            raise web.Finish(json.dumps({"message": str(error)})) from None


class ReadingHandler(Handler):
    """A GET that is answered from files."""

    # For a route whose requests are too costly to work on several at once.
    one_at_a_time: locks.Lock | None = None

    def axis(self) -> dict[str, Any]:
        """The fields of an `AxisQuery`."""
        axis, against, low, high = map(self.argument, ("axis", "against", "low", "high"))
        try:
            bounds = {"low": float(low or "-inf"), "high": float(high or "inf")}
        except ValueError:
            raise ValueError("`low` and `high` must be numbers") from None
        return {"axis": axis, "against": against, **bounds}

    def media_query(self) -> MediaQuery:
        numbers = (int(self.argument(name) or 0) for name in ("position", "first", "session"))
        return MediaQuery(self.argument("name"), self.argument("worker"), *numbers)

    def answer(self) -> object:
        """A frame's bytes, or what is to be sent as JSON. It runs off the event loop."""
        raise NotImplementedError

    def _body(self) -> bytes | str:
        answer = self.answer()
        return answer if isinstance(answer, bytes) else json.dumps(answer, default=vars)

    @web.authenticated
    @authorized
    async def get(self) -> None:
        async with self.one_at_a_time or contextlib.nullcontext():
            body = await self.read(self._body)
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        await self.finish(body, set_content_type=kind)
