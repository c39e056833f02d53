"""The loss or a weight became NaN or Inf. Where it can, the finding names [the layer that made
it](findings.md#the-first-nan).

Each time is judged by its own evidence, so that a second is not blamed on the cause of the first.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from dash_ext.findings.facts.non_finite_origin import LOOK_CLOSER, OVERFLOW, traced
from dash_ext.findings.facts.wording import located
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records import automatic
from dash_ext.records.events import Event
from dash_ext.records.evidence.non_finite import NonFiniteOrigin
from dash_ext.records.layers import WEIGHT
from dash_ext.records.metric_names import meaning
from dash_ext.store.files.layout import worker_order
from dash_ext.store.summaries.non_finite_stretches import NonFiniteStretch

# It is over once the loss has been finite for so many steps. One that has come this many times is
# likely to come again, and has to stay away for twice its usual gap.
_QUIET_STEPS, _RECURRING = 20, 3
_Traced = Event[NonFiniteOrigin]

RULE = Rule(
    "non-finite",
    when="A loss, or a weight at a sampled step, is NaN or Inf. It is serious until the loss "
    f"recovers, and over {_QUIET_STEPS} steps after that. One that has come {_RECURRING} times "
    "must stay away for twice its usual gap.",
    subject="The layer, the input, the weight or the metric",
    explains=("failed",),
    order=10,
    checkpoint="last",
    layer_health="NaN or Inf",
)


class LossCurve(NamedTuple):
    name: str
    worker: str
    broken: NonFiniteStretch | None
    points: int
    last: float
    last_step: int

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.last)


def loss_curves(run: Run, workers: set[str]) -> Iterator[LossCurve]:
    """All of those `workers`, and of the others those that have been NaN or Inf."""
    grids, ids = run.across.grids(), list(run.across.numbers)
    wanted = {run.across.numbers[one] for one in workers if one in run.across.numbers}
    for name, grid in grids.items():
        for row in sorted(wanted | grid.breaks.keys()) if meaning(name).is_loss else ():
            if row < len(grid.latest) and (count := grid.count(row)):
                last = grid.latest.item(row), grid.latest_steps.item(row)
                yield LossCurve(name, ids[row], grid.breaks.get(row), count, *last)
    for name, trend in run.trends.by_name.items():
        if meaning(name).is_loss and name not in grids:
            worker = run.trends.workers[name]
            yield LossCurve(name, worker, trend.broken, trend.count, trend.last, trend.last_step)


def find(run: Run) -> Findings:
    events = run.evidence(NonFiniteOrigin)
    curves: dict[str, list[LossCurve]] = defaultdict(list)
    for curve in loss_curves(run, {event.worker for event in events}):
        curves[curve.worker].append(curve)
    lasting = [one for own in curves.values() for one in own if _lasts(one, own)]
    current: list[_Traced] = []
    earlier: list[_Traced] = []
    for event in events:
        (current if _is_current(event, curves[event.worker]) else earlier).append(event)
    if current:
        found = [replace(_traced(run, _origin(current), curves), serious=True)]
    elif lasting:
        found = [replace(_untraced(run, lasting), serious=True)]
    else:
        found = list(_in_weights(run, now=True))
    yield from found
    past = _earlier(run, earlier, curves) or ([] if found else list(_in_weights(run, now=False)))
    # Beside a NaN that lasts, one that has passed is no concern of its own.
    yield from (replace(one, over=one.over or bool(found)) for one in past)


def _lasts(curve: LossCurve, own: list[LossCurve]) -> bool:
    """Not one that merely has not been logged again since the worker's loss recovered."""
    return not curve.is_finite and not any(
        one.is_finite and one.broken and one.broken.until >= curve.last_step for one in own
    )


def _followed(own: list[LossCurve]) -> list[LossCurve]:
    """The training losses, preferably those that count steps as the evidence does."""
    training = [one for one in own if not meaning(one.name).is_held_out]
    return [one for one in training if meaning(one.name).is_automatic] or training


def _is_current(event: _Traced, own: list[LossCurve]) -> bool:
    at, followed = event.details.at, _followed(own)
    if starts := [one.broken.step for one in followed if one.broken and _lasts(one, own)]:
        return at >= min(starts)
    # A loop that stops at a bad loss never records it. The user's own steps may begin at 1.
    return all(one.last_step < at + (not meaning(one.name).is_automatic) for one in followed)


def _origin(events: list[_Traced]) -> _Traced:
    """The first in the latest cell. One rank's NaN reaches the others a step later."""
    cells = {event.worker: event.details.execution_count for event in events}
    latest = [one for one in events if one.details.execution_count == cells[one.worker]]
    return min(latest, key=lambda event: event.details.at)


