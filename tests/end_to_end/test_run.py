"""`dash-ext run`, held against `python` itself."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dash_ext
from dash_ext import cli
from tests.support.processes import isolated_environment, script

RUN = [str(Path(sys.executable).with_name("dash-ext")), "run"]

INTROSPECT = """
import multiprocessing, pickle, sys

class Point:
    pass

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(type, [Point()]), pickle.loads(pickle.dumps(Point)) is Point)
    print(sys.argv, sys.path, __file__, __package__, __spec__ and __spec__.name)
    print(sorted({"IPython", "jupyter_server", "torch"} & sys.modules.keys()))
"""


def call(*words):
    return subprocess.run(
        words, env=isolated_environment(Path.cwd()), capture_output=True, text=True, timeout=120
    )


def statuses(root=None):
    return dash_ext.sessions(root)["status"].to_pylist()


@pytest.mark.parametrize("target", [["job/train.py"], ["-m", "job.train"]], ids=" ".join)
def test_a_script_sees_what_python_shows_it(tmp_path, target):
    (tmp_path / "job").mkdir()
    file = tmp_path / "job/train.py"
    file.write_text(INTROSPECT)
    words = [*target, "--name", "theirs", "--r", "-m", "--", "-h", "--token=hunter2"]
    ours, python = call(*RUN, *words), call(sys.executable, *words)
    assert (ours.returncode, ours.stdout) == (0, python.stdout)
    assert ours.stderr == f"dash_ext is recording to {tmp_path / 'dash_sessions'}\n"

    (row,) = dash_ext.sessions().to_pylist()
    assert (row["origin"], row["status"]) == (str(file), "finished")
    software = dash_ext.open(row["path"]).reports()["software"].drop_null()[0].as_py()
    assert software["arguments"] == [*words[len(target) : -1], "--token=[removed]"]


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("sys.exit()", "finished"),
        ("sys.exit(3)", "failed"),
        ("sys.exit('no data')", "failed"),
        ("def f(): 1 / 0\ntry: f()\nexcept Exception as e: raise OSError('x') from e", "failed"),
        ("signal.raise_signal(signal.SIGINT)", "interrupted"),
        ("try: raise KeyboardInterrupt\nexcept KeyboardInterrupt: sys.exit(1)", "interrupted"),
    ],
)
def test_it_ends_as_python_does_with_the_right_status(tmp_path, code, status):
    # A shell that runs the tests in the background has Ctrl-C ignored.
    start = "import signal, sys\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = script(tmp_path, start + code)
    ours, python = call(*RUN, command[1]), call(*command)
    assert ours.returncode == python.returncode
    assert (ours.returncode == -signal.SIGINT) == ("raise_signal" in code)
    assert ours.stderr.partition("\n")[2] == python.stderr
    assert statuses() == [status]


def test_a_syntax_error_reads_as_in_python_and_records_nothing(tmp_path):
    command = script(tmp_path, "x = = 1\n")
    ours, python = call(*RUN, command[1]), call(*command)
    assert (ours.returncode, ours.stderr) == (1, python.stderr)
    assert statuses() == []


@pytest.mark.parametrize("target", [["job"], ["-m", "job"]], ids=" ".join)
def test_a_named_session_lasts_through_threads_and_exit_handlers(tmp_path, target):
    (tmp_path / "job").mkdir()
    code = """
    import atexit, threading, dash_ext
    atexit.register(dash_ext.log, {"exit": 2})
    threading.Timer(0.1, dash_ext.log, [{"thread": 1}]).start()
    """
    script(tmp_path / "job", code, "__main__.py")
    result = call(*RUN, "--name", "my run", "--root", "runs", *target)
    (row,) = dash_ext.sessions("runs").to_pylist()
    assert (row["name"], row["status"]) == ("my run", "finished")
    assert result.stderr == f"dash_ext is recording to {row['path']}\n"
    assert dash_ext.open(row["path"]).metrics()["name"].to_pylist() == ["thread", "exit"]


def test_an_untouched_sweep_gives_a_session_for_each_model(tmp_path):
    code = """
    import torch

    def train(rate):
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=rate)
        losses = []
        for _ in range(3):
            loss = model(torch.ones(3)).square().sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(losses)

    train(0.1)
    train(0.01)
    """
    result = call(*RUN, "--root", "runs", script(tmp_path, code)[1])
    assert statuses("runs") == ["finished", "finished"], result.stderr
    paths = dash_ext.sessions("runs")["path"].to_pylist()
    for path, line in zip(paths, result.stdout.splitlines(), strict=True):
        rows = dash_ext.open(path).metrics().to_pylist()
        assert [r["value"] for r in rows if r["name"] == "auto/loss"] == json.loads(line)


def test_a_session_that_the_script_starts_is_the_only_one(tmp_path):
    command = script(tmp_path, "import dash_ext\nwith dash_ext.start('own'): pass")
    assert call(*RUN, "--root", "runs", command[1]).returncode == 0
    assert dash_ext.sessions("runs")["name"].to_pylist() == ["own"]


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ([], 2, "give a script"),
        (["nowhere.py"], 2, "cannot open nowhere.py: No such file"),
        (["."], 2, "there is no __main__.py"),
        (["--name", "", "x.py"], 2, "name must have 1 to"),
        (["-m", "no_such.module"], 1, "No module named no_such.module"),
        (["-m", "sys"], 1, "has no Python code"),
    ],
)
def test_a_mistake_is_explained_and_records_nothing(monkeypatch, capsys, words, code, message):
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit) as raised:
        cli.main(["run", *words])
    assert raised.value.code == code
    assert message in capsys.readouterr().err
    assert statuses() == []
