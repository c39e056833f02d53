"""Importing TensorBoard's event files."""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from torch.utils.tensorboard import SummaryWriter

import dash_ext
from dash_ext.cli import main
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_view
from dash_ext.store.index.catalog import open_archive
from tests.support.importing import config, curves, run_import, session_names


def log(folder, steps, name="loss", start=None, **options):
    start = start or time.time()
    with SummaryWriter(folder, **options) as writer:
        for step in steps:
            writer.add_scalar(name, step / 4, step, walltime=start + step / 1e6)


def line(steps):
    return [(step, step / 4) for step in steps]


def test_both_styles_of_scalar_keep_their_steps_and_times_and_the_rest_is_named():
    with SummaryWriter("run") as writer:
        writer.add_scalar("old", 0.5, 3, walltime=1767348000.25)
        writer.add_scalar("new", 0.1, 2**40, new_style=True, double_precision=True)
        writer.add_scalar("new", float("inf"), 1, new_style=True)
        writer.add_scalars("loss", {"train": 1.0, "held_out": 2.0}, 4)
        writer.add_pr_curve("curve", np.array([0, 1]), np.array([0.2, 0.8]))
    (report,) = run_import("run")
    assert curves(report) == {
        "old": [(3, 0.5)],
        "new": [(2**40, 0.1), (1, float("inf"))],
        "loss/train": [(4, 1)],
        "loss/held_out": [(4, 2)],
    }
    assert dash_ext.open(report["path"]).metrics()["time"][0].value == 1767348000_250000
    assert report["notes"] == ["left out, pr_curves: 'curve'"]


def test_histograms_keep_their_totals_and_say_when_bars_are_estimates():
    values = np.random.default_rng(0).normal(size=20_000)
    with SummaryWriter("run") as writer:
        writer.add_histogram("old", values, 7)
        writer.add_histogram("constant", np.full(5, 2.0), 7)
        writer.file_writer.add_summary(histogram_pb("new", values), 7)
    (report,) = run_import("run")
    exported = dash_ext.open(report["path"]).export("run.arrow")
    old, constant, new = dash_ext.open(exported).tensors().to_pylist()
    assert (old["step"], old["min"], old["max"]) == (7, values.min(), values.max())
    assert (old["mean"], old["std"]) == pytest.approx((values.mean(), values.std()))
    bars = np.array(old["histogram"]["counts"])
    assert bars.sum() == len(values)
    assert np.abs(bars - np.histogram(values, len(bars))[0]).sum() < 0.03 * len(values)
    assert "estimates, re-binned" in old["text"]
    assert constant["histogram"]["counts"] == [5]
    assert new["histogram"]["counts"] == np.histogram(values, 30)[0].tolist()
    assert (new["mean"], new["nan"]) == (None, None)
    assert "estimates" not in new["text"]


def test_each_run_of_a_folder_is_a_session_and_a_second_import_adds_nothing():
    log("runs/a", range(3))
    log("runs/deep/b", range(5))
    first = run_import("runs")
    shutil.copytree("runs", "copy")
    assert [report["outcome"] for report in run_import("copy")] == ["unchanged"] * 2
    log("runs/a", range(3, 6))
    assert [report["outcome"] for report in run_import("runs")] == ["updated", "unchanged"]
    assert session_names() == ["a", "deep/b"]
    assert [curves(report)["loss"] for report in first] == [line(range(6)), line(range(5))]


@pytest.mark.parametrize("options", [{}, {"purge_step": 6}])
def test_a_restart_is_a_new_attempt_and_an_evaluation_is_not(options):
    log("run", range(10))
    log("run", range(6, 12), **options)
    log("run", [0], name="test_loss")
    (report,) = run_import("run")
    recording = dash_ext.open(report["path"])
    assert recording.metrics()["attempt"].to_pylist() == [0] * 10 + [1] * 7
    resumes = [row for row in recording.events().to_pylist() if row["kind"] == "resume"]
    expected = {"step": 6, "names": {}, "until": None, "own_step": None}
    assert [json.loads(row["details"]) for row in resumes] == [expected]


@pytest.mark.parametrize("step", [0, 3])
def test_evaluating_again_after_training_abandons_nothing(step):
    with SummaryWriter("run") as writer:
        for trained in range(4):
            writer.add_scalar("train/epoch", 0, trained)
            writer.add_scalar("eval/loss", 1, trained)
    with SummaryWriter("run") as writer:
        for name in ("train/epoch", "train/epoch", "eval/loss"):
            writer.add_scalar(name, 1, step)
    (report,) = run_import("run")
    assert dash_ext.open(report["path"]).metrics()["attempt"].to_pylist() == [0] * 11


def test_processes_that_wrote_at_once_are_workers():
    for _ in range(2):
        log("run", range(3), start=1767348000)
    (report,) = run_import("run")
    workers = dash_ext.open(report["path"]).metrics()["worker_id"].to_pylist()
    assert workers == ["0"] * 3 + ["1"] * 3


