"""Seeing the calls of torch's losses, for as long as an evaluation may be under way.

Each function of `torch.nn.functional` looks up a native one whenever it is called, so that is
what we replace. It catches a loss however it was imported, and costs other operations nothing. A
`TorchFunctionMode` would make compiled code compile again, and upset the user's own modes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from dash_ext.frameworks.pytorch import internals
from dash_ext.frameworks.pytorch.training.autograd.accuracy import CLASSES
from dash_ext.frameworks.training import Function

MEAN, SUM = 1, 2
# Each native function's kind of loss, and the position of its reduction.
_FUNCTIONS = {
    "cross_entropy_loss": (CLASSES, 3),
    "nll_loss_nd": (CLASSES, 3),
    "binary_cross_entropy": ("binary", 3),
    "binary_cross_entropy_with_logits": ("binary", 4),
    "mse_loss": ("squares", 2),
    "l1_loss": ("distances", 2),
    "smooth_l1_loss": ("smooth", 2),
    "huber_loss": ("smooth", 2),
    "multi_margin_loss": ("margin", 5),
    "soft_margin_loss": ("margin", 2),
}


class LossCall(NamedTuple):
    kind: str
    prediction: Any
    target: Any
    reduction: int
    ignored: int
    result: Any
    takes_logits: bool


class LossCalls:
    def __init__(self, seen: Callable[[LossCall], None], hidden: Function) -> None:
        """`hidden` hides a function from the compiler."""
        self._seen, self._hidden = seen, hidden
        # Each function's module, name and original, and ours.
        self._places: list[tuple[Any, str, Function, Function]] = []
        self.is_open = False

    def _wrapper(self, name: str, original: Function) -> Function:
        kind, position = _FUNCTIONS[name]

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if self.is_open and len(args) > position:
                ignored = args[4] if kind == CLASSES and len(args) > 4 else -100
                prediction, target, logits = *args[:2], name.endswith("logits")
                self._seen(
                    LossCall(kind, prediction, target, args[position], ignored, result, logits)
                )
            return result

        ours: Function = functools.wraps(original)(self._hidden(wrapper))
        # TorchScript knows native functions by their identity.
        internals.register_builtin(ours, f"aten::{name}")
        _kept.append(ours)
        return ours

    def open(self) -> None:
        if self.is_open or None in (internals.native_functions, internals.register_builtin):
            return
        if not self._places:
            for name in _FUNCTIONS:
                owner = internals.native_functions
                owner = owner if hasattr(owner, name) else torch
                if (original := getattr(owner, name, None)) is not None:
                    self._places.append((owner, name, original, self._wrapper(name, original)))
        self.is_open = True
        for owner, name, original, ours in self._places:
            if getattr(owner, name) is original:
                setattr(owner, name, ours)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            for owner, name, original, ours in self._places:
                if getattr(owner, name) is ours:
                    setattr(owner, name, original)


# TorchScript remembers their ids, which no other function may ever get.
_kept: list[Function] = []
