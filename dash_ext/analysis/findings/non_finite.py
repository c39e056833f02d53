"""`non-finite`: the first NaN or Inf in a loss, and what is known of where it came from."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from dash_ext.analysis.findings.finding import Finding, Link
from dash_ext.analysis.findings.rank_words import located
from dash_ext.analysis.findings.run import Event, Run
from dash_ext.analysis.worker_curves import Break
from dash_ext.records import automatic, breakdowns
from dash_ext.records.breakdowns import BACKWARD, Breakdown
from dash_ext.records.layers import ACTIVATION, WEIGHT
from dash_ext.records.structs import from_row
from dash_ext.store.layout import worker_order

_LOOK_CLOSER = (
    "`dash_ext.configure(stop_on_non_finite=True, replay_non_finite=True)` stops at that batch and "
    "runs it again, layer by layer."
)
_REMEDIES = {
    ("Log", "Log2", "Log10", "Log1P", "Xlogy"): "Keep its input above zero: `x.clamp(min=1e-8)`.",
    ("Sqrt", "Rsqrt", "Pow", "Std", "LinalgVectorNorm"): (
        "Keep its input above zero, as in `(x + 1e-8).sqrt()`; at zero the slope is infinite."
    ),
    ("Div", "Reciprocal"): "Keep the divisor away from zero: `x / (y + 1e-8)`.",
    ("Exp",): "Bound its input, or use `logsumexp` or `softmax`.",
    ("Softmax", "SafeSoftmax"): "Look for a row that is masked entirely.",
    ("NllLoss", "NllLoss2D"): "Look for a batch in which every label is `ignore_index`.",
}
_OVERFLOW = "Lower the learning rate, clip gradients, or scale the data down."


class _Broken(NamedTuple):
    """One worker's curve of a loss."""

    name: str
    worker: str
    first: Break
    points: int
    last: float


def find(run: Run) -> Iterator[Finding]:
    losses = [one for one in _broken(run) if _is_loss(one.name)]
    # A run that has recovered, as after one bad batch, is not lost.
    lasting = any(not math.isfinite(one.last) for one in losses)
    traced = run.evidence(breakdowns.RULE)
    if traced:
        # One rank's NaN reaches the others with its gradients, a step later.
        firsts = {event.worker: event for event in reversed(traced)}
        first = min(reversed(firsts.values()), key=lambda event: event.details["at"])
        yield located(run, [first.worker], _traced(first, serious=lasting or not losses))
    elif losses:
        losses.sort(key=lambda o: (o.first.step, o.name == automatic.LOSS, worker_order(o.worker)))
        loss = losses[0]
        alike = [o.worker for o in losses if (o.name, o.first.step) == (loss.name, loss.first.step)]
        yield located(run, alike, _untraced(run, loss, serious=lasting))
    else:
        yield from _in_weights(run)


def _broken(run: Run) -> Iterator[_Broken]:
    grids, workers = run.across.grids(), list(run.across.numbers)
    for name, grid in grids.items():
        for row, first in grid.breaks.items():
            yield _Broken(name, workers[row], first, grid.count(row), grid.latest.item(row))
    for name, trend in run.trends.by_name.items():
        if trend.broken and name not in grids:
            first = Break(*trend.broken, trend.nonfinite)
            yield _Broken(name, run.trends.workers[name], first, trend.count, trend.last)


def _is_loss(name: str) -> bool:
    if name.startswith(automatic.PREFIX):
        return name.split("/")[1] == "loss"
    # The best so far begins as Inf.
    is_best = re.search(r"(?<![a-z])(best|min|lowest)(?![a-z])", name, re.I)
    return "loss" in name.lower() and not is_best


def _word(value: float) -> str:
    return "NaN" if math.isnan(value) else "Inf"


