"""The extension in a real kernel, in terminal IPython, and under nbconvert and papermill."""

import json
import subprocess
import sys

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

import dash_ext
from tests.support.lab import notebook_of
from tests.support.processes import REPOSITORY, isolated_environment

WIDGET = "application/vnd.jupyter.widget-view+json"
TRAIN = """
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
dash_ext.watch(model, optimizer)
for _ in range(5):
    loss = model(torch.ones(3)).sum()
    loss.backward()
    optimizer.step()
    dash_ext.log({"loss": loss})
"""
OURS = """
import threading
from torch.optim.optimizer import _global_optimizer_post_hooks as step_hooks
shell = get_ipython()
print(
    sorted(t.name for t in threading.enumerate() if t.name.startswith("dash_ext")),
    sum("dash_ext" in f.__module__ for hooks in shell.events.callbacks.values() for f in hooks),
    len(step_hooks),
    torch.autograd.backward is backward,
    "dash" in shell.magics_manager.magics["line"],
)
"""


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=folder, env=isolated_environment(folder))

    def messages(self, code):
        found = []
        self.client.execute_interactive(
            code, allow_stdin=True, timeout=120, output_hook=found.append
        )
        assert [m["content"] for m in found if m["msg_type"] == "error"] == []
        return found

    def run(self, code):
        """What the cell prints and displays, as text."""
        contents = [message["content"] for message in self.messages(code)]
        return "".join(c.get("text") or c.get("data", {}).get("text/plain", "") for c in contents)


@pytest.fixture
def kernel(tmp_path):
    kernel = Kernel(tmp_path)
    yield kernel
    kernel.client.stop_channels()
    if kernel.manager.has_kernel:
        kernel.manager.shutdown_kernel(now=True)


def test_running_twice_reloading_and_unloading_double_nothing(kernel):
    line = kernel.run("%load_ext dash_ext")
    assert line.startswith("dash_ext is recording to dash_sessions/")
    assert line.count("\n") == 1
    # Loading has to be quick, so it leaves out all that only reads.
    assert kernel.run("import sys\n'dash_ext.aggregates' in sys.modules") == "False"
    kernel.run(
        "import inspect, torch, dash_ext\nbackward = inspect.unwrap(torch.autograd.backward)"
    )
    everything = "['dash_ext-sampler', 'dash_ext-widgets', 'dash_ext-writer'] 2 1 False True\n"
    for again in ("%load_ext dash_ext", "%load_ext dash_ext", "%reload_ext dash_ext"):
        kernel.run(f"{again}\n%dash\n{TRAIN}")
        assert kernel.run(OURS) == everything
    kernel.run("%unload_ext dash_ext")
    assert kernel.run(OURS) == "[] 0 0 True False\n"

    listed = dash_ext.sessions().to_pylist()
    assert [row["status"] for row in listed] == ["finished"] * 3
    for recording in (dash_ext.open(row["path"]) for row in listed):
        rows = recording.metrics().to_pylist()
        for name in ("loss", "auto/loss"):
            assert [row["step"] for row in rows if row["name"] == name] == [0, 1, 2, 3, 4]
        assert recording.parameters()["name"].to_pylist() == ["weight", "bias"]
    reports = dash_ext.open(listed[0]["path"]).reports()["software"].drop_null().to_pylist()
    assert [f["name"] for f in reports[0]["frameworks"]] == ["numpy"]
    assert reports[-1]["frameworks"][0]["settings"]


def test_cells_are_recorded_without_their_source_and_shutdown_is_no_crash(kernel, tmp_path):
    kernel.run("%load_ext dash_ext")
    kernel.run("import dash_ext\nprivate_word = 1\ndash_ext.log({'loss': 1})")
    kernel.client.execute_interactive("private_word(((", output_hook=lambda message: None)
    kernel.manager.shutdown_kernel()
    (row,) = dash_ext.sessions().to_pylist()
    assert row["status"] == "finished"
    recording = dash_ext.open(row["path"])
    events = recording.events().to_pylist()
    ends = [json.loads(row["details"]) for row in events if row["kind"] == "cell_end"]
    assert [(end["execution_count"], end["outcome"]) for end in ends] == list(
        enumerate(["finished", "finished", "failed"], 1)
    )
    assert "private_word" not in str(
        [recording.events().to_pylist(), recording.reports().to_pylist()]
    )


