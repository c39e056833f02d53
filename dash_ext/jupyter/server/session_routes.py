"""The routes that list, compare, annotate and delete sessions.

Those that change something take POST, for which Jupyter asks the user's authorisation to write,
and checks the XSRF token.
"""

import json
from typing import Any

from jupyter_server.auth.decorator import authorized
from tornado import locks, web

from dash_ext.aggregates.frames import pack
from dash_ext.dashboard.comparison.comparison_query import ComparisonQuery
from dash_ext.dashboard.joined_metrics import Joins
from dash_ext.jupyter.server.handler import Handler, ReadingHandler
from dash_ext.store.files import annotations
from dash_ext.store.index import catalog

# Room for the longest name, tags and note, with every character escaped.
_MAX_BODY = 1 << 18


class _Joining(ReadingHandler):
    def joins(self) -> Joins:
        """Each `join` is another name for the `into` at its position."""
        names, targets = self.arguments("join"), self.arguments("into")
        if len(names) != len(targets):
            raise web.HTTPError(400, "each `join` needs an `into`")
        return tuple(zip(names, targets, strict=True))


class _Sessions(_Joining):
    def answer(self) -> object:
        kernel, notebook, table, chosen = map(
            self.argument, ("kernel", "notebook", "table", "chosen")
        )
        # `table` is "default" for columns of our choice, and "chosen" for those named.
        columns = self.arguments("column") if table == "chosen" else None
        return self.library.sessions(kernel, notebook, bool(table), columns, chosen, self.joins())


class _Compare(_Joining):
    def answer(self) -> bytes:
        joins, have = self.joins(), self.argument("have")
        part = self.library.comparison(self.arguments("path")).part(joins)
        return pack({"parts": {} if part["revision"] == have else {"comparison": part}})


class _ComparedCurves(_Joining):
    # A query may read whole tables, and may hold a metric in memory.
    one_at_a_time = locks.Lock()

    def answer(self) -> bytes:
        names, joins = self.arguments("path"), self.joins()
        query = ComparisonQuery(self.argument("metric"), self.argument("grouping"), **self.axis())
        return pack(self.library.comparison(names).closer(query, joins))


class _ComparedMediaHandler(ReadingHandler):
    def answer(self) -> bytes:
        return pack(self.library.comparison(self.arguments("path")).media_items(self.media_query()))


class _Change(Handler):
    def fields(self) -> tuple[str, dict[str, Any]]:
        if len(self.request.body) > _MAX_BODY:
            raise web.HTTPError(413, f"a request can have at most {_MAX_BODY:,} bytes")
        try:
            body = json.loads(self.request.body.decode())
        except (ValueError, RecursionError):
            raise web.HTTPError(400, "the body must be JSON, in UTF-8") from None
        if not isinstance(body, dict) or not isinstance(body.get("path"), str):
            raise web.HTTPError(400, "the body must be a JSON object with a session's path")
        return body.pop("path"), body


class _Annotate(_Change):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        name, fields = self.fields()
        await self.read(lambda: annotations.change(self.library.changeable(name), fields))
        await self.finish("{}")


class _Delete(_Change):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        name, _ = self.fields()
        kept = await self.read(lambda: catalog.delete_session(self.library.changeable(name)))
        await self.finish(json.dumps({"kept": kept}))


ROUTES = {
    "sessions": _Sessions,
    "compare": _Compare,
    "compared_curves": _ComparedCurves,
    "compared_media": _ComparedMediaHandler,
    "annotate": _Annotate,
    "delete": _Delete,
}
