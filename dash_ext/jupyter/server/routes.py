"""The routes that views ask. They answer from files, so they need no kernel."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from tornado import locks, web

from dash_ext.aggregates.frames import pack
from dash_ext.dashboard import curve_query, tensors
from dash_ext.dashboard.state import PARTS
from dash_ext.display import assets, static_comparison, static_view
from dash_ext.inspection import garbage_collection
from dash_ext.jupyter.kernel import bundles
from dash_ext.jupyter.server import session_routes
from dash_ext.jupyter.server.handler import Handler, ReadingHandler
from dash_ext.jupyter.server.library import Library
from dash_ext.store.exports import exporting
from dash_ext.store.files import layout
from dash_ext.store.index import catalog

_CHUNK_BYTES = 1 << 20
_TARGET = ("path", "kernel", "process", "output")


class _KernelRoute(ReadingHandler):
    def answer(self) -> object:
        return {"session": self.library.kernel_session(self.argument("kernel"))}


class _AlertsRoute(ReadingHandler):
    def answer(self) -> object:
        return {"sessions": self.library.alerts(self.get_query_arguments("kernel"))}


class _FrameRoute(ReadingHandler):
    def answer(self) -> bytes:
        # Each `part` is a name, and after a colon the revision that the browser has.
        have = dict(text.partition(":")[::2] for text in self.get_query_arguments("part"))
        if not have.keys() <= PARTS.keys():
            raise web.HTTPError(400, f"the parts are {', '.join(PARTS)}")
        target, continued = list(map(self.argument, _TARGET)), self.argument("continued")
        path, dashboard = self.library.dashboard(*target)
        alive = self.library.is_alive(*target[1:3])
        # Each of a large job's ranks brings some dozens of objects.
        with garbage_collection.paused():
            parts = dashboard.continuations(have) if continued else dashboard.changes(have, have)
            return pack({"path": path, "alive": alive, "parts": parts})


class _PictureRoute(ReadingHandler):
    """What a notebook keeps of an output when it is saved."""

    def answer(self) -> object:
        if compared := self.arguments("compare"):
            return {"picture": static_comparison.bundle(self.library.comparison(compared).part())}
        path, dashboard = self.library.dashboard(*map(self.argument, _TARGET))
        wanted = self.get_query_arguments("section") or static_view.SECTIONS
        sections = tuple(section for section in static_view.SECTIONS if section in wanted)
        return {"path": path, "picture": bundles.picture(dashboard, sections)}


class _PreviewRoute(ReadingHandler):
    # Each query reads a table that may hold snapshots.
    one_at_a_time = locks.Lock()

    def answer(self) -> bytes:
        archive = self.library.dashboard(self.argument("path"))[1].archive
        name, worker, position = map(self.argument, ("name", "worker", "position"))
        return pack(tensors.find_preview(archive, worker, name, int(position)))


class _MediaRoute(ReadingHandler):
    def answer(self) -> bytes:
        return pack(
            self.library.dashboard(self.argument("path"))[1].media_items(self.media_query())
        )


class _PlotlyRoute(ReadingHandler):
    def answer(self) -> bytes:
        return assets.whole_plotly().encode()


class _CurvesRoute(ReadingHandler):
    # A query may hold a whole metric in memory.
    one_at_a_time = locks.Lock()

    def answer(self) -> bytes:
        path, device = self.argument("path"), self.argument("device")
        names, workers = (tuple(self.arguments(one)) for one in ("name", "worker"))
        query = curve_query.CurveQuery(names, device, workers, **self.axis())
        return pack(curve_query.answer(self.library.dashboard(path)[1].archive, query))


class _ExportRoute(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        name = self.argument("path")
        folder = await self.read(lambda: tempfile.TemporaryDirectory(prefix="dash_ext-"))
        target = Path(folder.name, "export.arrow")

        def export() -> None:
            archive = catalog.open_archive(self.library.locate(name))
            exporting.export_file(archive, target, overwrite=False)
            self.set_attachment_header(f"{layout.file_stem(archive.info().name)}.arrow")
            self.set_header("Content-Length", target.stat().st_size)

        try:
            await self.read(export)
            self.set_header("Content-Type", "application/vnd.apache.arrow.file")
            with await self.read(lambda: target.open("rb")) as file:
                while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    self.write(chunk)
                    await self.flush()
            await self.finish()
        finally:
            await asyncio.to_thread(folder.cleanup)


def handlers(library: Library) -> list[tuple[str, type[Handler], dict[str, Any]]]:
    routes: dict[str, type[Handler]] = {
        **session_routes.ROUTES,
        "kernel": _KernelRoute,
        "alerts": _AlertsRoute,
        "frame": _FrameRoute,
        "picture": _PictureRoute,
        "preview": _PreviewRoute,
        "media": _MediaRoute,
        "plotly": _PlotlyRoute,
        "curves": _CurvesRoute,
        "export": _ExportRoute,
    }
    return [(f"/dash_ext/api/{route}", one, {"library": library}) for route, one in routes.items()]
