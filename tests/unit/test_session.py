"""`start`, `log` and `watch`, as a script uses them."""

import gc
import json
import math
import shutil
import signal
import threading
import warnings
import weakref
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.optim.optimizer import _global_optimizer_post_hooks

import dash_ext
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.capture.writing import metric_queue
from dash_ext.frameworks import arrays
from dash_ext.probes.host import HostProbe
from dash_ext.store.index import catalog
from tests.support.processes import wait_for


def logged(session, name=None):
    session.flush()
    rows = dash_ext.open(session.path).metrics().to_pylist()
    return [(r["name"], r["step"], r["value"]) for r in rows if name in (None, r["name"])]


def steps(session, name):
    return [step for _, step, _ in logged(session, name)]


def test_values_of_every_kind_are_kept_as_given():
    session = dash_ext.start()
    weight = torch.tensor(2.0, requires_grad=True)
    values = {
        "float": 0.1,
        "int": 2**53,
        "bool": True,
        "numpy": np.float32(0.1),
        "array": np.array([3]),
        "converts": pd.Series([4]),
        "graph": weight * 3,
        "bfloat16": torch.tensor(0.5, dtype=torch.bfloat16),
        "val": {"recall": {0: -math.inf}},
    }
    session.log(values, step=np.int64(7))
    values["float"] = 9.0
    assert logged(session) == [
        ("float", 7, 0.1),
        ("int", 7, 2**53),
        ("bool", 7, 1),
        ("numpy", 7, float(np.float32(0.1))),
        ("array", 7, 3),
        ("converts", 7, 4),
        ("graph", 7, 6),
        ("bfloat16", 7, 0.5),
        ("val/recall/0", 7, -math.inf),
    ]


@pytest.mark.parametrize(
    ("values", "step", "error", "words"),
    [
        ({"a": 1, "b": [1, 2]}, None, TypeError, "'b' must be one real number, not a list"),
        ({"a": b"0.5"}, None, TypeError, "not a bytes"),
        ({"a": 1j}, None, TypeError, "not a complex"),
        ({"a": np.zeros(3)}, None, TypeError, r"shape \(3,\); reduce it"),
        ({"a": torch.zeros(2, 2)}, None, TypeError, r"shape \(2, 2\)"),
        ({"a": torch.tensor(1j)}, None, TypeError, "not a torch.complex64"),
        ({"a": torch.zeros(1, device="meta")}, None, TypeError, "must be one real number"),
        ({"a": 10**400}, None, ValueError, "too large"),
        ({"": 1}, None, ValueError, "1 to 1,024 characters"),
        ({"\ud800": 1}, None, ValueError, "not valid Unicode"),
        ({3: 1}, None, TypeError, "name must be a string"),
        (0.5, None, TypeError, "log takes a dict"),
        ({"a": 1.0}, 1.5, TypeError, "step must be an integer"),
        ({"a": 1.0}, 2**63, ValueError, "64-bit"),
    ],
)
def test_a_wrong_call_raises_at_once_and_records_nothing(values, step, error, words):
    session = dash_ext.start()
    # After a tensor, later ones take a quicker path.
    session.log({"a": torch.tensor(0.0)})
    with pytest.raises(error, match=words):
        session.log(values, step)
    assert logged(session) == [("a", 0, 0.0)]


def test_numbers_of_every_kind_are_the_same_on_the_quick_path():
    session, weight = dash_ext.start(), torch.nn.Parameter(torch.tensor([0.1]))
    values = [
        weight,
        weight * 2,
        torch.tensor(True),
        torch.tensor(2**40),
        weight.bfloat16(),
        3,
        True,
    ]
    row = {f"m{number}": one for number, one in enumerate(values)}
    wanted = [float(one.item() if torch.is_tensor(one) else one) for one in values]
    with (
        warnings.catch_warnings(),
        mock.patch.object(
            Recorder, "_log_any", autospec=True, side_effect=Recorder._log_any
        ) as slow,
    ):
        warnings.simplefilter("error")
        for step in range(3):
            session.log(row, step)
    assert [value for *_, value in logged(session)] == wanted * 3
    assert slow.call_count == 1


