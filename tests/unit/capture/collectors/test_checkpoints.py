"""Checkpoints as loops save them, and the findings that name one."""

import io
import math
import os
import pickle
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import dash_ext
from tests.support import digits
from tests.support.training import mlp, recording_of, train


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def saved(source=None):
    rows = recording_of(source).checkpoints().to_pylist()
    return [(os.path.relpath(row["path"]), row["step"]) for row in rows]


def finding(rule):
    return next(one for one in recording_of().findings() if one.rule == rule)


def saving(model, every, name="step-{}.pt"):
    steps = iter(range(10**6))

    def after(*loss):
        if (step := next(steps)) % every == every - 1:
            torch.save(model.state_dict(), name.format(step))

    return after


def test_each_way_to_save_has_its_path_size_and_step_and_no_contents():
    with dash_ext.start() as session:
        optimizer = torch.optim.SGD((model := mlp()).parameters(), 0.1)
        torch.save(model.state_dict(), "initial.pt")
        train(model, optimizer, 3)
        torch.save({"net": model.state_dict(), "note": "a private remark"}, Path("all.pth"))
        train(model, optimizer, 2)
        with open("opened.bin", "wb") as file:
            torch.save(obj=model, f=file)
        safetensors.torch.save_file(model.state_dict(), "weights.safetensors")
        torch.save(model.state_dict(), "latest.pt.tmp")
        os.replace("latest.pt.tmp", "latest.pt")
    assert saved(session) == [
        ("initial.pt", None),
        ("all.pth", 2),
        ("opened.bin", 4),
        ("weights.safetensors", 4),
        ("latest.pt", 4),
    ]
    rows = recording_of(session).checkpoints().to_pylist()
    assert [row["bytes"] for row in rows] == [os.path.getsize(row["path"]) for row in rows]
    exported = dash_ext.open(session.export("run.arrow"))
    assert saved(exported) == saved(session)
    assert "private remark" not in str(exported.events().to_pylist())


def test_data_buffers_and_failed_saves_are_no_checkpoints():
    with dash_ext.start() as session:
        train(model := mlp())
        torch.save(torch.zeros(3), "best_tensor.pt")
        torch.save({"x": torch.zeros(3), "y": torch.ones(3)}, "cache.pt")
        torch.save({"last_epoch": 3, "base_lrs": [0.1]}, "scheduler_epoch3.pt")
        torch.save({"optimizer": torch.optim.Adam(model.parameters()).state_dict()}, "last.pt")
        torch.save(model.state_dict(), buffer := io.BytesIO())
        with pytest.raises(RuntimeError, match="does not exist"):
            torch.save(model.state_dict(), "nowhere/model.pt")
        assert pickle.loads(pickle.dumps(torch.save)) is torch.save
    assert saved(session) == []
    assert torch.load(io.BytesIO(buffer.getvalue())).keys() == model.state_dict().keys()
    assert not hasattr(torch.save, "__wrapped__")


def test_without_automatic_capture_nothing_is_wrapped():
    dash_ext.configure(automatic=False)
    with dash_ext.start():
        assert not hasattr(torch.save, "__wrapped__")


def turn_nan(model, optimizer, after):
    with torch.no_grad():
        model[0].weight[0, 0] = math.nan
    train(model, optimizer, 25, after)


def test_a_nan_names_the_last_checkpoint_before_it_that_is_still_there():
    with dash_ext.start():
        optimizer = torch.optim.SGD((model := mlp()).parameters(), 0.1)
        train(model, optimizer, 35, after := saving(model, 10))
        turn_nan(model, optimizer, after)
        assert finding("non-finite").checkpoint == os.path.abspath("step-29.pt")
        os.remove("step-29.pt")
    assert finding("non-finite").checkpoint == os.path.abspath("step-19.pt")
    assert "step-19.pt`, from step 19." in finding("non-finite").advice


