"""The parts about a session's workers: how each is, and each metric across all of them."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from dash_ext.aggregates.envelope import narrowed
from dash_ext.aggregates.frames import ByteArray, NarrowedArray
from dash_ext.aggregates.roster import Roster
from dash_ext.dashboard.metric_order import interest
from dash_ext.records.columns import Array
from dash_ext.records.status import Status
from dash_ext.store.files.layout import worker_order
from dash_ext.store.ranks.worker_curves import WorkerBins, WorkerCurves
from dash_ext.store.read.workers import WorkerState, overall_state

# Of single workers' values, about this many are sent, however many workers and metrics there are.
_SENT_VALUES, _FEWEST_SENT = 1 << 16, 4


@dataclass(frozen=True, kw_only=True)
class ShownWorker(WorkerState):
    # As a session's.
    state: Status
    rank: int | None
    host: str | None
    pid: int | None
    # Each accelerator's device and name.
    devices: list[tuple[str, str | None]]
    params: int | None
    local_params: int | None
    exception: str | None


class WorkersPart(TypedDict):
    workers: list[ShownWorker]


class WorkerLines(TypedDict):
    """A row for each worker. NaN may be a value, so `present` tells where there is one."""

    step: Array
    width: int
    value: NarrowedArray
    present: ByteArray


class WorkerMetric(TypedDict):
    """A point is a mean over `width` steps. The range is that of the workers' means."""

    name: str
    step: Array
    width: int
    mean: Array
    low: Array
    high: Array
    # Those that logged it, as places in the part's `workers`, and the last value of each.
    workers: Array
    latest: Array
    each: WorkerLines


class AcrossPart(TypedDict):
    workers: list[str]
    metrics: list[WorkerMetric]
    left_out: int


def workers_part(roster: Roster) -> WorkersPart:
    ranks = {state.worker_id: rank for rank, state in roster.ranks.items()}
    workers = []
    for state in sorted(roster.states, key=lambda one: worker_order(one.worker_id)):
        member = roster.member(state)
        total, local = next(iter(member.models.values()), (None, None))
        fields: dict[str, Any] = vars(state) | {"state": overall_state([state])}
        shown = ShownWorker(
            **fields,
            rank=ranks.get(state.worker_id),
            host=member.host,
            pid=member.pid,
            devices=member.devices,
            params=total,
            local_params=local,
            exception=member.failure[1] if member.failure else None,
        )
        workers.append(shown)
    return {"workers": workers}


def across_part(curves: WorkerCurves) -> AcrossPart:
    grids = curves.grids()
    ids = list(curves.numbers)
    places = np.argsort(sorted(range(len(ids)), key=lambda number: worker_order(ids[number])))
    logged = {name: grid.logged for name, grid in grids.items()}
    logged = {name: own[places[own].argsort()] for name, own in logged.items()}
    each = max(_FEWEST_SENT, _SENT_VALUES // max(1, sum(map(len, logged.values()))))
    # What only one worker logs comes last, since there is nothing to compare.
    names = sorted(grids, key=lambda name: (len(logged[name]) < 2, interest(name), name))
    metrics = [_metric(name, grids[name], logged[name], each) for name in names]
    return {"workers": ids, "metrics": metrics, "left_out": curves.left_out}


def _metric(name: str, grid: WorkerBins, logged: Array, each: int) -> WorkerMetric:
    """A NaN of any worker's stays in the mean, so that it is never hidden."""
    steps, means, present, width = grid.means()
    own_steps, own, own_present, own_width = grid.means(each)
    values, known = own[logged].ravel(), own_present[logged].ravel().astype(np.uint8)
    (values,) = narrowed([values], values)
    with np.errstate(all="ignore"):
        return {
            "name": name,
            "step": steps,
            "width": width,
            "mean": means.sum(axis=0, where=present) / present.sum(axis=0),
            "low": np.fmin.reduce(means, axis=0),
            "high": np.fmax.reduce(means, axis=0),
            "workers": logged.astype(float),
            "latest": grid.latest[logged],
            "each": {"step": own_steps, "width": own_width, "value": values, "present": known},
        }
