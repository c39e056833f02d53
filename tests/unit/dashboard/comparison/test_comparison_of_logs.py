"""Comparisons and tables of the logs that Lightning, Keras and Trainer write."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dash_ext.dashboard.comparison.comparison_query import ComparisonQuery
from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.sessions.session_table import table_part
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_comparison
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.index.session_index import SessionIndex
from tests.support import trainer_logs
from tests.support.importing import run_import
from tests.support.processes import isolated_environment

NAMES = {
    "loss": ["loss", "train_loss_step", "loss"],
    "val/loss": ["val_loss", "val_loss", "eval_loss"],
    "val/accuracy": ["val_accuracy", "val_acc", "eval_accuracy"],
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    command = [sys.executable, trainer_logs.__file__, folder]
    subprocess.run(command, env=isolated_environment(folder), check=True, timeout=300)
    return folder


@pytest.fixture
def paths(logs):
    """Keras's, Lightning's and Trainer's."""
    return [Path(one["path"]) for one in sorted(run_import(logs), key=lambda one: one["name"])]


@pytest.fixture
def written(logs):
    """The values in each log's own file, by the title of their chart."""
    files = logs / "keras.csv", logs / "lightning/version_0/metrics.csv"
    tables = [list(csv.DictReader(file.read_text().splitlines())) for file in files]
    tables.append(json.loads((logs / "trainer/trainer_state.json").read_text())["log_history"])
    return {
        title: [
            [float(row[name]) for row in rows if row.get(name, "") != ""]
            for rows, name in zip(tables, names, strict=True)
        ]
        for title, names in NAMES.items()
    }


def test_their_metrics_share_charts_and_columns(paths, written):
    part = Comparison(paths).part()
    charts = {metric["name"]: metric["curves"] for metric in part["metrics"]}
    assert list(charts)[:2] == ["loss", "val/loss"]
    for title, names in NAMES.items():
        assert [curve["name"] for curve in charts[title]] == names
        assert [list(curve["value"]) for curve in charts[title]] == written[title]
    assert [one and one["name"] for one in charts["lr"]] == [None, "lr-SGD", "learning_rate"]
    assert "at step 36 (eval_loss)" in static_comparison.bundle(part)["text/plain"]

    entries = {e.path: e for e in SessionIndex().entries([paths[0].parent], digests=True)}
    rows = [entries[path] for path in paths]
    metrics = [column for column in table_part(rows, None)["columns"] if "last:" in column]
    assert metrics[:2] == ["last:loss", "last:val/loss"]
    table = table_part(rows, ["last:loss", "min:eval_loss"])
    assert [list(map(float, row)) for row in table["values"]] == [
        [loss[-1], min(held)]
        for loss, held in zip(written["loss"], written["val/loss"], strict=True)
    ]
    assert table["names"] == {
        0: {"min:eval_loss": "val_loss"},
        1: {"last:loss": "train_loss_step", "min:eval_loss": "val_loss"},
    }


def test_they_are_drawn_by_epoch_and_never_by_time(paths, written):
    comparison = Comparison(paths)
    by_epoch = ComparisonQuery("val/loss", axis="metric", against="epoch")
    curves = comparison.closer(by_epoch)["curves"]
    assert [list(curve["x"]) for curve in curves] == [[0, 1, 2], [0, 1, 2], [1, 2, 3]]
    assert [list(curve["value"]) for curve in curves] == written["val/loss"]
    part = comparison.part()
    assert [one["steps_are_epochs"] for one in part["sessions"]] == [True, False, False]
    assert all(np.isnan(curve["elapsed"]).all() for curve in part["metrics"][0]["curves"])
    timed = comparison.closer(ComparisonQuery("val/loss", axis="time"))["curves"]
    assert [(curve["count"], curve["unmatched"]) for curve in timed] == [(0, 3)] * 3
    assert len(DashboardState(open_archive(paths[0])).part("timeline")["time"]) == 0


def test_what_they_did_not_record_is_not_called_the_same(paths):
    part = Comparison(paths).part()
    assert {section["note"] for section in part["differences"]} == {"not recorded"}
    assert part["groups"]["config"] == []
    assert "no differences" not in static_comparison.bundle(part)["text/plain"]
