"""Saying what went wrong. docs/architecture.md shows how to add a rule.

A module in the folders here is a rule if it has a `RULE`. It then also has a function `find(run)`.
Rules read only what is in the files, so an export has its session's findings.
"""

import functools
import importlib
import pkgutil
import traceback
from dataclasses import replace
from types import ModuleType

from dash_ext.findings.facts.lines import with_location
from dash_ext.findings.facts.way_back import with_checkpoint
from dash_ext.findings.facts.wording import located
from dash_ext.findings.rule import Finding, Run


@functools.cache
def rules() -> dict[str, ModuleType]:
    """By id, in their order."""
    names = (one.name for one in pkgutil.walk_packages(__path__, f"{__name__}."))
    modules = (one for one in map(importlib.import_module, names) if hasattr(one, "RULE"))
    return {one.RULE.id: one for one in sorted(modules, key=lambda one: one.RULE.order)}


def find(run: Run) -> list[Finding]:
    """The gravest first, and those that are over last. `run.rule_faults` names rules that fail."""
    found: list[Finding] = []
    run.rule_faults = []
    silenced = run.silenced()
    for module in (one for rule, one in rules().items() if rule not in silenced):
        try:
            found += _of_all_workers(module, run)
        except Exception as error:  # noqa: BLE001 - one rule must not take the others down
            at = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{error!r} in {at.name}, line {at.lineno}"
            run.rule_faults.append(f"the rule {module.RULE.id} could not be checked: {fault}")
    causes = [one for one in found if not any(_explains(cause, one) for cause in found)]
    found = [
        with_location(run, _with_way_back(run, _with_symptoms(cause, found), found))
        for cause in dict.fromkeys(causes)
    ]
    return sorted(found, key=lambda finding: (finding.over, not finding.serious))


def _of_all_workers(module: ModuleType, run: Run) -> list[Finding]:
    found = list(module.find(run))
    for worker, own in run.further_workers() if module.RULE.for_each_worker else ():
        told = {one.subject for one in found}
        found += [located(run, [worker], o) for o in module.find(own) if o.subject not in told]
    return found


def _explains(cause: Finding, symptom: Finding) -> bool:
    is_graver = symptom.serious and not (cause.serious or rules()[cause.rule].RULE.is_mistake)
    is_own = symptom._is_traced and rules()[cause.rule].RULE.is_mistake
    return symptom.rule in symptoms(cause.rule) and not (cause.over or is_graver or is_own)


def _with_symptoms(cause: Finding, found: list[Finding]) -> Finding:
    """A mistake that has lost the run says so, and what stands for a failure has its frames."""
    failed = next((one for one in found if one.rule == "failed" and _explains(cause, one)), None)
    if failed is not None and not rules()[cause.rule].RULE.ends_run:
        evidence = f"{cause.evidence} {failed.evidence.replace('It ended', 'The run ended', 1)}"
        return replace(cause, evidence=evidence, location=cause.location or failed.location)
    lost = next((one for one in found if one.serious and _explains(cause, one)), None)
    if lost is None or not rules()[cause.rule].RULE.is_mistake:
        return cause
    what = "The loss has turned NaN or Inf" if lost.rule == "non-finite" else lost.verdict
    return replace(cause, serious=True, evidence=f"{cause.evidence} {what}.")


def _with_way_back(run: Run, finding: Finding, found: list[Finding]) -> Finding:
    """A mistake that has lost the run needs one too."""
    wanted = rules()[finding.rule].RULE.checkpoint
    losses = [one for one in found if one.serious and one.rule in ("non-finite", "diverging-loss")]
    if wanted == "best" or (finding.serious and (wanted or losses)):
        return with_checkpoint(run, finding, wanted or "last", losses)
    return finding


def symptoms(rule: str) -> list[str]:
    declared = (other for other, module in rules().items() if rule in module.RULE.explained_by)
    return [*rules()[rule].RULE.explains, *declared]
