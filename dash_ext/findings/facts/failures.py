"""The exceptions that workers ended with."""

import re

from dash_ext.findings.facts.run import Run
from dash_ext.records.events import Raised
from dash_ext.records.location import CodeFrame, Location

# What gloo and NCCL raise in the ranks that are left.
AFTERMATH = re.compile(
    r"(closed|reset) by (remote )?peer|Broken pipe|remote process exit|ncclRemoteError"
    r"|Timed out waiting|Watchdog caught|communicator was aborted",
    re.I,
)
_MOST_NAMED = 8


def frames_of(run: Run, worker: str, until: float = float("inf")) -> list[CodeFrame]:
    """Of the worker's last exception up to that time, innermost first."""
    raised = [one for one in run.events(Raised, worker) if one.time <= until]
    return raised[-1].details.frames if raised else []


def where_raised(frames: list[CodeFrame]) -> tuple[str, Location | None]:
    """A sentence with a space before it, and the innermost line."""
    if not frames:
        return "", None
    places = [
        f"{one.location}" + ("" if one.function.startswith("<") else f" (`{one.function}`)")
        for one in frames[:_MOST_NAMED]
    ]
    more = f", and {len(frames) - len(places)} more" * (len(frames) > len(places))
    return f" It came from {'; called from '.join(places)}{more}.", frames[0].location
