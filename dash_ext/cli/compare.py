"""Where sessions differ, and how each ended."""

import argparse

from dash_ext.cli import recordings
from dash_ext.dashboard.comparison.overview import Comparison, ComparisonPart, SessionCurve
from dash_ext.display import static_comparison


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sessions", nargs="+", metavar="SESSION", help="two or more: paths, ids, names or exports"
    )
    recordings.declare_options(parser)


def execute(options: argparse.Namespace) -> int:
    with recordings.refusing(options.parser):
        part = Comparison([recordings.found(one, options) for one in options.sessions]).part()
        if options.json:
            recordings.print_json(_facts(part))
        else:
            print(static_comparison.text(part, is_whole=True))
    return 0


def _last(curve: SessionCurve | None) -> dict[str, object] | None:
    if curve is None:
        return None
    return {"name": curve["name"], "step": int(curve["step"][-1]), "value": curve["value"][-1]}


def _facts(part: ComparisonPart) -> dict[str, object]:
    return {
        "sessions": [
            {"session_id": one["id"], "name": one["label"], "state": one["state"]}
            for one in part["sessions"]
        ],
        "metrics": {one["name"]: list(map(_last, one["curves"])) for one in part["metrics"]},
        "differences": {one["title"]: dict(one["rows"]) for one in part["differences"]},
        "warnings": part["warnings"],
    }
