"""A session's workers as lines of text."""

from collections import Counter

from dash_ext.analysis.frames import Part
from dash_ext.records.units import format_bytes
from dash_ext.store.layout import RANK_PREFIX

_MOST_LISTED = 8


def worker_name(worker: str) -> str:
    return worker.replace("-", " ") if worker.startswith(RANK_PREFIX) else f"worker {worker}"


def _line(worker: Part) -> str:
    rank, step, host = worker["rank"], worker["step"], worker["host"]
    name = worker_name(worker["worker_id"]) if rank is None else f"rank {rank}"
    facts = [worker["status"], *[f"attempt {worker['attempt']}"] * (worker["attempt"] > 0)]
    facts += [] if step is None else [f"step {step:,}"]
    used = (one for one in worker["memory"] if one["used"] is not None)
    facts += [f"{one['device']} {format_bytes(one['used'])}" for one in used]
    return f"{name}{f' on {host}' if host else ''}: {', '.join(facts)}"


def lines(workers: list[Part]) -> list[str]:
    """None for a single worker. Of many, those in trouble come first."""
    if len(workers) < 2:
        return []
    counts = Counter(one["status"] for one in workers)
    census = f"{len(workers):,} workers: " + ", ".join(f"{n:,} {s}" for s, n in counts.items())
    if len(workers) > _MOST_LISTED:
        workers = sorted(workers, key=lambda one: one["status"] not in ("killed", "failed"))
    return [census, *map(_line, workers[:_MOST_LISTED])]
