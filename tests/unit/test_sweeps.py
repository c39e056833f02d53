"""All sessions as one table, from Python and from the command."""

import json
import math

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import dash_ext
from dash_ext.cli import main
from tests.support.made_up.sweeps import BIG, record


@pytest.fixture(autouse=True)
def _sweep():
    shared = {"on": True, "code": "007", "long": "x" * 300, "nested": {"depth": 2}}
    for name, rate, peak, tags in (("a", 0.1, 0.7, "old"), ("b", 1, 0.9, ["new", "two words"])):
        values = {"acc": [0.1, peak, 0.5], "loss": [3.0, 2.0, 1 - peak]}
        config = {"lr": rate, "seed": BIG + 1, "either": rate if name == "a" else "auto"}
        record(None, name, values, config | shared, tags=tags)
    record(None, "c-10", {"acc": [math.nan]}, {"lr": 0.001, "on": None})
    record(None, "c-9", {"other": [1.0]})


def test_details_are_typed_columns_that_other_libraries_take():
    table = dash_ext.sessions(details=True)
    expected = {
        "config:lr": (pa.float64(), [0.1, 1.0, 0.001, None]),
        "config:seed": (pa.int64(), [BIG + 1, BIG + 1, None, None]),
        "config:on": (pa.bool_(), [True, True, None, None]),
        "config:code": (pa.string(), ["007", "007", None, None]),
        "config:either": (pa.string(), ["0.1", "auto", None, None]),
        "config:long": (pa.string(), ["x" * 300, "x" * 300, None, None]),
        "config:nested.depth": (pa.int64(), [2, 2, None, None]),
        "min:loss": (pa.float64(), [1 - 0.7, 1 - 0.9, None, None]),
        "last:other": (pa.float64(), [None, None, None, 1.0]),
        "tags": (pa.list_(pa.string()), [["old"], ["new", "two words"], [], []]),
    }
    assert {name: (table[name].type, table[name].to_pylist()) for name in expected} == expected
    assert table.to_pandas().nlargest(1, "max:acc")["name"].item() == "b"
    assert pl.from_arrow(table).top_k(1, by="config:lr")["name"].item() == "b"
    runs = table  # noqa: F841 - DuckDB finds it by its name
    assert duckdb.sql('select name from runs order by "min:loss" limit 1').fetchall() == [("b",)]
    assert dash_ext.sessions() == table.select(dash_ext.sessions().column_names)


def test_the_open_session_is_whole_and_abandoned_steps_are_left_out():
    session = dash_ext.start(resume="b", step=1, tags="again")
    session.log({"acc": 0.6})
    row = dash_ext.sessions(details=True).to_pylist()[1]
    assert (row["max:acc"], row["tags"]) == (0.6, ["new", "two words", "again"])
    points = dash_ext.metrics(names="acc").select(["session_name", "step", "value"]).to_pylist()
    own = [(one["step"], one["value"]) for one in points if one["session_name"] == "b"]
    assert (own, len(points)) == ([(0, 0.1), (1, 0.6)], 6)


def test_metrics_of_all_sessions_and_of_none():
    points = dash_ext.metrics()  # noqa: F841 - DuckDB finds it by its name
    counts = duckdb.sql("select session_name, count(*) from points group by 1 order by 1")
    assert counts.fetchall() == [("a", 6), ("b", 6), ("c-10", 1), ("c-9", 1)]
    assert len(dash_ext.metrics("nowhere")) == len(dash_ext.sessions("nowhere", details=True)) == 0


@pytest.mark.parametrize(("tags", "cause"), [([1], "must be text"), ("a,b", "comma"), ("", "1 to")])
def test_wrong_tags_leave_the_open_session_as_it_is(tags, cause):
    session = dash_ext.start()
    with pytest.raises(ValueError, match=cause):
        dash_ext.start(tags=tags)
    session.log({"loss": 1.0})


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["--sort", "max:acc"], "b a c-10 c-9"),
        (["--sort", "max:acc", "--reverse"], "a b c-10 c-9"),
        (["--sort", "loss"], "b a c-10 c-9"),
        (["--sort", "lr"], "c-10 a b c-9"),
        (["--sort", "name"], "a b c-9 c-10"),
        (["--filter", "lr < 0.5"], "a c-10"),
        (["--filter", 'tag="two words"'], "b"),
        (["--filter", "tag!=old", "--filter", "max:acc>=0.9"], "b"),
        (["--filter", f"seed>{BIG} AUTO"], "b"),
        (["--filter", "status=failed"], ""),
    ],
)
def test_list_sorts_and_filters(capsys, words, names):
    assert main(["list", "--json", *words]) == 0
    assert [row["name"] for row in json.loads(capsys.readouterr().out)] == names.split()


def test_list_shows_what_it_sorts_by_and_names_a_column_that_nobody_has(capsys):
    main(["list", "--sort", "max:acc"])
    heading, best, *_ = map(str.split, capsys.readouterr().out.splitlines())
    assert (heading[3:6], best[3:6]) == (["name", "max:acc", "config:lr"], ["b", "0.9", "1"])
    with pytest.raises(SystemExit, match="1"):
        main(["list", "--sort", "max:nothing"])
    assert "no session has 'max:nothing'" in capsys.readouterr().err


def test_compare(capsys):
    assert main(["compare", "a", "b"]) == 0
    lines = list(map(str.split, capsys.readouterr().out.splitlines()))
    assert ["lr", "0.1", "1"] in lines
    assert ["loss", "0.3", "at", "step", "2", "0.1", "at", "step", "2"] in lines
    main(["compare", "a", "c-9", "--json"])
    assert json.loads(capsys.readouterr().out)["metrics"]["acc"][0]["value"] == 0.5
    for words, cause in ((["a"], "2 to 50 different"), (["a", "z"], "'z' is neither")):
        with pytest.raises(SystemExit, match="1"):
            main(["compare", *words])
        assert cause in capsys.readouterr().err