def test_the_last_cell_that_logged_decides_the_status_and_the_exception_shown(kernel):
    kernel.run("%load_ext dash_ext\nimport dash_ext")
    for code in ("dash_ext.log({'loss': 1})\nraise KeyboardInterrupt", "pritn(1)"):
        kernel.client.execute_interactive(code, stop_on_error=False, output_hook=lambda m: None)
    shown = kernel.run("%dash stop\n%dash")
    assert "interrupted" in shown
    assert "KeyboardInterrupt" in shown
    assert "NameError" not in shown
    failing = "dash_ext.log({'loss': 1})\n1 / 0"
    kernel.client.execute_interactive(failing, stop_on_error=False, output_hook=lambda m: None)
    assert "finished" in kernel.run("dash_ext.log({'loss': 2})\n%dash stop\n%dash")


def test_widgets_show_a_replaced_export_and_outlive_close_all(kernel):
    kernel.run("import dash_ext, ipywidgets")
    show = "display(dash_ext.widgets.Dashboard('run.arrow'))"
    for name in ("first", "second"):
        record = f"dash_ext.start({name!r}).export('run.arrow', overwrite=True)"
        assert kernel.run(f"{record}\n{show}").startswith(name)
    assert kernel.run(f"ipywidgets.Widget.close_all()\n{show}").startswith("second")


LONG_CELL = "import dash_ext\ndash_ext.capture.sessions.lifecycle._TRAINING_SECONDS = 0"


@pytest.mark.parametrize(("cell", "kept"), [("1 + 1", 0), ("%dash", 1), (LONG_CELL, 1)])
def test_only_a_session_that_was_never_used_is_removed(kernel, cell, kept):
    kernel.run("%load_ext dash_ext")
    kernel.run(cell)
    assert dash_ext.sessions().num_rows == 1
    kernel.manager.shutdown_kernel()
    assert dash_ext.sessions().num_rows == kept


def test_each_command_works_and_mistakes_get_a_usage_message(kernel, tmp_path):
    kernel.run(
        "%load_ext dash_ext\nimport dash_ext, numpy as np\nx = np.arange(24).reshape(2, 3, 4)"
    )
    for line, words in {
        "%dash new my run": "Recording the session my run.",
        "dash_ext.log({'loss': 0.25})\n%dash": "loss: 0.25 at step 0",
        "%dash tensor x[0, :, 1:3]": "int64[3, 2]",
        "%dash model {'w': x}": "dict: 24 parameters",
        "%dash devices": "memory.job",
        "%dash export": "Exported to my-run.arrow",
        "name = 'a b'\n%dash export '{name}.arrow'  # quoted": "Exported to a b.arrow",
        "%dash list": "my run",
        "%dash stop": "Closed the session my run.",
        "%dash stop ": "No session is being recorded",
        "%dash open my-run.arrow": "my run · finished",
        "%dash open 'my run'": "my run · finished",
        "%dash panel": "The panel needs JupyterLab",
        "%dash help": "%dash export [PATH]",
        "%dash exprot": "UsageError: %dash has no command 'exprot'. Did you mean `%dash export`?",
        "%dash export --colour": "unrecognized arguments: --colour\nusage: %dash export",
        "%dash export 'open": "UsageError: %dash export: No closing quotation",
        "%dash export my-run.arrow": "already exists",
        "%dash open": "UsageError: the following arguments are required: path",
        "%dash open nowhere": "UsageError: %dash open: there is no session or export",
        "%dash tensor": "usage: %dash tensor EXPR",
        "%dash tensor y": "UsageError: %dash tensor: NameError",
        "%dash model 3": "UsageError: %dash model: this int is not a model",
        "%dash devices gpu!": "accepted forms",
    }.items():
        assert words in kernel.run(line), line


