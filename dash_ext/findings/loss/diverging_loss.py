"""The training loss has gone up and stays there."""

import numpy as np

from dash_ext.findings.coverage import ruled_out
from dash_ext.findings.facts.layer_samples import RoleSample
from dash_ext.findings.facts.layer_slopes import towers
from dash_ext.findings.facts.updates import HUGE, HUGE_AT_FIRST, is_rate_search, typical_ratios
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records import automatic
from dash_ext.records.evidence.training import EnvironmentUse, OptimizerChange
from dash_ext.records.layers import WEIGHT
from dash_ext.records.metric_names import meaning
from dash_ext.records.units import format_number

_FEWEST_POINTS = 10
# How far the lowest of the latest quarter must be above the start. Some losses rise as they should,
# as in Q-learning, so unless the updates are far too large it takes more, and a large value.
_WITH_HUGE_UPDATES, _ALONE, _LARGE_LOSS = 3, 100, 10
# A value loss grows with the square of the returns.
_AGENTS_ALONE = 10_000
# Or it fell to this share of its start, and is back up at that one.
_LEARNED, _LOST = 0.3, 0.9
_RAISED = 3
_STRETCHES, _FEWEST_FOR_A_RELAPSE = 32, 100
_OF_AGENTS = frozenset({"policy", "value", "actor", "critic", "pg", "vf", "td", "q"})

RULE = Rule(
    "diverging-loss",
    when=f"All of the last quarter of the loss is above {_LARGE_LOSS} and {_ALONE} times its "
    f"first value, or {_WITH_HUGE_UPDATES} times with updates as large as for `update-ratio`. "
    f"Or, under one optimizer, it fell below {_LEARNED:.0%} of its start and is back above "
    f"{_LOST:.0%}. An agent's loss may rise as it learns: it counts only at {_AGENTS_ALONE:,} "
    "times, and never while a reward rises.",
    subject="The metric",
    explains=("flat-loss", "labels-unrelated"),
    order=25,
    checkpoint="last",
    layer_health="Diverging",
    for_each_worker=True,
)


def _is_agent(run: Run) -> bool:
    """An agent's data change as it learns, so its loss rises whenever it gets further."""
    words = {word for name in run.trends.by_name for word in meaning(name).quantity.split("_")}
    weights = filter(None, (run.samples.last(model, WEIGHT) for model in run.samples.models))
    has_critic = any(len(towers(one)) > 1 and _has_value_head(one) for one in weights)
    return bool(run.trends.rewards() or words & _OF_AGENTS or has_critic)


def _has_value_head(weights: RoleSample) -> bool:
    return any(weights.shape(name)[0] == 1 for name in weights.matrices("magnitude"))


def find(run: Run) -> Findings:
    name, trend = run.trends.training_loss() or ("", None)
    if trend is None or trend.count - trend.nonfinite < _FEWEST_POINTS or not trend.first > 0:
        return
    if run.trends.reward_has_risen() or is_rate_search(run):
        return
    steps, means, errors = trend.stretches(_STRETCHES)
    first, latest = typical_ratios(run)
    large = first > HUGE_AT_FIRST or latest > HUGE
    bar = _WITH_HUGE_UPDATES * trend.first if large else max(_ALONE * trend.first, _LARGE_LOSS)
    is_agent = bool(run.evidence(EnvironmentUse)) or (not large and _is_agent(run))
    if is_agent:
        bar = max(bar, _AGENTS_ALONE * max(trend.first, _LARGE_LOSS))
    # Another optimizer may be for another task, whose loss begins where it likes.
    one_task = not run.evidence(OptimizerChange)
    best, late = int(means.argmin()), means[-max(1, len(means) // 4) :]
    if np.isfinite(trend.last) and trend.lowest(0.75) > bar:
        began = int(np.argmax(means > _WITH_HUGE_UPDATES * trend.first))
        verdict = (
            f"`{name}` has risen from {format_number(trend.first)} to {format_number(late[-1])}"
        )
        evidence = (
            f"Its lowest in the last quarter of the run is {format_number(trend.lowest(0.75))}."
        )
    elif (
        one_task
        and not is_agent
        and trend.count >= _FEWEST_FOR_A_RELAPSE
        and 0 < means[best] + 3 * errors[best] < _LEARNED * min(trend.first, means[0])
        and late.min() > _LOST * min(trend.first, means[0])
    ):
        began = best + int(np.argmax(means[best:] > _LOST * min(trend.first, means[0])))
        low, now = format_number(means[best]), format_number(late[-1])
        verdict = f"`{name}` fell to {low}, and is back at {now}"
        evidence = f"It began at {format_number(trend.first)}, and has not come down again."
    else:
        return
    advice = "Compare that step with the learning rate, the gradient norm and the batches there."
    if large:
        evidence += f" Updates have been up to {max(first, latest):.2g} times the weights."
        advice = "Lower the learning rate by ten times, add a warm-up, or clip gradients."
    elif (rate := run.trends.by_name.get(automatic.RATE)) and rate.last > _RAISED * rate.first > 0:
        evidence += f" The learning rate has risen from {rate.first:.2g} to {rate.last:.2g}."
        advice = "Keep the learning rate below what it was at that step."
    else:
        evidence += ruled_out(run)
    yield Finding(RULE.id, int(steps[began]), name, verdict, evidence, advice, True, Link(name))
