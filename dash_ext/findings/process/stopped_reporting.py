"""The kernel or the script has gone silent, and cannot be checked from here: it ran on a cluster's
node, or in a container that has been replaced. The finding gives its last moments, and goes away if
it reports again.
"""

from dash_ext.findings.facts.sudden_end import main_worker, sudden_end
from dash_ext.findings.rule import Findings, Rule, Run
from dash_ext.store.files.liveness import SILENT_SECONDS, SURELY_SILENT_SECONDS

RULE = Rule(
    "stopped-reporting",
    when=f"Its session is not closed, and no heartbeat has come for {SILENT_SECONDS:.0f} s by the "
    f"file system's clock, or for {SURELY_SILENT_SECONDS / 60:.0f} min if you may not write to the "
    "session's folder. An idle kernel does not count, nor does a copy of the folder. Memory is "
    "judged as for [`killed`](#killed).",
    subject="The last cell, or the worker",
    explains=("failed",),
    order=1,
    ends_run=True,
    checkpoint="last",
)


def find(run: Run) -> Findings:
    # A session's other workers are for `dead-rank`.
    if (state := main_worker(run)) is not None and state.has_stopped_reporting:
        yield sudden_end(RULE.id, run, state)
