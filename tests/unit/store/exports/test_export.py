import json
import math
import re
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest

import dash_ext
from dash_ext.records import tables
from dash_ext.store.files import atomic
from tests.support.processes import REPOSITORY

HEADER = ["session_id", "worker_id", "kind", "time", "step", "attempt"]


@pytest.fixture
def session():
    with dash_ext.start("run ü/..", config={"lr": 0.1}) as session:
        session.watch({"layer": {"weight": np.ones((2, 3))}})
        session.tensor("x", np.array([[1.0, math.nan], [math.inf, 4.0]]), full=True)
        for step, value in enumerate([0.1, math.inf, -math.inf, 1e-320]):
            session.log({"loss": value, "日本語": step})
        session.log({"remark": "text"}, step=3)
    return session


@pytest.mark.parametrize("name", ["run.arrow", "run"])
def test_both_exports_give_back_the_same_typed_tables(session, name):
    source, exported = dash_ext.open(session.path), dash_ext.open(session.export(name))
    for table in tables.SCHEMAS:
        original = getattr(source, table)()
        assert original.num_rows > 0
        assert original.column_names[:6] == HEADER
        assert getattr(exported, table)().equals(original), table
    assert (exported.name, exported.status) == ("run ü/..", "finished")
    np.testing.assert_array_equal(exported.tensor("x"), [[1, math.nan], [math.inf, 4]])
    assert dash_ext.open(exported.export("again.arrow")).metrics().equals(source.metrics())


def test_other_libraries_read_every_exported_file(session):
    for file in [session.export("run.arrow"), *session.export("run").iterdir()]:
        rows = pa.ipc.open_file(file).read_all().num_rows
        assert len(pd.read_feather(file)) == len(pl.read_ipc(file)) == rows > 0
    frame = pd.read_feather("run.arrow")
    assert list(frame) == [*HEADER, "name", "value", "fields", "data"]
    metrics = frame[frame["kind"] == "metric"]
    assert metrics["fields"].isna().all()
    assert metrics[metrics["name"] == "loss"]["value"].tolist() == [
        0.1,
        math.inf,
        -math.inf,
        1e-320,
    ]
    for text in frame["fields"].dropna():
        json.loads(text, parse_constant=pytest.fail)


def test_a_session_with_empty_tables_exports_readable_files():
    with dash_ext.start() as session:
        pass
    folder = session.export("empty")
    assert len(pd.read_feather(folder / "metrics.arrow")) == 0
    assert len(pl.read_ipc(folder / "tensors.arrow")) == 0
    assert dash_ext.open(folder).metrics().schema == tables.SCHEMAS["metrics"]


def test_an_export_of_a_growing_session_is_whole_and_keeps_its_status():
    session, stop = dash_ext.start(), threading.Event()

    def train():
        step = 0
        while not stop.wait(0.0002):
            session.log({"loss": step, f"new {step // 20}": 1}, step)
            step += 1

    session.log({"first": 0})
    thread = threading.Thread(target=train)
    thread.start()
    try:
        paths = [session.export(f"{number}.arrow") for number in range(8)]
    finally:
        stop.set()
        thread.join()
    session.close()
    everything = dash_ext.open(session.path).metrics()
    for recording in map(dash_ext.open, paths):
        assert recording.status == "running"
        assert recording.metrics().equals(everything.slice(0, recording.metrics().num_rows))


@pytest.mark.parametrize("name", ["run.arrow", "run", "run.html"])
def test_nothing_is_overwritten_unless_asked(session, name, tmp_path):
    path = session.export(name)
    with pytest.raises(FileExistsError, match="already exists"):
        session.export(name)
    assert session.export(name, overwrite=True) == path
    assert sorted(p.name for p in tmp_path.iterdir()) == ["dash_sessions", name]


def test_overwriting_never_removes_a_folder_of_other_things(session, tmp_path):
    (session.export("run") / "notes.txt").write_text("mine")
    for target in ("run", session.path, tmp_path):
        with pytest.raises(FileExistsError, match="more than an earlier export"):
            session.export(target, overwrite=True)
    assert (tmp_path / "run/notes.txt").read_text() == "mine"


