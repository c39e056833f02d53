"""Bringing in other tools' logs."""

import argparse
from pathlib import Path

from dash_ext.cli import recordings
from dash_ext.cli.progress import BAR, ProgressBar
from dash_ext.display.terminal import printable
from dash_ext.importers import discovery, duplicates, importer, session_names
from dash_ext.importers.rows import dates
from dash_ext.importers.rows.cells import COMMA, POINT
from dash_ext.importers.source import Choices, LogSource
from dash_ext.records.units import counted
from dash_ext.store.files import layout

_MARKS = {"point": POINT, "comma": COMMA}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a folder of logs, a TensorBoard event file, or a table in CSV, JSON or JSON Lines",
    )
    recordings.declare_options(parser)
    parser.add_argument(
        "--name", help="the session's name; for several runs, what theirs begin with"
    )
    tables = parser.add_argument_group("for tables")
    tables.add_argument("--step", metavar="COLUMN", help="the column that holds the steps")
    tables.add_argument(
        "--skip", metavar="COLUMN", action="append", default=[], help="a column to leave out"
    )
    tables.add_argument("--decimal", choices=_MARKS, help="the decimal mark, if it is ambiguous")
    tables.add_argument(
        "--dates",
        choices=(dates.DAY_FIRST, dates.MONTH_FIRST),
        help="the order in a date such as 01/02/2026, if it is ambiguous",
    )


def execute(options: argparse.Namespace) -> int:
    choices = Choices(_MARKS.get(options.decimal), options.step, tuple(options.skip), options.dates)
    reports: list[dict[str, object]] = []
    with recordings.refusing(options.parser):
        root = layout.resolve_root(options.root)
        sources = _sources(options, choices, root)
        work = sum(source.work() for source in sources)
        with ProgressBar(f"Importing {BAR}", max(1, work)) as progress:
            job = importer.Importer(root, choices, progress.advance)
            for source in sources:
                try:
                    result = job.bring_in(source)
                except (OSError, ValueError) as error:
                    # One bad run in a folder of a hundred should not hold up the others.
                    progress.make_room()
                    recordings.say(options, f"{source.path}: {error}")
                    facts = {"source": str(source.path), "format": source.format}
                    reports.append(facts | {"outcome": "failed", "error": str(error)})
                else:
                    progress.make_room()
                    _tell(options, result)
                    reports.append(vars(result))
        if options.json:
            recordings.print_json(reports)
    outcomes = {report["outcome"] for report in reports}
    if outcomes == {importer.EMPTY}:
        recordings.say(
            options, "there are no scalars, histograms, media or hyperparameters to import"
        )
    return recordings.FAILED if "failed" in outcomes or outcomes == {importer.EMPTY} else 0


def _sources(options: argparse.Namespace, choices: Choices, root: Path) -> list[LogSource]:
    found = discovery.find(Path(path).expanduser() for path in options.paths)
    searched = [source for source in found.sources if source not in found.named]
    kept, repeats = duplicates.without_repeats(searched, choices, importer.origins(root))
    for note in found.notes + repeats:
        recordings.say(options, f"note: {note}")
    sources = kept + [source for source in found.sources if source in found.named]
    # Joining a run's files may have changed a source, but not its path.
    places = {source.path: place for place, source in enumerate(found.sources)}
    sources.sort(key=lambda source: places[source.path])
    return session_names.distinct(sources, options.name)


def _tell(options: argparse.Namespace, result: importer.Result) -> None:
    if not options.json:
        amounts = [counted(result.points, "point")]
        amounts += [counted(result.histograms, "histogram")] * bool(result.histograms)
        amounts += [counted(result.media, "media item")] * bool(result.media)
        session, content = f"{result.name} ({result.session_id})", " and ".join(amounts)
        line = {
            importer.IMPORTED: f"Imported {session}: {content}.",
            importer.UPDATED: f"Updated {session}: it now has {content}.",
            importer.UNCHANGED: f"Nothing new in {result.source}: it is {session}.",
            importer.EMPTY: f"Nothing to import in {result.source}.",
        }[result.outcome]
        for text in (line, *(f"  {note}" for note in result.notes)):
            print(printable(text), flush=True)
    for warning in result.warnings:
        recordings.say(options, f"warning: {warning}")
