"""What the rest of the package needs from a framework."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from dash_ext.frameworks.totals import Totals
from dash_ext.records.columns import Array
from dash_ext.records.reports import Accelerator, FrameworkReport, Reading

# What needs no framework to be read.
NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
# Gives a call's values as numbers, or None unless all are in the host's memory.
HostReader = Callable[[Collection[Any]], Iterable[Any] | None]


class UnreadableError(Exception):
    """A tensor has no values that can be read. The message says why."""


class Values(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def totals(self) -> Totals:
        """Exact statistics, computed in bounded chunks where the values live."""

    def gather(self, index: tuple[Array, ...]) -> Array:
        """The values at these coordinates, an array for each axis, copied to the host."""

    def dense(self) -> Array:
        """Every value on the host, in the tensor's own dtype. It may share memory."""


@dataclass(frozen=True)
class Tensor:
    """A tensor's metadata. Its values are touched only by calling `values`."""

    dtype: str
    shape: tuple[int, ...] | None
    device: str
    count: int | None
    local_count: int | None
    bytes: int | None
    # Equal for tensors that are the same memory.
    identity: Hashable
    values: Callable[[], Values]
    trainable: bool = True
    # Cut off from whatever it was a parameter of, so that `trainable` says nothing about that.
    detached: bool = False
    # What is unusual about it, such as "sparse" or "this rank's shard".
    note: str | None = None
    # Grows when its values are changed in place, if its framework counts that.
    version: int = 0


def unreadable(reason: str) -> Callable[[], Values]:
    def refuse() -> Values:
        raise UnreadableError(reason)

    return refuse


@dataclass(frozen=True)
class Structure:
    """A model's tensors by name, aliases included."""

    class_name: str
    framework: str
    parameters: list[tuple[str, Tensor]]
    # The path and class of each scope, and how many of them are layers rather than containers.
    scopes: dict[str, str]
    num_layers: int
    buffers: list[tuple[str, Tensor]] = field(default_factory=list)
    gradients: list[Tensor] = field(default_factory=list)
    config: object = None


class Pending(Protocol):
    """A number on its way from an accelerator. Only the writer thread asks for it."""

    def poll(self) -> float | None:
        """The number, or None while it has not arrived."""


class Allocation(NamedTuple):
    """One allocation, which any number of tensors may share."""

    device: str
    address: int
    bytes: int


class Holding(NamedTuple):
    """What one tensor keeps alive."""

    blocks: list[Allocation]
    # The last node of its autograd graph.
    graph: object = None
    gradient: object = None


class Graph(NamedTuple):
    """What autograd graphs keep alive. Each block stands for `scale` like it."""

    nodes: float
    blocks: list[Allocation]
    scale: float = 1.0
    estimated: bool = False
    # It is larger than this, by an unknown amount.
    cut: bool = False
    # Some of its nodes do not show what they keep.
    hidden: bool = False


class Framework:
    """Each method gives None, or nothing, for what is not this framework's."""

    name: str

    def report(self) -> FrameworkReport:
        """Called on the user's thread: some settings differ from thread to thread."""
        raise NotImplementedError

    def tensor(self, value: object) -> Tensor | None:
        return None

    def members(self, value: object) -> list[tuple[str, object]] | None:
        """The named parts of a container of this framework's, such as a nested tensor."""
        return None

    def scalar(self, value: object) -> float | Pending | None:
        """A real one-element tensor's value, without waiting for its device."""
        return None

    def host_reader(self, value: object) -> HostReader | None:
        """For a scalar of this framework's: a quicker way to read the next calls' values.

        It may raise whatever it likes, and `scalar` is then asked.
        """
        return None

    def copy_from_device(self, value: object) -> Callable[[], Array | None] | None:
        """For a tensor on an accelerator: a function that gives its values once they have come."""
        return None

    def structure(self, model: object) -> Structure | None:
        return None

    def optimizer_state(self, optimizer: object) -> list[Tensor] | None:
        return None

    def sort_of(self, kind: type) -> str | None:
        """Whether this class's objects are a "tensor", a "model" or an "optimizer"."""
        return None

    def holding(self, tensor: Any) -> Holding:
        """Runs no code of a subclass's, and waits for no device."""
        raise NotImplementedError

    def graphs(self, roots: list[Any], seen: dict[int, Any], limit: int) -> Graph:
        """Visits about `limit` nodes. Those in `seen` do not count, and the others are added."""
        raise NotImplementedError

    def libraries(self) -> dict[str, str]:
        """The versions of `cuda` and `cudnn` that it uses."""
        return {}

    def allocators(self) -> list[Reading]:
        """Memory by device. Must start no driver and create no context."""
        return []

    def accelerators(self) -> list[Accelerator]:
        """Its devices, in its own order, once the user's code has started them."""
        return []


def allocator_readings(device: str, source: str, **sizes: int | None) -> list[Reading]:
    """Readings for `allocated`, `reserved` and `peak`."""
    reason = f"{source} does not report it"
    return [
        Reading(
            device, f"allocator.{name}", size, "bytes", source, reason if size is None else None
        )
        for name, size in sizes.items()
    ]
