"""The sessions in a folder."""

import argparse
from pathlib import Path

from dash_ext.cli import recordings
from dash_ext.dashboard.sessions.session_search import BUILT_IN, SessionSearch
from dash_ext.display.terminal import sessions_text
from dash_ext.records.units import format_number
from dash_ext.store.files import layout
from dash_ext.store.index import catalog
from dash_ext.store.index.session_index import all_entries
from dash_ext.store.read.archive import SessionInfo

_Columns = dict[str, list[str | None]]


def declare(parser: argparse.ArgumentParser) -> None:
    recordings.declare_options(parser)
    parser.add_argument(
        "--sort", metavar="COLUMN", help="the best first, as by max:accuracy or min:val/loss"
    )
    parser.add_argument("--reverse", action="store_true", help="in the other order")
    parser.add_argument(
        "--filter",
        metavar="TEXT",
        action="append",
        default=[],
        help="words and conditions, as in the panel's table: 'lr<0.01 tag=best'",
    )
    parser.add_argument(
        "--column",
        metavar="COLUMN",
        action="append",
        default=[],
        help="also show this, such as config:seed or last:loss; may be given several times",
    )


def execute(options: argparse.Namespace) -> int:
    with recordings.refusing(options.parser):
        root = layout.resolve_root(options.root)
        if options.root is not None and not root.is_dir():
            raise NotADirectoryError(f"there is no folder at {root}")
        sessions = catalog.list_sessions(root)
        columns: _Columns = {}
        is_search = bool(sessions and (options.sort or options.filter or options.column))
        if is_search:
            sessions, columns = _searched(root, options)
        elif options.reverse:
            sessions.reverse()
        if options.json:
            recordings.print_json(
                [
                    recordings.described(info, path) | _values(columns, row)
                    for row, (path, info) in enumerate(sessions)
                ]
            )
        elif is_search and not sessions:
            print("No session matches the filter.")
        else:
            shown = {name: [_shown(name, c) for c in cells] for name, cells in columns.items()}
            print(sessions_text(sessions, root, shown))
    return 0


def _searched(
    root: Path, options: argparse.Namespace
) -> tuple[list[tuple[Path, SessionInfo]], _Columns]:
    entries = all_entries(root)
    search = SessionSearch(entries)
    rows, named = search.filtered(" ".join(options.filter))
    if options.sort:
        named.insert(0, search.column(options.sort))
        rows = search.sorted(rows, named[0], reverse=options.reverse)
    elif options.reverse:
        rows.reverse()
    settings = [column for column in search.telling if column.startswith("config:")]
    asked = list(map(search.column, options.column))
    names = [one for one in (*named, *asked, *settings) if one not in BUILT_IN or one == "duration"]
    columns = {name: [search.cells(name)[row] for row in rows] for name in names}
    return [entries[row][:2] for row in rows], columns


def _values(columns: _Columns, row: int) -> dict[str, object]:
    """A setting stays text, as in `show --json`."""
    own = {name: cells[row] for name, cells in columns.items()}
    return {n: c if c is None or n.startswith("config:") else float(c) for n, c in own.items()}


def _shown(column: str, cell: str | None) -> str:
    if cell is None:
        return "–"
    return cell if column.startswith("config:") else format_number(float(cell))
