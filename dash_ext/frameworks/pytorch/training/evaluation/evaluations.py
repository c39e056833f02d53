"""An evaluation is a trained model run without a backward pass, and a loss of its output.

A wrong curve is worse than none, so whatever could also be something else is left out.
"""

import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from dash_ext.frameworks.pytorch.accelerator import is_capturing, unseen
from dash_ext.frameworks.pytorch.internals import is_tracing
from dash_ext.frameworks.pytorch.training.autograd import accuracy
from dash_ext.frameworks.pytorch.training.autograd.accuracy import CLASSES, TrainingLoss
from dash_ext.frameworks.pytorch.training.evaluation import data_sets, outputs
from dash_ext.frameworks.pytorch.training.evaluation.data_sets import DataSet, DataSets, LoaderPass
from dash_ext.frameworks.pytorch.training.evaluation.loss_calls import (
    MEAN,
    SUM,
    LossCall,
    LossCalls,
)
from dash_ext.frameworks.pytorch.training.evaluation.predictions import Predictions, predicted
from dash_ext.frameworks.pytorch.training.evaluation.totals import MOST_SETS, Evaluation
from dash_ext.frameworks.pytorch.training.models.forward import TrackedModel
from dash_ext.frameworks.pytorch.training.models.trainees import Trainees
from dash_ext.frameworks.pytorch.training.observations.losses import number
from dash_ext.frameworks.pytorch.training.observations.timing import Stopwatch
from dash_ext.frameworks.training import Function, Number, Observer


@dataclass
class _ModelHistory:
    """How one model has been trained and evaluated."""

    sets: DataSets = field(default_factory=DataSets)
    loss: TrainingLoss = field(default_factory=TrainingLoss)
    # Whether those two have been brought up to date in this cell.
    is_current: bool = False
    trains_in_eval_mode: bool = False


@dataclass
class _EvaluatedCall:
    """The latest call of a trained model."""

    model: TrackedModel
    batch: Any
    has_gradients: bool
    thread: int = field(default_factory=threading.get_ident)
    is_running: bool = True
    # The losses that it computed itself.
    inner: list[tuple[LossCall, Predictions]] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    # Another model has run since, so that a tensor like the output may be that one's.
    is_followed: bool = False
    # Whether its loss has been taken, and of which output if that is known.
    has_loss: bool = False
    output_of_loss: int | None = None
    # The loss is of only some of its samples, as a graph network's is.
    is_partial: bool = False