def _traced(event: Event, *, serious: bool) -> Finding:
    found, model, at = (
        from_row(Breakdown, event.details),
        event.details["model"],
        event.details["at"],
    )
    word, backward = _word(float(event.details["loss"])), found.phase == BACKWARD
    facts = [f"The loss was first {word} at step {at:,}."]
    if found.broken_parameters:
        facts.append(f"By then {found.broken_parameters} of {found.parameters} weights were too.")
    elif not found.replayed:
        facts.append("The weights were still finite.")
    operations = " or ".join(f"`{name}`" for name in found.operations)
    if found.replayed:
        facts.append("The batch was run again to see each layer's output.")
    elif operations and found.source != breakdowns.INPUT:
        how = "could have made such a gradient" if backward else "made it from finite values"
        facts.append(f"{operations} {how}.")
    advice = next((a for names, a in _REMEDIES.items() if set(found.operations) & set(names)), None)
    link, phase = Link(metric=automatic.LOSS), f"the {found.phase} pass"
    if found.source == breakdowns.LAYER:
        subject = found.layer or model or "the model"
        own = "The code of layer" if found.container and found.layer else "Layer"
        where = (
            f"{own} `{subject}` ({found.layer_class})" if found.layer else f"`{subject}.forward`"
        )
        if found.container and found.after and not found.replayed:
            where += f", after `{found.after}`,"
        verdict = f"{where} produced {word} in {phase}"
        link = Link(model=model, layer=found.layer, role=ACTIVATION)
    elif found.source == breakdowns.LOSS:
        subject, verdict = "loss", f"The loss function produced {word} in {phase}"
    elif found.source == breakdowns.INPUT:
        subject, verdict = "input batch", "The input batch holds NaN or Inf"
        if found.before is not None:
            facts.append(f"It was there when `{found.before or model}`, the first layer, got it.")
        elif not found.replayed:
            facts.append(f"It is in what the loss ({operations}) got from outside, the targets.")
        advice = "Check the data and the code that prepares it: `torch.isfinite(batch).all()`."
    elif found.source == breakdowns.WEIGHTS:
        subject = found.layer or "weights"
        when = "from its gradient or its update" if backward else "before any step"
        verdict = f"The weight `{subject}` was NaN or Inf {when}"
        advice = _OVERFLOW if backward else "Check how the model is initialised or loaded."
        link = Link(model=model, layer=found.layer, role=WEIGHT)
    else:
        subject, verdict = "unknown layer", f"{word} arose {_between(found)}"
        facts.append(f"The layer is not known: {found.reason}.")
        anomaly = "`torch.autograd.set_detect_anomaly(True)` names the operation."
        advice = " ".join(filter(None, [advice, anomaly if backward else _LOOK_CLOSER]))
    step = max(0, at - 1) if backward else at
    evidence = " ".join(facts)
    return Finding(
        breakdowns.RULE, step, subject, verdict, evidence, advice or _OVERFLOW, serious, link
    )


def _between(found: Breakdown) -> str:
    places = [
        f"{word} `{path}`" for word, path in (("after", found.after), ("by", found.before)) if path
    ]
    phase = "the backward pass or the update" if found.phase == BACKWARD else "the forward pass"
    return ", ".join([f"in {phase}" if found.phase else "in the model", *places])


def _untraced(run: Run, loss: _Broken, *, serious: bool) -> Finding:
    name, (step, value, nonfinite) = loss.name, loss.first
    facts = [f"{nonfinite:,} of its {loss.points:,} values are not finite."]
    for (_, role), sampled in sorted(run.passes.broken.items(), key=lambda item: item[1].step)[:1]:
        layer = next(n for n, row in sampled.rows.items() if row["nan"] or row["posinf"])
        facts.append(
            f"The first sampled step to show any was {sampled.step:,}, in the {role} of `{layer}`, "
            "which may be downstream of the source."
        )
    facts.append("The layer is not known, since the value was seen only afterwards.")
    advice = _LOOK_CLOSER if automatic.STEP_TIMES[-1] in run.trends.by_name else _OVERFLOW
    verdict = f"`{name}` turned {_word(value)}"
    link = Link(name, worker=loss.worker if len(run.roster.states) > 1 else None)
    return Finding(breakdowns.RULE, step, name, verdict, " ".join(facts), advice, serious, link)


def _in_weights(run: Run) -> Iterator[Finding]:
    """Not gradients: under a loss scaler they overflow now and then by design."""
    for model in run.passes.models:
        if sampled := run.passes.broken.get((model, WEIGHT)):
            names = [name for name, row in sampled.rows.items() if row["nan"] or row["posinf"]]
            yield Finding(
                breakdowns.RULE,
                sampled.step,
                names[0],
                f"The weight `{names[0]}` holds NaN or Inf",
                f"{len(names)} of {len(sampled.rows)} weights did at the sampled step "
                f"{sampled.step:,}. It may have begun earlier, and elsewhere.",
                _OVERFLOW,
                True,
                Link(model=model, layer=names[0], role=WEIGHT),
            )