def _traced(run: Run, event: _Traced, curves: dict[str, list[LossCurve]]) -> Finding:
    finding = traced(event.details)
    own = sorted(_followed(curves[event.worker]), key=lambda one: one.broken is None)
    link = replace(finding._link, metric=own[0].name if own else None)
    return located(run, [event.worker], replace(finding, _link=link))


def _earlier(run: Run, events: list[_Traced], curves: dict[str, list[LossCurve]]) -> list[Finding]:
    """The latest that the loss has recovered from."""
    recovered = [one for own in curves.values() for one in own if one.broken and one.is_finite]
    if events:
        event = max(reversed(events), key=lambda one: one.details.at)
        own = _followed(curves[event.worker])
        breaks = [one.broken for one in own if one.broken and one.is_finite]
        at = event.details.at
        if all(one.step <= at for one in breaks):
            began = min((one.step for one in breaks if one.until >= at), default=at)
            origin = _origin([one for one in events if one.details.at >= began])
            return [_recovered(_traced(run, origin, curves), own, at)]
    if not recovered:
        return []
    latest = max(one.broken.until for one in recovered if one.broken)
    recovered = [one for one in recovered if one.broken and one.broken.until == latest]
    return [_recovered(_untraced(run, recovered), recovered, latest)]


def _recovered(finding: Finding, curves: list[LossCurve], at: int) -> Finding:
    breaks = [one.broken for one in curves if one.broken and one.is_finite]
    until = max([at, *(one.until for one in breaks)])
    needed, fact = _QUIET_STEPS, "The loss was finite again afterwards."
    for one in breaks:
        if one.stretches >= _RECURRING:
            needed = max(needed, 2 * (one.step - one.first_step) // (one.stretches - 1))
    quiet = max((one.last_step for one in curves if one.is_finite), default=until) - until
    if quiet > 0:
        fact = f"The loss has been finite since, up to step {until + quiet:,}."
    return replace(finding, evidence=f"{finding.evidence} {fact}", over=quiet >= needed)


def _untraced(run: Run, curves: list[LossCurve]) -> Finding:
    broken = [(one, one.broken) for one in curves if one.broken]
    loss, first = min(
        broken, key=lambda p: (p[1].step, p[0].name == automatic.LOSS, worker_order(p[0].worker))
    )
    alike = [one.worker for one, at in broken if (one.name, at.step) == (loss.name, first.step)]
    facts = [f"{first.nonfinite:,} of its {loss.points:,} values are not finite."]
    if first.stretches > 1:
        facts.append(
            f"It has turned {first.stretches:,} times, first at step {first.first_step:,}."
        )
    link = Link(
        loss.name,
        cell=run.cell_of_step(loss.worker, first.step),
        worker=loss.worker if len(run.roster.states) > 1 else None,
    )
    samples = [
        (sampled, model, role)
        for (model, role), sampled in run.samples.broken.items()
        if first.step - 1 <= sampled.step <= first.until
        and run.samples.workers[model] == loss.worker
    ]
    if samples:
        sampled, model, role = min(samples, key=lambda item: item[0].step)
        layer = sampled.broken_names()[0]
        facts.append(
            f"The first sampled step to show any was {sampled.step:,}, in the {role} of `{layer}`, "
            "which may be downstream of the source."
        )
        link = replace(link, model=model, layer=layer, role=role)
    facts.append("The layer is not known, since the value was seen only afterwards.")
    advice = LOOK_CLOSER if automatic.STEP_TIMES[-1] in run.trends.by_name else OVERFLOW
    verdict = f"`{loss.name}` turned {'NaN' if math.isnan(first.value) else 'Inf'}"
    finding = Finding(RULE.id, first.step, loss.name, verdict, " ".join(facts), advice, _link=link)
    return located(run, alike, finding)


def _in_weights(run: Run, *, now: bool) -> Findings:
    """Not gradients: under a loss scaler they overflow now and then by design."""
    for model, worker in run.samples.workers.items():
        sampled, latest = run.samples.broken.get((model, WEIGHT)), run.samples.last(model, WEIGHT)
        if not (sampled and latest):
            continue
        # The latest sample may be from before the weights were restored.
        _, loss = run.trends.training_loss() or ("", None)
        has_recovered = loss and loss.broken and latest.step <= loss.broken.until < loss.last_step
        if now != (bool(latest.broken_names()) and not has_recovered):
            continue
        names, cell = sampled.broken_names(), run.cell_of_step(worker, sampled.step)
        yield Finding(
            RULE.id,
            sampled.step,
            names[0],
            f"The weight `{names[0]}` {'holds' if now else 'held'} NaN or Inf",
            f"{len(names)} of {len(sampled.rows)} weights did at the sampled step "
            f"{sampled.step:,}. It may have begun earlier, and elsewhere.",
            OVERFLOW,
            serious=now,
            over=not now,
            _link=Link(model=model, layer=names[0], role=WEIGHT, cell=cell),
        )
