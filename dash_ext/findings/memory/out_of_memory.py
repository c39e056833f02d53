"""A device's memory ran out. The finding says what was in it: weights, gradients, optimizer state,
activations and the largest variables.
"""

from dataclasses import replace

from dash_ext.findings.facts.room import room
from dash_ext.findings.facts.wording import located
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records.events import CellStart, Event
from dash_ext.records.evidence.memory import AllocatorError
from dash_ext.records.memory import ACTIVATIONS, GRADIENTS, OPTIMIZER, WEIGHTS
from dash_ext.records.status import Status
from dash_ext.records.units import format_bytes

NAMED_HOLDERS = 3
# It is over once training has gone on for so many steps, or a later cell has trained.
_GOOD_STEPS = 10
_LABELS = {
    WEIGHTS: "weights",
    GRADIENTS: "gradients",
    OPTIMIZER: "optimizer state",
    ACTIVATIONS: "activations",
}
_ADVICE = {
    WEIGHTS: "Load the model in bfloat16 or quantized, or shard it over several devices.",
    GRADIENTS: "Train fewer parameters, by freezing layers or with adapters.",
    OPTIMIZER: "Use an optimizer with less state, such as Adafactor, or train fewer parameters.",
    ACTIVATIONS: "Use a smaller batch with gradient accumulation, autocast, or checkpointing.",
}
_GENERAL = "Use a smaller batch, and free what you no longer need: `%dash memory` lists it."
_IMPOSSIBLE = "No memory that you free would be enough: check the shapes in the line that failed."

RULE = Rule(
    "out-of-memory",
    when="[An allocator's error](memory.md) ended a cell or a script. It is over once a later "
    f"cell trains, or after {_GOOD_STEPS} more steps.",
    subject="The device",
    explains=("failed",),
    order=5,
    checkpoint="last",
)


def find(run: Run) -> Findings:
    latest = {event.details.device: event for event in run.evidence(AllocatorError)}
    for device, event in latest.items():
        finding = _finding(run, device, event)
        if _has_trained_since(run, event):
            evidence = f"{finding.evidence} Training has gone on since."
            finding = replace(finding, evidence=evidence, serious=False, over=True)
        yield located(run, [event.worker], finding)


def _has_trained_since(run: Run, event: Event[AllocatorError]) -> bool:
    ended = run.last_training_cell(event.worker)
    if ended is not None and ended.time > event.time:
        return True
    began = [one.time for one in run.events(CellStart, event.worker)]
    for state in run.roster.states:
        if state.worker_id == event.worker:
            if state.state == Status.TRAINING and max(began, default=0) > event.time:
                return True
            steps = (state.step or 0) - (event.step or 0)
            return steps >= _GOOD_STEPS and Status.FAILED not in (state.status, state.state)
    return False


def _split(run: Run, device: str, event: Event[AllocatorError]) -> dict[str, float | None]:
    """Where the process could not tell, as with JAX, the watched models' reports may."""
    models = [model for model, _ in run.reports.latest_models().values()]
    parts = [p for m in models if m.framework != "torch" for p in m.memory if p.device == device]
    split = event.details.split
    return {
        role: sum(p.bytes for p in parts if p.role == role) or split.get(role) for role in _LABELS
    }


def _size(size: float | None) -> str:
    return "unknown" if size is None else format_bytes(size)


def _finding(run: Run, device: str, event: Event[AllocatorError]) -> Finding:
    details, split = event.details, _split(run, device, event)
    asked, used, space = details.asked, details.used, room(run, event.worker, device)
    known = {role: size for role, size in split.items() if size}
    rest = None if used is None else max(0, used - sum(known.values()))
    shares = ", ".join(f"{_LABELS[role]} {_size(size)}" for role, size in split.items())
    of = f" of {format_bytes(space.limit)}" if space and used is not None else ""
    facts = [
        f"`{details.error}` was raised" + (", without a size." if asked is None else "."),
        f"In use: {_size(used)}{of}.",
        f"Of that: {shares}, the rest {_size(rest)}.",
    ]
    if holders := details.holders[:NAMED_HOLDERS]:
        listed = ", ".join(f"`{row.name}` {format_bytes(row.bytes)}" for row in holders)
        facts.append(f"The largest holders: {listed}.")
    if not details.complete:
        facts.append("The search ran out of time, so the parts may be larger.")
    most = max(known, key=known.__getitem__, default=None)
    advice = _ADVICE[most] if most and known[most] >= (rest or 0) else _GENERAL
    if details.too_large:
        facts.insert(1, "The device allows no single buffer of that size.")
    if details.too_large or (asked and space and asked > space.limit):
        advice = _IMPOSSIBLE
    verdict = f"{device} ran out of memory"
    if asked is not None:
        verdict += f" when {format_bytes(asked)} more was asked for"
    link = Link(device=device, cell=details.cell)
    return Finding(RULE.id, event.step, device, verdict, " ".join(facts), advice, True, link)
