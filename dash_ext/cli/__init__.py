"""The `dash-ext` command.

Each command is a module of this package with `declare(parser)`, which adds its arguments, and
`execute(options)`, which returns the exit code. `options.parser.error` reports a wrong use.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from dash_ext.capture.arguments import check_name
from dash_ext.records.version import __version__

_COMMANDS = {
    "list": "list the sessions in a folder",
    "show": "say how a session went: status, findings, metrics, model and environment",
    "compare": "say where sessions differ, and how each one's metrics ended",
    "export": "write a session as one Arrow file, one HTML page or a folder of tables",
    "import": "bring in TensorBoard logs, and tables of metrics in CSV or JSON Lines",
    "run": "run a Python script and record its training",
    "serve": "show all sessions live in a browser, without JupyterLab",
    "doctor": "say what works on this machine, and how to mend what does not",
}
# A submodule called `list` would hide the built-in in this file, and `import` is a keyword.
_MODULES = {"list": "listing", "import": "importing"}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Abbreviations are off because a script's own options could be taken for them.
    parser = argparse.ArgumentParser(
        "dash-ext", description="A flight recorder for model training.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"dash_ext {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    chosen = next((word for word in words if word in _COMMANDS), None)
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        # Only the chosen one is imported: `doctor` brings in Jupyter, and a script should not.
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{_MODULES.get(name, name)}")
            module.declare(command)
            command.set_defaults(execute=module.execute, parser=command)
    if words[:1] == ["export"]:
        # Otherwise an option between SESSION and PATH has the first taken for the second.
        options = commands.choices["export"].parse_intermixed_args(words[1:])
    else:
        options = parser.parse_args(words)
    if getattr(options, "name", None) is not None:
        try:
            check_name(options.name, "a session")
        except ValueError as error:
            options.parser.error(str(error))
    return int(options.execute(options))
