"""The output of `%dash`: live where a front end can keep it so, and always with a still picture."""

import os
from pathlib import Path
from typing import Any

from IPython.display import DisplayHandle, display

from dash_ext import api
from dash_ext.analysis import still, still_comparison, still_findings
from dash_ext.analysis.board import Board
from dash_ext.analysis.comparison import Comparison
from dash_ext.analysis.frames import MIME_TYPE
from dash_ext.jupyter import client
from dash_ext.probes.software import process_id
from dash_ext.store import launched, layout
from dash_ext.store.catalog import open_archive
from dash_ext.store.workers import survey

# The kernel is never told that an output was cleared, so only the newest are kept up.
_MAX_FOLLOWING = 8


def still_bundle(board: Board, sections: tuple[str, ...] = still.SECTIONS) -> dict[str, Any]:
    text, html = still.text_and_html(board, sections)
    return {"text/plain": text, "text/html": html}


def widget_bundle(model_id: str) -> dict[str, Any]:
    """JupyterLab prefers our own type, whose renderer shows the picture if the widget is gone."""
    reference = {"version_major": 2, "version_minor": 0, "model_id": model_id}
    return {"application/vnd.jupyter.widget-view+json": reference, MIME_TYPE: {"view": "widget"}}


class Output:
    """One cell's dashboard. If it `follows`, it moves on with the kernel's current session."""

    def __init__(self, *, follows: bool) -> None:
        self._follows = follows
        self._handle = DisplayHandle()
        self._widget: Any = None

    def _bundle(self, board: Board, picture: dict[str, Any]) -> dict[str, Any]:
        path = board.archive.path
        if (name := client.served_name(path)) is not None:
            ours = {"view": "dashboard", "path": name}
            if self._follows and client.is_live() and (connection := client.connection()):
                ours |= {"kernel": connection[1], "process": process_id(os.getpid())}
            return picture | {MIME_TYPE: ours}
        if not client.is_live():
            return picture
        if self._widget is None:
            from dash_ext.jupyter.feeds import View

            self._widget = View(None if self._follows else path, "dashboard")
        return picture | widget_bundle(self._widget.model_id)

    def show(self, board: Board) -> None:
        self._handle.display(self._bundle(board, still_bundle(board)), raw=True)

    def update(self, board: Board, picture: dict[str, Any]) -> None:
        self._handle.update(self._bundle(board, picture), raw=True)


class ComparisonOutput:
    def __init__(self, paths: list[Path]) -> None:
        self.comparison = Comparison(paths)
        self._handle = DisplayHandle()
        names = list(map(client.served_name, self.comparison.paths))
        self._live: dict[str, Any] = {}
        if None not in names:
            self._live = {MIME_TYPE: {"view": "compare", "paths": names}}
        elif client.is_live():
            from dash_ext.jupyter.feeds import ComparisonView

            self._live = widget_bundle(ComparisonView(self.comparison).model_id)
        self._handle.display(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, Any]:
        return still_comparison.bundle(self.comparison.part()) | self._live

    def update(self) -> None:
        # If one of its sessions has been deleted, the last picture is all that is left of it.
        if all(path.exists() for path in self.comparison.paths):
            self._handle.update(self._bundle(), raw=True)


class Outputs:
    """The outputs that follow the current session, whose pictures are renewed as cells end."""

    def __init__(self) -> None:
        self._following: list[Output] = []
        self._comparisons: list[ComparisonOutput] = []
        self._board: Board | None = None
        self._pictured: object = None

    def _current_board(self) -> Board:
        api.shown().flush()
        path = api.shown_path()
        if self._board is None or not self._board.shows(path):
            self._board = Board(open_archive(path))
        return self._board

    def show(self, path: Path | None = None) -> None:
        output = Output(follows=path is None)
        board = self._current_board() if path is None else Board(open_archive(path))
        output.show(board)
        # A terminal cannot change what it has printed.
        if path is None and client.connection() is not None:
            self._following = [*self._following, output][-_MAX_FOLLOWING:]

    def show_comparison(self, paths: list[Path]) -> None:
        session = api.latest()
        current = session is not None and session.path in paths
        if session is not None and current:
            session.flush()
        output = ComparisonOutput(paths)
        if current and client.connection() is not None:
            self._comparisons = [*self._comparisons, output][-_MAX_FOLLOWING:]

    def show_findings(self) -> None:
        findings = self._current_board().part("findings")["findings"]
        display(still_findings.bundle(findings), raw=True)

    def outdate(self) -> None:
        self._pictured = None

    def refresh(self) -> None:
        """Renew the pictures, unless only the clock and the memory readings have moved."""
        if not self._following and not self._comparisons:
            return
        session = api.latest()
        if session is None or not session.path.exists():
            return
        recorder = api.recorder_of(session)
        state: tuple[object, ...] = (session.path, recorder.closed, recorder.progress())
        # What other processes have recorded shows only in the files.
        shown = launched.shown(session.path)
        if shown != session.path or len(layout.workers(shown)) > 1:
            others = [one for one in survey(shown) if one.worker_id != "0" or shown != session.path]
            state += (shown, [(one.attempt, one.status, one.step) for one in others])
        if state != self._pictured:
            self._pictured = state
            if self._following:
                board = self._current_board()
                picture = still_bundle(board)
                for output in self._following:
                    output.update(board, picture)
            else:
                session.flush()
            for compared in self._comparisons:
                compared.update()
            # Those of an earlier session have now had their last picture.
            self._comparisons = [c for c in self._comparisons if session.path in c.comparison.paths]