def test_none_is_left_out_and_the_rest_is_recorded():
    session = dash_ext.start()
    for values in ({"a": 1, "b": None, "c": {"d": None, "e": 2}}, {"a": None}, {"a": 3, "b": 4}):
        session.log(values)
    assert logged(session) == [("a", 0, 1), ("c/e", 0, 2), ("a", 1, 3), ("b", 1, 4)]


def test_without_an_optimizer_each_name_counts_by_itself():
    session = dash_ext.start()
    for step in (None, None, 50, 3, 3, None):
        session.log({"loss": 1.0}, step)
        if step == 50:
            session.flush()
    session.log({"accuracy": 1.0, "loss": 1.0})
    assert steps(session, "loss") == [0, 1, 50, 3, 3, 2, 3]
    assert steps(session, "accuracy") == [3]


def test_with_an_optimizer_logging_before_or_after_its_step_agrees():
    original = torch.autograd.backward
    model = nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with dash_ext.start() as session:
        assert session.watch(model, optimizer) is model
        for _ in range(3):
            for _ in range(2):
                model(torch.ones(2)).sum().backward()
                session.log({"before": 1.0})
            optimizer.step()
            session.log({"after": 1.0})
    assert steps(session, "before") == [0, 0, 1, 1, 2, 2]
    assert steps(session, "after") == [0, 1, 2]
    assert torch.autograd.backward is original
    assert not _global_optimizer_post_hooks


def train_steps(model, optimizer, count):
    for _ in range(count):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        dash_ext.log({"loss": 1.0})


def test_steps_go_on_when_a_model_or_its_optimizer_is_replaced():
    class Wrapping(torch.optim.SGD):
        def step(self):
            return super().step()

    session = dash_ext.start()
    for _ in range(2):
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        session.watch(model, optimizer)
    train_steps(model, optimizer, 2)
    # For the same parameters, and never watched.
    finer = Wrapping(model.parameters(), lr=0.01)
    train_steps(model, finer, 2)
    other = nn.Sequential(nn.Linear(2, 1))
    last = torch.optim.Adam(other.parameters())
    session.watch(other, last)
    train_steps(other, last, 2)
    assert steps(session, "loss") == list(range(6))
    names = dash_ext.open(session.path).reports()["model_name"].drop_null().to_pylist()
    assert set(names) == {"Linear", "Sequential"}


def test_two_optimizers_that_step_in_turn_count_once():
    session, pairs = dash_ext.start(), []
    for model in (nn.Linear(2, 1), nn.Linear(2, 1)):
        pairs.append((model, torch.optim.SGD(model.parameters(), lr=0.1)))
        session.watch(*pairs[-1])
    for _ in range(3):
        for model, optimizer in pairs:
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            if model is pairs[0][0]:
                session.log({"first": 1.0})
        session.log({"after both": 1.0})
    assert steps(session, "first") == steps(session, "after both") == [0, 1, 2]


