"""Seeing backward passes, and the steps of the optimizer that leads."""

import functools
import weakref
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from dash_ext.frameworks.protocol import StepObserver


def _parameter_ids(optimizer: Any) -> set[int]:
    return {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}


class Follower:
    """The first watched optimizer to step leads, so that a GAN's two count as one.

    Another takes over when it evidently replaces the leader: it was watched after the leader's
    last step, it is new and has the leader's parameters, or the leader is gone.
    """

    def __init__(self, observer: StepObserver) -> None:
        self._observer = observer
        self._leader: weakref.ref[Any] | None = None
        self._candidates: weakref.WeakSet[Any] = weakref.WeakSet()
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()
        # A subclass that calls `super().step()` fires the hooks twice, one pair inside the other.
        self._depth = 0
        self._active = True
        self._original = original = torch.autograd.backward

        @functools.wraps(original)
        def backward(*args: Any, **kwargs: Any) -> Any:
            if self._active:
                # Also mends the depth after a step that raised.
                self._depth = 0
                observer.backward()
            return original(*args, **kwargs)

        # Without `disable`, each of these would add graph breaks to a compiled training step.
        self._backward = torch.autograd.backward = torch.compiler.disable(backward)
        self._handles = [
            register_optimizer_step_pre_hook(torch.compiler.disable(self._before_step)),
            register_optimizer_step_post_hook(torch.compiler.disable(self._after_step)),
        ]

    def add(self, optimizer: object) -> None:
        # Accelerate and Lightning hand out a wrapper; hooks are called with what is inside.
        while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
            optimizer = inner
        if isinstance(optimizer, torch.optim.Optimizer):
            self._candidates.add(optimizer)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._depth += 1

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._depth = max(0, self._depth - 1)
        if self._depth:
            return
        if self._leads(optimizer):
            self._observer.stepped()
        else:
            self._observer.partner_stepped()

    def _leads(self, optimizer: Any) -> bool:
        leader = self._leader and self._leader()
        if optimizer is not leader:
            new = optimizer not in self._seen
            self._seen.add(optimizer)
            if leader is None:
                replaces = not self._candidates
            else:
                replaces = new and not _parameter_ids(optimizer).isdisjoint(_parameter_ids(leader))
            if not (replaces or optimizer in self._candidates):
                return False
            self._leader = weakref.ref(optimizer)
        self._candidates.clear()
        return True

    def stop(self) -> None:
        self._active = False
        for handle in self._handles:
            handle.remove()
        # If someone has wrapped ours since, taking ours out would take theirs with it.
        if torch.autograd.backward is self._backward:
            torch.autograd.backward = self._original
