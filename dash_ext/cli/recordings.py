"""What the commands on sessions share: finding a recording, and refusing in one line."""

import argparse
import contextlib
import io
import json
import os
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from dash_ext.aggregates.frames import Part
from dash_ext.display.terminal import printable
from dash_ext.store.files import layout
from dash_ext.store.index import catalog
from dash_ext.store.read.archive import Archive, SessionInfo

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def declare_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", help="the folder that holds the sessions")
    parser.add_argument("--json", action="store_true", help="print JSON")


def declare_session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session",
        nargs="?",
        metavar="SESSION",
        help="a session's path, id or name, or an export; by default the latest session",
    )


@contextlib.contextmanager
def refusing(parser: argparse.ArgumentParser) -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # As under `| head`. Python would fail once more, flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        parser.exit(PIPE_CLOSED)
    except (OSError, ValueError) as error:
        message = str(error).replace("or overwrite it", "or pass --overwrite")
        parser.exit(FAILED, f"{parser.prog}: {printable(message)}\n")
    except KeyboardInterrupt:
        parser.exit(INTERRUPTED)


def chosen(options: argparse.Namespace) -> Archive:
    root = layout.resolve_root(options.root)
    if options.session is None:
        if not (sessions := catalog.list_sessions(root)):
            raise FileNotFoundError(f"there are no sessions in {root}; --root names another folder")
        return catalog.open_archive(sessions[-1][0])
    return catalog.open_archive(found(options.session, options))


def found(session: str, options: argparse.Namespace) -> Path:
    root = layout.resolve_root(options.root)
    path = catalog.find_session(session, root)
    if not path.exists():
        raise FileNotFoundError(
            f"{session!r} is neither a path nor the id or name of a session in {root}"
        )
    return path


def described(info: SessionInfo, path: os.PathLike[str]) -> Part:
    times = {
        name: None if time is None else (_EPOCH + timedelta(microseconds=time)).isoformat()
        for name, time in (("created", info.created), ("updated", info.updated))
    }
    return vars(info) | times | {"path": os.fspath(path)}


def say(options: argparse.Namespace, message: str) -> None:
    print(f"{options.parser.prog}: {printable(message)}", file=sys.stderr)


def print_json(value: object) -> None:
    # JSON has no NaN or Inf, so they become strings, as they do in the one-file export.
    print(json.dumps(json.loads(json.dumps(value), parse_constant=str), indent=2))