@pytest.mark.parametrize(
    "target",
    ["capture.collectors.models.WatchedModels.renew", "capture.writing.writer.Writer.flush"],
)
def test_ctrl_c_inside_close_still_ends_the_session(monkeypatch, target):
    session = dash_ext.start()
    session.log({"loss": 1.0})
    with monkeypatch.context() as patch:
        patch.setattr(f"dash_ext.{target}", lambda *a, **k: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            session.close()
    assert dash_ext.open(session.path).status == "finished"
    assert logged(session) == [("loss", 0, 1)]


def test_a_snapshot_that_was_interrupted_is_stored_by_the_next_call(monkeypatch):
    session = dash_ext.start()
    with monkeypatch.context() as patch:
        patch.setattr(
            "dash_ext.records.snapshots.compress", lambda raw: signal.raise_signal(signal.SIGINT)
        )
        with pytest.raises(KeyboardInterrupt):
            session.tensor("x", np.ones(2), full=True)
    session.tensor("x", np.ones(2), full=True)
    session.close()
    assert dash_ext.open(session.path).tensor("x").tolist() == [1, 1]


def test_seeded_training_is_bit_identical_and_the_model_is_freed():
    def train(watching):
        torch.manual_seed(0)
        np.random.seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer = torch.optim.Adam(model.parameters())
        if watching:
            dash_ext.watch(model, optimizer)
        for _ in range(20):
            output = model(torch.randn(16, 4))
            loss = output.square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if watching:
                dash_ext.log({"loss": loss})
                dash_ext.tensor("output", output)
        state = [tensor.tolist() for tensor in model.state_dict().values()]
        return (state, torch.rand(1).item(), np.random.rand()), weakref.ref(model)

    (expected, _), (result, model) = train(False), train(True)
    assert result == expected
    gc.collect()
    assert model() is None


def test_many_threads_lose_and_double_no_row():
    session = dash_ext.start()

    def work(number):
        for step in range(10_000):
            session.log({f"thread {number}": float(step), "shared": 1.0})

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert steps(session, "shared") == list(range(40_000))
    assert logged(session, "thread 3") == [("thread 3", n, n) for n in range(10_000)]


def test_values_still_on_their_device_keep_their_order_and_step(monkeypatch):
    class OnItsWay:
        value = None

        def poll(self):
            return self.value

    real = arrays.NumPy.scalar
    monkeypatch.setattr(
        arrays.NumPy, "scalar", lambda s, v: v if isinstance(v, OnItsWay) else real(s, v)
    )
    session, slow = dash_ext.start(), OnItsWay()
    for value in (1.0, slow, 3.0):
        session.log({"loss": value, "zero": 0.0})
    recording = dash_ext.open(session.path)
    assert wait_for(lambda: recording.metrics().num_rows) == 2
    slow.value = 2.0
    assert logged(session, "loss") == [("loss", 0, 1), ("loss", 1, 2), ("loss", 2, 3)]
    assert steps(session, "zero") == [0, 1, 2]


def test_too_many_names_are_refused(monkeypatch):
    monkeypatch.setattr(metric_queue, "MAX_NAMES", 2)
    dash_ext.log({"a": 1, "b": 2})
    with pytest.raises(ValueError, match="at most 2 metric names, and 'c'"):
        dash_ext.log({"c": 3})


@pytest.mark.parametrize(
    ("error", "status"),
    [(ValueError("https://u:pw@host/x"), "failed"), (KeyboardInterrupt(), "interrupted")],
)
def test_an_exception_sets_the_status(error, status):
    with pytest.raises(type(error)), dash_ext.start() as session:
        raise error
    recording = dash_ext.open(session.path)
    assert recording.status == status
    (event,) = [row for row in recording.events().to_pylist() if row["kind"] == "exception"]
    assert event["name"] == type(error).__name__
    assert "pw" not in event["details"]
    with pytest.raises(ValueError, match="is closed"):
        session.log({"loss": 1})


def test_start_closes_the_session_before_but_a_wrong_start_does_not():
    first = dash_ext.start("first")
    with pytest.raises(TypeError, match="config must be"):
        dash_ext.start(config=3)
    assert dash_ext.open(first.path).status == "running"
    dash_ext.start("../second")
    listed = dash_ext.sessions().to_pylist()
    assert [(row["name"], row["status"]) for row in listed] == [
        ("first", "finished"),
        ("../second", "running"),
    ]
    assert (first.path.parent / ".gitignore").read_text() == "*\n"


def test_only_an_unused_implicit_session_is_tidied_away():
    unused = lifecycle.current()
    explicit = dash_ext.start()
    explicit.close()
    dash_ext.log({"loss": 1})
    used = lifecycle.current()
    lifecycle.finish()
    assert [path.exists() for path in (unused.path, explicit.path, used.path)] == [
        False,
        True,
        True,
    ]


def test_a_fresh_model_begins_a_new_implicit_session_but_not_an_explicit_one():
    def run():
        for model in (nn.Linear(2, 2), nn.Bilinear(2, 2, 1)):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            dash_ext.watch(model, optimizer)
            dash_ext.watch(model, optimizer)
        dash_ext.log({"loss": 1.0})
        return lifecycle.current()

    first, second = run(), run()
    assert first is not second
    for session in (first, second):
        assert len(logged(session)) == 1
        reports = dash_ext.open(session.path).reports().to_pylist()
        assert [row["model_name"] for row in reports if row["has_model"]] == ["Linear", "Bilinear"]
    explicit = dash_ext.start()
    assert run() is run() is explicit._recorder


def test_resuming_adds_an_attempt_and_keeps_every_row():
    with dash_ext.start("long") as first:
        for _ in range(4):
            first.log({"loss": 1.0})
    with dash_ext.start(resume="long", step=2) as second:
        second.log({"loss": 2.0})
    with dash_ext.start(resume=first.path) as third:
        third.log({"loss": 3.0})
    recording = dash_ext.open(first.path)
    rows = recording.metrics().to_pylist()
    assert [(r["attempt"], r["step"]) for r in rows] == [
        (0, 0),
        (0, 1),
        (0, 2),
        (0, 3),
        (1, 2),
        (2, 3),
    ]
    resumes = [r for r in recording.events().to_pylist() if r["kind"] == "resume"]
    assert [json.loads(r["details"])["step"] for r in resumes] == [2, 3]
    with pytest.raises(ValueError, match="does not exist"):
        dash_ext.start(resume="never")
    with pytest.raises(ValueError, match="keeps its name"):
        dash_ext.start("other", resume="long")


def test_a_failing_probe_warns_once_is_counted_and_is_retried(monkeypatch):
    real, calls = HostProbe.cheap, []

    def flaky(probe):
        calls.append(None)
        if len(calls) <= 3:
            raise RuntimeError("no luck")
        return real(probe)

    monkeypatch.setattr(HostProbe, "cheap", flaky)
    dash_ext.configure(sample_interval=0.02)
    with pytest.warns(dash_ext.RecordingWarning) as caught, dash_ext.start() as session:
        wait_for(lambda: len(calls) > 3)
    assert len(caught) == 1
    recording = dash_ext.open(session.path)
    faults = [
        json.loads(r["details"]) for r in recording.events().to_pylist() if r["kind"] == "fault"
    ]
    assert faults[-1]["count"] == 3
    assert "memory.job" in recording.resources()["name"].to_pylist()
    assert "no luck" in recording._repr_html_()


def test_an_unusable_root_falls_back_with_a_warning(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.warns(dash_ext.RecordingWarning, match="so this session goes to"):
        session = dash_ext.start(root=tmp_path / "file" / "runs")
    session.log({"loss": 1})
    assert logged(session) == [("loss", 0, 1)]
    session.close()
    shutil.rmtree(session.path.parent)


def test_recording_goes_on_after_its_folder_is_deleted():
    session, model = dash_ext.start(), nn.Linear(1, 1)
    session.watch(model)
    session.log({"loss": 1})
    session.flush()
    with pytest.warns(dash_ext.RecordingWarning) as caught:  # noqa: PT031
        shutil.rmtree(session.path.rename(session.path.with_name("bin")))
        session.log({"loss": 2})
        session.flush()
    assert "was deleted while recording" in str(caught[0].message)
    assert logged(session) == [("loss", 1, 2)]
    reports = dash_ext.open(session.path).reports()
    assert all(True in reports[f"has_{part}"].to_pylist() for part in ("software", "model"))


def test_a_wrong_setting_changes_nothing():
    with pytest.raises(TypeError, match="no setting 'interval'; the settings are automatic"):
        dash_ext.configure(interval=1)
    with pytest.raises(ValueError, match="sample_interval: expected a finite number"):
        dash_ext.configure(snapshot_bytes=1, sample_interval=0)
    assert dash_ext.configure().snapshot_bytes == 256 << 20


def test_figure_draws_a_metric_and_names_the_others():
    with dash_ext.start() as session:
        for value in (3.0, 2.0):
            session.log({"<b>loss": value})
    recording = dash_ext.open(session.path)
    figure = recording.figure("<b>loss")
    assert (figure.data[0].x, figure.data[0].y) == ((0, 1), (3, 2))
    assert figure.layout.title.text == "&lt;b&gt;loss"
    with pytest.raises(KeyError, match="the metrics are: '<b>loss'"):
        recording.figure("lost")


@pytest.mark.parametrize("name", ["~1M params", "層" * 90, "train.py"])
def test_a_session_is_found_by_a_name_that_looks_like_a_path(name, tmp_path):
    (tmp_path / "train.py").touch()
    first = dash_ext.start(name)
    assert dash_ext.start(resume=name).path == first.path


def test_a_session_that_holds_another_is_not_deleted():
    outer = dash_ext.start("outer")
    inner = dash_ext.start("inner", root=outer.path / "more")
    with pytest.raises(ValueError, match="holds another session's folder"):
        catalog.delete_session(outer.path)
    assert dash_ext.open(inner.path).status == "running"
