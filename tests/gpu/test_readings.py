"""What is read of a real card, and of tensors on it."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import dash_ext
from tests.support.processes import run_script

MIB = 1 << 20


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


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "int64", "bool"])
def test_log_takes_the_value_of_the_moment_from_any_stream(dtype):
    session = dash_ext.start()
    with torch.cuda.stream(torch.cuda.Stream()):
        value = (torch.ones((), dtype=torch.float64, device="cuda") * 7 / 3).to(
            getattr(torch, dtype)
        )
        expected = float(value)
        torch.cuda._sleep(10**8)
        session.log({"x": value})
        value.zero_()
    session.flush()
    assert dash_ext.open(session.path).metrics()["value"].to_pylist() == [expected]


def test_the_doctor_finds_the_card():
    told = subprocess.run(
        [sys.executable, "-m", "dash_ext", "doctor"], capture_output=True, text=True
    )
    assert torch.cuda.get_device_name() in told.stdout


def test_running_out_of_memory_names_the_card_and_what_held_it(tmp_path):
    code = """
    import torch
    import dash_ext

    with dash_ext.start():
        model = torch.nn.Linear(1024, 1024).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        kept = [torch.ones(1 << 26, device="cuda") for _ in range(4)]
        model(torch.ones(1024, device="cuda")).sum().backward()
        optimizer.step()
        torch.empty(1 << 40, device="cuda")
    """
    assert "OutOfMemoryError" in run_script(tmp_path, code, check=False).stderr
    (finding,) = dash_ext.open(dash_ext.sessions()["path"][0].as_py()).findings()
    assert (finding.rule, finding.subject) == ("out-of-memory", "gpu0")
    assert "4.0 TiB" in finding.verdict + finding.evidence
    assert "kept" in finding.evidence
