"""A job of 256 ranks in JupyterLab's panel, and what one rank asks of its file server.

`python -m benchmarks.workers RANKS STEPS` opens a job of another size. Each is opened again once
it has run ten times as long, once SIGTERM has ended it, and once it has been resumed.
"""

import os
import resource
import shutil
import statistics
import sys
import tempfile

from playwright.sync_api import sync_playwright

from benchmarks.dashboard import report, written
from benchmarks.dashboard import show as show_chart
from dash_ext.store.files import liveness
from tests.support import chromium
from tests.support.lab import Lab
from tests.support.made_up.jobs import Job
from tests.support.processes import run_script
from tests.support.server import Server

WORLD, STEPS = map(int, sys.argv[1:] or (256, 1000))
OPENINGS, UPDATES = 3, 3 if sys.argv[1:] else 9
# Such a rank writes this often, at ten steps a second.
STEPS_A_WRITE = min(max(10, WORLD * 10 // 256), 40)
OPEN_TARGET, UPDATE_TARGET = 2.0, 0.2

# Resolves in the frame after the Workers tab has its chart and its first row at that step.
PAINTED = """async ([step, path]) => {
  const start = performance.now();
  if (path) void jupyterapp.commands.execute('dash-ext:open', { path });
  const all = (selector) => [...document.querySelectorAll(`#dash-ext-panel ${selector}`)];
  const until = (find) => new Promise((resolve) => {
    const look = () => find() && (observer.disconnect(), resolve(find()));
    const observer = new MutationObserver(look);
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
    look();
  });
  if (path) {
    await until(() => all('figure[aria-label="auto/loss"] canvas')[0]);
    (await until(() => all('[role=tab]').find((one) => one.textContent === 'Workers'))).click();
  }
  await until(() => all('[role=tabpanel][aria-label=Workers] canvas')[0]
    && all('.dx-workers tbody td')[1]?.textContent === step);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const asked = performance.getEntriesByType('resource').findLast((e) => /api.frame/.test(e.name));
  performance.clearResourceTimings();
  return (performance.now() - (path ? start : asked.startTime)) / 1000;
}"""


def painted(lab, job, path=None):
    return lab.page.evaluate(PAINTED, [f"{job.steps - 1:,}", path])


def opening(lab, job, other, ago=0):
    """Each time under a path that the server has never read."""
    seconds = []
    for _ in range(OPENINGS):
        show_chart(lab, other, "other", 10, "Overview")
        copy = lab.folder / f"job-{job.steps}-{len(seconds)}"
        hidden = shutil.copytree(job.path, lab.folder / ".job.tmp", copy_function=os.link)
        os.sync()
        job.beat_in(hidden, ago)
        hidden.rename(copy)
        seconds.append(painted(lab, job, str(copy.relative_to(lab.server.root))))
        assert "Rank 77" in lab.panel.get_by_label("Findings").inner_text()
        assert f"{WORLD:,} workers" in lab.panel.inner_text()
        show_chart(lab, other, "other", 10, "Overview")
        shutil.rmtree(copy)
    return statistics.median(seconds)


def updating(lab, job):
    """From the request to the drawn frame, with a second's rows from every rank."""
    seconds = []
    for _ in range(UPDATES):
        # The next request waits here until all ranks have written, and then does all the work.
        lab.page.evaluate(
            "void (window.gate = new Promise((resolve) => (window.release = resolve)))"
        )
        lab.page.wait_for_function("window.held")
        job.train(10, slow={77: 0.04})
        job.beat_in(job.path)
        lab.page.evaluate("release()")
        seconds.append(painted(lab, job))
    return statistics.median(seconds)


HOLD = """
const { fetch: plain } = window;
window.fetch = async (request, ...rest) => {
  if (/api.frame/.test(request.url ?? request) && window.gate) {
    window.held = true;
    await gate;
    window.held = window.gate = null;
  }
  return plain(request, ...rest);
};
"""


def measure(lab):
    lab.page.add_init_script(HOLD)
    lab.visit()
    lab.command("application:toggle-left-area")
    other, job = written(lab, ["other"], 10).close(), Job(lab.folder / "jobs", WORLD)
    for steps in (STEPS, 10 * STEPS):
        while job.steps < steps:
            job.train(min(STEPS_A_WRITE, steps - job.steps), slow={77: 0.04}, beat=False)
        job.train(1, slow={77: 0.04})
        taken = opening(lab, job, other)
        label = f"opening {WORLD} ranks of {steps:,} steps, to Workers"
        report(label, f"{taken:.2f} s", "under 2 s", taken < OPEN_TARGET)
    job.train(1, slow={77: 0.04})
    painted(lab, job, str(job.path.relative_to(lab.server.root)))
    taken = updating(lab, job)
    label = "an update, from request to frame"
    report(label, f"{taken * 1000:.0f} ms", "under 200 ms", taken < UPDATE_TARGET)
    for rank in range(WORLD):
        job.beat(rank)
        (job.files[rank].worker.folder / liveness.TERMINATION_FILE).write_text("stack")
    print(f"  opening it after SIGTERM: {opening(lab, job, other, ago=60):.2f} s", flush=True)
    job.resume(job.steps - 20)
    job.train(40, slow={77: 0.04})
    print(f"  and once it has been resumed: {opening(lab, job, other):.2f} s")
    job.abandon()


RANK = """
import time, psutil, torch, dash_ext
session, model = dash_ext.start(), torch.nn.Linear(8, 1)
optimizer, marks = torch.optim.SGD(model.parameters(), lr=0.1), []
for step in range(300):
    if step in (100, 299):
        size = sum(file.stat().st_size for file in session.path.rglob("*.arrows"))
        marks.append((time.monotonic(), psutil.Process().io_counters().write_count, size))
    optimizer.zero_grad()
    model(torch.ones(8)).square().backward()
    optimizer.step()
    time.sleep(0.1)
print(*(after - before for before, after in zip(*marks)))
"""


def one_rank():
    """Real ranks at ten steps a second, each told only that it is one of so many."""
    for world in (256, 4096):
        with tempfile.TemporaryDirectory() as folder:
            result = run_script(folder, RANK, RANK="9", WORLD_SIZE=str(world))
        seconds, writes, size = map(float, result.stdout.split())
        rates = f"{writes / seconds:.1f} writes and {size / seconds:,.0f} bytes"
        print(f"  a rank of {world:,}: {rates} a second")


def main():
    # This process holds every rank's files open.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if not sys.argv[1:]:
        one_rank()
    with tempfile.TemporaryDirectory() as home, Server(home) as server, sync_playwright() as driver:
        page = chromium.launch(driver).new_page(viewport={"width": 1600, "height": 1500})
        measure(Lab(server, page))


if __name__ == "__main__":
    main()
