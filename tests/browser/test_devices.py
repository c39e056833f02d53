from playwright.sync_api import expect

from tests.support import fake_nvml
from tests.support.lab import chart, grows, notebook_of, tab

TWO_OF_THREE_CARDS = f"""
import os, runpy, time, types, torch
globals().update(runpy.run_path({fake_nvml.__file__!r}))
cards = [
    FakeCard("GPU-a", used=60 * GIB, errors={{"Power": pynvml.NVML_ERROR_NOT_SUPPORTED}}),
    FakeCard("GPU-b"),
    FakeCard("GPU-c", used=30 * GIB),
]
install(cards)
os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
%load_ext dash_ext
"""
TRAINING = """
%dash
torch.cuda.device_count = lambda: 2
torch.cuda.get_device_properties = lambda i: types.SimpleNamespace(
    name="", uuid="ca"[i], total_memory=80 * GIB
)
torch.cuda.memory_stats_as_nested_dict = lambda i: {
    "allocated_bytes": {"all": {"current": 20 * GIB, "peak": 22 * GIB}},
    "reserved_bytes": {"all": {"current": 24 * GIB}},
}
torch.cuda.is_initialized = lambda: True
while not os.path.exists("drop"):
    time.sleep(0.05)
cards[0].errors[""] = pynvml.NVML_ERROR_GPU_IS_LOST
time.sleep(1000)
"""


def test_two_gpus_show_their_memory_split_until_one_drops_out(lab):
    lab.open(notebook_of(TWO_OF_THREE_CARDS, TRAINING))
    lab.run_all()
    output = lab.output(1)
    grows(output, "gpu0 memory")
    expect(output.get_by_role("group", name="gpu1 memory")).to_contain_text("60.0 GiBof 80.0 GiB")
    expect(lab.page.locator(".dx-status-item")).to_contain_text("gpu0 30.0 GiB · gpu1 60.0 GiB")
    expect(chart(output, "gpu2 memory")).to_have_count(0)

    tab(output, "Hardware")
    first, second = (output.get_by_role("region", name=name) for name in ("gpu0", "gpu1"))
    expect(first).to_contain_text("GPU-c")
    expect(first).to_contain_text("Power252 W")
    expect(second).to_contain_text("Powerunknown: this device does not report it")
    output.screenshot(path=lab.screenshot("gpu-hardware"))

    tab(output, "Memory")
    job = ["This job’s tensors 20.0 GiB", "Its cache 4.0 GiB"]  # noqa: RUF001
    shares = ".dx-split .dx-legend > span"
    expect(first.locator(shares)).to_have_text([*job, "Other use 6.5 GiB", "Free 49.5 GiB"])
    expect(second.locator(shares)).to_have_text([*job, "Other use 36.5 GiB", "Free 19.5 GiB"])
    (lab.folder / "drop").touch()
    expect(second).to_contain_text("unknown: the device has dropped off the bus")
    expect(second.locator(shares)).to_have_text(job)
    grows(output, "gpu0 memory")
    output.screenshot(path=lab.screenshot("gpu-memory"))
