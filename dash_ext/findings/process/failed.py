"""Training ended with an error. The finding quotes it, and names the lines of your code that it
came from. Of several workers' errors it has the first.
"""

from dash_ext.findings.facts.failures import AFTERMATH, frames_of, where_raised
from dash_ext.findings.facts.wording import located
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records.events import StatusChange
from dash_ext.records.status import Status
from dash_ext.store.files.layout import MAIN_WORKER
from dash_ext.store.read.workers import WorkerState

_MAX_QUOTE = 300

RULE = Rule(
    "failed",
    when="An exception, or an exit code other than 0, ended the latest training. A later cell "
    "that trains takes it away.",
    subject="The exception's class",
    order=15,
    ends_run=True,
    checkpoint="last",
)


def _order(run: Run, state: WorkerState) -> tuple[bool, int]:
    time, text = run.roster.member(state).failure or (state.updated, "")
    return bool(AFTERMATH.search(text)), time


def find(run: Run) -> Findings:
    if run.info.state != Status.FAILED:
        return
    states = [one for one in run.roster.states if Status.FAILED in (one.status, one.state)]
    states.sort(key=lambda one: _order(run, one))
    worker, step = (states[0].worker_id, states[0].step) if states else (MAIN_WORKER, run.info.step)
    cell = run.last_training_cell(worker)
    if cell is not None and cell.details.outcome != Status.FAILED:
        cell = None
    endings = [one for one in run.events(StatusChange, worker) if one.name == Status.FAILED]
    ending = cell or (endings[-1] if endings else None)
    text = " ".join(str((ending and ending.details.exception) or "").split())
    kind = text.partition(":")[0]
    count = cell and cell.details.execution_count
    verdict = "Training failed" + (f" with `{kind}`" if kind else "")
    verdict += "" if count is None else f" in cell [{count}]"
    verdict += "" if step is None else f" after step {step:,}"
    quote = text[:_MAX_QUOTE].replace("`", "'") + "…" * (len(text) > _MAX_QUOTE)
    where, location = where_raised(frames_of(run, worker, ending.time) if ending and text else [])
    finding = Finding(
        RULE.id,
        step,
        kind or f"worker {worker}",
        verdict,
        f"It ended with `{quote}`.{where}" if text else "The cause was not recorded.",
        f"Read the traceback {'under the cell' if cell else 'in the output of the process'}.",
        serious=True,
        _link=Link(cell=(cell and cell.name) or None),
        location=location,
    )
    yield located(run, [one.worker_id for one in states] or [worker], finding)
