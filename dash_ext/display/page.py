"""The dashboard as one HTML file that makes no request."""

import base64
import html
import itertools
from collections.abc import Iterator
from pathlib import Path

from dash_ext.aggregates.frames import Part, pack, pack_as_text
from dash_ext.dashboard.media.recorded import MediaQuery
from dash_ext.dashboard.state import PARTS, DashboardState
from dash_ext.display import static_view
from dash_ext.display.assets import read_asset, whole_plotly
from dash_ext.records.errors import FormatError
from dash_ext.store.exports.exporting import check_free_file
from dash_ext.store.files import atomic
from dash_ext.store.read.archive import Archive

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:{}; style-src "
    "'unsafe-inline'; img-src data: blob:; media-src blob:"
)


def export_page(archive: Archive, target: Path, *, overwrite: bool) -> list[str]:
    """Write the page, and return what was lost from the source."""
    check_free_file(target, overwrite)
    dashboard = DashboardState(archive)
    parts = dashboard.changes(PARTS, {})
    parts["summary"]["exported"] = True
    # plotly is most of a page's size, and only a model or a logged figure needs it.
    treemap = read_asset("treemap.js") if parts["models"]["models"] else ""
    has_figures = dashboard.media.has_figures
    # A figure's frame inherits this policy, and plotly compiles its WebGL programs.
    policy = _POLICY.format(" 'unsafe-eval'" * has_figures)
    start = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{html.escape(parts["summary"]["name"])}</title>
<link rel="icon" href="data:,">
<style>{read_asset("dashboard.css")}</style>
<body class="dx-page">
<div id="dashboard" data-frame="{pack_as_text(parts)}">
{static_view.html(dashboard)}
</div>
"""
    lost: list[str] = []
    pieces = itertools.chain(
        [start.encode(errors="replace"), _data("treemap", treemap.encode())],
        [_data("plotly", whole_plotly().encode())] if has_figures else [],
        _media(dashboard, parts.get("media", {}).get("series", []), lost),
        [f"<script>{read_asset('page.js')}</script>\n</html>\n".encode()],
    )
    with atomic.draft(target) as draft:
        atomic.write_durably(draft, pieces)
        atomic.publish(draft, target, overwrite=overwrite)
    return list(dict.fromkeys(dashboard.damage() + lost))


def _data(name: str, content: bytes) -> bytes:
    """The browser decodes it only when a view asks."""
    element = b'<script type="application/octet-stream" id="%s">%s</script>\n'
    return element % (name.encode(), base64.b64encode(content))


def _media(dashboard: DashboardState, series: list[Part], lost: list[str]) -> Iterator[bytes]:
    for number, one in enumerate(series):
        for position in one["positions"].tolist():
            first, total = 0, 1
            while first < total:
                query = MediaQuery(one["name"], one["worker"], position, first)
                try:
                    answer = dashboard.media.answer(query)
                except FormatError as error:
                    lost.append(str(error))
                    break
                yield _data(f"media-{number}-{position}-{first}", pack(answer))
                first, total = first + len(answer["items"]), answer["total"]
