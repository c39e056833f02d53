"""One rank of a job ended and took the others with it. The finding names that one, and not those
that the launcher then ended or that lost their connection to it.
"""

import re
from collections import Counter
from dataclasses import replace

from dash_ext.findings.facts.failures import AFTERMATH, frames_of, where_raised
from dash_ext.findings.facts.last_memory import memory_at_the_end
from dash_ext.findings.facts.sudden_end import DEATH_ADVICE, SILENCE_ADVICE, last_heard
from dash_ext.findings.facts.wording import after_step, capital, named, on_host
from dash_ext.findings.rule import Finding, Findings, Link, Rule, Run
from dash_ext.records.evidence.workers import DeathCause
from dash_ext.records.status import Status
from dash_ext.records.units import format_duration
from dash_ext.store.files.layout import MAIN_WORKER
from dash_ext.store.files.liveness import BEAT_SECONDS, SILENT_SECONDS, STALE_SECONDS
from dash_ext.store.read.workers import WorkerState

_MAX_QUOTE = 300
# A launcher that ends a whole job sends its signals within this time.
_AT_ONCE_SECONDS = 0.02
_FATES = {
    Status.RUNNING: "still running",
    Status.INTERRUPTED: "told to end",
    Status.FAILED: "raised an error",
    Status.KILLED: "killed",
    Status.FINISHED: "finished",
    Status.UNKNOWN: "not heard from",
}
_SIGTERM_ADVICE = (
    "Look for who sent it: a scheduler that took the machine back, `earlyoom`, or `kill`. If "
    "you cancelled the job, this is only where the signal arrived first."
)

RULE = Rule(
    "dead-rank",
    when="A rank was killed, raised the first error, finished while others needed it, or has "
    "[stopped reporting](#stopped-reporting); in a copy of the folder, at least "
    f"{SILENT_SECONDS:.0f} s before the others. Or it got SIGTERM over "
    f"{_AT_ONCE_SECONDS * 1e3:.0f} ms before the others, or before they lost it.",
    subject="The rank",
    explains=("stalled-rank", "failed"),
    order=2,
    ends_run=True,
    checkpoint="last",
)


def _lag(run: Run, state: WorkerState) -> float:
    """Seconds behind the job's last heartbeat, by the clocks of the two machines."""
    return ((run.info.updated or 0) - state.updated) / 1e6


def _has_gone_silent(run: Run, state: WorkerState, has_broken_up: bool) -> bool:
    """In a copy of a running job all heartbeats are old, and that is nobody's death."""
    if state.status not in (Status.RUNNING, Status.UNKNOWN):
        return False
    if state.has_stopped_reporting or (state.status == Status.UNKNOWN and has_broken_up):
        return True
    return state.silent is not False and _lag(run, state) >= SILENT_SECONDS


def _without_later_silences(dead: list[WorkerState], first: WorkerState) -> list[WorkerState]:
    """Ranks hang for minutes once one is lost, and go silent when the scheduler ends the job."""
    until = first.updated + SILENT_SECONDS * 1e6
    return [one for one in dead if one.status == Status.KILLED or one.updated < until]


def _others(run: Run, dead: list[WorkerState]) -> list[str]:
    gone = {one.worker_id for one in dead}
    fates = Counter(one.status for one in run.roster.ranks.values() if one.worker_id not in gone)
    words = [f"{fates[status]:,} {fate}" for status, fate in _FATES.items() if fates[status]]
    return [f"Of the other ranks: {', '.join(words)}."] if words else []


def find(run: Run) -> Findings:
    states, ranks = run.roster.states, run.roster.ranks
    numbers = {state.worker_id: rank for rank, state in ranks.items()}
    # The main worker of a session that is no job is the notebook, which `killed` speaks of.
    workers = [one for one in states if one.worker_id in numbers or one.worker_id != MAIN_WORKER]
    broken = any(one.status in (Status.FAILED, Status.INTERRUPTED) for one in ranks.values())
    dead = [
        one for one in workers if one.status == Status.KILLED or _has_gone_silent(run, one, broken)
    ]
    first = min(dead, key=lambda one: (one.status != Status.KILLED, one.updated), default=None)
    if raised := _raised(run, first):
        yield raised
    elif first is not None:
        yield _died(run, _without_later_silences(dead, first), first, numbers)
    elif left := _left_early(run) or _terminated(run):
        yield left


