"""Whether a model is in training mode when it trains, and in eval mode when it is evaluated."""

from collections.abc import Iterator
from typing import Any

import torch

from dash_ext.frameworks import locations
from dash_ext.frameworks.locations import Call
from dash_ext.frameworks.pytorch.models import walk
from dash_ext.frameworks.pytorch.training.checks.pending import PendingFacts, copy_of
from dash_ext.records.columns import Array
from dash_ext.records.evidence.checks import Fact
from dash_ext.records.evidence.loop import EvaluatedInTrainingMode, TrainedInEvalMode

nn = torch.nn
_BatchNorm = nn.modules.batchnorm._BatchNorm


def _acts_by_mode(layer: Any) -> bool:
    if isinstance(layer, nn.modules.dropout._DropoutNd):
        return bool(layer.p)
    if isinstance(layer, nn.RNNBase | nn.MultiheadAttention):
        return bool(layer.dropout) and getattr(layer, "num_layers", 2) > 1
    return isinstance(layer, _BatchNorm) and layer.track_running_stats


def _dropout_calls(layer: Any) -> list[Call]:
    """Where its own `forward` calls the function `dropout`, if that ever asks for the mode."""
    if (code := locations.users_method(layer, "forward")) is None:
        return []
    is_told = "training" in (*code.co_names, *code.co_varnames) or any(
        type(one) is tuple and {"training", "train"} & set(map(str, one)) for one in code.co_consts
    )
    names = [name for name in ("dropout", "dropout1d", "dropout2d") if name not in layer._modules]
    is_module = any(name in vars(layer) and callable(vars(layer)[name]) for name in names)
    has_functional = bool({"F", "functional"} & set(code.co_names))
    return locations.mentions(code, names) if has_functional and not (is_told or is_module) else []


def in_evaluation(root: Any, stack: list[Call]) -> Iterator[Fact]:
    """A model in eval mode with only its dropout turned on again is sampled on purpose."""
    # `model.training = False` reaches none of its layers.
    is_training = root.training or all(one.training for path, one in walk(root) if path)
    for path, layer in walk(root):
        name = type(layer).__name__
        if is_training and layer.training and _acts_by_mode(layer):
            location = locations.innermost(stack)
            yield EvaluatedInTrainingMode(subject=path, location=location, layer_class=name)
            return
        if calls := _dropout_calls(layer):
            yield EvaluatedInTrainingMode(
                subject=path or name,
                location=locations.innermost(calls),
                layer_class=name,
                by_function=True,
            )
            return


class TrainingMode:
    """One optimizer's, which outlasts a cell."""

    def __init__(self) -> None:
        self.has_trained = False
        # Where its model was first called in eval mode, since it was last trained.
        self.evaluated_at: list[Call] | None = None
        self.told_in: PendingFacts | None = None

    def stepped(self, root: Any, is_training: bool, facts: PendingFacts) -> None:
        """`is_training` is the mode of its last backward pass."""
        if is_training:
            self.has_trained, self.evaluated_at = True, None
            return
        if self.told_in is facts:
            return
        self.told_in, layers = facts, dict(walk(root))
        found = [
            (path, layer)
            for path, layer in layers.items()
            if _acts_by_mode(layer) and not layer.training and _is_trained(path, layers)
        ]
        # Without an evaluation in between, the mode was changed for the training's sake.
        if not found or (self.has_trained and self.evaluated_at is None):
            return
        stack, (path, layer) = [*(self.evaluated_at or ()), *locations.calls()], found[0]
        fact = TrainedInEvalMode(
            subject=path,
            location=locations.nearest_mention(stack, ["eval"]) or locations.innermost(stack),
            layer_class=type(layer).__name__,
            after_evaluation=self.has_trained,
        )
        counts = [one.num_batches_tracked for _, one in found if isinstance(one, _BatchNorm)]
        if self.has_trained or not counts:
            facts.add(fact)
            return

        def unless_frozen(count: Array) -> list[Fact]:
            """Statistics from an earlier training are often kept as they are."""
            return [] if count else [fact]

        facts.when_arrived([copy_of(counts[0])], unless_frozen)


def _is_trained(path: str, layers: dict[str, Any]) -> bool:
    """Itself, or if it has no parameters the block that it is in."""
    while path and next(layers[path].parameters(), None) is None:
        path = path.rpartition(".")[0]
    return any(one.requires_grad for one in layers[path].parameters())
