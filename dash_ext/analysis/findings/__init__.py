"""Saying what went wrong. Each rule is a module with a `find` function and its thresholds.

Rules read only what is in the files, so an export has the same findings as its session.
"""

from dash_ext.analysis.findings import (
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
    untrained,
    update_ratio,
    waiting_for_data,
)
from dash_ext.analysis.findings.finding import Finding
from dash_ext.analysis.findings.run import Run

# Causes come before what they lead to.
_RULES = (
    killed,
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
    waiting_for_data,
    idle_gpu,
)


def find(run: Run) -> list[Finding]:
    found: list[Finding] = [finding for rule in _RULES for finding in rule.find(run)]
    return sorted(found, key=lambda finding: not finding.serious)
