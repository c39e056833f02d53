"""Where the time of a step goes, as the training thread sees it."""

import time


class Stopwatch:
    """Its clock stands still while we collect statistics."""

    def __init__(self) -> None:
        self.own_seconds = 0.0
        self.reset()

    def reset(self, now: float | None = None) -> None:
        self._step_began = now
        # The end of the last backward pass or step, until a model is next called.
        self._idle_since = now
        self._forward_began: float | None = None
        self._backward_ended: float | None = None
        self._parts: dict[str, float] = {}
        self._idle: float | None = None

    def now(self) -> float:
        return time.perf_counter() - self.own_seconds

    def _add(self, part: str, seconds: float) -> None:
        self._parts[part] = self._parts.get(part, 0.0) + seconds

    def got_batch(self, began: float) -> None:
        if self._step_began is None:
            self._step_began = began
        self._add("data", self.now() - began)

    def model_called(self, training: bool) -> None:
        if self._idle_since is not None:
            self._idle = (self._idle or 0.0) + self.now() - self._idle_since
            self._idle_since = None
        if training and self._forward_began is None:
            self._forward_began = self.now()
            if self._step_began is None:
                self._step_began = self._forward_began

    def backward_ran(self, began: float) -> None:
        if self._forward_began is not None:
            self._add("forward", began - self._forward_began)
        self._forward_began = None
        self._idle_since = self._backward_ended = self.now()
        self._add("backward", self._backward_ended - began)

    def step_ran(self, began: float, on_the_host: bool) -> dict[str, float]:
        now, parts = self.now(), self._parts
        # A closure's passes run inside the step.
        parts["optimizer"] = now - max(began, self._backward_ended or began)
        # On an accelerator the pause between steps is also where the loop waits for the device.
        if "data" not in parts and self._idle is not None and on_the_host:
            parts["data"] = self._idle
        if self._step_began is not None:
            parts[""] = now - self._step_began
        self.reset(now)
        return parts
