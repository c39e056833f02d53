"""Which session a model's steps, and what the user logs, belong to."""

import copy

import pytest
import torch
from torch import nn

import dash_ext
from dash_ext import api
from tests.support.training import data, mlp, model_names, points, recordings, train, values


@pytest.fixture(autouse=True)
def _recording():
    torch.manual_seed(0)
    api.record_everything()


def all_points(name):
    return [points(name, recording) for recording in recordings()]


@pytest.mark.parametrize("copied", [False, True])
def test_a_sweep_gives_a_session_a_model_and_what_is_logged_goes_with_it(copied):
    base, (x, y) = mlp(), data()
    for run in (0.0, 1.0, 2.0):
        model = copy.deepcopy(base) if copied else mlp()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        dash_ext.log({"untrained": run})
        for _ in range(2):
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            dash_ext.log({"run": run})
            optimizer.step()
        dash_ext.log({"tested": run})
    assert all_points("untrained") == [[(0, run)] for run in (0, 1, 2)]
    assert all_points("run") == [[(0, run), (1, run)] for run in (0, 1, 2)]
    assert all_points("tested") == [[(1, run)] for run in (0, 1, 2)]
    assert [len(found) for found in all_points("auto/loss")] == [2, 2, 2]
    assert [r.status for r in recordings()] == ["finished", "finished", "running"]
    assert [model_names(r) for r in recordings()] == [["Sequential"]] * 3


def test_more_epochs_with_a_new_optimizer_or_a_new_head_continue_the_curve():
    model = mlp()
    first = torch.optim.SGD(model.parameters(), 0.1)
    losses = train(model, first) + train(model, first) + train(model)
    model[2] = nn.Linear(16, 3)
    losses += train(model, torch.optim.Adam(model[2].parameters()))
    assert all_points("auto/loss") == [list(enumerate(losses))]


def test_an_earlier_model_goes_back_to_its_own_session():
    first = mlp()
    losses = train(first)
    other = train(mlp())
    optimizer = torch.optim.SGD(first.parameters(), 0.1)
    loss = nn.functional.cross_entropy(first(data()[0]), data()[1])
    dash_ext.log({"before its step": 1})
    losses += train(first, optimizer)
    assert loss.item() == losses[3]
    assert all_points("auto/loss") == [list(enumerate(losses)), list(enumerate(other))]
    assert all_points("before its step") == [[(3, 1)], []]


def test_a_watch_moves_with_its_model_only_if_that_steps():
    class Fresh(nn.Linear):
        pass

    model = mlp()
    train(model)
    average = dash_ext.watch(copy.deepcopy(model))
    train(model)
    fresh = dash_ext.watch(Fresh(8, 3))
    dash_ext.log({"old": 1})
    train(fresh)
    assert [model_names(r) for r in recordings()] == [["Sequential", "Sequential#2"], ["Fresh"]]
    assert all_points("old") == [[(5, 1)], []]
    del average


def test_models_made_together_share_a_session_and_keep_their_curves_apart():
    models = [mlp(), nn.Linear(8, 3)]
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in models]
    first, second = (train(*pair, steps=4) for pair in zip(models, optimizers, strict=True))
    assert len(recordings()) == 1
    assert (values("auto/loss"), values("auto/loss/Linear")) == (first, second)
    assert [step for step, _ in points("auto/loss/Linear")] == [3, 4, 5, 6]


def test_a_critic_that_steps_five_times_a_turn_does_not_take_the_count():
    models = [mlp(), nn.Linear(8, 3)]
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in models]
    for _ in range(3):
        train(models[0], optimizers[0], 1)
        train(models[1], optimizers[1], 5)
    assert [step for step, _ in points("auto/loss")] == [0, 1, 2]


def test_a_fresh_copy_at_every_step_does_not_make_a_session_each():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    losses = []
    for _ in range(80):
        losses += train(model, optimizer, 1)
        train(copy.deepcopy(model), steps=1)
    found = recordings()
    assert len(found) == 3
    assert values("auto/loss", found[0]) == losses


def test_nothing_splits_after_start_or_in_a_distributed_job(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    train(mlp()), train(mlp())
    monkeypatch.delenv("WORLD_SIZE")
    with dash_ext.start():
        train(mlp()), train(mlp())
    # Afterwards, training is recorded as before.
    train(mlp())
    steps = [[step for step, _ in found] for found in all_points("auto/loss")]
    assert steps == [list(range(6)), list(range(6)), [0, 1, 2]]