class Evaluations:
    def __init__(
        self,
        trainees: Trainees,
        observer: Observer,
        watch: Stopwatch,
        guarded: Callable[[Function], Function],
        hidden: Function,
    ) -> None:
        # The latest training batch while the user holds it, and the loader's pass that gave it.
        self._last_batch: Callable[[], Any] = lambda: None
        self.training_loader: LoaderPass | None = None
        self.loader: LoaderPass | None = None
        self.call: _EvaluatedCall | None = None
        # How many losses of evaluations have been recognised.
        self.losses_seen = 0
        self._trainees, self._observer, self._watch = trainees, observer, watch
        self._guarded = guarded
        self._losses = LossCalls(lambda call: guarded(self._saw_loss)(call), hidden)
        self._current: Evaluation | None = None
        self._histories: weakref.WeakKeyDictionary[TrackedModel, _ModelHistory] = (
            weakref.WeakKeyDictionary()
        )
        # The lines that lead to a training step.
        self._training_places: set[data_sets.Place] = set()

    def _history(self, model: TrackedModel) -> _ModelHistory:
        return self._histories.get(model) or self._histories.setdefault(model, _ModelHistory())

    @property
    def other_loader(self) -> LoaderPass | None:
        """The one that gave the latest batch, unless that is the training's."""
        return None if self.loader is self.training_loader else self.loader

    def with_gradients(self) -> list[TrackedModel]:
        """The model whose latest call looked like an evaluation's, and can yet be a step's."""
        return [self.call.model] if self.call is not None and self.call.has_gradients else []

    def batch_shapes(self, models: list[TrackedModel]) -> list[tuple[int, ...]]:
        return [shape for model in models if (shape := self._history(model).sets.batch_shape)]

    def fetched(self, iterator: Any) -> None:
        loader, is_first = self.loader, getattr(iterator, "_num_yielded", 0) == 1
        if loader is None or is_first or loader.iterator_id != id(iterator):
            training = self.training_loader
            goes_on = training and not is_first and training.iterator_id == id(iterator)
            loader = self.loader = training if training and goes_on else LoaderPass(iterator)
        loader.fetched += 1

    def note_batch(self, arguments: dict[str, Any]) -> None:
        """At every step, with the arguments of `Module.__call__`."""
        if (args := arguments.get("args")) and type(args[0]) is torch.Tensor:
            self._last_batch = weakref.ref(args[0])
        else:
            batch = self._guarded(outputs.first_input)(args or (), arguments.get("kwargs", {}))
            # Torch cannot swap a parameter that has a weak reference.
            is_data = batch is not None and not isinstance(batch, torch.nn.Parameter)
            self._last_batch = weakref.ref(batch) if is_data else lambda: None
        if self.loader is not None and not self.loader.evaluated:
            self.training_loader = self.loader

    def training_began(self, model: TrackedModel, arguments: dict[str, Any]) -> None:
        self.note_batch(arguments)
        batch, history, self.loader = self._last_batch(), self._history(model), None
        sets = history.sets
        if not history.is_current and batch is not None and not batch.is_nested:
            sets.first_batch, sets.batch_shape = data_sets.fingerprints(batch), tuple(batch.shape)
        self._end(batch, is_whole=True)

    def would_be_one(self, model: TrackedModel) -> bool:
        """Whether a call of this model now may be part of an evaluation."""
        if model.trained_as is None or not self._trainees.discovering:
            return False
        if not torch.is_grad_enabled():
            return True
        is_training = getattr(model.root(), "training", True)
        return not (is_training or self._history(model).trains_in_eval_mode)

    def other_model_called(self) -> None:
        if self.call is not None:
            self.call.is_followed = True

    def before_backward(self, root: Any, models: list[TrackedModel]) -> None:
        if self.call is not None and self.call.has_gradients:
            # It is being trained in eval mode, or attacked.
            models = [*models, self.call.model]
            if self._current is not None and self.call.has_loss:
                self._current.is_spoiled = True
        self._end(None, is_whole=True)
        for model in models if self._trainees.discovering else ():
            history = self._history(model)
            history.trains_in_eval_mode = not getattr(model.root(), "training", True)
            if not history.is_current and (node := getattr(root, "grad_fn", None)):
                history.loss, history.is_current = accuracy.training_loss(node), True
                self._training_places |= data_sets.places()

    def pause(self) -> None:
        self._end(None, is_whole=False)
        self.loader = None
        self._training_places = set()
        for history in self._histories.values():
            history.is_current = False

    def forget_parent(self) -> None:
        self._current = self.call = None
        self._histories.clear()

    def stop_watching_losses(self) -> None:
        self._losses.close()

    def _end(self, next_batch: Any, *, is_whole: bool) -> None:
        self._losses.close()
        current, self._current, self.call = self._current, None, None
        if current is not None:
            current.close(next_batch, is_sure_to_be_whole=is_whole)

    def run(self, model: TrackedModel, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        """In the module's place."""
        call, output = self._guarded(self._begin)(model, module, args, kwargs), None
        try:
            output = module._call_impl(*args, **kwargs)
            return output
        finally:
            if call is not None:
                call.is_running = False
                self._guarded(self._returned)(call, output)

    def _begin(self, model: TrackedModel, module: Any, args: Any, kwargs: Any) -> _EvaluatedCall:
        before, batch = self.call, outputs.first_input(args, kwargs)
        # A model's parts may be called one after the other, each on what the last returned.
        if before and not before.has_loss and any(batch is one for one in before.outputs):
            batch = before.batch
        self._losses.open()
        self.call = _EvaluatedCall(model, batch, torch.is_grad_enabled())
        return self.call

    def _returned(self, call: _EvaluatedCall, output: Any) -> None:
        inner, call.inner = call.inner, []
        call.outputs = outputs.predictions(output)
        if (loss := outputs.returned_loss(output, bool(inner))) is None:
            return
        began = time.perf_counter()
        call.has_loss, call.outputs = True, []
        if (value := number(loss)) is not None and not _is_a_sum(loss, inner):
            samples = 1 if call.batch is None else len(call.batch)
            found = inner[0][1] if len(inner) == 1 else Predictions()
            self._add(call, value * samples, samples, found, True)
        self._watch.spent(began)

    def _saw_loss(self, loss: LossCall) -> None:
        call = self.call
        if call is None or call.thread != threading.get_ident() or is_tracing() or is_capturing():
            return
        began = time.perf_counter()
        with unseen():
            if call.is_running:
                # Only numbers are kept: the scores of a language model are large.
                call.inner.append((loss._replace(prediction=None, target=None), predicted(loss)))
            elif call.outputs and loss.result.requires_grad <= call.has_gradients:
                self._take(call, loss)
        self._watch.spent(began)

    def _take(self, call: _EvaluatedCall, loss: LossCall) -> None:
        training = self._history(call.model).loss
        if loss.kind not in training.kinds and (training.kinds or call.has_loss):
            # A further measure, such as a mean error beside the squares that are trained on.
            return
        position = outputs.viewed(loss.prediction, call.outputs)
        if position is None and loss.kind != CLASSES:
            position = outputs.viewed(loss.target, call.outputs)
        if call.has_loss:
            # Each of several heads has a loss, and we do not know how they are weighed.
            if self._current is not None and position not in (None, call.output_of_loss):
                self._current.is_spoiled = True
            return
        # As in a variational autoencoder, whose loss has a term for its other outputs.
        has_terms = loss.kind != CLASSES and not training.is_plain and len(call.outputs) > 1
        if (
            has_terms
            or loss.reduction not in (MEAN, SUM)
            or (position is None and call.is_followed)
        ):
            return
        sure = position is not None or outputs.is_made_from(loss.prediction, call.outputs[0])
        sure = bool(sure) if getattr(sure, "is_cpu", False) else sure
        if sure is False or (value := number(loss.result)) is None:
            return
        call.has_loss, call.output_of_loss, found = True, position, predicted(loss)
        count: Number = loss.prediction.numel()
        if loss.kind in (CLASSES, "margin") and loss.prediction.ndim > loss.target.ndim:
            count = loss.target.numel() if found.hits is None else found.hits.count
        elif loss.kind == CLASSES:
            count //= loss.prediction.shape[min(1, loss.prediction.ndim - 1)]
        if loss.reduction == MEAN:
            # The mean over no target is NaN.
            is_known = isinstance(count, int | float)
            value = (value * count if count else 0.0) if is_known else _weighed(value, count)
        rows = [len(one) for one in (loss.prediction, call.batch) if one is not None and one.ndim]
        call.is_partial = len(rows) == 2 and rows[0] < rows[1]
        self._add(call, value, count, found, sure)

    def _add(
        self, call: _EvaluatedCall, total: Number, weight: Number, found: Predictions, sure: Any
    ) -> None:
        self.losses_seen += 1
        sets, loader, current = self._history(call.model).sets, self.loader, self._current
        if loader is self.training_loader or (loader and loader.evaluated >= loader.fetched):
            loader = None
        if loader is not None:
            loader.evaluated += 1
            is_next = (
                current is not None and current.loader is loader and current.data in sets.known
            )
            data = (
                current.data
                if current and is_next
                else sets.of_loader(loader, self.training_loader)
            )
        else:
            data = sets.of_tensor(call.batch, self._training_places)
        if sum(not one.is_training for one in sets.known) > MOST_SETS:
            sets.known.pop()
            return
        if current is None or current.data is not data or current.loader is not loader:
            current = self._next(call.model, data, loader)
        if current.is_open and not (current.is_spoiled or data.is_training):
            # Its input then has the training samples too, and only a name tells of the loss's.
            batch = None if call.is_partial and data.is_named else call.batch
            current.add(total, weight, found, sure, batch)

    def _next(self, model: TrackedModel, data: DataSet, loader: LoaderPass | None) -> Evaluation:
        """Only a set's first after a step counts: by a second, a checkpoint may be loaded."""
        if self._current is not None:
            self._current.close(is_sure_to_be_whole=True)
        current = self._current = Evaluation(
            self._history(model).sets, data, loader, self._last_batch()
        )
        current.is_spoiled = data.evaluated_at == self._trainees.steps
        data.evaluated_at = self._trainees.steps
        if not (current.is_spoiled or data.is_training):
            self._observer.evaluating(model.trained_as and model.trained_as(), current)
        return current


def _weighed(mean: Any, count: Any) -> Any:
    return torch.where(count > 0, mean * count, 0.0)


def _is_a_sum(returned: Any, inner: list[tuple[LossCall, Predictions]]) -> bool:
    """A model's own loss is taken for a mean over its batch, unless it is seen not to be."""
    return any(loss.result is returned and loss.reduction == SUM for loss, _ in inner)
