"""What a session costs while the user's own code only sleeps: the sampler, and its writing."""

import os
import tempfile
import time

import numpy as np
import torch  # noqa: F401  (so that its adapter is asked too)

import dash_ext
from benchmarks.timing import verdict
from tests.support import fake_nvml

SECONDS = 30
TARGET = 0.01


def share_of_a_core():
    start, cpu = time.perf_counter(), time.process_time()
    time.sleep(SECONDS)
    return (time.process_time() - cpu) / (time.perf_counter() - start)


def measure(label):
    with tempfile.TemporaryDirectory() as root, dash_ext.start(root=root):
        # Past the first reports, which are made once.
        time.sleep(3)
        share = share_of_a_core()
    print(f"  {label:<44}{share:.2%} of a core (under {TARGET:.0%}: {verdict(share < TARGET)})")


def main():
    measure("one process")

    held = np.ones(1 << 27)
    waiting, release = os.pipe()
    for _ in range(10):
        if os.fork() == 0:
            os.close(release)
            os.read(waiting, 1)
            os._exit(0)
    measure(f"{held.nbytes >> 30} GiB shared with 10 children")
    os.close(release)
    for _ in range(10):
        os.wait()

    fake_nvml.install([fake_nvml.FakeCard(f"GPU-{number}") for number in range(8)])
    measure("8 GPUs of the fake NVML library")


main()
