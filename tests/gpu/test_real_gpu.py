"""Checks that need an NVIDIA GPU and a CUDA build of torch: `make test-gpu`."""

import math
import subprocess

import numpy as np
import pytest
import torch

import dash_ext
from tests.support.processes import run_script
from tests.support.training import data, health, mlp, values

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _needs_a_gpu():
    assert torch.cuda.is_available(), "these checks need a GPU, and torch finds none"


def latest(session):
    session.flush()
    rows = dash_ext.open(session.path).resources().to_pylist()
    return {row["name"]: row["value"] for row in rows if row["device"] == "gpu0"}


def test_readings_agree_with_nvidia_smi_and_the_allocator():
    session = dash_ext.start()
    held = torch.ones(512 * MIB, dtype=torch.uint8, device="cuda:0")
    torch.cuda.synchronize()
    readings = latest(session)
    card = (
        dash_ext.open(session.path).reports()["hardware"].drop_null()[-1]["accelerators"][0].as_py()
    )
    assert card["uuid"].endswith(str(torch.cuda.get_device_properties(0).uuid))
    query = ["--query-gpu=memory.used,memory.total", "--format=csv,noheader,nounits"]
    told = subprocess.check_output(["nvidia-smi", f"--id={card['uuid']}", *query], text=True)
    used, total = (int(number) * MIB for number in told.split(","))
    # nvidia-smi rounds to whole MiB, and other processes may move a little between two looks.
    assert readings["memory.total"] == pytest.approx(total, abs=MIB)
    assert readings["memory.used"] == pytest.approx(used, abs=32 * MIB)
    assert readings["allocator.allocated"] == torch.cuda.memory_allocated(0) >= held.numel()
    assert readings["allocator.reserved"] == torch.cuda.memory_reserved(0)
    assert readings["allocator.peak"] == torch.cuda.max_memory_allocated(0)


def test_recording_starts_no_driver_and_creates_no_context(tmp_path):
    run_script(
        tmp_path,
        """
        import ctypes
        import torch
        import dash_ext

        with dash_ext.start() as session:
            session.watch(torch.nn.Linear(2, 2))
            session.log({"loss": torch.ones(())})
        assert "gpu0" in dash_ext.open(session.path).resources()["device"].to_pylist()
        assert dash_ext.Device.parse(None) == dash_ext.Device("gpu", 0)
        assert not torch.cuda.is_initialized()
        # Until someone calls cuInit, which any context needs, the driver answers 3.
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 3
        """,
    )


def test_log_does_not_wait_for_the_gpu():
    session = dash_ext.start()
    values = torch.arange(2000, device="cuda:0", dtype=torch.float32)
    # The first call loads a kernel, which CUDA may do with the device at rest.
    session.log({"first": values[0]})
    session.flush()
    torch.cuda._sleep(5 * 10**9)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for value in values[:200]:
            session.log({"loss": value})
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.cuda.current_stream().query(), "the GPU had finished before log returned"
    session.flush()
    assert dash_ext.open(session.path).metrics()["value"].to_pylist()[1:] == list(range(200))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2, torch.int64])
def test_a_preview_on_the_device_is_bounded_and_agrees_with_the_host(dtype):
    x = (torch.randn(50, 1000, 1000, device="cuda:0") * 100).to(dtype)
    if dtype == torch.float32:
        x[7, 8, 9] = math.nan
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    ours = dash_ext.preview(x)
    assert torch.cuda.max_memory_allocated() - before < 64 * MIB
    host = dash_ext.preview(x.cpu())
    for name in ("min", "max", "nan", "zeros", "first_nonfinite"):
        assert getattr(ours, name) == getattr(host, name)
    np.testing.assert_allclose([ours.mean, ours.std], [host.mean, host.std], atol=1e-6 * host.std)


@pytest.mark.parametrize("scaled", [False, True])
def test_automatic_capture_never_waits_and_agrees_with_the_loop(scaled):
    dash_ext.configure(layer_budget=1)
    dash_ext.start()
    model, (x, y), losses = mlp().cuda(), (part.cuda() for part in data()), []
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler("cuda", enabled=scaled)
    for step in range(40):
        # Setting up the optimizer's state and the scaler may wait.
        torch.cuda.set_sync_debug_mode("error" if 2 <= step < 39 else "default")
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.detach())
    assert values("auto/loss") == torch.stack(losses).tolist()
    assert health("activation", 0)["2"]["shape"] == [64, 3]
    assert all(0 < row["norm"] < 100 for row in health("gradient").values())
