"""Naming the checkpoint to go back to."""

import math
from dataclasses import replace

import numpy as np

from dash_ext.aggregates.envelope import Points
from dash_ext.findings.facts.run import Run
from dash_ext.findings.finding import Finding
from dash_ext.records import automatic
from dash_ext.records.columns import Array
from dash_ext.records.events import Checkpoint, Event

_Save = Event[Checkpoint]
# Before a NaN, a loss above this many times its first value has blown up.
_BLOWN_UP = 3


def with_checkpoint(run: Run, finding: Finding, wanted: str, losses: list[Finding]) -> Finding:
    """`wanted` is "last" or "best". `losses` are findings that say when the weights went bad."""
    if not run.checkpoints.has_saved:
        return finding
    usable = run.checkpoints.usable()
    if wanted == "best":
        chosen, words = _best(run, finding, usable), "The best checkpoint that was seen and is left"
    else:
        for lost in losses:
            usable = _before(run, lost, usable)
        chosen, words = usable[-1] if usable else None, "The last good checkpoint"
    if chosen is None:
        fact = "No good checkpoint is left: those that were saved are too late, or gone."
        return replace(finding, advice=f"{finding.advice} {fact}")
    at = "" if chosen.step is None else f", from step {chosen.step:,}"
    advice = f"{finding.advice} {words} is `{chosen.details.path}`{at}."
    return replace(finding, advice=advice, checkpoint=chosen.details.path)


def _places(name: str, points: Points, saves: list[_Save]) -> tuple[Array, Array]:
    """The points and the saves on one axis. The user's own steps may count epochs."""
    if name.startswith(automatic.PREFIX):
        # A step's loss is taken before its update, and a checkpoint after.
        return points["step"], np.array(
            [-1 if one.step is None else one.step + 0.5 for one in saves]
        )
    return points["time"], np.array([one.time for one in saves])


def _best(run: Run, finding: Finding, saves: list[_Save]) -> _Save | None:
    points = run.curve(finding.subject)
    if points is None or not saves:
        return None
    own, saved = _places(finding.subject, points, saves)
    if not finding.subject.startswith(automatic.PREFIX) and (loss := run.curve(automatic.LOSS)):
        # A validation may take longer than an epoch, so the steps between count, not the seconds.
        own, saved = (np.interp(one, loss["time"], loss["step"]) for one in (own, saved))
    values = [points["value"][np.abs(own - one).argmin()] for one in saved]
    return saves[int(np.argmin(values))]


def _before(run: Run, lost: Finding, saves: list[_Save]) -> list[_Save]:
    """Those after which the loss was still sound, or whose weights were seen to be."""
    names = (automatic.LOSS, lost._link.metric, (run.trends.training_loss() or [None])[0])
    curves = [(name, points) for name in names if name and (points := run.curve(name))]
    is_nan = lost.rule == "non-finite"
    if is_nan:
        curves = [one for one in curves if not math.isfinite(one[1]["value"][-1])]
    if not curves:
        # The loop stopped at its first bad loss, which was then never recorded.
        last = math.inf if lost.step is None else lost.step - 1
        return [one for one in saves if (one.step or 0) + (not one.details.is_finite) <= last]
    name, points = curves[0]
    values, finite = points["value"], np.isfinite(points["value"])
    if not finite.any():
        return []
    first, low = values[finite][0], values[finite].min()
    sound = np.flatnonzero(values <= (_BLOWN_UP * abs(first) if is_nan else _halfway(first, low)))
    last = int(sound[finite[sound]][-1])
    own, saved = _places(name, points, saves)
    is_sudden = is_nan and not finite[last + 1 :].any()
    return [
        one
        for one, at in zip(saves, saved, strict=True)
        if at < own[last + (is_sudden and bool(one.details.is_finite))]
    ]


def _halfway(first: float, low: float) -> float:
    """Between its start and its best, or a little above a loss that never fell."""
    return (first + low) / 2 if low < first / 2 else first + abs(first) / 2
