"""Recording through training libraries and Ray. Each module imports its own library."""

import importlib
from types import ModuleType

_LIBRARIES = ("keras", "lightning", "ray", "transformers")


def __getattr__(name: str) -> ModuleType:
    if name in _LIBRARIES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
