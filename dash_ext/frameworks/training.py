"""What a framework tells of a training loop that makes no call of ours."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.linalg import norm

from dash_ext.frameworks.totals import Totals
from dash_ext.records.columns import Array
from dash_ext.records.evidence.checks import Fact
from dash_ext.records.evidence.non_finite import NonFiniteOrigin

# Enough to give a histogram its shape, and little to copy from a device for each of many tensors.
HISTOGRAM_VALUES = 2048
# One change may be a sweep's winner being loaded, for the next sweep.
_CHANGES = 2
# Weights outside a model may as well be one checkpoint after another. They have learned only if
# they moved the way that their copies set out, by this cosine. Chance gives about 0.06.
_ALIKE = 0.2
# A float, or a one-element tensor that may still be being computed.
Number = Any
Function = Callable[..., Any]
Weight = TypeVar("Weight")
Value = TypeVar("Value", covariant=True)


@dataclass(frozen=True)
class Measure:
    # With `magnitude`. They may cover only a sample of the tensor.
    totals: Totals
    # Some of the values, for a histogram.
    sample: Array
    silent: float | None = None


@dataclass
class LayerSample:
    """One tensor of a layer at one step. It holds no values."""

    # The model's position among its trainee's.
    model: int
    # None where the whole role is unavailable.
    name: str | None
    role: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    device: str | None = None
    measure: Measure | None = None
    saved_bytes: int | None = None
    reason: str | None = None


class KeptWeights(Generic[Weight]):
    """Measures updates in any framework: it keeps a sample of each weight, to subtract it later."""

    def __init__(self, sizes: Iterable[tuple[int, int]], scratch_bytes: int, most: int) -> None:
        """`sizes` has each weight's count of values, and the bytes that a kept value takes.

        At most `most` values of each are kept, and `scratch_bytes` in all. Small weights leave
        their room to large ones.
        """
        sizes = list(sizes)
        while most > 1 and sum(min(count, most) * width for count, width in sizes) > scratch_bytes:
            most //= 2
        self._most = most
        self._before: dict[object, Any] = {}

    def keep(self, key: object, weight: Weight, copy: Callable[[Weight, int], Any]) -> None:
        """`copy` gives at most so many of a weight's values, always from the same positions."""
        self._before[key] = copy(weight, self._most)

    def take_update(self, key: object, weight: Weight, read: Callable[[Weight, int], Any]) -> Any:
        """How the kept values have changed. None if none were kept, or the weight has moved."""
        if (before := self._before.pop(key, None)) is None:
            return None
        after = read(weight, self._most)
        # NumPy's arrays have a device only from version 2 on.
        was, now = ((values.shape, getattr(values, "device", None)) for values in (before, after))
        return after - before if was == now else None


@dataclass(frozen=True)
class CaptureOptions:
    # Whether to look for the models of optimizers, rather than follow only those that are watched.
    discover: bool = True
    # What to do about a loss that is NaN or Inf.
    stop: bool = False
    replay: bool = False
    # The share of the time that layer health may take.
    budget: float = 0.0

    @property
    def wait_for_loss(self) -> bool:
        return self.stop or self.replay


class StopTraining(FloatingPointError):
    """The one exception that our hooks let into the loop, when the user has asked for it."""


class Late(Protocol[Value]):
    """Something that may still be on its way from an accelerator. Only the user's thread asks."""

    def ready(self) -> bool: ...

    def collect(self) -> Value:
        """Waits for the device, unless `ready`."""


class LateCost(Late[float], Protocol):
    """Seconds for which collecting has held up the loop."""

    # What is known of them at once.
    host: float


class BadLoss(NamedTuple):
    # None if it is not known, or has been freed since.
    model: object
    value: float
    origin: NonFiniteOrigin


class Evaluated(NamedTuple):
    # None for a model's first held-out set.
    data: str | None
    loss: float
    accuracy: float | None
    # Of a classifier: a row for each true class, and a column for each predicted one.
    confusion: Array | None = None


@dataclass
class Step:
    """One call of an optimizer. What could not be known is None, or is left out."""

    loss: Number = None
    accuracy: Number = None
    # At an optimizer's first step.
    settings: dict[str, Any] | None = None
    has_environment: bool = False
    # No backward pass has run since another optimizer stepped.
    shares_backward: bool = False
    # The optimizer's state was loaded since its last step, as from a checkpoint.
    restored: bool = False
    # It was taken during its backward pass, which leaves no gradients behind.
    in_backward: bool = False
    rates: list[Number] = field(default_factory=list)
    # Since the step before; then waiting for data, forward, backward and in the optimizer.
    # The time for data may be `Late`.
    seconds: tuple[Any, ...] = ()
    # A data loader gave it a batch. Without one, the time for data is the pause between steps.
    had_loader: bool = False
    # The step without its waits for other ranks.
    own_seconds: float | Late[float] | None = None
    on_accelerator: bool = False
    # Those that had not arrived when the step was taken.
    bad_losses: Late[list[BadLoss]] | None = None
    loss_scale: Number = None
    # 1 if a loss scaler skipped the update.
    skipped: Number = None
    # These give None if the update turns out to have been skipped. The norm is then `Late` too.
    gradient_norm: Number = None
    samples: Late[list[LayerSample] | None] | None = None
    # Backward passes ran, and yet none of the optimizer's parameters has a gradient.
    idle: bool = False
    # On a sampled step, each model's parameters that get gradients and are in no optimizer.
    orphans: list[list[str]] | None = None
    # What the gradient norm and the samples cost.
    norm_cost: LateCost | None = None
    sample_cost: LateCost | None = None


