"""What a rule declares about itself, and all else that every rule imports."""

from dataclasses import dataclass
from typing import Literal

from dash_ext.findings.facts.run import Run
from dash_ext.findings.facts.sightings import sightings
from dash_ext.findings.finding import Finding, Findings, Link

__all__ = ["NOT_LEARNING", "UNSTABLE", "Finding", "Findings", "Link", "Rule", "Run", "sightings"]

# The findings that a mistake may bring about if it keeps a model from learning, or makes its steps
# too large.
NOT_LEARNING = ("flat-loss", "update-ratio", "labels-unrelated", "dominant-class", "overfitting")
_OF_LAYERS = ("exploding-gradients", "vanishing-gradients", "dead-units")
UNSTABLE = ("non-finite", "diverging-loss", *_OF_LAYERS, *NOT_LEARNING)


@dataclass(frozen=True)
class Rule:
    """docs/rules.md is made from this, and from its module's docstring. Both are Markdown."""

    id: str
    # The condition, with its thresholds.
    when: str
    # What a finding's `subject` is.
    subject: str
    # The rules whose findings are only symptoms of this one's, and would point to a wrong remedy.
    # They are left out, unless they are serious and this one is not, and names no mistake.
    explains: tuple[str, ...] = ()
    # The same, declared from the symptom's side.
    explained_by: tuple[str, ...] = ()
    # Of equally serious findings, a lower number is listed first. Causes come before effects.
    order: int = 50
    # The word that its findings give a model's layer health, if they are about that.
    layer_health: str | None = None
    # It names a mistake in the user's code or settings, and becomes as serious as its symptoms.
    is_mistake: bool = False
    # Its finding is also printed, once, where the training runs.
    is_printed: bool = False
    # It reads only `run.trends`, and is also run on each worker that trains by itself.
    for_each_worker: bool = False
    # Its finding says how the run ended.
    ends_run: bool = False
    # Its finding names a checkpoint: the last from before the run went wrong, or the best by the
    # metric that is its subject.
    checkpoint: Literal["last", "best"] | None = None
