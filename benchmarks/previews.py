"""A preview of 100M float32, beside lovely-tensors."""

import math
import re
from pathlib import Path

import torch
from lovely_tensors import lovely

import dash_ext
from benchmarks.timing import interleaved, verdict

PLANTED = (7_654, 3_210)


def extra_megabytes(work):
    """How far the resident size rises during `work`. Linux keeps that mark, and can reset it."""

    def read(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    work()
    return (read("VmHWM") - before) / 1e6


def compare(x):
    contenders = {"ours": lambda: str(dash_ext.preview(x)), "theirs": lambda: str(lovely(x))}
    # First, so that memory which an earlier run has freed cannot be used again unseen.
    ours, theirs = map(extra_megabytes, contenders.values())
    seconds = interleaved(5, **contenders)
    ratio = seconds["theirs"] / seconds["ours"]
    print(f"    dash_ext        {seconds['ours']:6.3f} s  {ours:6.0f} MB extra")
    print(f"    lovely-tensors  {seconds['theirs']:6.3f} s  {theirs:6.0f} MB extra")
    print(
        f"    {ratio:.1f} times faster (25: {verdict(ratio >= 25)}; 32 MB: {verdict(ours <= 32)})"
    )


def main():
    x = torch.randn(10_000, 10_000, generator=torch.Generator().manual_seed(0))
    print("  all finite")
    compare(x)
    x[PLANTED] = math.nan
    print("  with one NaN, on which lovely-tensors takes another path")
    compare(x)
    found = dash_ext.preview(x)
    print(f"    finds it: {verdict((found.nan, found.first_nonfinite) == (1, PLANTED))}")


main()
