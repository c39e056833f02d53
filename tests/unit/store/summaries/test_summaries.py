"""The answers from summaries, held against those from the rows."""

import contextlib
import json
import math
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dash_ext
from dash_ext.dashboard import curve_query
from dash_ext.dashboard.comparison.compared_session import ComparedSession
from dash_ext.dashboard.comparison.comparison_query import CloserCurve, ComparisonQuery
from dash_ext.dashboard.curve_query import CurveQuery
from dash_ext.dashboard.state import DashboardState
from dash_ext.store.digest import Digester
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.read.streams import Stream
from dash_ext.store.read.summary_choice import SummaryUse
from dash_ext.store.summaries import encoding, summariser
from dash_ext.store.summaries.moving_sums import WEIGHTS
from dash_ext.store.write import segments
from tests.support.made_up.jobs import Job
from tests.support.made_up.sessions import Synthetic
from tests.support.same_answers import assert_same, counting_rows

NAMES = ("loss", "accuracy", "val/loss")


@contextlib.contextmanager
def small_segments():
    """Every call that writes seals one, and every summary is stored however much it costs."""
    free = dict.fromkeys(("_FEWEST_ROWS", "_ROWS_A_CURVE", "_ROWS_A_POINT"), 0)
    with (
        mock.patch.object(segments, "SEGMENT_BYTES", 1),
        mock.patch.multiple(summariser, _ROWS_A_REPEATED_POINT=0, **free),
    ):
        yield


def from_rows(ask):
    with mock.patch.object(SummaryUse, "of", return_value=None):
        return ask()


def opened(path):
    state = DashboardState(open_archive(path))
    parts = state.read("metrics", "timeline", "findings")
    trends = {
        name: [vars(one) | {"_sums": one._sums.totals, "_lows": one._lows.totals}]
        for name, one in state._run.trends.by_name.items()
    }
    findings = [(one.rule, one.step, one.verdict) for one in parts.pop("findings")["findings"]]
    return parts | {"trends": trends, "findings": findings}


def zoomed(path, low, high, axis="step"):
    query = CurveQuery(NAMES, axis=axis, low=low, high=high)
    return curve_query.answer(open_archive(path), query)


def compared(path, low, high):
    session = ComparedSession(path)
    session.catch_up()
    curves = {
        name: [one.envelope.points(), one.bins.totals.sum(axis=1)]
        for name, one in session.curves.items()
    }
    query = ComparisonQuery("loss", low=low, high=high)
    return curves, CloserCurve(session, "loss", None, query).read(0)


def digest(path):
    return Digester(open_archive(path)).digest().metrics


