"""A session in a terminal, kept up until it ends."""

import argparse
import contextlib
import re
import shutil
import sys
import time
from pathlib import Path

from dash_ext.cli import recordings
from dash_ext.dashboard.parts import Parts
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_findings, static_view, static_workers
from dash_ext.display.terminal import printable
from dash_ext.records.status import Status
from dash_ext.store.files import launched, layout
from dash_ext.store.index import catalog

_LOOK_SECONDS = 1.0
# Where the output is a file or a pipe, values are printed at most this often.
_LINE_SECONDS = 5.0
_CURVES, _VALUES_IN_A_LINE = 8, 4


def follow(options: argparse.Namespace) -> Path:
    """Returns the session, once it has ended."""
    screen = _Screen() if sys.stdout.isatty() else _Log()
    dashboard: DashboardState | None = None
    while True:
        # A session that went unused is removed, even while we read it.
        with contextlib.suppress(*[FileNotFoundError] * (options.session is None)):
            if (path := _session(options, dashboard)) is None:
                screen.show(
                    [f"Waiting for a session in {layout.resolve_root(options.root)}"], [], []
                )
            else:
                if dashboard is None or not dashboard.shows(path):
                    dashboard = DashboardState(catalog.open_archive(path))
                parts = dashboard.read("summary", "findings", "metrics", "timeline")
                if parts["summary"].status == Status.RUNNING and not parts["summary"].exported:
                    screen.show(*_lines(parts))
                elif _has_ended(options, dashboard):
                    screen.clear()
                    return path
        time.sleep(_LOOK_SECONDS)


def _session(options: argparse.Namespace, shown: DashboardState | None) -> Path | None:
    if options.session is not None:
        return shown.archive.path if shown else recordings.found(options.session, options)
    if shown and shown.archive.info().status == Status.RUNNING:
        return launched.shown(shown.archive.path)
    sessions = catalog.list_sessions(layout.resolve_root(options.root))
    running = [path for path, info in sessions if info.status == Status.RUNNING]
    # Another script's older run is not the next trial of this one's.
    created = (shown.archive.info().created or 0) if shown else 0
    later = [path for path, info in sessions if (info.created or 0) >= created]
    found = running if running and not shown else later
    return found[-1] if found else None


def _has_ended(options: argparse.Namespace, shown: DashboardState) -> bool:
    """Unless a session was named, the next of a sweep is followed too."""
    return _session(options, shown) == shown.archive.path


def _lines(parts: Parts) -> tuple[list[str], list[str], list[str]]:
    """The status, what is worth saying once, and the latest values."""
    now = [one for one in parts["findings"]["findings"] if not one.over]
    news = static_findings.lines(now, full=False) + static_view.notices(parts["summary"])
    curves = [
        static_workers.last_value(own[0], own)
        for own in static_workers.by_name(parts["metrics"]["series"]).values()
        if own[0]["chart"] == own[0]["name"]
    ]
    values = curves[:_CURVES] + static_view.section_lines(parts, "memory")
    return [static_view.title(parts["summary"])], news + static_view.alert_lines(parts)[-3:], values


class _Screen:
    """Draws over what it drew last."""

    def __init__(self) -> None:
        self._height = 0

    def show(self, status: list[str], news: list[str], values: list[str]) -> None:
        width, height = shutil.get_terminal_size()
        lines = [*status, *(f"  {line}" for line in (*news, *values))][: max(1, height - 1)]
        self.clear()
        # Lines are cut by the terminal itself, which knows how wide each character is.
        print("\x1b[?7l" + "\n".join(printable(line)[:width] for line in lines), end="\x1b[?7h\n")
        sys.stdout.flush()
        self._height = len(lines)

    def clear(self) -> None:
        print(f"\x1b[{self._height}F\x1b[J" * bool(self._height), end="")
        self._height = 0


class _Log:
    """Prints only what is new."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._line, self._due = "", 0.0

    def show(self, status: list[str], news: list[str], values: list[str]) -> None:
        memory = [one for one in values[_VALUES_IN_A_LINE:] if " memory: " in one]
        line = " | ".join([*status, *values[:_VALUES_IN_A_LINE], *memory])
        if line != self._line and time.monotonic() >= self._due:
            self._line, self._due = line, time.monotonic() + _LINE_SECONDS * bool(values)
            print(printable(line), flush=True)
        for one in news:
            # A verdict's numbers change as the run goes on.
            if (gist := one.partition(": ")[0] + re.sub(r"[\d.,]+", "", one)) not in self._said:
                self._said.add(gist)
                print(printable(f"  {one}"), flush=True)

    def clear(self) -> None:
        print(end="\n" * bool(self._line))
