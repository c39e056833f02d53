"""What a classifier has predicted, from what its loss was given."""

from typing import Any, NamedTuple

import torch

from dash_ext.frameworks.pytorch.accelerator import ArrivingTensor, unseen
from dash_ext.frameworks.pytorch.training import measures
from dash_ext.frameworks.pytorch.training.autograd import accuracy
from dash_ext.frameworks.pytorch.training.autograd.accuracy import CLASSES, Hits
from dash_ext.frameworks.pytorch.training.evaluation.loss_calls import LossCall
from dash_ext.records.columns import Array

# More are a vocabulary, whose matrix nobody reads.
_MOST_CLASSES = 256


class Predictions(NamedTuple):
    hits: Hits | None = None
    # A confusion matrix's cells in a row, and then the count of targets that are no class.
    cells: Any = None


def predicted(loss: LossCall) -> Predictions:
    scores, targets = loss.prediction, loss.target
    if not (measures.is_real(scores) and measures.is_real(targets)):
        return Predictions()
    with unseen():
        if loss.kind == "binary" and scores.ndim and scores.numel() == len(scores):
            guesses = scores > (0 if loss.takes_logits else 0.5)
            is_class = (targets == 0) | (targets == 1)
            cells = (2 * (targets > 0) + guesses).masked_fill(~is_class, 4)
            return Predictions(cells=_counts(cells, 2))
        if loss.kind != CLASSES or targets.is_floating_point():
            return Predictions()
        axis = min(1, scores.ndim - 1)
        if (classes := scores.shape[axis]) > _MOST_CLASSES:
            return Predictions(accuracy.hits(scores, targets, loss.ignored))
        cells = targets.long() * classes + scores.argmax(axis)
        counts = _counts(cells.masked_fill(targets == loss.ignored, classes**2 + 1), classes)
        found = torch.stack([counts[: -1 : classes + 1].sum(), counts.sum()]).float()
        return Predictions(Hits(*(found.tolist() if found.is_cpu else found.unbind())), counts)


def _counts(cells: Any, classes: int) -> Any:
    """`bincount` would wait for the device. The cell after the last is for what is ignored."""
    cells = cells.reshape(-1).long()
    return cells.new_zeros(classes**2 + 2).scatter_add_(0, cells, torch.ones_like(cells))[:-1]


class ConfusionSum:
    """Over an evaluation's batches, all of which have to have the same classes."""

    def __init__(self) -> None:
        self.arriving: ArrivingTensor | None = None
        self._sum: Any = None
        self._is_whole = True

    def add(self, cells: Any) -> None:
        total = self._sum
        self._is_whole &= cells is not None and (total is None or total.shape == cells.shape)
        if self._is_whole:
            with unseen():
                self._sum = cells if total is None else total + cells

    def close(self) -> None:
        if self._is_whole and self._sum is not None:
            self.arriving, self._sum = ArrivingTensor(self._sum), None

    def collect(self) -> Array | None:
        if self.arriving is None:
            return None
        cells: Array = self.arriving.collect().numpy()
        classes = round((len(cells) - 1) ** 0.5)
        return None if cells[-1] else cells[:-1].reshape(classes, classes)
