"""Saying what went wrong. Each rule is a module with a `find` function and its thresholds.

Rules read only what is in the files, so an export has the same findings as its session.
"""

from dash_ext.analysis.findings import (
    dead_rank,
    dead_units,
    diverging_loss,
    flat_loss,
    gradient_scale,
    idle_gpu,
    killed,
    memory_growth,
    non_finite,
    out_of_memory,
    overfitting,
    ranks_differ,
    stalled_rank,
    straggler,
    untrained,
    update_ratio,
    waiting_for_data,
)
from dash_ext.analysis.findings.finding import Finding
from dash_ext.analysis.findings.run import Run

# Causes come before what they lead to.
_RULES = (
    killed,
    dead_rank,
    stalled_rank,
    out_of_memory,
    non_finite,
    memory_growth,
    diverging_loss,
    untrained,
    gradient_scale,
    dead_units,
    update_ratio,
    flat_loss,
    overfitting,
    straggler,
    waiting_for_data,
    idle_gpu,
    ranks_differ,
)
# What these explain would only point to the wrong remedy.
_SYMPTOMS = {
    "update-ratio": ("vanishing-gradients", "exploding-gradients", "dead-units"),
    "flat-loss": ("vanishing-gradients", "exploding-gradients", "dead-units", "diverging-loss"),
    "stalled-rank": ("dead-rank",),
    "waiting-for-data": ("straggler",),
}


def find(run: Run) -> list[Finding]:
    found: list[Finding] = [finding for rule in _RULES for finding in rule.find(run)]
    rules = {finding.rule for finding in found}
    found = [one for one in found if rules.isdisjoint(_SYMPTOMS.get(one.rule, ()))]
    return sorted(found, key=lambda finding: not finding.serious)
