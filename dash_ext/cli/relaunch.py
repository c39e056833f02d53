"""Lightning starts its other ranks by running the script again. This has it run them with us."""

import functools
import sys

from dash_ext.frameworks.imports import ImportWatch

_LAUNCHERS = [
    f"{package}.strategies.launchers.subprocess_script"
    for package in ("lightning.fabric", "lightning_fabric")
]
_COMMAND = "_basic_subprocess_cmd"


def _wrap(module: str) -> None:
    # It is private. Without it the other ranks go unrecorded, and nothing else changes.
    if (plain := getattr(sys.modules[module], _COMMAND, None)) is not None:

        def command() -> list[str]:
            python, *script = plain()
            return [python, "-m", "dash_ext", "run", *script]

        setattr(sys.modules[module], _COMMAND, command)


def record_relaunches() -> None:
    watch = ImportWatch()
    for module in _LAUNCHERS:
        watch.when_imported(module, functools.partial(_wrap, module))
