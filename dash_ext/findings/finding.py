"""One thing that went wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from dash_ext.records.location import Location


@dataclass(frozen=True)
class Link:
    """Where a view shows it: a chart, a layer, a device's memory, a cell or a worker."""

    metric: str | None = None
    model: str | None = None
    # A parameter's name, or with the role "activation" a layer's path.
    layer: str | None = None
    role: str | None = None
    device: str | None = None
    cell: str | None = None
    worker: str | None = None


@dataclass(frozen=True)
class Finding:
    """In its texts, backticks mark names and code."""

    rule: str
    # Where it first shows, if that is at a step.
    step: int | None
    # The variable, layer, parameter, metric, device, cell or rank that it is about.
    subject: str
    # One line.
    verdict: str
    # A sentence for each fact.
    evidence: str
    advice: str
    # The run is lost, or soon will be.
    serious: bool = False
    _link: Link = field(default=Link(), repr=False, compare=False)
    # It happened, and the run has left it behind. Such a finding is never serious.
    over: bool = False
    # The line to look at, if one is known.
    location: Location | None = None
    # The path of the checkpoint to go back to, if one is known.
    checkpoint: str | None = None
    # It has been traced to a cause of its own, and is no other finding's symptom.
    _is_traced: bool = field(default=False, repr=False, compare=False)

    def __str__(self) -> str:
        at = "" if self.step is None else f" at step {self.step:,}"
        at += " (over)" * self.over
        where = f" ({self.location})" if self.location else ""
        return f"{self.rule}{at}: {self.verdict}{where}\n  {self.evidence}\n  Try: {self.advice}"


Findings = Iterator[Finding]
