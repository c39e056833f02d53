"""Seeing backward passes and an optimizer's steps."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from dash_ext.frameworks.protocol import StepObserver


def follow(optimizer: Any, observer: StepObserver) -> Callable[[], None]:
    # Accelerate and Lightning hand out a wrapper; hooks are called with what is inside.
    while isinstance(getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
        optimizer = optimizer.optimizer
    followed = weakref.ref(optimizer)
    original = torch.autograd.backward
    active = True

    # Without `disable`, each of these would add graph breaks to a compiled training step.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def after_step(stepped: Any, args: Any, kwargs: Any) -> None:
        if stepped is followed():
            observer.stepped()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    @functools.wraps(original)
    def backward(*args: Any, **kwargs: Any) -> Any:
        if active:
            observer.backward()
        return original(*args, **kwargs)

    handle = register_optimizer_step_post_hook(after_step)
    torch.autograd.backward = backward

    def stop() -> None:
        nonlocal active
        active = False
        handle.remove()
        # If someone has wrapped ours since, taking ours out would take theirs with it.
        if torch.autograd.backward is backward:
            torch.autograd.backward = original

    return stop
