"""What automatic capture costs a training loop, and a pass of statistics beside TensorBoard's."""

import statistics
import sys
import tempfile
import time

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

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


def run(make, steps):
    """Seconds from making the optimizer, so that finding and reporting the model count too."""
    torch.manual_seed(0)
    model, x = make()
    y, began = torch.arange(len(x)) % 10, time.perf_counter()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return time.perf_counter() - began


def recorded(make, steps, root):
    with dash_ext.start(root=root) as session:
        seconds = run(make, steps)
    names = dash_ext.open(session.path).metrics()["name"].to_pylist()
    assert names.count("auto/loss") == steps
    return seconds


def pairs(make, steps, count, root):
    """Seconds without and with us. The order alternates, so that a drift favours neither."""
    run(make, steps // 20)
    ways = [lambda: run(make, steps), lambda: recorded(make, steps, root)]
    return [
        [way() for way in ways] if n % 2 else [way() for way in ways[::-1]][::-1]
        for n in range(count)
    ]


def one_pass(root):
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
            ours=ours,
            theirs=lambda: [writer.add_histogram(f"{r}/{n}", t, 0) for n, r, t in tensors],
        )
    ratio = seconds["theirs"] / seconds["ours"]
    print(
        f"  a pass over 25M weights and their gradients: {seconds['ours'] * 1e3:.0f} ms, "
        f"add_histogram {seconds['theirs'] * 1e3:,.0f} ms: {ratio:.1f} times; "
        f"target 10: {verdict(ratio >= 10)}"
    )


def tiny_model(root):
    steps = 5000
    times = pairs(tiny, steps, 9, root)
    added = sorted((on - off) / steps * 1e6 for off, on in times)
    middle, step = statistics.median(added), statistics.median(off for off, _ in times) / steps
    print(
        f"  tiny MLP, {step * 1e6:.0f} µs a step: {middle:+.0f} µs ({added[0]:+.0f} to "
        f"{added[-1]:+.0f}); target 60: {verdict(middle <= 60)}"
    )


def large_model(root):
    steps = 100
    times = pairs(large, steps, 7, root)
    slower = sorted(100 * (on / off - 1) for off, on in times)
    middle, step = statistics.median(slower), statistics.median(off for off, _ in times) / steps
    print(
        f"  25M parameters, {step * 1e3:.0f} ms a step: {middle:+.1f}% ({slower[0]:+.1f} to "
        f"{slower[-1]:+.1f}); target 2%: {verdict(middle <= 2)}"
    )


PARTS = {"pass": one_pass, "tiny": tiny_model, "large": large_model}
for part in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as folder:
        PARTS[part](folder)
