"""All sessions as a page of their own."""

import argparse

from dash_ext.capture import addresses
from dash_ext.cli import recordings
from dash_ext.jupyter.server.standalone import DEFAULT_PORT, SessionServer
from dash_ext.store.files import layout


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--root", metavar="DIR", help="the folder that holds the sessions")
    parser.add_argument(
        "--port", metavar="N", type=int, help=f"by default {DEFAULT_PORT}, or the next that is free"
    )
    parser.add_argument(
        "--base-url", metavar="PREFIX", default="/", help="the path that a proxy passes on"
    )
    parser.add_argument(
        "--notify",
        metavar="URL",
        action="append",
        help="an Apprise URL to tell when a process is killed; may be given several times",
    )


def execute(options: argparse.Namespace) -> int:
    if not 0 <= (options.port or 0) < 1 << 16:
        options.parser.error("--port must be from 0 to 65535")
    with recordings.refusing(options.parser):
        root = layout.resolve_root(options.root)
        if root.exists() and not root.is_dir():
            raise NotADirectoryError(f"{root} is no folder")
        targets = addresses.checked(options.notify or addresses.from_environment())
        server = SessionServer.listening(root, options.port, options.base_url, targets)
        later = "" if root.exists() else ", which does not exist yet,"
        print(f"The sessions in {root}{later} are at\n\n    {server.address}\n")
        tunnel = f"ssh -L {server.port}:127.0.0.1:{server.port} HOST"
        print(f"From another machine, run `{tunnel}` first. Ctrl-C stops this.", flush=True)
        server.start()
    return 0
