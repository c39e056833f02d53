"""What names mean, which of them are joined, and how long ones are shortened."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dash_ext.dashboard.joined_metrics import MetricJoiner
from dash_ext.dashboard.metric_order import arranged
from dash_ext.dashboard.sessions.short_names import ROOM, short_names
from dash_ext.records.metric_names import meaning, names_outcome

SAME = {
    "loss": "Loss/train train/loss auto/loss train_loss_step trainLoss train/epoch_loss "
    "losses/loss",
    "val/loss": "evaluation/loss eval_loss Loss/val auto/val_loss epoch_val_loss Losses/valid",
    "test/loss": "test_loss Loss/Test",
    "accuracy": "Acc/train train_acc_epoch sparse_categorical_accuracy metrics/accuracy",
    "val/top1_accuracy": "val_top1_acc eval/top1-accuracy",
    "lr": "learning_rate train/learning_rate auto/lr lr-AdamW charts/learning_rate",
    "value_loss": "losses/value_loss train/value_loss",
    "epoch": "train/epoch Epoch",
}


@pytest.mark.parametrize("common", SAME)
def test_names_of_one_meaning_have_one_common_name(common):
    assert {meaning(name).common_name for name in [common, *SAME[common].split()]} == {common}


def test_names_that_only_look_alike_stay_apart():
    names = "step_time epoch_time time time/step time/epoch batch_size step_size size loss"
    names += " best_loss summary/train_loss loss_scale time_per_step time_per_epoch lr-Adam/pg1 lr"
    commons = [meaning(name).common_name for name in names.split()]
    assert len(set(commons)) == len(commons)


def test_outcomes_are_told_from_schedules_and_counts():
    names = ["valLoss", "top1Acc", "mIoU", "rollout/ep_rew_mean", "lr", "epoch", "accumulated"]
    assert list(filter(names_outcome, names)) == names[:4]


def joined(*sessions, joins=()):
    found = MetricJoiner(joins).joined([names.split() for names in sessions])
    return [(metric.title, metric.names) for metric in found]


def test_each_session_gives_its_best_curve_and_loses_none():
    assert joined("auto/loss Loss/train", "train_loss_epoch train_loss_step", "auto/loss f1") == [
        ("loss", ["Loss/train", "train_loss_step", "auto/loss"]),
        ("f1", [None, None, "f1"]),
        ("auto/loss", ["auto/loss", None, "auto/loss"]),
        ("train_loss_epoch", [None, "train_loss_epoch", None]),
    ]
    assert joined("Loss/val", "Loss/val") == [("Loss/val", ["Loss/val"] * 2)]


def test_the_user_joins_other_names_even_in_a_circle():
    joins = (("nll", "cost"), ("cost", "train/loss"), ("loss", "nll"))
    assert joined("cost", "nll Loss/train", "train/nll", joins=joins) == [
        ("loss", ["cost", "Loss/train", "train/nll"]),
        ("nll", [None, "nll", None]),
    ]


def test_a_sessions_own_charts_go_by_meaning_too():
    names = ["auto/val_loss", "evaluation/acc", "auto/loss", "Accuracy/train", "lr-SGD"]
    series = arranged([{"name": name, "count": 0} for name in names])["series"]
    assert [(one["name"], one["pair"], one["measures"]) for one in series] == [
        ("auto/loss", "auto/loss", "auto/loss"),
        ("auto/val_loss", "auto/loss", "auto/val_loss"),
        ("Accuracy/train", "Accuracy", "auto/accuracy"),
        ("lr-SGD", "lr-SGD", "auto/lr"),
        ("evaluation/acc", "Accuracy", "auto/val_accuracy"),
    ]


@pytest.mark.parametrize(
    "expected",
    [
        {
            "resnet50-imagenet-cosine-lr=1e-4-seed=1-final": "…lr=1e-4-seed=1…",
            "resnet50-imagenet-cosine-lr=1e-3-seed=2-final": "…lr=1e-3-seed=2…",
            "short": "short",
        },
        {
            "bert_base_uncased_finetune_wd_0.1": "bert…wd_0.1",
            "bert_base_uncased_finetune_wd_0.01": "bert…wd_0.01",
            "gpt2_small_pretraining_long_wd_0.1": "gpt2…wd_0.1",
            "gpt2_small_pretraining_long_wd_0.01": "gpt2…wd_0.01",
            "a long name that is like no other": "a long name that is like no other",
        },
        {
            "TrainingExperimentNumber20260101120001": "…1120001",
            "TrainingExperimentNumber20260101120002": "…1120002",
        },
    ],
)
def test_long_names_keep_what_differs(expected):
    assert dict(zip(expected, short_names(tuple(expected)), strict=True)) == expected


def test_a_grid_of_names_differs_within_the_room():
    grid = itertools.product(("adam", "sgd"), (1, 2), (16, 32))
    names = tuple(f"sweep/transformer-large/{o}-warmup-cosine-s{s}-bs{b}" for o, s, b in grid)
    assert len({short[:ROOM] for short in short_names(names)}) == 8


@given(
    st.lists(st.lists(st.sampled_from(["alphabetical", "-b", "_1", "/", " ", "…"])).map("".join))
)
def test_names_that_differ_are_never_shortened_to_one(names):
    assert len(set(short_names(tuple(names)))) == len(set(names))
