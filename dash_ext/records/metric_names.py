"""What a metric's name means. Charts, rules, tables, comparisons and importers all ask here."""

import enum
import functools
import re
from dataclasses import dataclass

from dash_ext.records.automatic import PREFIX

LOSS, ACCURACY, RATE, GRADIENT_NORM = "loss", "accuracy", "lr", "grad_norm"
PERPLEXITY, EPOCH = "perplexity", "epoch"


class Split(enum.Enum):
    TRAINING = "train"
    VALIDATION = "val"
    TEST = "test"


_SPLITS = {
    **dict.fromkeys(("train", "training", "trn", "running"), Split.TRAINING),
    **dict.fromkeys(("val", "valid", "validation", "eval", "evaluation", "dev"), Split.VALIDATION),
    **dict.fromkeys(("test", "testing"), Split.TEST),
}
_WORD_SYNONYMS = {"acc": ACCURACY, "ppl": PERPLEXITY, "losses": LOSS}
_OPTIMIZERS = ("sgd", "adam", "adamw", "adamax", "adagrad", "adadelta", "nadam", "radam", "rmsprop")
_SYNONYMS = {
    "learning_rate": RATE,
    "gradient_norm": GRADIENT_NORM,
    "epochs": EPOCH,
    # Keras names an accuracy after its labels, and Lightning a rate after its optimizer.
    **{f"{kind}_accuracy": ACCURACY for kind in ("binary", "categorical", "sparse_categorical")},
    **{f"lr_{optimizer}": RATE for optimizer in _OPTIMIZERS},
}
# TensorBoard's folders that say nothing of what is in them.
_FOLDER = re.compile(r"(metrics?|charts|scalars|losses)/(?=.)", re.I)
# Lightning logs both of the first two for one name, and Keras's event files have the others.
_PERIODS = frozenset({"step", "epoch", "batch"})
# Beside these a period is what is measured: `step_time` is not `epoch_time`.
_OF_A_PERIOD = frozenset(
    [
        *("time", "duration", "seconds", "sec", "ms", "size", "per", "global", "count", "num"),
        *("number", "idx", "index", "length", "len", "current", "samples", "tokens"),
    ]
)
_SCORES = frozenset(
    [
        *("reward", "rew", "return", "score", "error", "err", "top", "map", "auc", "mse", "mae"),
        *("rmse", "nll", "bleu", "wer", "iou", "miou", "dice", "psnr", "logloss", "precision"),
        "recall",
    ]
)
_ERRORS = frozenset(
    [PERPLEXITY, "error", "err", "mse", "mae", "rmse", "nll", "wer", "cer", "fid", "time"]
)
_EXTREMES = frozenset({"best", "min", "lowest", "max", "highest"})
_REWARDS = frozenset({"reward", "rewards", "rew", "return", "returns"})
_SEPARATORS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Meaning:
    """`Loss/val`, `val_loss` and `evaluation/loss` have the same."""

    # What is measured, in lower-case words joined by `_`: `loss`, `policy_loss`, `accuracy`.
    quantity: str
    split: Split | None = None
    # `step`, `epoch` or `batch`, if the name says how often it is logged.
    period: str | None = None
    is_automatic: bool = False
    # One value for the whole run, or the best so far, and no curve of its own.
    is_summary: bool = False

    @property
    def is_held_out(self) -> bool:
        return self.split in (Split.VALIDATION, Split.TEST)

    @property
    def is_loss(self) -> bool:
        """Any loss, such as `value_loss`, and not its scale or weight."""
        words = self.quantity.split("_")
        is_setting = words[-1] in ("scale", "weight", "coef")
        return LOSS in self.quantity and not (is_setting or self.is_summary)

    @property
    def is_reward(self) -> bool:
        return not (self.is_loss or _REWARDS.isdisjoint(self.quantity.split("_")))

    @property
    def is_followed(self) -> bool:
        """Whether rules look at its course. Each one that is costs time at every opening."""
        is_named = self.quantity in (RATE, GRADIENT_NORM)
        return self.is_automatic or self.is_loss or self.is_reward or is_named

    @property
    def common_name(self) -> str:
        """What all names of this meaning are joined under: `loss`, `val/loss`, `test/accuracy`."""
        return (
            f"{self.split.value}/{self.quantity}"
            if self.split and self.is_held_out
            else self.quantity
        )

    def is_training(self, quantity: str) -> bool:
        """Whether it is the training curve of exactly that quantity."""
        return self.quantity == quantity and not (self.is_held_out or self.is_summary)


def split_named(word: str) -> Split | None:
    return _SPLITS.get(word.lower())


@functools.lru_cache(maxsize=1 << 14)
def meaning(name: str) -> Meaning:
    own = name.removeprefix(PREFIX)
    words = _words(own)
    is_summary = words[:1] == ["summary"] or not _EXTREMES.isdisjoint(words)
    if _FOLDER.match(own) and not set(words[1:]) <= _SPLITS.keys():
        words.pop(0)
    split = period = None
    has_period = _OF_A_PERIOD.isdisjoint(words)
    # Either may be outside the other, at either end: `epoch_val_loss`, `loss_step/train`.
    for end in (0, -1, 0, -1):
        if len(words) > 1 and split is None and words[end] in _SPLITS:
            split = _SPLITS[words.pop(end)]
        if len(words) > 1 and period is None and has_period and words[end] in _PERIODS:
            period = words.pop(end)
    quantity = "_".join(_WORD_SYNONYMS.get(word, word) for word in words) or name
    return Meaning(_SYNONYMS.get(quantity, quantity), split, period, own != name, is_summary)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _SEPARATORS.split(name) if word]


def spelling(name: str) -> str:
    """The quantity as this name writes it: `Acc` of `Acc/train`."""
    own, kept = meaning(name), name
    outer = [*(word for word in _SPLITS if _SPLITS[word] is own.split), *filter(None, [own.period])]
    for _ in range(bool(own.split) + bool(own.period)):
        word = "|".join(outer)
        kept = re.sub(rf"^({word})[\W_]+|[\W_]+({word})$", "", kept, count=1, flags=re.I)
    return kept if meaning(kept).common_name == own.quantity else own.quantity


def _letter_runs(name: str) -> set[str]:
    """`top1Acc` has `top` and `acc`, and `mIoU` has `miou`."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) + re.findall("[a-z]+", name.lower())
    return {_WORD_SYNONYMS.get(run, run) for run in map(str.lower, runs)}


def names_loss_or_accuracy(name: str) -> bool:
    return not _letter_runs(name).isdisjoint((LOSS, ACCURACY, PERPLEXITY))


def is_better_low(name: str) -> bool:
    return meaning(name).is_loss or not _ERRORS.isdisjoint(_letter_runs(name))


def names_outcome(name: str) -> bool:
    """Whether it measures how well a model does, unlike a schedule, a count or a duration."""
    return names_loss_or_accuracy(name) or not _SCORES.isdisjoint(_letter_runs(name))
