"""Logging ten floats a call, beside trackio and TensorBoard, and reading them back.

Each measurement has a fresh process, and the three take turns.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import verdict

NAMES = [f"metric_{n}" for n in range(10)]
# A shared machine has a fast and a slow state, and the median of a few rounds falls on either.
ROUNDS, CALLS, READ_CALLS = 15, 20_000, 100_000
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
}


def start_ours(folder):
    import dash_ext

    session = dash_ext.start(root=folder)
    return session.log, session.close


def start_trackio(folder):
    import trackio

    trackio.init(project="bench", name="run", embed=False, auto_log_gpu=False)
    return lambda values, step: trackio.log(values, step=step), trackio.finish


def start_tensorboard(folder):
    # Its own writer, which unlike torch's imports no framework.
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter(folder)

    def log(values, step):
        for name, value in values.items():
            summary = Summary(value=[Summary.Value(tag=name, simple_value=value)])
            writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))

    return log, writer.close


def reader_of_ours(folder):
    from dash_ext import open as open_recording

    return lambda: open_recording(next(Path(folder).glob("2*"))).metrics().to_pandas().shape[0]


def reader_of_trackio(folder):
    import pandas as pd
    from trackio.sqlite_storage import SQLiteStorage

    return lambda: pd.DataFrame(SQLiteStorage.get_logs("bench", "run"))[NAMES].size


def reader_of_tensorboard(folder):
    import pandas as pd
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    def read():
        events = EventAccumulator(folder, size_guidance={"scalars": 0}).Reload()
        rows = [(n, e.step, e.wall_time, e.value) for n in NAMES for e in events.Scalars(n)]
        return len(pd.DataFrame(rows))

    return read


RECORDERS = {
    "dash_ext": (start_ours, reader_of_ours),
    "trackio": (start_trackio, reader_of_trackio),
    "TensorBoard": (start_tensorboard, reader_of_tensorboard),
}


def write(name, folder, calls, tensors=False):
    began = time.perf_counter()
    log, close = RECORDERS[name][0](folder)
    start = time.perf_counter() - began
    import numpy as np

    noise = np.random.default_rng(0).normal(0, 0.05, (calls, 10))
    values = (np.exp(-np.arange(calls) / calls)[:, None] + noise).astype(np.float32)
    if tensors:
        import torch

    rows = [
        dict(zip(NAMES, row, strict=True))
        for row in (torch.tensor(values) if tensors else values.tolist())
    ]
    if tensors == "as floats":

        def log(row, step, log=log):
            log({name: value.item() for name, value in row.items()}, step)

    elif tensors == "unrecorded":

        def log(row, step):
            return {name: value.item() for name, value in row.items()}

    # What a recorder imports and reports as it starts is not a cost of logging.
    log(rows.pop(0), 0)
    time.sleep(1)
    caller, everyone = time.thread_time(), time.process_time()
    for step, row in enumerate(rows, 1):
        log(row, step)
    caller = time.thread_time() - caller
    close()
    everyone = time.process_time() - everyone
    size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    figures = {"caller": caller * 1e6 / calls, "all": everyone * 1e6 / calls}
    return figures | {"start": start, "bytes": size / calls / 10}


def read(name, folder):
    import pandas  # noqa: F401

    reader, seconds = RECORDERS[name][1](folder), []
    # TensorBoard's takes half a minute, which no noise could matter to.
    while len(seconds) < 3 and sum(seconds) < 10:
        began = time.perf_counter()
        assert reader() == READ_CALLS * 10
        seconds.append(time.perf_counter() - began)
    return {"read": statistics.median(seconds)}


def apart(job, name, folder, *arguments):
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.recorders", json.dumps([job, name, folder, *arguments])],
        env=os.environ | OFFLINE | {"TRACKIO_DIR": folder},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def main():
    runs, found = {name: [] for name in RECORDERS}, {}
    for _ in range(ROUNDS):
        for name, figures in runs.items():
            with tempfile.TemporaryDirectory() as folder:
                figures.append(apart("write", name, folder, CALLS // (10 if name[0] == "T" else 1)))
    for name, figures in runs.items():
        found[name] = {key: statistics.mean(run[key] for run in figures) for key in figures[0]}
        with tempfile.TemporaryDirectory() as folder:
            found[name]["bytes"] = apart("write", name, folder, READ_CALLS)["bytes"]
            found[name] |= apart("read", name, folder)
        print(
            "  {name}: caller {caller:.1f} µs, all {all:.1f} µs a call; {bytes:.1f} bytes a point; "
            "1M points read in {read:.3f} s; import and start {start:.3f} s".format(
                name=name, **found[name]
            )
        )
    ours = found.pop("dash_ext")
    for key, what, target in (
        ("caller", "caller's CPU", 10),
        ("all", "all CPU", 8),
        ("read", "reading", 10),
    ):
        ratio = min(peer[key] for peer in found.values()) / ours[key]
        print(
            f"  {what}: {ratio:.1f} times less than the best peer; "
            f"target {target}: {verdict(ratio >= target)}"
        )
    print(f"  bytes a point: target 5: {verdict(ours['bytes'] <= 5)}")
    ratio = ours["start"] / found["TensorBoard"]["start"]
    print(f"  import and start: {ratio:.2f} of TensorBoard's; target 1: {verdict(ratio <= 1)}")
    logging_tensors()


def logging_tensors():
    ways = {"as they are": [], "as floats": [], "unrecorded": []}
    for _ in range(ROUNDS):
        for way, figures in ways.items():
            with tempfile.TemporaryDirectory() as folder:
                figures.append(apart("write", "dash_ext", folder, CALLS, way)["caller"])
    ours, floats, items = map(statistics.mean, ways.values())
    print(f"  ten CPU tensors cost the caller {ours:.1f} µs")
    for what, other in (("their .item() calls alone", items), ("those and a log", floats)):
        ratio = ours / other
        print(f"    {what}: {other:.1f} µs; {ratio:.2f} times, target 1.5: {verdict(ratio <= 1.5)}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        job, *arguments = json.loads(sys.argv[1])
        print("\n" + json.dumps({"write": write, "read": read}[job](*arguments)))
    else:
        main()
