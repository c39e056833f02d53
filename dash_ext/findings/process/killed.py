"""The kernel or the script died without a word, as when the system ends it for using too much
memory. The finding names the cell and the step.
"""

from dash_ext.findings.facts.last_memory import FULL
from dash_ext.findings.facts.oom_kills import SOON_SECONDS
from dash_ext.findings.facts.sudden_end import main_worker, sudden_end
from dash_ext.findings.rule import Findings, Rule, Run
from dash_ext.records.events import StatusChange
from dash_ext.records.status import Status
from dash_ext.store.files.layout import MAIN_WORKER
from dash_ext.store.read.workers import WorkerState

RULE = Rule(
    "killed",
    when="The process is gone, its session is not closed, and Jupyter did not ask it to end. A "
    "kernel in which no cell ran and nothing trained does not count. It "
    f"says that memory ran out only if the last reading is {FULL:.0%} of the limit, or is past "
    "half of it and would reach it within a second. It says that the process was killed for "
    "memory only if its cgroup's `oom_kill` count was seen to have risen within "
    f"{SOON_SECONDS:.0f} s of the last heartbeat.",
    subject="The last cell, or the worker",
    explains=("failed",),
    order=1,
    ends_run=True,
    checkpoint="last",
)


def find(run: Run) -> Findings:
    if run.info.status != Status.KILLED:
        return
    # The deaths of a session's other workers are for `dead-rank`.
    state = main_worker(run) if run.roster.states else _as_the_session(run)
    if state is not None and state.status == Status.KILLED:
        yield sudden_end(RULE.id, run, state)


def _as_the_session(run: Run) -> WorkerState:
    """An export need not list its workers."""
    attempt = max((event.attempt for event in run.events(StatusChange)), default=0)
    return WorkerState(MAIN_WORKER, attempt, run.info.status, run.info.updated or 0, run.info.step)