@st.composite
def calls(draw, most=9):
    """Each has a stretch of some of the curves, with ties, spikes, NaN and Inf."""
    random, found = np.random.default_rng(draw(st.integers(0, 99))), []
    for _ in range(draw(st.integers(1, most))):
        size, values = draw(st.sampled_from([1, 2, 37, 1000, 2049, 5003])), {}
        for name in ("loss", *draw(st.lists(st.sampled_from(NAMES[1:]), unique=True))):
            scale, offset = draw(st.sampled_from([(1, 0), (0, 3), (1e-9, 0), (1e-3, 1e9)]))
            values[name] = offset + scale * random.normal(size=size).round(1)
            for odd in draw(st.lists(st.sampled_from([math.nan, math.inf, -math.inf, 1e12]))):
                start = draw(st.sampled_from([0, size - 1, size // 3]))
                values[name][start : start + draw(st.sampled_from([1, 3, 9000]))] = odd
        found.append(values)
    return found


@settings(max_examples=40)
@given(calls(), st.booleans(), st.floats(0, 1), st.sampled_from([0, 100, 6000]), st.booleans())
def test_every_answer_is_that_from_the_rows(logged, is_closed, at, width, is_exported):
    with tempfile.TemporaryDirectory() as folder:
        session = Synthetic(Path(folder))
        with small_segments():
            for values in logged:
                session.log(values)
        # The live tail.
        session.log({"loss": np.arange(5.0)})
        with small_segments():
            path = session.close() if is_closed else session.path
            path = dash_ext.open(path).export(f"{folder}/run.arrow") if is_exported else path
        low = int(at * session.steps)
        for ask in (
            lambda: opened(path),
            lambda: digest(path),
            lambda: zoomed(path, low, low + width),
            lambda: zoomed(path, session.time(low), session.time(low + width), "time"),
            lambda: compared(path, low, low + width),
        ):
            assert_same(ask(), from_rows(ask))
        # The others are of events.
        assert counting_rows(lambda: opened(path))[1] <= 5
        session.close()


def averages(values):
    finite = pd.Series(values[np.isfinite(values)])
    found = np.full((len(WEIGHTS), len(values)), np.nan)
    found[:, np.isfinite(values)] = [finite.ewm(alpha=1 - weight).mean() for weight in WEIGHTS]
    return found


@settings(max_examples=25)
@given(st.lists(st.tuples(calls(4), st.floats(0, 1)), min_size=2, max_size=3), st.floats(0, 1))
def test_after_resumes_the_kept_points_are_real_and_no_spike_is_lost(attempts, at):
    """A later attempt's buckets do not line up with the curve's, so other points may be kept."""
    with tempfile.TemporaryDirectory() as folder, small_segments():
        session, loss = Synthetic(Path(folder)), np.zeros(0)
        for number, (logged, share) in enumerate(attempts):
            if number:
                session.resume(int(share * session.steps))
            loss = np.concatenate([loss[: session.steps], *(values["loss"] for values in logged)])
            for values in logged:
                session.log(values)
        path, low = session.close(), int(at * session.steps)
        for ask in (lambda: digest(path), lambda: zoomed(path, low, low + 100)):
            assert_same(ask(), from_rows(ask))
        found, wanted = opened(path), from_rows(lambda: opened(path))

    for kind in ("series", "abandoned"):
        for one, other in zip(found["metrics"][kind], wanted["metrics"][kind], strict=True):
            for key in ("name", "count", "nonfinite", "mean"):
                assert_same(one[key], other[key], key)
            assert_same(one["value"][[0, -1]], other["value"][[0, -1]], "value")
    exact = ("count", "first", "last", "first_step", "last_step", "broken")
    for name, (trend,) in wanted["trends"].items():
        assert_same(*([one[key] for key in exact] for one in (found["trends"][name][0], trend)))
    curve = next(one for one in found["metrics"]["series"] if one["name"] == "loss")
    steps = curve["step"].astype(int)
    assert_same(curve["value"], loss[steps], "value")
    assert_same(curve["smooth"], list(averages(loss)[:, steps]))
    reach = 4 * max(1, len(loss) // 1024)
    for step in np.flatnonzero((loss == 1e12) | ~np.isfinite(loss))[::97]:
        near = curve["value"][np.abs(steps - step) <= reach]
        assert (near == 1e12).any() if loss[step] == 1e12 else not np.isfinite(near).all()


def test_a_resume_exactly_between_two_segments(tmp_path):
    session = Synthetic(tmp_path)
    with small_segments():
        for value in (1, 2, 3):
            session.log({"loss": np.full(100, value)})
        session.resume(200)
        session.log({"loss": np.zeros(10)})
        path = session.close()
    for ask in (opened, digest, lambda path: zoomed(path, 0, 5), lambda path: compared(path, 0, 5)):
        assert_same(ask(path), from_rows(partial(ask, path)))
    assert digest(path) == {"loss": ["0.0", "0.0", "2.0"]}


@pytest.mark.parametrize("kind", ["plain", "every tenth", "starting over", "a jump"])
def test_a_comparisons_bins_are_those_from_the_rows(tmp_path, kind):
    session, at = Synthetic(tmp_path), np.arange(20_480)
    steps = {"every tenth": at * 10, "starting over": at % 100}.get(kind, at)
    with small_segments():
        session.log({"loss": np.sin(at)}, steps)
        if kind == "a jump":
            session.log({"loss": np.ones(1)}, np.array([10**12]))
        path = session.close()

    def bins():
        (own := ComparedSession(path)).catch_up()
        return own.curves["loss"].bins

    found, wanted = bins(), from_rows(bins)
    assert found.shift == wanted.shift
    if kind == "every tenth":
        assert_same(found.totals.sum(axis=1), wanted.totals.sum(axis=1))
    else:
        assert_same(found.totals, wanted.totals)


def test_a_read_that_fails_loses_no_summary(tmp_path):
    session = Synthetic(tmp_path)
    with small_segments():
        session.log({"loss": np.ones(100)})
    session.log({"loss": np.ones(5)})
    state = DashboardState(open_archive(session.path))
    with (
        mock.patch.object(Stream, "_read_segment", side_effect=TimeoutError),
        pytest.raises(TimeoutError),
    ):
        state.read("metrics")
    assert state.read("metrics")["metrics"]["series"][0]["count"] == 105
    session.close()


def test_a_fault_in_summarising_costs_only_the_summary(tmp_path):
    session = Synthetic(tmp_path)
    with small_segments():
        for number in range(4):
            fault = mock.patch.object(summariser, "SortedRows", side_effect=MemoryError)
            with fault if number == 1 else contextlib.nullcontext():
                session.log({"loss": np.full(100, number)})
        path = session.close()
        with fault:
            assert dash_ext.open(dash_ext.open(path).export("a.arrow")).metrics().num_rows == 400
    found, rows = counting_rows(lambda: opened(path))
    assert_same(found, from_rows(lambda: opened(path)))
    assert rows == 100


def test_a_jobs_workers_are_compared_as_from_their_rows(tmp_path):
    job = Job(tmp_path, 8)
    with small_segments():
        for losses in ({}, {}, {7: np.r_[np.ones(1000), np.full(24, np.nan)]}):
            job.train(1024, slow={6: 0.04}, losses=losses)
            for files in job.files:
                files.compact()
        job.close()

    def ask():
        parts = DashboardState(open_archive(job.path)).read("across", "metrics", "findings")
        return parts | {"findings": [one.verdict for one in parts["findings"]["findings"]]}

    found = ask()
    assert_same(found, from_rows(ask))
    assert [one.split()[-1] for one in found["findings"] if "Rank 6" in one] == ["step"]
    assert counting_rows(ask)[1] < from_rows(lambda: counting_rows(ask))[1] - 8 * 3072 * 7


def test_readings_are_summarised_but_for_the_last_minutes(tmp_path):
    session, random = Synthetic(tmp_path), np.random.default_rng(0)
    with small_segments():
        for start in range(-1_000_000, 0, 100_000):
            session.memory(np.arange(start, start + 100_000, 100), random.random(1000))
        archive = open_archive(session.close())

    def ask():
        state = DashboardState(archive)
        series = state.read("resources")["resources"]
        return series, state._run.last_moments.host_reading("0", 0, "memory.job")[1][-600:]

    def closer():
        times = {"low": session.time(-450_000), "high": session.time(-440_000)}
        return curve_query.answer(archive, CurveQuery(("memory.job",), "cpu", axis="time", **times))

    for one in (ask, closer):
        found, rows = counting_rows(one)
        assert_same(found, from_rows(one))
        assert rows == 1000


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """With default settings: ten segments."""
    session, random = Synthetic(tmp_path_factory.mktemp("long")), np.random.default_rng(0)
    loss = np.exp(-np.linspace(0, 3, 1_200_000)) + random.normal(0, 0.01, 1_200_000)
    loss[765_432], loss[-3:] = 50, np.nan
    session.log({"loss": loss.astype(np.float32), "accuracy": (1 - loss).astype(np.float32)})
    return session.close()


@pytest.mark.parametrize("export", [None, "run.arrow", "run"])
def test_a_long_run_opens_and_zooms_with_few_of_its_rows(long_run, export):
    path = dash_ext.open(long_run).export(export) if export else long_run
    for ask, most in (
        (lambda: opened(path), 0),
        (lambda: digest(path), 0),
        (lambda: zoomed(path, 765_400, 765_500), 300_000),
    ):
        found, rows = counting_rows(ask)
        assert_same(found, from_rows(ask))
        assert rows <= most
    assert [one.rule for one in dash_ext.open(path).findings()] == ["non-finite"]
    assert max(dash_ext.open(path).figure("loss").data[0].y) == 50
    files = list(path.rglob("metrics*.arrow")) or [path]
    for read in (pd.read_feather, pl.read_ipc, lambda file: pa.ipc.open_file(file).read_all()):
        assert sum(len(read(file)) for file in files) == 2_400_000


def test_whatever_is_wrong_with_a_summary_the_rows_are_read_instead(tmp_path):
    session = Synthetic(tmp_path)
    with small_segments():
        for number in range(4):
            session.log({"loss": np.random.default_rng(number).random(3000)})
        path = session.close()
    wanted, file = from_rows(lambda: opened(path)), path / "workers/0.0/metrics-000003.arrow"
    data = file.read_bytes()
    with file.open("rb") as reading:
        stored = SummaryUse(needs_detail=True).stored_in(reading)[0]
    at = data.rindex(b"DASHSUMMARY:") + 100
    file.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    found, rows = counting_rows(lambda: opened(path))
    assert_same(found, wanted)
    assert rows == 3000
    assert dash_ext.open(path).metrics().num_rows == 12_000

    use = SummaryUse(needs_detail=True)
    assert len(use.of(stored, "metrics")) == 12_000
    assert use.of(stored, "resources") is None
    for labels in ([[[5]], [[]], [None]], [[["loss"]], [[]], [["a"] * 6]]):
        wrong = encoding.packed(json.dumps(["0", 0, *labels]).encode())
        assert use.of(stored | {"labels": wrong}, "metrics") is None
    for wrong in (None, [1 << 40, ""], [576, "AAAA"], encoding.packed(bytes(576))):
        changes = [{name: wrong} for name in ("labels", "curves", "detail")]
        changes += [{"detail": stored["detail"] | {name: wrong}} for name in ("points", "buckets")]
        assert [use.of(stored | change, "metrics") for change in changes] == [None] * 5


def test_a_missing_segment_is_noticed_although_a_summary_covers_it(tmp_path):
    session = Synthetic(tmp_path)
    with small_segments():
        for _ in range(4):
            session.log({"loss": np.ones(100)})
        path = session.close()
    (path / "workers/0.0/metrics-000001.arrow").unlink()
    parts = DashboardState(open_archive(path)).read("metrics", "summary")
    assert parts["metrics"]["series"][0]["count"] == 300
    assert parts["summary"].warnings == ["workers/0.0/metrics-000001.arrow is missing"]


def test_an_export_of_a_session_without_summaries_has_them(tmp_path):
    session = Synthetic(tmp_path)
    with mock.patch.object(summariser.Summariser, "add", return_value=[]):
        session.log({"loss": np.random.default_rng(0).random(600_000)})
        path = session.close()
    wanted, rows = counting_rows(lambda: opened(path))
    exported = dash_ext.open(path).export("run.arrow")
    found, fewer = counting_rows(lambda: opened(exported))
    assert_same(found, wanted)
    assert (rows, fewer) == (600_000, 0)