def test_overwriting_goes_by_what_files_hold_and_not_by_their_names(session, tmp_path):
    (tmp_path / "mine").mkdir()
    pd.DataFrame({"a": [1]}).to_feather("mine/metrics.arrow")
    folder = session.export("run") / "events.arrow"
    folder.unlink()
    folder.mkdir()
    (folder / "part-0").write_text("mine")
    for target in ("mine", "run"):
        with pytest.raises(FileExistsError, match="more than an earlier export"):
            session.export(target, overwrite=True)
    assert pd.read_feather("mine/metrics.arrow").to_dict("list") == {"a": [1]}
    assert (folder / "part-0").read_text() == "mine"


def test_a_file_saved_while_its_folder_is_exported_again_stays(session, monkeypatch):
    folder, write = session.export("run"), atomic.write_durably

    def write_and_save(path, chunks):
        write(path, chunks)
        (folder / "notes.txt").write_text("mine")

    monkeypatch.setattr(atomic, "write_durably", write_and_save)
    with pytest.raises(FileExistsError, match="more than an earlier export"):
        session.export("run", overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"
    assert dash_ext.open(folder).name == session.name


@pytest.mark.parametrize("name", ["out.csv", "out.JSON", "out.parquet", "out.tar.gz"])
def test_another_kind_of_file_is_refused_and_makes_no_folder(session, name, tmp_path):
    with pytest.raises(ValueError, match=r"cannot be a \.\w+ file: end its name in \.arrow"):
        session.export(name)
    assert not (tmp_path / name).exists()
    assert session.export("lr-0.1").is_dir()


def test_format_overrides_the_ending(session):
    assert session.export("a.data", format="arrow").is_file()
    assert session.export("b.arrow", format="folder").is_dir()
    with pytest.raises(ValueError, match="arrow, html, folder"):
        session.export("c", format="csv")


def test_other_files_are_refused_with_the_cause(session, tmp_path):
    whole = session.export("run.arrow").read_bytes()
    table = pa.ipc.open_file("run.arrow").read_all()
    newer = table.replace_schema_metadata(table.schema.metadata | {b"dash_ext.version": b"2"})
    pyarrow.feather.write_feather(newer, "newer.arrow")
    pyarrow.feather.write_feather(table, "resaved.arrow")
    pd.DataFrame({"a": [1]}).to_feather("pandas.arrow")
    pl.DataFrame({"a": [1]}).write_ipc("polars.arrow")
    pl.DataFrame({"a": [1]}).write_ipc_stream("stream.arrow")
    contents = {"text": b"step,loss\n", "empty": b"", "half": whole[:-2000], "stub": whole[:100]}
    for name, content in contents.items():
        (tmp_path / f"{name}.arrow").write_bytes(content)
    (tmp_path / "plain").mkdir()
    for path, cause in {
        "text.arrow": "not an Arrow file",
        "empty.arrow": "is empty",
        "pandas.arrow": "not written by dash_ext",
        "polars.arrow": "not written by dash_ext",
        "stream.arrow": "not written by dash_ext",
        "newer.arrow": "newer format",
        "resaved.arrow": "another program saved it",
        "half.arrow": "cut short",
        "stub.arrow": "cut short",
        "plain": "neither a session's folder nor an export",
        "dash_sessions": "a folder of sessions",
        next(session.path.rglob("metrics-*")): "one segment of a session",
    }.items():
        with pytest.raises(dash_ext.FormatError, match=cause):
            dash_ext.open(path)
    with pytest.raises(FileNotFoundError, match="no session or export"):
        dash_ext.open("missing.arrow")


def test_the_format_document_names_every_column_and_kind():
    document = (REPOSITORY / "docs" / "format.md").read_text()

    def names(kind):
        if pa.types.is_list(kind):
            return names(kind.value_type)
        nested = kind if pa.types.is_struct(kind) else []
        return {name for field in nested for name in (field.name, *names(field.type))}

    wanted = {name for schema in tables.SCHEMAS.values() for name in names(pa.struct(schema))}
    wanted |= {kind for kinds in tables.KINDS.values() for kind in kinds}
    assert wanted - set(re.findall(r"`(\w+)`", document)) == set()
