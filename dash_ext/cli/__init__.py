"""The `dash-ext` command."""

import argparse
import json
from collections.abc import Sequence

from dash_ext.cli import doctor
from dash_ext.records.version import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "dash-ext", description="A flight recorder for model training."
    )
    parser.add_argument("--version", action="version", version=f"dash_ext {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    purpose = "say what works on this machine, and how to mend what does not"
    command = commands.add_parser("doctor", help=purpose, description=purpose)
    command.add_argument("--json", action="store_true", help="print the checks as JSON")
    options = parser.parse_args(arguments)

    checks = doctor.examine()
    print(json.dumps(list(map(vars, checks)), indent=2) if options.json else doctor.text(checks))
    return int(any(check.state == doctor.PROBLEM for check in checks))
