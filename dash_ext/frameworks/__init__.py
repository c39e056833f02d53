"""One adapter for each framework, loaded only once the user has imported that framework."""

import importlib
import sys
from collections.abc import Iterator

from dash_ext.frameworks.protocol import Framework, Tensor

# In the order in which they are asked about a value.
_ADAPTERS = {"torch": "pytorch", "numpy": "arrays"}


def imported() -> list[str]:
    """Frameworks that are ready. One that another thread is still importing is not."""
    modules = {name: sys.modules.get(name) for name in _ADAPTERS}
    return [
        name
        for name, module in modules.items()
        if module and not getattr(module.__spec__, "_initializing", False)
    ]


def loaded() -> Iterator[Framework]:
    for name in imported():
        yield importlib.import_module(f"{__name__}.{_ADAPTERS[name]}").ADAPTER


def as_tensor(value: object) -> Tensor | None:
    """Describe a framework's own tensor. Nothing is converted, copied or moved."""
    for framework in loaded():
        if (tensor := framework.tensor(value)) is not None:
            return tensor
    return None