def test_a_checkpoint_that_was_overwritten_after_the_nan_is_not_named():
    with dash_ext.start():
        optimizer = torch.optim.SGD((model := mlp()).parameters(), 0.1)
        train(model, optimizer, 35, after := saving(model, 10, "last.pt"))
        turn_nan(model, optimizer, after)
    assert finding("non-finite").checkpoint is None
    assert "No good checkpoint is left" in finding("non-finite").advice


def test_divergence_names_one_from_before_the_loss_rose():
    with dash_ext.start():
        optimizer = torch.optim.Adam((model := digits.mlp(2)).parameters(), 1e-2)
        digits.fit(model, optimizer, 100, each=(each := saving(model, 25)))
        optimizer.param_groups[0]["maximize"] = True
        digits.fit(model, optimizer, 100, each=each)
    assert finding("diverging-loss").checkpoint == os.path.abspath("step-99.pt")


def test_overfitting_names_the_one_with_the_lowest_validation_loss():
    noisy = torch.where(torch.rand(len(digits.Y)) < 0.3, torch.randint(10, (1797,)), digits.Y)
    with dash_ext.start():
        model = digits.mlp(2)
        digits.fit(model, steps=500, rows=150, labels=noisy, each=saving(model, 20))
    rows = recording_of().metrics().to_pandas().query("name == 'val/loss'")
    best = 20 * rows["value"].argmin() + 19
    assert best < 300
    assert finding("overfitting").checkpoint == os.path.abspath(f"step-{best}.pt")


def test_a_failure_has_the_users_frames_and_the_last_checkpoint():
    def load(path):
        password = "hunter2hunter2"  # noqa: F841
        return torch.load(path)

    with pytest.raises(FileNotFoundError), dash_ext.start():  # noqa: PT012
        train(model := mlp(), steps=25, after=saving(model, 10))
        load("missing.pt")
    found = finding("failed")
    line = load.__code__.co_firstlineno + 2
    assert (Path(found.location.file).name, found.location.line) == ("test_checkpoints.py", line)
    assert f"line {line} (`load`); called from" in found.evidence
    assert "serialization" not in found.evidence
    assert found.checkpoint == os.path.abspath("step-19.pt")
    written = str(recording_of().events().to_pylist())
    assert "hunter2" not in written
    assert "torch.load(path)" not in written


def after_a_failure(save):
    """The checkpoint that is named, after `first.pt` and whatever `save` does."""
    with pytest.raises(KeyError), dash_ext.start():  # noqa: PT012
        train(model := nn.Sequential(mlp(), nn.BatchNorm1d(3)))
        torch.save(model.state_dict(), "first.pt")
        save(model)
        raise KeyError
    return os.path.relpath(finding("failed").checkpoint)


def test_a_save_that_fails_has_destroyed_what_was_there():
    def save(model):
        torch.save(model.state_dict(), "last.pt")
        with pytest.raises((AttributeError, pickle.PicklingError)):
            torch.save({"model": model.state_dict(), "f": lambda: 0}, "last.pt")

    assert after_a_failure(save) == "first.pt"


def test_a_nan_in_a_buffer_spoils_a_checkpoint():
    def save(model):
        model[1].running_mean[0] = math.nan
        torch.save(model, "last.pt")

    assert after_a_failure(save) == "first.pt"


def test_a_checkpoint_is_followed_when_its_folder_is_renamed():
    def save(model):
        os.mkdir("unfinished")
        os.symlink("nowhere", "unfinished/dangling")
        torch.save(model.state_dict(), "unfinished/model.pt")
        os.rename("unfinished", "step-3")

    assert after_a_failure(save) == "step-3/model.pt"


def test_the_best_is_the_one_saved_before_a_validation_however_long_that_takes():
    with dash_ext.start():
        optimizer = torch.optim.SGD((model := mlp()).parameters(), 0.1)
        for epoch in range(20):
            train(model, optimizer, 10)
            torch.save(model.state_dict(), f"epoch-{epoch}.pt")
            time.sleep(0.05)
            dash_ext.log({"val/loss": 1 + abs(epoch - 6) / 10})
    assert finding("overfitting").checkpoint == os.path.abspath("epoch-6.pt")
