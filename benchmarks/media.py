"""A session of 10,000 images: what logging them costs, and opening it in the panel."""

import shutil
import statistics
import tempfile
import time

import numpy as np
from playwright.sync_api import sync_playwright

import dash_ext
from benchmarks.timing import verdict
from tests.support import chromium
from tests.support.lab import Lab
from tests.support.server import Server

IMAGES, SIDE, OPENINGS, TARGET = 10_000, 128, 3, 1.0
# From the command, through the Media tab, to the frame after the latest picture is decoded.
OPEN = """async (path) => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    await jupyterapp.commands.execute('dash-ext:open', {path});
    const find = (selector) => [...document.querySelectorAll(`#dash-ext-panel ${selector}`)];
    while (!find('.dx-media img').some((image) => image.naturalWidth)) {
        if (performance.now() - start > 30000) throw new Error('no picture was shown');
        find('[role=tab][aria-selected=false]').find((tab) => tab.textContent === 'Media')?.click();
        await frame();
    }
    await frame();
    const seconds = (performance.now() - start) / 1000;
    jupyterapp.shell.currentWidget.close();
    return seconds;
}"""


def record(root):
    """Noise, which does not compress, with one picture a step."""
    random, calls = np.random.default_rng(0), []
    with dash_ext.start(root=root) as session:
        for step in range(IMAGES):
            pixels = random.integers(0, 256, (3, SIDE, SIDE), np.uint8)
            start = time.thread_time()
            session.log({"loss": 1 / (step + 1), "seen": dash_ext.Image(pixels)}, step)
            calls.append(time.thread_time() - start)
    size = sum(file.stat().st_size for file in session.path.rglob("media-*"))
    print(f"  {IMAGES:,} images of {SIDE} pixels a side, {size / 2**20:.0f} MiB")
    print(f"  a call costs the caller {statistics.median(calls) * 1e6:.0f} µs")
    return session


def main():
    with tempfile.TemporaryDirectory() as home, Server(home) as server, sync_playwright() as driver:
        lab = Lab(
            server, chromium.launch(driver).new_page(viewport={"width": 1600, "height": 1000})
        )
        session = record(f"{home}/original")
        export = session.export(f"{home}/export.arrow")
        lab.visit()
        lab.page.evaluate("new Promise(done => requestIdleCallback(done, {timeout: 3000}))")
        seconds = []
        for number in range(OPENINGS):
            copy = shutil.copytree(session.path, lab.folder / f"copy-{number}")
            seconds.append(lab.page.evaluate(OPEN, f"{lab.name}/{copy.name}"))
        median = statistics.median(seconds)
        print(f"  opening: {median:.2f} s (target {TARGET:g} s: {verdict(median <= TARGET)})")
        start = time.perf_counter()
        status, _ = server.request(
            "dash_ext/api/frame",
            path=str(export.rename(server.root / "e.arrow")),
            part=["media", "findings"],
        )
        assert status == 200
        print(f"  its one-file export, on the server: {time.perf_counter() - start:.2f} s")


main()
