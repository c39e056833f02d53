"""The model has begun to memorise its training data. The finding names the step at which it was
best.
"""

import numpy as np

from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records.metric_names import meaning
from dash_ext.records.units import format_number

_FEWEST_POINTS, _STRETCHES, _AGREEING = 6, 24, 3
# The latest values are all above the best by this share of it, this share of the first, and this
# many times the usual step between neighbours.
_RISE, _RISE_OF_FIRST, _NOISE = 0.2, 0.05, 3
_TRAINING_FALL = 0.1
# No trend has more stretches.
_FINEST = 128

RULE = Rule(
    "overfitting",
    when=f"A validation loss is {_RISE:.0%} above its best, and beyond its noise, while the "
    f"training loss has fallen by another {_TRAINING_FALL:.0%}.",
    subject="The metric",
    order=70,
    checkpoint="best",
    for_each_worker=True,
)


def find(run: Run) -> Findings:
    if run.trends.reward_has_risen():
        return
    loss_name, loss = run.trends.training_loss() or ("", None)
    curves = {
        name: trend
        for name, trend in run.trends.by_name.items()
        if meaning(name).is_loss and meaning(name).is_held_out and trend.count >= _FEWEST_POINTS
    }
    # The user's own curve says what ours would.
    own = {name: trend for name, trend in curves.items() if not meaning(name).is_automatic}
    for name, trend in (own or curves).items():
        if loss is None:
            continue
        _, means, _ = trend.stretches(_STRETCHES)
        if trend.nonfinite or loss.nonfinite:
            continue
        best = int(means.argmin())
        rise = means[-_AGREEING:].min() - means[best]
        # Second differences, so that a smooth rise is not taken for noise.
        noise = np.median(np.abs(np.diff(means, 2)))
        if rise <= max(_RISE * abs(means[best]), _RISE_OF_FIRST * abs(trend.first), _NOISE * noise):
            continue
        # By share of the run: without an optimizer, the two may count their steps apart.
        at = (best + 0.5) / len(means)
        then, now = loss.mean(max(0, at - 0.03), at + 0.03), loss.mean(0.9)
        if now < then - _TRAINING_FALL * abs(then):
            steps, points, _ = trend.stretches(min(trend.count, _FINEST))
            step, lowest = int(steps[points.argmin()]), points.min()
            yield Finding(
                RULE.id,
                step,
                name,
                f"`{name}` has risen from {format_number(lowest)} to "
                f"{format_number(means[-1])} while training improves",
                f"It was lowest {'at' if len(points) == trend.count else 'near'} step {step:,}. "
                f"Since then `{loss_name}` has fallen from {format_number(then)} to "
                f"{format_number(now)}.",
                "Keep the checkpoint from that step, or add data, augmentation or weight decay.",
                _link=Link(name),
            )
