"""What automatic capture costs a training loop, and a pass of statistics beside TensorBoard's."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time

import psutil
import torch
from torch import nn

import dash_ext
from benchmarks.timing import interleaved, verdict
from dash_ext.frameworks.pytorch.training import measures
from dash_ext.frameworks.training import LayerSample
from dash_ext.inspection import layers
from dash_ext.records import columns, tables


def tiny():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)), torch.randn(32, 64)


def large():
    blocks = [part for _ in range(6) for part in (nn.Linear(2048, 2048), nn.ReLU())]
    return nn.Sequential(*blocks, nn.Linear(2048, 10)), torch.randn(128, 2048)


def train(make, root, turns):
    """Takes the steps that it is sent, and answers with the seconds and CPU seconds so far."""
    torch.set_num_threads(1)
    torch.manual_seed(0)

    def steps(model, x, optimizer, count):
        y = torch.arange(len(x)) % 10
        for _ in range(count):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

    model, x = make()
    steps(model, x, torch.optim.Adam(model.parameters()), 2)
    session = root and dash_ext.start(root=root)
    if session:
        session.flush()
    (model, x), optimizer, seconds, taken = make(), None, 0.0, 0
    turns.send(None)
    cpu = time.process_time()
    while count := turns.recv():
        began = time.perf_counter()
        # Timed too, since this is where the model is found.
        optimizer = optimizer or torch.optim.Adam(model.parameters(), lr=1e-5)
        steps(model, x, optimizer, count)
        seconds, taken = seconds + time.perf_counter() - began, taken + count
        turns.send((seconds, time.process_time() - cpu))
    if session:
        session.close()
        assert dash_ext.open(session.path).metrics()["name"].to_pylist().count("auto/loss") == taken


def pair(make, root, turns, steps_a_turn, ours_first=False):
    """Two processes, without and with us, train side by side and swap cores at every turn, so that
    a busy spell hits them alike. Our threads share the one core of the loop that they record.

    Whichever comes second is about 1% slower even if neither records, so pairs alternate that too.
    """
    context, pipes, processes = multiprocessing.get_context("spawn"), [], []
    for folder in (root, None) if ours_first else (None, root):
        ours, theirs = context.Pipe()
        pipes.append(ours)
        processes.append(context.Process(target=train, args=(make, folder, theirs)))
        processes[-1].start()
    totals, cores = [pipe.recv() for pipe in pipes], sorted(os.sched_getaffinity(0))[:2]
    for _ in range(turns):
        cores.reverse()
        for process, core in zip(processes, cores, strict=True):
            for thread in psutil.Process(process.pid).threads():
                os.sched_setaffinity(thread.id, {core})
        for pipe in pipes:
            pipe.send(steps_a_turn)
        totals = [pipe.recv() for pipe in pipes]
    for pipe, process in zip(pipes, processes, strict=True):
        pipe.send(0)
        process.join()
        assert process.exitcode == 0
    return totals[::-1] if ours_first else totals


def one_pass(root):
    from torch.utils.tensorboard import SummaryWriter

    model, x = large()
    model(x).square().mean().backward()
    tensors = [(n, "weight", p) for n, p in model.named_parameters()]
    tensors += [(n, "gradient", p.grad) for n, p in model.named_parameters()]

    def ours():
        taken = [measures.take(LayerSample(0, name, role), t) for name, role, t in tensors]
        rows = layers.rows(measures.Transfer(taken).collect(), ["model"])
        columns.build_batch(rows, tables.STORED["layers"])

    with SummaryWriter(root) as writer:
        seconds = interleaved(
            5,
            # BLAS threads spin for a while after TensorBoard has used them.
            pause=0.5,
            ours=ours,
            theirs=lambda: [writer.add_histogram(f"{r}/{n}", t, 0) for n, r, t in tensors],
        )
    ratio = seconds["theirs"] / seconds["ours"]
    print(
        f"  a pass over 25M weights and their gradients: {seconds['ours'] * 1e3:.0f} ms, "
        f"add_histogram {seconds['theirs'] * 1e3:,.0f} ms: {ratio:.1f} times; "
        f"target 10: {verdict(ratio >= 10)}"
    )


def spread(figures, form):
    middle = statistics.median(figures)
    return middle, f"{middle:{form}} ({min(figures):{form}} to {max(figures):{form}})"


def tiny_model(root, turns=200, steps_a_turn=50):
    runs = [pair(tiny, root, turns, steps_a_turn, n % 2) for n in range(8)]
    per_step = 1e6 / (turns * steps_a_turn)
    added, text = spread([(on[0] - off[0]) * per_step for off, on in runs], "+.0f")
    _, cpu = spread([(on[1] - off[1]) * per_step for off, on in runs], "+.0f")
    print(
        f"  tiny MLP, {statistics.median(off[0] for off, _ in runs) * per_step:.0f} µs a step: "
        f"{text} µs, and {cpu} µs of CPU in all threads; target 60: {verdict(added <= 60)}"
    )


def large_model(root, turns=100):
    # By default glibc gives large blocks back to the system or not, by chance, and that makes two
    # processes differ by a fifth.
    os.environ.update(MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 34))
    runs = [pair(large, root, turns, 1, n % 2) for n in range(8)]
    slower, text = spread([100 * (on[0] / off[0] - 1) for off, on in runs], "+.1f")
    step = statistics.median(off[0] for off, _ in runs) / turns
    print(
        f"  25M parameters, {step * 1e3:.0f} ms a step: {text} %; target 2: {verdict(slower <= 2)}"
    )


if __name__ == "__main__":
    parts = {"pass": one_pass, "tiny": tiny_model, "large": large_model}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](folder)
