"""Memory and time as a session grows, what a kill loses, and the time to load the extension."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import psutil
from jupyter_client.manager import start_new_kernel

import dash_ext
from benchmarks.timing import verdict

MIB = 1 << 20
# A hundred values a call, or getting to 100M would take minutes.
ROW = {f"metric_{n}": 0.0 for n in range(100)}


def peak_during(work):
    """Seconds, and the highest resident size in MiB."""
    process, done, sizes = psutil.Process(), threading.Event(), []

    def look():
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=look)
    watcher.start()
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    done.set()
    watcher.join()
    return seconds, max(sizes, default=process.memory_info().rss) / MIB


def record(folder, points):
    with dash_ext.start(str(points), root=folder) as session:
        for step in range(points // len(ROW)):
            session.log(dict.fromkeys(ROW, step / 7), step)
    return session


def record_and_export(folder, points):
    sessions = []
    writing = peak_during(lambda: sessions.append(record(folder, points)))
    return writing, peak_during(lambda: sessions[0].export(Path(folder, f"{points}.arrow")))


def growth(folder):
    found = {}
    for millions in (1, 10, 100):
        writing, _ = found[millions] = record_and_export(folder, millions * 10**6)
        print(
            f"  {millions}M points: recorded in {writing[0]:.1f} s, peak {writing[1]:.0f} MiB; "
            "exported in {:.1f} s, peak {:.0f} MiB".format(*found[millions][1])
        )
    for n, what in enumerate(("recording", "export")):
        slower = found[10][n][0] / found[1][n][0]
        larger = found[100][n][1] / found[10][n][1]
        print(
            f"  {what}: {slower:.1f} times the time from 1M to 10M: {verdict(slower <= 12)}; "
            f"{larger:.2f} times the memory from 10M to 100M: {verdict(larger <= 1.1)}"
        )


def seconds_to_load(folder):
    code = "import time\nt = time.time()\n%load_ext dash_ext\nprint(time.time() - t)"
    (manager, client), said = start_new_kernel(cwd=folder, stderr=subprocess.DEVNULL), []
    client.execute_interactive(code, output_hook=said.append)
    client.stop_channels()
    manager.shutdown_kernel()
    return float("".join(message["content"].get("text", "") for message in said).split()[-1])


def loading(folder):
    middle = statistics.median(seconds_to_load(folder) for _ in range(7))
    print(f"  %load_ext in a fresh kernel: {middle:.2f} s; target 0.3: {verdict(middle < 0.3)}")


def seconds_lost(folder, delay, work):
    """From the last row that a busy process left, to the moment when it was killed."""
    code = (
        "import sys, time, dash_ext\n"
        "session = dash_ext.start(root=sys.argv[1])\n"
        "print(session.path, flush=True)\n"
        "while True: session.log({'now': time.time()}); sum(range(int(sys.argv[2])))"
    )
    command = [sys.executable, "-c", code, folder, str(work)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        path = process.stdout.readline().strip()
        time.sleep(delay)
        process.kill()
        killed = time.time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return killed - dash_ext.open(path).metrics()["value"][-1].as_py()


def killing(folder):
    lost = sorted(seconds_lost(folder, 1 + 0.13 * n, 10_000 * (n % 2)) for n in range(12))
    print(
        f"  lost to SIGKILL, in 12 kills: median {statistics.median(lost):.2f} s, most "
        f"{lost[-1]:.2f} s; target 0.25: {verdict(lost[-1] <= 0.25)}"
    )


parts = {"loading": loading, "killing": killing, "growth": growth}
for part in sys.argv[1:] or parts:
    with tempfile.TemporaryDirectory() as folder:
        parts[part](folder)
