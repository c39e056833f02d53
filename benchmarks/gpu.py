"""What recording costs on a real GPU."""

import statistics
import sys
import tempfile
import time

import torch
from torch import nn

import dash_ext
from benchmarks.capture import large, spread, tiny
from benchmarks.timing import verdict


def transformer():
    block = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    layers = nn.TransformerEncoder(block, 8), nn.AdaptiveAvgPool2d((1, None)), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(512, 10)), torch.randn(32, 256, 512)


def train(make, steps):
    """Seconds a step, from making the optimizer until the GPU has finished."""
    torch.manual_seed(0)
    model, x = (part.cuda() for part in make())
    y = torch.arange(len(x), device="cuda") % 10
    torch.cuda.synchronize()
    began = time.perf_counter()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / steps


def recorded(make, steps, root):
    with dash_ext.start(root=root) as session:
        session.flush()
        seconds = train(make, steps)
    recording = dash_ext.open(session.path)
    assert recording.metrics()["name"].to_pylist().count("auto/loss") == steps
    return seconds


def compare(make, root, seconds=3.0, pairs=4):
    train(make, 10)
    steps = round(seconds / train(make, 50))
    runs = []
    for turn in range(pairs):
        ways = [lambda: train(make, steps), lambda: recorded(make, steps, root)]
        order = -1 if turn % 2 else 1
        runs.append([way() for way in ways[::order]][::order])
    _, added = spread([(on - off) * 1e6 for off, on in runs], "+.0f")
    _, slower = spread([100 * (on / off - 1) for off, on in runs], "+.1f")
    step = statistics.median(off for off, _ in runs) * 1e6
    print(f"  {make.__name__}, {steps:,} steps of {step:,.0f} µs: {added} µs, {slower} %")


def first_pass(root):
    """CUDA loads each kernel when it is first used."""
    train(tiny, 2)
    first, again = (recorded(tiny, 1, root) for _ in range(2))
    print(f"  a process's first recorded step: {first * 1e3:.0f} ms, a later one {again * 1e3:.0f}")


def sampler(root, seconds=10):
    with dash_ext.start(root=root):
        time.sleep(2)
        cpu = time.process_time()
        time.sleep(seconds)
        share = (time.process_time() - cpu) / seconds
    print(f"  the sampler: {share:.2%} of a core; target under 1%: {verdict(share < 0.01)}")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        print("  torch finds no GPU")
        sys.exit()
    print(f"  {torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        first_pass(folder)
        sampler(folder)
        for model in (tiny, large, transformer):
            compare(model, folder)
