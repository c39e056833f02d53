"""Which variables hold tensor memory. Each allocation counts once, for the first to claim it.

Variables and attributes have names; all that is inside a container counts for the container.
Tensors claim before graphs do, so a graph is not charged the weights or data that it refers to.
"""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dash_ext.frameworks.protocol import Allocation, Framework
from dash_ext.frameworks.variables import Named, attributes
from dash_ext.inspection import contents, garbage_collection, scopes
from dash_ext.inspection.contents import Kind
from dash_ext.records.memory import ACTIVATIONS, GRADIENTS, OPTIMIZER, OTHER, WEIGHTS

# Roughly what an autograd node takes on the host, without the tensors that it saved.
NODE_BYTES = 600
# The most attributes in a name, a model's layers apart.
_DEPTH = 4
_PLAIN = frozenset(map(id, (int, float, str, bool, type(None))))


class Effort(NamedTuple):
    # Of this thread's processor time.
    seconds: float
    # A longer container is sampled.
    items: int
    # The most values, and graph nodes, that are visited for one holder.
    values: int
    nodes: int


QUICK, THOROUGH = Effort(0.04, 96, 3000, 3000), Effort(1.0, 4096, 100_000, 100_000)


@dataclass
class Holder:
    name: str
    # By device.
    bytes: Counter[str] = field(default_factory=Counter)
    tensors: float = 0
    graphs: float = 0
    nodes: float = 0
    # Of a container: see `contents.oldest`.
    oldest: int | None = None
    bounded: bool = False
    # Its length over the capacity that its owner declares, while it is below that.
    filled: float | None = None
    estimated: bool = False
    # It holds more than was counted.
    cut: bool = False
    # So it does, but by the same share at each look, so that its growth still shows.
    hidden: bool = False


@dataclass
class Holders:
    holders: list[Holder]
    # Bytes by device and role.
    roles: Counter[tuple[str, str]]
    # Which of "model" and "optimizer" were met.
    met: set[str]
    # The variables of the functions that were running, and of their modules.
    locals: set[str]
    # Every variable was reached.
    complete: bool


@dataclass(slots=True)
class _HeldAllocation:
    holder: Holder
    role: str
    bytes: int
    weight: float
    sightings: int = 1


def find_holders(effort: Effort, error: BaseException | None = None) -> Holders:
    # Our short-lived objects would set off a full collection, which takes longer than any look.
    with garbage_collection.paused():
        return _search(effort, error)


def _search(effort: Effort, error: BaseException | None) -> Holders:
    search = _Search(effort)
    for position, scope in enumerate(scopes.scopes(error)):
        search.name(scope)
        search.locals.update(name for name, _ in scope if position)
    search.open_containers()
    search.follow_graphs()
    for variable in scopes.leftovers():
        search.name([variable])
        search.open_containers()
        search.follow_graphs()
    return search.result()