def _died(
    run: Run, dead: list[WorkerState], first: WorkerState, numbers: dict[str, int]
) -> Finding:
    dead_ranks = [numbers[one.worker_id] for one in dead if one.worker_id in numbers]
    who = named(dead_ranks) if dead_ranks else f"worker {first.worker_id}"
    more = len(dead) - max(1, len(dead_ranks))
    host = on_host(run, dead) + (f", and {more:,} more," if more else "")
    one = f"Rank {numbers[first.worker_id]}" if first.worker_id in numbers else "It"
    memory = memory_at_the_end(run, first, dead)
    is_gone = first.status == Status.KILLED
    if is_gone:
        fact = f"{one} ended without closing its session."
    else:
        lag = _lag(run, first)
        before = f", {format_duration(lag)} before the job's last" if lag >= STALE_SECONDS else ""
        fact = f"{one} sent its last heartbeat at {last_heard(first)}{before}."
    if causes := run.evidence(DeathCause, first.worker_id):
        fact += f" Ray says: `{' '.join(causes[-1].details.cause.split())[:_MAX_QUOTE]}`."
    what = memory.ending(after_step(first), is_gone=is_gone, several=len(dead) > 1)
    return Finding(
        RULE.id,
        first.step,
        who,
        f"{capital(who)}{host} {what}",
        " ".join([fact, *_others(run, dead), *memory.facts]),
        memory.advice or (DEATH_ADVICE if is_gone else SILENCE_ADVICE),
        serious=True,
        _link=Link(worker=first.worker_id),
    )


def _came_first(failure: tuple[int, str], dead: WorkerState | None) -> bool:
    """A launcher kills the ranks that are stuck once one has failed."""
    time, text = failure
    # A death falls within a heartbeat of the last one, and torch's own errors may follow from it.
    margin = 0 if re.match(r"RuntimeError|Dist\w+Error", text) else BEAT_SECONDS * 1.2e6
    return not AFTERMATH.search(text) and (dead is None or time <= dead.updated + margin)


def _raised(run: Run, dead: WorkerState | None) -> Finding | None:
    ranks = run.roster.ranks
    failures = {rank: run.roster.member(state).failure for rank, state in ranks.items()}
    causes = {r: one for r, one in failures.items() if one and _came_first(one, dead)}
    # An error in every rank is the program's, and the session's own status shows it.
    if not causes or len(causes) == len(ranks):
        return None
    rank = min(causes, key=causes.__getitem__)
    text = causes[rank][1]
    what = f"raised `{text.partition(':')[0]}`"
    where, location = where_raised(frames_of(run, ranks[rank].worker_id))
    fact = f"It was the first to fail, with `{text[:_MAX_QUOTE]}`.{where}"
    advice = "Read that rank's traceback in the job's log. The others' errors only follow from it."
    return replace(_blamed(run, [rank], what, "", fact, advice), location=location)


def _left_early(run: Run) -> Finding | None:
    ranks = run.roster.ranks
    failures = filter(None, (run.roster.member(state).failure for state in ranks.values()))
    gone = [rank for rank, state in ranks.items() if state.status == Status.FINISHED]
    if not gone or not any(AFTERMATH.search(text) for _, text in failures):
        return None
    fact = "Another rank then lost its connection."
    advice = "Give every rank as many batches, as `DistributedSampler` does, or use DDP's `join()`."
    return _blamed(run, gone, "finished", ", while others still needed it", fact, advice)


def _terminated(run: Run) -> Finding | None:
    """Ranks that SIGTERM ended before anything had happened to the others."""
    ranks = run.roster.ranks
    told = {rank: state.terminated for rank, state in ranks.items() if state.terminated}
    if not told:
        return None
    began = min(told.values())
    failures = [one for state in ranks.values() if (one := run.roster.member(state).failure)]
    # After the first lost connection, a signal is the launcher's answer to it.
    until = min([began + _AT_ONCE_SECONDS * 1e6, *(time for time, _ in failures)])
    first = sorted((rank for rank, time in told.items() if time <= until), key=told.__getitem__)
    others = [state for rank, state in ranks.items() if rank not in first]
    ended_before = any(
        state.status == Status.INTERRUPTED and not state.terminated and state.updated < began
        for state in others
    )
    if not first or ended_before or all(state.status == Status.FINISHED for state in others):
        return None
    fact = f"The signal ended {named(first)} at once."
    finding = _blamed(run, first, "got SIGTERM", ", before the others", fact, _SIGTERM_ADVICE)
    serious = bool(failures) or any(state.status == Status.RUNNING for state in others)
    return replace(finding, serious=serious)


def _blamed(run: Run, ranks: list[int], what: str, when: str, fact: str, advice: str) -> Finding:
    states = [run.roster.ranks[rank] for rank in ranks]
    verdict = f"{capital(named(ranks))}{on_host(run, states)} {what}{after_step(states[0])}{when}"
    evidence, link = " ".join([fact, *_others(run, states)]), Link(worker=states[0].worker_id)
    return Finding(RULE.id, states[0].step, named(ranks), verdict, evidence, advice, True, link)
