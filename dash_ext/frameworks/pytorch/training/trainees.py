"""The optimizers that have been seen, and the models that they train."""

import weakref
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any

import torch

from dash_ext.frameworks.pytorch.models import unwrapped, walk
from dash_ext.frameworks.pytorch.training import owners
from dash_ext.frameworks.pytorch.training.forward import Body, Listening

_MAX_LISTED = 256


class Parameters(dict[str, Any]):
    """Tensors that are trained without being in any module. The class names them as a model."""


def _parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def innermost(optimizer: Any) -> Any:
    """Accelerate and Lightning hand out a wrapper; hooks are called with what is inside."""
    while isinstance(inner := getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
        optimizer = inner
    return optimizer


class Trainee:
    def __init__(self, optimizer: Any, registry: "Trainees", made: int | None) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.bodies: list[Body] = []
        self.wants_norm = False
        # Set while the next step is to be sampled.
        self.scratch_bytes: int | None = None
        self.has_stepped = False
        # An optimizer of inputs or of an attack, inside a model's training loop.
        self.ignored = False
        self.pauses = registry.pauses
        self._registry = registry
        self._made = made
        self._loose: dict[str, weakref.ref[Any]] = {}

    @property
    def late(self) -> bool:
        return self._made == self._registry.steps

    @property
    def fresh(self) -> bool:
        if not self.bodies:
            return self.late and not self._registry.trained_loose(self)
        return any(self._registry.body_is_fresh(body, self.late) for body in self.bodies)

    @property
    def key(self) -> Hashable:
        return self.bodies[0] if self.bodies else self

    def parameters(self) -> list[Any]:
        optimizer = self.optimizer()
        return [] if optimizer is None else _parameters(optimizer)

    def models(self) -> list[object]:
        loose = Parameters((name, p()) for name, p in self._loose.items() if p() is not None)
        return [body.root() for body in self.bodies] + [loose] * bool(loose)

    def named_parameters(self) -> Iterator[tuple[int, str, Any]]:
        """Its own parameters, each with its model's position and its first name there."""
        left = set(map(id, self.parameters()))
        for position, model in enumerate(self.models()):
            named = model.items() if isinstance(model, Parameters) else _named(model)
            for name, parameter in named:
                if id(parameter) in left:
                    left.remove(id(parameter))
                    yield position, name, parameter

    def overlaps(self, other: Any) -> bool:
        return not set(map(id, self.parameters())).isdisjoint(map(id, other.parameters()))

    def follows(self, other: Any) -> bool:
        if self._made is None:
            return self.overlaps(other)
        if set(map(id, self.parameters())) == set(map(id, other.parameters())):
            return True
        return self.late and (self.key is other.key or self.overlaps(other))

    def sample_next(self, scratch_bytes: int) -> None:
        self.scratch_bytes = scratch_bytes
        for body in self.bodies:
            if body.listening is None:
                body.listen(self._registry.backward_passes)

    def heard(self, listening: Listening) -> bool:
        """Whether a whole pass has run since it began to listen."""
        return self._registry.backward_passes > listening.since

    def adopt(self, bodies: list[Body], loose: dict[int, str | None]) -> None:
        self.bodies = bodies
        self._loose = {
            loose[id(parameter)] or f"parameter_{n}": weakref.ref(parameter)
            for n, parameter in enumerate(self.parameters())
            if id(parameter) in loose
        }
        if self.scratch_bytes is not None:
            self.sample_next(self.scratch_bytes)


def _named(model: Any) -> Iterator[tuple[str, Any]]:
    for path, module in walk(model) if model is not None else ():
        for name, parameter in module._parameters.items():
            yield f"{path}.{name}".lstrip("."), parameter


def _unregistered(model: Any) -> Iterator[tuple[str, Any]]:
    """The parameters of layers in a plain list or dict, which `parameters()` does not find."""
    for path, module in walk(model) if model is not None else ():
        for attribute, value in vars(module).items():
            if type(value) in (list, tuple, dict) and not attribute.startswith("_"):
                items = value.items() if type(value) is dict else enumerate(value)
                for key, layer in islice(items, _MAX_LISTED):
                    if issubclass(type(layer), torch.nn.Module):
                        prefix = f"{path}.{attribute}.{key}".lstrip(".")
                        yield from ((f"{prefix}.{name}", p) for name, p in _named(layer))


class Trainees:
    def __init__(self) -> None:
        self.discovering = True
        # How many steps any optimizer has taken: the clock by which things are old or new.
        self.steps = 0
        self.backward_passes = 0
        self.pauses = 0
        # By the id of each of their modules.
        self.bodies: dict[int, Body] = {}
        self._by_optimizer: dict[int, Trainee] = {}
        self._births: dict[int, tuple[weakref.ref[Any], int]] = {}
        self._watched: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def born(self, module: Any, name: str, parameter: Any) -> None:
        key, births = id(module), self._births
        if key not in births:
            births[key] = weakref.ref(module, lambda _: births.pop(key, None)), self.steps

    def body_is_fresh(self, body: Body, unless_known: bool) -> bool:
        return not body.trained and self._made_late(body.root(), unless_known)

    def is_fresh(self, model: object) -> bool:
        if not isinstance(model, torch.nn.Module):
            return False
        body = self._known_body(unwrapped(model))
        return not (body and body.trained) and self._made_late(model, True)

    def _made_late(self, model: Any, unless_known: bool) -> bool:
        """A copy, or a model that was unpickled, has registered no parameter with us."""
        modules = () if model is None else model.modules()
        births = [birth[1] for module in modules if (birth := self._births.get(id(module)))]
        return self.steps in births if births else unless_known

    def trained_loose(self, trainee: Trainee) -> bool:
        others = list(self._by_optimizer.values())
        return any(other.has_stepped and other.overlaps(trainee) for other in others)

    def add(self, model: object, optimizer: object) -> Trainee | None:
        if isinstance(model, torch.nn.Module):
            self._watched[id(model)] = model
        optimizer = innermost(optimizer)
        if not isinstance(optimizer, torch.optim.Optimizer):
            return None
        trainee = self._register(optimizer, None)
        trainee.ignored = False
        if not trainee.has_stepped:
            self._find_models(trainee)
        return trainee

    def made(self, optimizer: Any) -> Trainee | None:
        if not (self.discovering or self._trains_watched(optimizer)):
            return None
        trainee = self._register(optimizer, self.steps)
        self._find_models(trainee)
        others = [t for t in self._by_optimizer.copy().values() if t.pauses == self.pauses]
        trainee.ignored = not trainee.bodies and any(other.bodies for other in others)
        return None if trainee.ignored else trainee

    def stepping(self, optimizer: Any) -> Trainee | None:
        trainee = self._by_optimizer.get(id(optimizer))
        if trainee is not None and trainee.ignored:
            return None
        if trainee is None or not trainee.has_stepped:
            if trainee is None and not (self.discovering or self._trains_watched(optimizer)):
                return None
            # Sharding may have replaced the parameters since, or the user named the model.
            trainee = self._register(optimizer, None)
            self._find_models(trainee)
        return trainee

    def stepped(self, trainee: Trainee) -> None:
        self.steps += 1
        trainee.pauses = self.pauses
        if not trainee.has_stepped:
            trainee.has_stepped = True
            for body in trainee.bodies:
                body.trained = True

    def latest_bodies(self) -> list[Body]:
        return next((t.bodies for t in reversed(list(self._by_optimizer.values()))), [])

    def orphans(self, trainee: Trainee) -> list[list[str]]:
        others = list(self._by_optimizer.values())
        held = {id(parameter) for other in others for parameter in other.parameters()}
        return [
            [
                name
                for name, p in (*_named(body.root()), *_unregistered(body.root()))
                if p is not None and id(p) not in held and p.requires_grad and p.grad is not None
            ]
            for body in trainee.bodies
        ]

    def _trains_watched(self, optimizer: Any) -> bool:
        wanted = set(map(id, _parameters(optimizer)))
        return bool(owners.cover(wanted, list(self._watched.values()))[0])

    def _register(self, optimizer: Any, made: int | None) -> Trainee:
        key = id(optimizer)
        if key not in self._by_optimizer:
            self._by_optimizer[key] = Trainee(optimizer, self, made)
            weakref.finalize(optimizer, self._by_optimizer.pop, key, None).atexit = False
        return self._by_optimizer[key]

    def _find_models(self, trainee: Trainee) -> None:
        wanted = set(map(id, trainee.parameters()))
        roots, left = owners.cover(wanted, list(self._watched.values()))
        if left:
            known = [root for body in trainee.bodies if (root := body.root()) is not None]
            more, left = owners.cover(left, known)
            roots += more
        loose: dict[int, str | None] = {}
        if left and self.discovering:
            more, loose = owners.find(left)
            roots += more
        trainee.adopt([self._known_body(r) or Body(r, self.bodies) for r in roots], loose)

    def _known_body(self, root: Any) -> Body | None:
        bodies = (trainee.bodies for trainee in list(self._by_optimizer.values()))
        candidates = [self.bodies.get(id(root)), *(body for some in bodies for body in some)]
        return next((body for body in candidates if body and body.root() is root), None)
