"""One evaluation: the sums over its batches, and at its end the means."""

from typing import Any

import torch

from dash_ext.frameworks.pytorch.accelerator import ArrivingTensor, unseen
from dash_ext.frameworks.pytorch.training.evaluation import data_sets
from dash_ext.frameworks.pytorch.training.evaluation.data_sets import DataSet, DataSets, LoaderPass
from dash_ext.frameworks.pytorch.training.evaluation.predictions import ConfusionSum, Predictions
from dash_ext.frameworks.training import Evaluated, Number

# A model with more is being evaluated on ever new data, or we cannot tell its sets apart.
MOST_SETS = 8
_MOST_COMPARED = 4096


class Evaluation:
    """It is `ready` once something else has happened. To `collect` it ends it."""

    def __init__(
        self, sets: DataSets, data: DataSet, loader: LoaderPass | None, last_batch: Any
    ) -> None:
        self.data, self.loader = data, loader
        self.is_open = True
        # Something has made it doubtful, and nothing will be recorded.
        self.is_spoiled = False
        self._sets = sets
        self._batches = 0
        # Losses, their weight, right predictions, all predictions, and batches of unknown origin.
        self._sums: list[Number] = [0.0] * 5
        self._arriving: ArrivingTensor | None = None
        self._has_accuracy = True
        self._confusion = ConfusionSum()
        self._samples: list[ArrivingTensor] = []
        self._trained = [sets.first_batch] if sets.first_batch else []
        self._compare_with(last_batch)
        # Whether a batch like the training's might be the last of those, which is gone.
        self._may_repeat = last_batch is None and loader is None and not data.is_named

    def _compare_with(self, batch: Any) -> None:
        if self.data.is_training is None and (found := data_sets.fingerprints(batch)):
            self._trained.append(found)

    def add(self, total: Number, weight: Number, found: Predictions, sure: Any, batch: Any) -> None:
        """`sure` is a bool, or a flag on a device, for whether the loss was of the output."""
        self._batches += 1
        is_alike = batch is not None and batch.shape == self._sets.batch_shape
        self._may_repeat &= is_alike and self._batches == 1
        self._has_accuracy &= found.hits is not None
        self._confusion.add(found.cells)
        with unseen():
            parts = (total, weight, *(found.hits or (0, 0)), 1 - sure * 1.0)
            self._sums = [one + part for one, part in zip(self._sums, parts, strict=True)]
        if self.data.is_training is None and len(self._samples) < _MOST_COMPARED:
            self._samples += filter(None, [data_sets.fingerprints(batch)])

    def close(self, next_batch: Any = None, *, is_sure_to_be_whole: bool = False) -> None:
        """A model may look at a training batch before it is trained on that."""
        if not self.is_open:
            return
        self.is_open = False
        self._compare_with(next_batch)
        # It was interrupted, or was only a look at a few batches.
        self.is_spoiled |= not is_sure_to_be_whole and self._batches < self.data.batches
        if not self.is_spoiled:
            self.data.batches = self._batches
            self._confusion.close()
        if device := next((one.device for one in self._sums if torch.is_tensor(one)), None):
            with unseen():
                zero = torch.zeros((), device=device)
                self._arriving = ArrivingTensor(torch.stack([zero + one for one in self._sums]))

    def ready(self) -> bool:
        copies = filter(
            None, [self._arriving, self._confusion.arriving, *self._samples[-1:], *self._trained]
        )
        return not self.is_open and all(copy.ready() for copy in copies)

    def collect(self) -> Evaluated | None:
        self.close()
        data, sums = self.data, self._arriving.collect().tolist() if self._arriving else self._sums
        total, weight, right, count, doubtful = sums
        if self.is_spoiled or self._may_repeat or doubtful or not weight:
            return None
        if data.is_training is None:
            data.is_training = data_sets.overlaps(self._samples, self._trained)
        if data.is_training:
            return None
        if data.number is None:
            data.number = sum(one.number is not None for one in self._sets.known)
        earlier = [one.name for one in self._sets.known if 0 < (one.number or 0) < data.number]
        is_own = data.name and (data.is_named or data.loader) and data.name not in earlier
        name = None if not data.number else data.name if is_own else str(data.number + 1)
        accuracy = right / count if self._has_accuracy and count else None
        return Evaluated(name, total / weight, accuracy, self._confusion.collect())
