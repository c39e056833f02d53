"""Annotations, digests, and the columns of the table of sessions."""

import base64
import re
import shutil

import numpy as np
import pytest

import dash_ext
from dash_ext.dashboard.sessions.session_table import table_part
from dash_ext.dashboard.state import DashboardState
from dash_ext.store import digest
from dash_ext.store.files import annotations
from dash_ext.store.index import catalog
from dash_ext.store.index.session_index import SessionIndex
from tests.support.killed import killed_session
from tests.support.made_up.sweeps import BIG, record

LOSS = ["last:loss", "min:loss", "max:loss"]


def cells(root, columns, index=None):
    """The oldest session first. The index must also agree with the files on all else."""
    index = index or SessionIndex()
    entries = index.entries([root], digests=True)
    while (part := table_part(entries[::-1], columns))["pending"]:
        entries = index.entries([root], digests=True)
    listed = [(info.name, info.status, info.tags) for _, info in catalog.list_sessions(root)]
    assert [(info.name, info.status, info.tags) for _, info, _ in entries[::-1]] == listed
    return part["values"]


def test_annotations_show_everywhere_and_travel_with_exports(tmp_path):
    path = record(tmp_path, "old", {"loss": [1.0]})
    dashboard = DashboardState(catalog.open_archive(path))
    have = {"summary": dashboard.part("summary")["revision"]}
    annotations.change(path, {"name": "../new", "tags": [" a ", "b", "a"]})
    annotations.change(path, {"note": "why", "hidden": True})

    assert dashboard.shows(path)
    assert cells(tmp_path, ["last:loss"]) == [["1.0"]]
    assert dashboard.changes(["summary"], have)["summary"]["name"] == "../new"
    assert catalog.find_session("../new", tmp_path) == path
    [row] = dash_ext.sessions(tmp_path).select(["name", "tags", "note", "hidden"]).to_pylist()
    assert row == {"name": "../new", "tags": ["a", "b"], "note": "why", "hidden": True}
    for target in ("run.arrow", "folder"):
        exported = dash_ext.open(path).export(tmp_path / "out" / target)
        info = catalog.open_archive(exported).info()
        assert (dash_ext.open(exported).name, info.tags, info.note) == ("../new", ["a", "b"], "why")
    page = dash_ext.open(path).export(tmp_path / "run.html").read_text()
    frame = base64.b64decode(re.search('data-frame="(.*?)"', page)[1])
    assert b'"tags":["a","b"],"note":"why"' in frame
    assert "<title>../new</title>" in page


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"name": " "}, "1 to 1,024 characters"),
        ({"name": "\ud800"}, "not valid Unicode"),
        ({"tags": "a"}, "must be a list"),
        ({"tags": ["x" * 65]}, "1 to 64 characters"),
        ({"tags": list(map(str, range(33)))}, "at most 32 tags"),
        ({"tags": ["a,b"]}, "comma"),
        ({"name": "fine", "note": "x" * 10_001}, "at most 10,000 characters"),
        ({"hidden": 1}, "true or false"),
        ({"status": "finished"}, "cannot be set"),
    ],
)
def test_a_wrong_annotation_changes_nothing(tmp_path, fields, words):
    with pytest.raises(ValueError, match=words):
        annotations.change(tmp_path, fields)
    assert annotations.read(tmp_path) == {}


def test_cells_are_exact_and_come_from_the_digest_left_at_close(tmp_path, monkeypatch):
    loss = np.random.default_rng(0).normal(size=5000)
    loss[[7, 9]] = np.nan, np.inf
    record(tmp_path, "a", {"loss": loss, "nan": np.full(5000, np.nan)}, {"a": {"seed": BIG + 1}})
    monkeypatch.setattr(digest.Digester, "digest", None)
    [row] = cells(tmp_path, [*LOSS, "min:nan", "config:a.seed", "last:absent", "nonsense"])
    assert list(map(float, row[:3])) == [loss[-1], np.nanmin(loss), np.inf]
    assert row[3:] == ["NaN", "9007199254740993", None, None]


def test_a_resume_takes_the_abandoned_tail_out_even_while_it_runs(tmp_path):
    table = SessionIndex()
    path = record(tmp_path, "a", {"loss": [5, 4, -100, 100]})
    assert cells(tmp_path, LOSS, table) == [["100.0", "-100.0", "100.0"]]
    with dash_ext.start(resume=path, step=2) as session:
        session.flush()
        assert cells(tmp_path, LOSS, table) == [["100.0", "-100.0", "100.0"]]
        session.log({"loss": 3})
        session.flush()
        assert cells(tmp_path, LOSS, table) == [["3.0", "3.0", "5.0"]]
    assert cells(tmp_path, LOSS) == [["3.0", "3.0", "5.0"]]
    [charted] = DashboardState(catalog.open_archive(path)).part("metrics")["series"]
    assert list(charted["value"]) == [5, 4, 3]


def test_damaged_killed_and_unwritable_sessions_are_listed(tmp_path):
    paths = [record(tmp_path, name, {"x": [2.0]}) for name in ("damaged", "unwritable", "rowless")]
    (paths[0] / digest.FILE).write_text("{")
    (paths[0] / annotations.FILE).write_text("{")
    # Permissions would not stop root.
    (paths[1] / digest.FILE).unlink()
    (paths[1] / digest.FILE).mkdir()
    next(paths[2].glob("workers/*/metrics-*")).write_bytes(b"rubbish")
    killed = killed_session(tmp_path, steps=[0, 1])
    assert cells(tmp_path, ["last:x"]) == [["2.0"], ["2.0"], [None], ["1.0"]]
    assert digest.load(killed, digest.sources(killed)).info is None
    for path in (paths[0], killed):
        copy = shutil.copytree(path, tmp_path / "copies" / path.name)
        assert "x" in digest.load(copy, digest.sources(copy)).metrics


def test_default_columns_are_the_settings_that_vary_and_the_loss(tmp_path):
    for rate in (1, 2):
        record(tmp_path, "a", {"accuracy": [1], "loss": [1]}, {"same": 0, "lr": rate})
    part = table_part(SessionIndex().entries([tmp_path], digests=True), None)
    assert part["columns"] == ["config:lr", "last:loss", "last:accuracy"]
    assert part["config"] == ["same", "lr"]