def test_displayed_tensors_are_previewed_only_on_request_and_until_unloading(kernel):
    kernel.run("%load_ext dash_ext\nimport dash_ext, jax.numpy as jnp, numpy as np")
    show = "display(jnp.ones(2), np.ones(2))"
    assert kernel.run(show).count("mean 1") == 0
    assert kernel.run(f"dash_ext.configure(preview_outputs=True)\n{show}").count("mean 1") == 2
    assert kernel.run(f"%unload_ext dash_ext\n{show}").count("mean 1") == 0


def test_a_front_end_without_our_server_gets_a_widget_and_a_picture(kernel):
    kernel.run("%load_ext dash_ext\nimport dash_ext")
    (shown,) = [m for m in kernel.messages("%dash") if m["msg_type"] == "display_data"]
    assert {WIDGET, "text/html", "text/plain"} <= shown["content"]["data"].keys()
    updates = [m for m in kernel.messages("dash_ext.log({'loss': 4})") if "update" in m["msg_type"]]
    assert "loss: 4 at step 0" in updates[0]["content"]["data"]["text/plain"]
    assert [m for m in kernel.messages("1 + 1") if "update" in m["msg_type"]] == []


COLAB = """
import sys, types
sys.modules["google.colab"] = types.ModuleType("google.colab")
output = sys.modules["google.colab.output"] = types.ModuleType("google.colab.output")
output._widgets = types.SimpleNamespace(_installed_url=None)
output.enable_custom_widget_manager = lambda: setattr(output._widgets, "_installed_url", "it.js")
"""


def test_in_colab_every_output_with_a_widget_names_the_widget_manager(kernel):
    kernel.run(f"{COLAB}%load_ext dash_ext\nimport dash_ext")
    kernel.run("dash_ext.start('a').log({'loss': 1})\ndash_ext.start('b').log({'loss': 2})")
    expected = {WIDGET: {"colab": {"custom_widget_manager": {"url": "it.js"}}}}
    views = ("%dash", "%dash compare a b", "dash_ext.widgets.Dashboard()")
    # The last cell renews all three.
    for cell, count in (*((view, 1) for view in views), ("dash_ext.log({'loss': 3})", 3)):
        shown = [m["content"] for m in kernel.messages(cell) if "display_data" in m["msg_type"]]
        assert len(shown) >= count, cell
        assert all(WIDGET in one["data"] and one["metadata"] == expected for one in shown), cell


def test_many_widgets_send_no_more_messages_than_one(kernel):
    kernel.run("import dash_ext, time\nviews = [dash_ext.widgets.Dashboard() for _ in range(20)]")
    loop = "for _ in range(300):\n    dash_ext.log({'loss': 1})\n    time.sleep(0.005)"
    sent = [m["content"]["comm_id"] for m in kernel.messages(loop) if m["msg_type"] == "comm_msg"]
    assert len(set(sent)) == 1
    closed = "import threading\n[v.close() for v in views]\nprint(threading.enumerate())"
    assert "dash_ext-widgets" not in kernel.run(closed)


def run_module(folder, *arguments, input=None):
    result = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=isolated_environment(folder),
        input=input,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_terminal_ipython_gets_text(tmp_path):
    typed = (
        "%load_ext dash_ext\nimport dash_ext\ndash_ext.log({'loss': 0.5})\n%dash\n%dash panel\n"
        "dash_ext.widgets.DeviceMemory()\n%dash tensor [1, 2]\nexit\n"
    )
    output = run_module(tmp_path, "IPython", "--simple-prompt", "--no-banner", input=typed)
    assert output.count("loss: 0.5 at step 0") == 2
    assert output.count("cpu memory: ") == 3
    assert "int64[2]" in output
    assert "Traceback" not in output
    assert dash_ext.sessions()["status"].to_pylist() == ["finished"]


