"""One sampled step of an optimizer: its weights, their gradients, and how they changed."""

from typing import Any

import torch

from dash_ext.frameworks.pytorch.training import forward, measures
from dash_ext.frameworks.pytorch.training.measures import Taken
from dash_ext.frameworks.pytorch.training.trainees import Trainee
from dash_ext.frameworks.training import LayerSample
from dash_ext.records.layers import ACTIVATION, GRADIENT, NO_GRADIENT, UPDATE, WEIGHT

# Of each weight, at most this many values are kept through the step.
_MOST_KEPT = 1 << 18
_UNSEEN = "its layers ran inside compiled code, or their `forward` was called directly"
_PARTLY_UNSEEN = "some of its layers are compiled, and those cannot be seen"


def gradient_norm(trainee: Trainee) -> Any:
    parameters = trainee.parameters()
    # The norm of a sharded model needs a word from the other processes.
    if any(map(measures.is_shard, parameters)):
        return None
    return measures.norm([p.grad for p in parameters if p.grad is not None])


class SampledStep:
    """Made before the update. Until `finish` it holds the parameters, and a sample of each."""

    def __init__(self, trainee: Trainee, scratch_bytes: int) -> None:
        self._trainee = trainee
        self._named = [entry for entry in trainee.named_parameters() if entry[2].requires_grad]
        self._taken = [measures.take(LayerSample(m, n, WEIGHT), p) for m, n, p in self._named]
        self._most = _share([p for _, _, p in self._named], scratch_bytes)
        with measures.unseen():
            self._before = [
                None if taken.sample.reason else measures.spread(p.detach(), self._most).clone()
                for taken, (_, _, p) in zip(self._taken, self._named, strict=True)
            ]

    def take_gradients(self) -> None:
        for model, name, parameter in self._named:
            sample = LayerSample(model, name, GRADIENT)
            if (sharded := measures.is_shard(parameter)) or parameter.grad is None:
                measures.describe(sample, parameter)
                sample.reason = measures.UNREAL if sharded else NO_GRADIENT
                self._taken.append(Taken(sample))
            else:
                self._taken.append(measures.take(sample, parameter.grad))

    def finish(self) -> tuple[list[Taken], float]:
        """Everything that was taken, and the seconds that the forward pass's part of it cost."""
        for (model, name, parameter), before in zip(self._named, self._before, strict=True):
            if before is None:
                continue
            sample = LayerSample(model, name, UPDATE)
            measures.describe(sample, parameter)
            with measures.unseen():
                after = measures.spread(parameter.detach(), self._most)
                wide = torch.promote_types(after.dtype, torch.float32)
                if after.shape == before.shape and after.device == before.device:
                    self._taken.append(measures.take(sample, after.to(wide) - before))
        seconds = 0.0
        for position, body in enumerate(self._trainee.bodies):
            listening, body.listening = body.listening, None
            if listening is None or not self._trainee.heard(listening):
                continue
            seconds += listening.seconds
            taken = forward.activations(listening, position)
            self._taken += taken
            seen = any(one.sample.measure or one.chunks or one.sample.reason for one in taken)
            if not seen or _has_compiled_part(body.root()):
                reason = _PARTLY_UNSEEN if seen else _UNSEEN
                self._taken.append(Taken(LayerSample(position, None, ACTIVATION, reason=reason)))
        return self._taken, seconds


def _has_compiled_part(model: Any) -> bool:
    modules = () if model is None else model.modules()
    return any("_orig_mod" in m._modules or vars(m).get("_compiled_call_impl") for m in modules)


def _share(parameters: list[Any], scratch_bytes: int) -> int:
    """The most values of each that fit; small tensors leave their room to large ones."""
    sizes = [(p.numel(), p.element_size()) for p in parameters]
    most = _MOST_KEPT
    while most > 1 and sum(min(count, most) * width for count, width in sizes) > scratch_bytes:
        most //= 2
    return most
