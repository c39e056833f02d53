"""The dashboard in JupyterLab's panel, in a real Chromium against a real server."""

import os
import shutil
import statistics
import tempfile
import time

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.timing import verdict
from tests.support import chromium
from tests.support.lab import Lab, tab
from tests.support.made_up.sessions import Synthetic
from tests.support.server import Server

OPENINGS, UPDATES, HIDDEN_SECONDS = 3, 9, 2
OPEN_TARGET, UPDATE_TARGET = 1.0, 0.030
# Two medians of so few updates differ by up to this factor from noise alone.
SAME = 1.25

# Resolves in the frame after a chart of that many points has its canvas, with the seconds taken.
PAINTED = """async ([title, points, path, tab]) => {
  const start = performance.now();
  if (path) void jupyterapp.commands.execute('dash-ext:open', { path });
  const panel = () => document.querySelector('#dash-ext-panel');
  const until = (selector) => new Promise((resolve) => {
    const look = () => panel()?.querySelector(selector) && (observer.disconnect(), resolve());
    const observer = new MutationObserver(look);
    observer.observe(document.body, {
      subtree: true, childList: true, attributeFilter: ['data-points'],
    });
    look();
  });
  const drawn = `figure[aria-label="${title}"][data-points="${points}"] canvas`;
  await until(drawn);
  if (tab) {
    [...panel().querySelectorAll('[role=tab]')].find((one) => one.textContent === tab).click();
    await until(`[role=tabpanel][aria-label=${tab}] ${drawn}`);
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - start) / 1000;
}"""
COUNT_DRAWS = """
window.draws = 0;
const { clearRect } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...all) {
  draws += 1;
  clearRect.apply(this, all);
};
"""
random = np.random.default_rng(0)


def noisy(names, steps):
    return {name: np.exp(-np.linspace(0, 2, steps)) + random.random(steps) for name in names}


def written(lab, names, steps):
    session = Synthetic(lab.folder / "dash_sessions")
    session.log(noisy(names, steps))
    return session


def show(lab, path, title, points, tab=None):
    name = str(path.relative_to(lab.server.root))
    return lab.page.evaluate(PAINTED, [title, points, name, tab])


def opening(lab, path, title, points, tab=None):
    """Each time a copy, which the server has never read, after another session's dashboard."""
    other, seconds = written(lab, ["other"], 10).close(), []
    for number in range(OPENINGS):
        copy = shutil.copytree(path, lab.folder / f"{path.name}-{number}", copy_function=os.link)
        show(lab, other, "other", 10, "Overview")
        seconds.append(show(lab, copy, title, points, tab))
    return statistics.median(seconds)


def updating(lab, session, names, points, steps=50):
    """The median seconds that an update costs the page's main thread, and the server."""
    devtools = lab.page.context.new_cdp_session(lab.page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(one["value"] for one in metrics if one["name"] == "TaskDuration")

    session.log(noisy(names, 1))
    points += 1
    show(lab, session.path, names[0], points, "Metrics")
    page, server = [], []
    for _ in range(UPDATES + 1):
        before = spent()
        session.log(noisy(names, steps))
        points += steps
        with lab.page.expect_response(lambda answer: "api/frame" in answer.url) as answer:
            lab.page.evaluate(PAINTED, [names[0], points, None, None])
        page.append(spent() - before)
        timing = answer.value.request.timing
        server.append((timing["responseStart"] - timing["requestStart"]) / 1000)
    devtools.detach()
    return statistics.median(page[1:]), statistics.median(server[1:])


def hidden(lab, session, names):
    """Draws and requests while the session grows behind another tab."""
    lab.command("launcher:create")
    lab.page.wait_for_timeout(1000)
    requests, draws = [], lab.page.evaluate("draws")
    lab.page.on("request", lambda request: requests.append(request.url))
    end = time.monotonic() + HIDDEN_SECONDS
    while time.monotonic() < end:
        session.log(noisy(names, 50))
        lab.page.wait_for_timeout(200)
    return lab.page.evaluate("draws") - draws, sum("dash_ext/api" in url for url in requests)


def report(label, figure, target, met):
    print(f"  {label:<52}{figure} ({target}: {verdict(met)})", flush=True)


def measure(lab):
    lab.page.add_init_script(COUNT_DRAWS)
    lab.visit()
    lab.command("application:toggle-left-area")

    long = written(lab, ["loss"], 10_000_000)
    seconds = opening(lab, long.close(), "loss", 10_000_000)
    report("opening 10M points", f"{seconds:.2f} s", "under 1 s", seconds < OPEN_TARGET)

    names = [f"layer{number // 10}/m{number}" for number in range(1000)]
    seconds = opening(lab, written(lab, names, 1000).close(), names[0], 1000, "Metrics")
    label = "opening 1,000 metrics of 1,000 points, to Metrics"
    report(label, f"{seconds:.2f} s", "under 1 s", seconds < OPEN_TARGET)

    short = updating(lab, written(lab, ["loss"], 10_000), ["loss"], 10_000)
    long.resume(10_000_000)
    costs = zip(short, updating(lab, long, ["loss"], 10_000_000), strict=True)
    for where, (few, many) in zip(("main thread", "server"), costs, strict=True):
        figure = f"{few * 1000:.1f} ms and {many * 1000:.1f} ms"
        label = f"an update at 10,000 and at 10M points, {where}"
        report(label, figure, f"the same, within {SAME - 1:.0%}", many < SAME * few)

    names = [f"m{number}" for number in range(12)]
    session = written(lab, names, 100_000)
    for smoothing in ("0", "0.99"):
        tab(lab.panel, "Metrics")
        lab.panel.get_by_label("Smoothing").select_option(smoothing)
        seconds, _ = updating(lab, session, names, session.steps)
        assert lab.panel.locator("canvas").count() == len(names)
        label = f"an update of 12 charts, smoothing {smoothing}, main thread"
        report(label, f"{seconds * 1000:.1f} ms", "under 30 ms", seconds < UPDATE_TARGET)

    # So many steps move the axis, and then each chart is painted whole.
    seconds, _ = updating(lab, session, names, session.steps, steps=2048)
    label = "the same with 2,048 steps each, main thread"
    report(label, f"{seconds * 1000:.1f} ms", "under 30 ms", seconds < UPDATE_TARGET)

    draws, requests = hidden(lab, session, names)
    figure = f"{draws} draws, {requests} requests"
    report(f"hidden for {HIDDEN_SECONDS} s", figure, "none", draws == requests == 0)


def main():
    with tempfile.TemporaryDirectory() as home, Server(home) as server, sync_playwright() as driver:
        page = chromium.launch(driver).new_page(viewport={"width": 1600, "height": 1500})
        measure(Lab(server, page))


if __name__ == "__main__":
    main()