def outputs_of(path):
    return [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]


def test_papermill_runs_the_quickstart_and_keeps_a_static_picture(tmp_path):
    run_module(tmp_path, "papermill", REPOSITORY / "notebooks/quickstart.ipynb", "out.ipynb")
    outputs = outputs_of("out.ipynb")
    assert [o for o in outputs if o.get("name") == "stderr"] == []
    (dashboard,) = [
        o["data"] for o in outputs if "dx-still" in o.get("data", {}).get("text/html", "")
    ]
    assert set(dashboard) == {"text/html", "text/plain"}
    assert "step 3,599" in dashboard["text/plain"]
    assert "9,962 parameters" in dashboard["text/html"]
    metrics = dash_ext.open("digits.arrow").metrics().to_pylist()
    assert [row["value"] for row in metrics if row["name"] == "auto/val_accuracy"][-1] > 0.95


def test_nbconvert_runs_the_numpy_notebook_without_any_framework(tmp_path):
    notebook = nbformat.read(REPOSITORY / "notebooks/numpy.ipynb", 4)
    check = "import sys\nassert not {'torch', 'sklearn', 'pandas'} & sys.modules.keys()\n%dash"
    notebook.cells += notebook_of(check, "dash_ext.widgets.ParameterCounts()").cells
    nbformat.write(notebook, "in.ipynb")
    run_module(
        tmp_path, "nbconvert", "--execute", "--to=notebook", "--output=out.ipynb", "in.ipynb"
    )
    assert [set(output["data"]) for output in outputs_of("out.ipynb")[-2:]] == [
        {"text/html", "text/plain"}
    ] * 2
    run_module(tmp_path, "nbconvert", "--to=html", "out.ipynb")
    page = (tmp_path / "out.html").read_text()
    assert 'alt="accuracy: 0.9' in page
    assert "771 parameters" in page


def test_the_tour_makes_its_diagnoses(tmp_path):
    run_module(tmp_path, "papermill", REPOSITORY / "notebooks/diagnoses.ipynb", "out.ipynb")
    shown = {
        cell.id: "".join(o.get("text") or o["data"]["text/plain"] for o in cell.get("outputs", []))
        for cell in nbformat.read("out.ipynb", 4).cells
    }
    assert "dash_ext: Softmax is applied twice" in shown["wiring"]
    assert "(cell [3], line 5)" in shown["wiring"]
    assert 'silence=["gradients-never-cleared"]' in shown["loop"]
    assert "dash_ext: The inputs are not scaled" in shown["inputs"]
    assert [shown[cell].count("dash_ext:") for cell in ("loop", "inputs", "leak")] == [1, 1, 0]
    assert "`losses` holds 200 autograd graphs" in shown["leak"]
    assert "losses" in shown["memory"]
    assert "Layer `2` (Logarithm) produced NaN in the forward pass" in shown["nan"]
    assert "memory-growth" not in shown["nan"]
    assert shown["killed"].startswith("killed at step")


def test_the_notebook_of_pictures_logs_wrong_answers_and_finds_a_best_run(tmp_path):
    run_module(tmp_path, "papermill", REPOSITORY / "notebooks/pictures.ipynb", "out.ipynb")
    runs = dash_ext.sessions(tmp_path / "dash_sessions").to_pylist()
    assert [run["tags"] for run in runs] == [[]] + [["sweep"]] * 9
    media = dash_ext.open(runs[0]["path"]).media().to_pandas().groupby("name")["step"].unique()
    assert sorted(media.index) == ["auto/val_confusion", "mistakes", "wrong"]
    assert media.map(list).tolist() == [list(range(21, 264, 22))] * 3
    last = nbformat.read("out.ipynb", 4).cells[-1].outputs[0]["data"]["text/plain"]
    assert "Comparison of 3 sessions" in last