class _Search:
    def __init__(self, effort: Effort) -> None:
        self._effort = effort
        self._began = time.thread_time()
        self._complete = True
        self._kinds: dict[int, Kind] = {}
        # Objects are held while we look, so that no id is used twice.
        self._seen: dict[int, Any] = {}
        self._nodes: dict[int, Any] = {}
        self._holders: dict[str, Holder] = {}
        self._claims: dict[tuple[str, int], _HeldAllocation] = {}
        self._containers: list[tuple[int, str, Any, str]] = []
        self._graphs: dict[str, tuple[Framework, list[Any], list[float]]] = {}
        self._met: set[str] = set()
        self._capacities: dict[str, int] = {}
        self.locals: set[str] = set()

    def _is_late(self, share: float) -> bool:
        """Each stage has a share of the time, so that none can starve the next."""
        late = time.thread_time() - self._began > self._effort.seconds * share
        self._complete &= not late
        return late

    def _kind(self, value: object) -> Kind:
        kind = self._kinds.get(id(type(value)))
        if kind is None:
            kind = self._kinds[id(type(value))] = contents.kind_of(type(value))
        return kind

    def _holder(self, name: str) -> Holder:
        return self._holders.get(name) or self._holders.setdefault(name, Holder(name))

    def name(self, variables: list[Named]) -> None:
        """Breadth first, so that a value gets its shortest name."""
        pending = deque((n, v, 0, "") for n, v in variables if type(n) is str and n[:2] != "__")
        while pending:
            name, value, depth, model = pending.popleft()
            kind = self._kind(value)
            if kind.sort is None or id(value) in self._seen:
                continue
            if kind.sort == "tensor":
                self._tensor(self._holder(name), value, kind, OTHER, 1.0)
            elif kind.sort == "container":
                if length := kind.base.__len__(value):
                    self._seen[id(value)] = value
                    self._containers.append((length, name, value, OTHER))
            elif kind.sort == "optimizer":
                self._seen[id(value)] = value
                self._containers.append((0, name, self._state(value, kind), OPTIMIZER))
            elif depth < _DEPTH and not (depth and self._is_late(0.4)):
                self._seen[id(value)] = value
                members = attributes(value, kind.stores)
                if kind.sort == "object" and (capacity := contents.capacity(members)):
                    self._capacities[name] = capacity
                if kind.sort == "model":
                    model = model or name
                    for weight in self._weights(members):
                        self._tensor(self._holder(model), weight, self._kind(weight), WEIGHTS, 1.0)
                    layers = members.pop("_modules", None)
                    is_table = issubclass(type(layers), dict)
                    for key, layer in list(dict.items(layers)) if is_table else ():
                        pending.append((f"{name}.{key}", layer, depth, model))
                pending.extend(
                    (f"{name}.{key}", member, depth + 1, model)
                    for key, member in list(members.items())[: self._effort.values]
                    if type(key) is str and id(type(member)) not in _PLAIN and _has_any(member)
                )

    def _weights(self, members: dict[Any, Any]) -> list[Any]:
        self._met.add("model")
        groups = [members.pop(name, None) for name in ("_parameters", "_buffers")]
        found = [w for group in groups if issubclass(type(group), dict) for w in dict.values(group)]
        return [weight for weight in found if self._kind(weight).sort == "tensor"]

    def _state(self, optimizer: object, kind: Kind) -> list[Any]:
        """Its entries differ in size as the parameters do, so they are never sampled."""
        self._met.add("optimizer")
        return [attributes(optimizer, kind.stores).get("state")]

    def open_containers(self) -> None:
        # The longest first: a leak is long, and holds all that a selection from it does.
        containers, self._containers = sorted(self._containers, key=lambda c: -c[0]), []
        for length, name, container, role in containers:
            if self._is_late(0.8) and name not in scopes.LEFTOVERS:
                break
            holder, base = self._holder(name), self._kind(container).base
            holder.oldest = contents.oldest(container, base)
            holder.bounded = contents.is_bounded(container, base)
            if length < (capacity := self._capacities.get(name.rpartition(".")[0], 0)):
                holder.filled = length / capacity
            self._seen.pop(id(container), None)
            self._open(holder, container, role)

    def _open(self, holder: Holder, container: object, role: str) -> None:
        pending, left = [(container, role, 1.0)], self._effort.values
        while pending:
            value, role, weight = pending.pop()
            kind = self._kind(value)
            if kind.sort == "tensor":
                self._tensor(holder, value, kind, role, weight)
            elif kind.sort is not None and id(value) not in self._seen:
                if left <= 0:
                    holder.cut = True
                    return
                self._seen[id(value)] = value
                if kind.sort == "container":
                    most = self._effort.items if role == OTHER else self._effort.values
                    inside, each = contents.items(value, kind.base, most)
                    weight *= each
                elif kind.sort == "optimizer":
                    inside, role = self._state(value, kind), OPTIMIZER
                else:
                    members = attributes(value, kind.stores)
                    if kind.sort == "model":
                        pending += [(one, WEIGHTS, weight) for one in self._weights(members)]
                    inside = list(members.values())
                inside = [one for one in inside if id(type(one)) not in _PLAIN and _has_any(one)]
                left -= len(inside) + 1
                pending += [(one, role, weight) for one in inside]

    def _tensor(self, holder: Holder, tensor: object, kind: Kind, role: str, weight: float) -> None:
        assert kind.framework is not None
        blocks, graph, gradient = kind.framework.holding(tensor)
        holder.tensors += weight
        if graph is not None:
            holder.graphs += weight
            _, roots, weights = self._graphs.setdefault(holder.name, (kind.framework, [], []))
            roots.append(graph)
            weights.append(weight)
        self._claim(holder, blocks, role if graph is None else ACTIVATIONS, weight)
        if gradient is not None:
            self._claim(holder, kind.framework.holding(gradient).blocks, GRADIENTS, weight)

    def _claim(self, holder: Holder, blocks: list[Allocation], role: str, weight: float) -> None:
        for device, address, size in blocks:
            claim = self._claims.get((device, address))
            if claim is None:
                self._claims[device, address] = _HeldAllocation(holder, role, size, weight)
            elif role == WEIGHTS and claim.role == OTHER:
                claim.holder, claim.role = holder, role
            elif claim.holder is holder:
                claim.sightings += 1

    def follow_graphs(self) -> None:
        # A single tensor first: if graphs are chained, the newest leads to all the others.
        graphs, self._graphs = sorted(self._graphs.items(), key=lambda g: len(g[1][1]) > 1), {}
        for name, (framework, roots, weights) in graphs:
            holder, weight = self._holders[name], sum(weights) / len(weights)
            if self._is_late(1.0):
                holder.cut = True
                continue
            graph = framework.graphs(roots, self._nodes, self._effort.nodes)
            holder.nodes += graph.nodes * weight
            holder.estimated |= graph.estimated
            holder.cut |= graph.cut
            holder.hidden |= graph.hidden
            self._claim(holder, graph.blocks, ACTIVATIONS, graph.scale * weight)

    def result(self) -> Holders:
        roles: Counter[tuple[str, str]] = Counter()
        for (device, _), claim in self._claims.items():
            # What a whole run of a sample shares is shared by those that it stands for, too.
            size = round(claim.bytes * (claim.weight if claim.sightings < contents.RUN else 1))
            claim.holder.bytes[device] += size
            claim.holder.estimated |= size != claim.bytes
            roles[device, claim.role] += size
        for holder in self._holders.values():
            holder.bytes["cpu"] += round(holder.nodes * NODE_BYTES)
            holder.bytes = +holder.bytes
        holding = [holder for holder in self._holders.values() if holder.bytes]
        holding.sort(key=lambda holder: -holder.bytes.total())
        return Holders(holding, roles, self._met, self.locals, self._complete)


def _has_any(value: Any) -> bool:
    """A torch module has a dozen empty tables of hooks."""
    return not issubclass(type(value), dict) or dict.__len__(value) > 0
