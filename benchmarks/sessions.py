"""Listing 1,000 sessions: in Chromium, on a server that has never listed them, and in Python."""

import dataclasses
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.timing import verdict
from dash_ext.store import digest
from dash_ext.store.files import layout
from tests.support import chromium
from tests.support.lab import Lab
from tests.support.made_up.sweeps import record
from tests.support.server import Server

SESSIONS, ORIGINALS, SERVERS, TARGET = 1000, 10, 2, 1.0
# From the command to the first frame after the rows, with every config and metric cell known.
OPEN = """async (count) => {
    const frame = () => new Promise(requestAnimationFrame);
    const start = performance.now();
    await jupyterapp.commands.execute('dash-ext:open', {table: true});
    const has = (selector) => document.querySelector(`.dx-table-view ${selector}`);
    while (has('[role=status]')?.textContent !== `${count.toLocaleString('en-US')} sessions`
        || !has('td[data-kind=last][data-empty=false]')
        || !has('td[data-kind=config][data-empty=false]')) {
        if (performance.now() - start > 30000) throw new Error('the table did not open');
        await frame();
    }
    await frame();
    await frame();
    const seconds = (performance.now() - start) / 1000;
    jupyterapp.shell.currentWidget.close();
    return seconds;
}"""


# In a fresh process, and with the import of the reading side.
DETAILS = """
import sys, time, dash_ext
start = time.perf_counter()
table = dash_ext.sessions(sys.argv[1], details=True)
assert table["max:loss"].null_count == 0 < len(table)
print(time.perf_counter() - start)
"""


def write_sessions(root, scratch):
    """Copies, under new identities, of a few sessions that were really recorded."""
    random = np.random.default_rng(0)
    for original in range(ORIGINALS):
        values = {name: random.random(1000) for name in ("loss", *map("metric{}".format, range(9)))}
        config = {f"setting{number}": random.random() for number in range(20)}
        path = record(scratch, "original", values, config)
        left_at_close = digest.load(path, digest.sources(path))
        for number in range(original, SESSIONS, ORIGINALS):
            identity = layout.new_identity(f"run-{number}", None)
            identity = dataclasses.replace(identity, session_id=f"{identity.session_id}{number}")
            copy = shutil.copytree(path, root / identity.session_id)
            layout.create_session(copy, identity)
            digest.save(copy, digest.sources(copy), left_at_close)


def main():
    fresh, again = [], []
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        write_sessions(Path(home, "root", layout.ROOT_NAME), Path(home, "originals"))
        command = [sys.executable, "-c", DETAILS, Path(home, "root", layout.ROOT_NAME)]
        details = [float(subprocess.check_output(command)) for _ in range(5)]
        browser = chromium.launch(driver)
        for _ in range(SERVERS):
            with Server(home) as server:
                page = browser.new_page(viewport={"width": 1600, "height": 1000})
                Lab(server, page).visit()
                page.evaluate("new Promise(done => requestIdleCallback(done, {timeout: 3000}))")
                fresh.append(page.evaluate(OPEN, SESSIONS))
                again.append(page.evaluate(OPEN, SESSIONS))
                page.close()
    for name, seconds in (
        ("on a fresh server", fresh),
        ("a second time", again),
        ("sessions(details=True)", details),
    ):
        median = statistics.median(seconds)
        print(
            f"  {SESSIONS:,} sessions, {name}: {median:.2f} s, at most {max(seconds):.2f} s "
            f"(target {TARGET:g} s: {verdict(median <= TARGET)})"
        )


main()
