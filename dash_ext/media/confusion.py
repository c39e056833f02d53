"""Confusion matrices, as JSON: `labels`, and `counts` with a row for each true class."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from dash_ext.media.base import CopiedArray, CopiedMedia, check_caption
from dash_ext.records.columns import Array
from dash_ext.records.media import CONFUSION, MediaItem

MAX_CLASSES = 1000
# What torch's losses and Transformers give a target that does not count.
_IGNORED = -100


class CountedConfusion(CopiedMedia):
    def __init__(self, counts: Array, labels: list[str] | None = None) -> None:
        self._counts = counts
        self._labels = labels or list(map(str, range(len(counts))))
        self.size = self.held = counts.nbytes

    def encode(self) -> list[MediaItem]:
        matrix = {"labels": self._labels, "counts": self._counts.tolist()}
        return [MediaItem(CONFUSION, json.dumps(matrix, separators=(",", ":")).encode())]


class Confusion(CopiedMedia):
    """A confusion matrix for `log`, from each sample's true and predicted class.

    Classes are numbers or names. `predicted` may also have a score for each class, on its last
    axis. `labels` names the classes 0, 1, 2 and so on, or puts names in order.
    """

    def __init__(self, true: Any, predicted: Any, labels: Iterable[object] | None = None) -> None:
        given: list[Any] = [] if labels is None else list(labels)
        self._labels = [check_caption(one) or "" for one in given]
        # As scikit-learn takes them: the classes themselves, and not their names.
        self._are_classes = not any(isinstance(one, str) for one in given)
        self._names = [
            str(int(one)) if self._are_classes and one == int(one) else name
            for one, name in zip(given, self._labels, strict=True)
        ]
        self._true = CopiedArray(true, "`true`", 1)
        self._predicted = CopiedArray(predicted, "`predicted`", 1)
        self._counted: CountedConfusion | None = None
        self._has_scores = (
            self._predicted.size != self._true.size
            and self._predicted.size == self._true.size * self._predicted.shape[-1]
        )
        if self._predicted.size != self._true.size and not self._has_scores:
            raise ValueError(
                f"`true` has the shape {self._true.shape} and `predicted` {self._predicted.shape}; "
                "each sample needs one of both"
            )
        self.size, self.held = self._true.size, self._true.held + self._predicted.held
        # So that a wrong call raises at once, wherever that needs no wait for a device.
        if self.has_arrived():
            self._counted = self._count()

    def has_arrived(self) -> bool:
        return self._true.has_arrived() and self._predicted.has_arrived()

    def encode(self) -> list[MediaItem]:
        return (self._counted or self._count()).encode()

    def _count(self) -> CountedConfusion:
        predicted, classes = self._predicted.values(), 0
        if self._has_scores:
            predicted, classes = predicted.argmax(-1), predicted.shape[-1]
        true, predicted = _classes(self._true.values(), "true"), _classes(predicted, "predicted")
        if true.dtype.kind != predicted.dtype.kind and self._labels:
            true, predicted = (_numbered(one, self._labels, False) for one in (true, predicted))
        if true.dtype.kind != predicted.dtype.kind:
            raise ValueError("pass labels: of `true` and `predicted`, only one has names")
        if true.dtype.kind == "i":
            true, predicted = true[true != _IGNORED], predicted[true != _IGNORED]
        both, labels = np.concatenate([true, predicted]), self._labels
        if labels:
            both = _numbered(both, self._names, self._are_classes and not classes)
        elif classes and len(both) and both.min() >= 0 and both.max() < classes:
            labels = list(map(str, range(classes)))
        else:
            found, both = np.unique(both, return_inverse=True)
            labels = [check_caption(one) or "" for one in found[: MAX_CLASSES + 1]]
        if (count := len(labels)) > MAX_CLASSES:
            raise ValueError(f"a confusion matrix has at most {MAX_CLASSES:,} classes")
        cells = both[: len(true)] * count + both[len(true) :]
        return CountedConfusion(np.bincount(cells, None, count**2).reshape(count, count), labels)


def _classes(values: Array, what: str) -> Array:
    """As integers or as text."""
    values = values.ravel()
    if values.dtype.kind == "O":
        values = np.array(values.tolist())
    if values.dtype.kind in "UO":
        return values.astype(str)
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise ValueError(
            f"`{what}` has fractions or NaN, which are no classes. For probabilities of one class, "
            "pass `p > 0.5`"
        )
    return values.astype(np.int64)


def _numbered(values: Array, labels: list[str], are_classes: bool) -> Array:
    """Each class's position among the labels."""
    found, positions = np.unique(values, return_inverse=True)
    names = list(map(str, found.tolist()))
    is_named = values.dtype.kind == "U" or are_classes
    if is_named and (unknown := [name for name in names if name not in labels]):
        raise ValueError(f"the class {unknown[0]!r} is not among the labels")
    if is_named:
        return np.array([labels.index(name) for name in names], np.int64)[positions]
    if outside := [one for one in found.tolist() if not 0 <= one < len(labels)]:
        raise ValueError(f"there is a class {outside[0]}, but only {len(labels):,} labels")
    return values