@dataclass(eq=False)
class CopiedModel:
    """A model that has been copied, or under its variable's name a tensor or an array."""

    key: Hashable
    # Some of its weights when it was first copied since the last pause, and when it last was.
    first: Array | None = None
    weights: Array | None = None
    changes: int = 0
    # Of the copies of those last weights: their optimizers' settings, and their first updates' sum.
    settings: set[str] = field(default_factory=set)
    updates: Array | float = 0.0
    is_swept: bool = False
    # It is itself a copy of another.
    is_copy: bool = False

    @property
    def learns(self) -> bool:
        """Whether its weights have moved on with each round of copies, since the last pause."""
        return self.changes >= _CHANGES and not self.is_swept

    def is_made_afresh(self, weights: Array) -> bool:
        if self.first is None or self.weights is None or self.weights.shape != weights.shape:
            return self.weights is not None
        # Weights that are drawn again are further from the old ones than either is from zero.
        is_far = norm(weights - self.weights) > max(norm(weights), norm(self.weights))
        return bool(is_far or (self.changes and np.array_equal(weights, self.first)))

    def was_copied(self, weights: Array) -> None:
        if self.weights is None:
            self.first = weights
        elif (moved := weights - self.weights).any():
            along = float(np.sum(moved * self.updates))
            is_alike = bool(along > _ALIKE * norm(moved) * norm(self.updates))
            self.changes += is_alike or not isinstance(self.key, str)
            self.settings, self.updates = set(), 0.0
        self.weights = weights


@dataclass(eq=False)
class ModelCopy:
    """A fresh model. Until its weights have come from an accelerator, its source is a guess."""

    source: CopiedModel | None = None
    # The name of the weight that was compared.
    name: str = ""
    # Set until they have come. It waits for them.
    wait: Callable[[], None] | None = None

    def make_sure(self) -> None:
        """Before a session is ended for it, which waits for the device anyway."""
        if self.wait is not None and self.source is None:
            self.wait()


def learner(copy: ModelCopy | None) -> CopiedModel | None:
    """Its source, if that learns from its copies. The copy is then one round of a longer run."""
    source = None if copy is None else copy.source
    return source if source is not None and source.learns else None


class Trainee(Protocol):
    """An optimizer and the models that it trains. It keeps none of them alive."""

    # Whether its next step should have a gradient norm.
    wants_norm: bool

    @property
    def fresh(self) -> bool:
        """Whether its model was made after the last step of any optimizer."""

    @property
    def copy(self) -> ModelCopy | None:
        """Set if its model was fresh when it began."""

    @property
    def key(self) -> Hashable:
        """The same for all optimizers of one model. It can be referred to weakly."""

    @property
    def optimizers(self) -> object:
        """Stands for its optimizer, or for the several that step together, to measure its state."""

    def optimizer(self) -> object: ...

    def models(self) -> list[object]: ...

    def variable_name(self, *, of_part: bool) -> str | None:
        """What the user calls its model, or the part of that which it trains."""

    def follows(self, other: "Trainee") -> bool:
        """Whether it was made after the other's last step, for the same model or parameters."""

    def sample_next(self, scratch_bytes: int) -> None:
        """Have its next step bring `samples`."""


class FastStepSink(Protocol):
    """Stands in for the observer while one optimizer's steps are all like its last."""

    def backward(self) -> None: ...

    def record_accuracy(self, accuracy: float) -> None:
        """Before `record`, for the same step."""

    def record(self, numbers: list[float], now: float) -> bool:
        """The loss, then the rates and the seconds that the last step had.

        `now` is a reading of `perf_counter`. Returns whether the fast path stays open.
        """


class Observer(Protocol):
    """Called on the training thread."""

    def made(self, trainee: Trainee) -> None: ...

    def running(self, key: Hashable) -> None:
        """The model with this key has begun a forward pass with gradients."""

    def backward(self) -> None: ...

    def stepped(self, trainee: Trainee, step: Step) -> FastStepSink | None: ...

    def broke(self, bad: BadLoss) -> None:
        """The step that has yet to be taken has a loss that is not finite."""

    def evaluating(self, key: Hashable, result: Late[Evaluated | None]) -> None:
        """An evaluation of the model with this key has begun. It gives None if it is doubtful."""

    def checked(self, key: Hashable, facts: Late[list[Fact]]) -> None:
        """What checks have seen of the model with this key, or under None of one yet to step."""

    def other_thread(self, *, stepped: bool) -> None:
        """A step begins, or has been taken, in a thread other than the one that is followed."""

    def unavailable(self, feature: str, reason: str) -> None: ...

    def failed(self, error: Exception) -> None: ...
