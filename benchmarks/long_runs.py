"""What reading costs as a session grows tenfold. Each measurement has a fresh process.

`python -m benchmarks.long_runs METRICS MILLIONS MILLIONS` compares two other sizes.
"""

import os
import subprocess
import sys
import tempfile

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.dashboard import opening
from benchmarks.timing import verdict
from tests.support import chromium
from tests.support.lab import Lab
from tests.support.made_up.sessions import Synthetic
from tests.support.server import Server

ROUNDS, ZOOMED_STEPS, CALL_POINTS = 5, 100, 1_000_000
MEASURE = """
import contextlib, gc, io, sys, time
import dash_ext, pyarrow.compute
from dash_ext import cli, findings
from dash_ext.cli import show
from dash_ext.dashboard.curve_query import CurveQuery, answer
from dash_ext.dashboard.state import DashboardState
from dash_ext.store.index.catalog import open_archive
findings.rules()
path, what, low = dash_ext.open(sys.argv[1]).path, sys.argv[2], int(sys.argv[3])
# The imports leave a full collection nearly due, which takes longer than a zoom.
gc.collect()
began = time.perf_counter()
if what == "the dashboard's data":
    DashboardState(open_archive(path)).changes(["summary", "metrics", "timeline", "findings"], {})
elif what == "findings()":
    dash_ext.open(path).findings()
elif what == "dash-ext show":
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["show", str(path)])
else:
    (curve,) = answer(open_archive(path), CurveQuery(("loss",), low=low, high=low + 99))["series"]
    assert curve["count"] == 100
seconds = time.perf_counter() - began
print(seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def written(root, metrics, points):
    session, random = Synthetic(root), np.random.default_rng(0)
    names, steps = ["loss", *(f"metric_{n}" for n in range(1, metrics))], points // metrics
    for start in range(0, steps, CALL_POINTS // metrics):
        at = np.arange(start, min(steps, start + CALL_POINTS // metrics))
        values = np.exp(-2 * at / steps) + random.normal(0, 0.05, (metrics, len(at)))
        session.log(dict(zip(names, values.astype(np.float32), strict=True)))
    return session.close(), steps


def measured(path, what, low):
    """Seconds, and the process's peak resident size in MB."""
    command = [sys.executable, "-c", MEASURE, str(path), what, str(low)]
    seconds, size = subprocess.run(command, capture_output=True, check=True).stdout.split()
    return float(seconds), int(size) * 1024 / 1e6


def compare(lab, metrics, millions):
    runs = [written(lab.folder / "dash_sessions", metrics, int(m * 1e6)) for m in millions]
    os.sync()
    sizes = [sum(f.stat().st_size for f in path.rglob("*.arrow")) for path, _ in runs]
    each = " and ".join(f"{size / m / 1e6:.2f}" for size, m in zip(sizes, millions, strict=True))
    print(
        f"  {metrics} metrics, {millions[0]:g}M and {millions[1]:g}M points: {each} bytes a point"
    )

    def report(what, short, long, most, more=""):
        print(
            f"    {what}: {short:.3f} and {long:.3f} s, {long / short:.2f} times; "
            f"target {most}: {verdict(long / short <= most)}{more}",
            flush=True,
        )

    short, long = (opening(lab, path, "loss", steps) for path, steps in runs)
    report("opening in the panel", short, long, 1.5, f"; under 1 s: {verdict(long < 1)}")
    for what in ("the dashboard's data", "findings()", "dash-ext show", "a zoom on 100 steps"):
        rounds = [
            [measured(path, what, steps * (2 * n + 1) // (2 * ROUNDS)) for path, steps in runs]
            for n in range(ROUNDS)
        ]
        (short, _), (long, size) = np.median(rounds, axis=0)
        memory = f"; peak {size:.0f} MB, target 300: {verdict(size <= 300)}"
        report(what, short, long, *((1.5, memory) if "data" in what else (2,)))


def main():
    given = list(map(float, sys.argv[1:]))
    cases = [(int(given[0]), given[1:])] if given else [(n, (10, 100)) for n in (1, 10, 100)]
    with tempfile.TemporaryDirectory() as home, Server(home) as server, sync_playwright() as driver:
        lab = Lab(
            server, chromium.launch(driver).new_page(viewport={"width": 1600, "height": 1500})
        )
        lab.visit()
        lab.command("application:toggle-left-area")
        for metrics, millions in cases:
            compare(lab, metrics, millions)


if __name__ == "__main__":
    main()
