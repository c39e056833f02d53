"""What happens when a loss is NaN or Inf."""

import contextlib
import itertools
import math
import sys
from dataclasses import replace
from typing import Any

import torch

from dash_ext.frameworks import variables
from dash_ext.frameworks.pytorch.training import graph, measures
from dash_ext.frameworks.pytorch.training.forward import Body
from dash_ext.frameworks.pytorch.training.losses import Loss
from dash_ext.frameworks.pytorch.training.origins import Trace
from dash_ext.frameworks.pytorch.training.replay import Call
from dash_ext.frameworks.training import Observer, Options, StopTraining
from dash_ext.records.breakdowns import FORWARD, LAYER, UNKNOWN


class Breakdowns:
    def __init__(self, observer: Observer) -> None:
        self.options = Options()
        # The latest call of a model, while replaying is asked for.
        self.call: tuple[Body, Call | None] | None = None
        self._observer = observer

    def check_variables(self, bodies: list[Body]) -> None:
        """Look for the loss among the user's variables."""
        scopes = [variables.locals_of(frame) for frame in variables.callers()]
        scopes.append(list(vars(sys.modules["__main__"]).items()))
        for _, value in itertools.chain(*scopes):
            is_loss = (
                type(value) is torch.Tensor and not value.ndim and graph.maker(value) is not None
            )
            if is_loss and value.is_cpu and not math.isfinite(value.item()):
                # The loop has stopped already.
                with contextlib.suppress(StopTraining):
                    self.check(Loss(value.item()), (value,), bodies)
                return

    def check(self, loss: Loss, roots: tuple[Any, ...], bodies: list[Body]) -> None:
        call, self.call = self.call, None
        value = loss.given if loss.unscaled is None else loss.unscaled
        if value is None or not (type(value) is float or self.options.wait_for_loss):
            return
        if math.isfinite(value := float(value)):
            return
        # Only a model's first is looked into. After it, the weights are usually spoiled.
        if not self.options.stop and all(body.has_broken for body in bodies):
            return
        for one in bodies:
            one.has_broken = True
        with measures.unseen():
            trace = Trace(roots[0], bodies)
            found = trace.find(trained=any(body.trained for body in bodies))
        body = trace.body
        if call and call[1] and found.phase == FORWARD and found.source == UNKNOWN:
            again = call[1].replay()
            if again.source != UNKNOWN:
                operations = found.operations if len(found.operations) == 1 else ()
                found = replace(again, operations=operations if again.source == LAYER else ())
                body = call[0]
        self._observer.broke(body and body.root(), value, found)