def test_hyperparameters_join_their_run_unless_there_are_several_trials():
    with SummaryWriter("runs/one") as writer:
        writer.add_scalar("loss", 1.0, 0)
        writer.add_hparams({"lr": 0.1, "layers": 3, "hf_token": "abc"}, {"best": 0.5})
    with SummaryWriter("runs/sweep") as writer:
        for trial in (1, 2):
            writer.add_hparams({"trial": trial}, {"best": 0.5}, run_name=f"trial{trial}")
    one, sweep, *trials = run_import("runs")
    assert curves(one) == {"loss": [(0, 1)], "best": [(0, 0.5)]}
    assert json.dumps(config(one)) == '{"hf_token": "[removed]", "layers": 3, "lr": 0.1}'
    assert sweep["outcome"] == "empty"
    assert list(map(config, trials)) == [{"trial": 1}, {"trial": 2}]


def test_lightnings_layout():
    from lightning.pytorch.loggers import TensorBoardLogger

    logger = TensorBoardLogger("logs", name="mnist")
    logger.log_hyperparams({"seed": 2**60 + 1, "optimizer": {"lr": 0.1}})
    logger.log_metrics({"loss": 0.5}, step=49)
    logger.finalize("success")
    (report,) = run_import("logs")
    assert (report["name"], curves(report)) == ("mnist/version_0", {"loss": [(49, 0.5)]})
    assert config(report) == {"seed": 2**60 + 1, "optimizer": {"lr": 0.1}}
    assert "'hp_metric'" in report["notes"][0]


def test_trainers_settings_become_the_config():
    with SummaryWriter("out/runs/Jan02_10-00-00_host") as writer:
        writer.add_text("args", json.dumps({"learning_rate": 5e-5}, indent=2))
        writer.add_text("model_config", json.dumps({"n_layer": 6}))
        writer.add_scalar("train/loss", 0.5, 10)
    assert config(*run_import("out")) == {"learning_rate": 5e-5, "model": {"n_layer": 6}}


def test_the_two_folders_of_keras_are_one_session():
    for split, loss in (("train", 0.5), ("validation", 0.75)):
        with SummaryWriter(f"fit/{split}") as writer:
            first = scalar_pb("epoch_loss", 1.0)
            # TensorFlow names the plugin only with a tag's first value.
            later = Summary.FromString(scalar_pb("epoch_loss", loss).SerializeToString())
            later.value[0].ClearField("metadata")
            for epoch, summary in enumerate((first, later)):
                writer.file_writer.add_summary(summary, epoch)
    (report,) = run_import("fit")
    assert curves(report) == {
        "train/epoch_loss": [(0, 1), (1, 0.5)],
        "validation/epoch_loss": [(0, 1), (1, 0.75)],
    }


@pytest.mark.parametrize("splits", [("train", "val"), ("Training", "Valid", "test"), ("", "eval")])
def test_a_folder_for_each_split_is_one_session(splits):
    for count, split in enumerate(splits, 2):
        log(f"runs/a/{split}", range(count))
    (report,) = run_import("runs")
    names = [f"{split}/loss".lstrip("/") for split in splits]
    assert report["name"] == "a"
    assert curves(report) == {name: line(range(count)) for count, name in enumerate(names, 2)}


@pytest.mark.parametrize("runs", [("baseline", "test"), ("train", "train2", "val")])
def test_runs_that_are_only_named_like_splits_stay_apart(runs):
    for run in runs:
        log(f"runs/{run}", range(2))
    reports = run_import("runs")
    assert {one["name"]: curves(one) for one in reports} == {
        run: {"loss": line(range(2))} for run in runs
    }


def test_damage_costs_only_its_record_and_is_reported():
    log("run", range(1, 6))
    (path,) = Path("run").iterdir()
    whole = path.read_bytes()
    size = whole.rindex(b"loss") - whole.rindex(b"loss", 0, whole.rindex(b"loss"))
    # In the third record's length, its checksum, its time, its value and the last checksum.
    for offset in (0, 7, 9, 15, size - 6, size - 1):
        damaged = bytearray(whole)
        damaged[len(whole) - 3 * size + offset] ^= 0x10
        path.write_bytes(damaged)
        (report,) = run_import("run", "--root", f"root{offset}")
        assert curves(report) == {"loss": line([1, 2, 4, 5])}
        assert f"is damaged: {size} bytes are left out" in report["warnings"][0]
    assert "is damaged" in static_view.text(DashboardState(open_archive(Path(report["path"]))))

    path.write_bytes(whole[:-3])
    (report,) = run_import(path)
    assert curves(report) == {"loss": line([1, 2, 3, 4])}
    assert "cut short" in report["warnings"][0]
    path.write_bytes(whole)
    assert [(one["outcome"], one["warnings"]) for one in run_import(path)] == [("updated", [])]

    path.write_text("this is not what its name says")
    assert "not an event file" in run_import("run", code=1)[0]["error"]


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, capsys):
    log("run", range(1))
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(SystemExit, match="1"):
        main(["import", "run"])
    assert 'pip install "tensorboard>=2.16" "google-crc32c>=1.5"' in capsys.readouterr().err
