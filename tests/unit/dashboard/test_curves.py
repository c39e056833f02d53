"""Smoothing, pairing, closer looks at curves, and the tails that a resume abandons."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dash_ext
from dash_ext.aggregates.envelope import Envelope
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.dashboard import curve_query
from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.curve_query import CurveQuery, answer
from dash_ext.dashboard.metric_order import arranged
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_view
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.summaries.moving_sums import WEIGHTS
from dash_ext.store.summaries.thinning import BUCKETS
from tests.support.made_up.sessions import Synthetic


def plain_average(values, weight):
    total, seen, averages = 0.0, 0, []
    for value in values.tolist():
        if math.isfinite(value):
            total, seen = weight * total + (1 - weight) * value, seen + 1
        averages.append(total / (1 - weight**seen) if math.isfinite(value) else math.nan)
    return np.array(averages)


def metrics_of(path):
    return DashboardState(open_archive(path)).part("metrics")


@settings(max_examples=25)
@given(st.sampled_from([1, 33, 1500, 70_000]), st.lists(st.floats(0, 1), max_size=6), st.booleans())
def test_smoothing_is_that_of_every_point_however_they_arrive(count, cuts, broken):
    random = np.random.default_rng(count)
    values, steps = random.normal(3, size=count), np.arange(count)
    values[random.integers(count, size=count // 20 * broken)] = [math.nan, math.inf][count % 2]
    envelope = Envelope(smoothed=True)
    for piece in np.split(steps, sorted(int(cut * count) for cut in cuts)):
        envelope.extend(piece, piece, values[piece])
    points = envelope.points()
    for weight, averages in zip(WEIGHTS, points["smooth"], strict=True):
        expected = plain_average(values, weight)[points["step"].astype(int)]
        np.testing.assert_allclose(averages, expected, rtol=1e-10)


@pytest.mark.parametrize("level", [1 + 1e-9, 1e307, -1e-300])
def test_a_constant_is_its_own_average_from_the_first_point(tmp_path, level):
    session = Synthetic(tmp_path)
    session.log({"loss": np.full(100, level)})
    (series,) = metrics_of(session.close())["series"]
    np.testing.assert_allclose(series["smooth"], level, rtol=1e-12)


def test_curves_that_grow_in_step_are_as_they_would_be_alone(tmp_path):
    session, random = Synthetic(tmp_path), np.random.default_rng(0)
    values = {f"m{number}": random.normal(3, size=9000) for number in range(30)}
    values["m3"][4321], values["m20"][:] = np.nan, 1
    dashboard = DashboardState(open_archive(session.path))
    for piece in np.split(np.arange(9000), [1, 2500, 2537]):
        session.log({name: own[piece] for name, own in values.items()})
        part = dashboard.part("metrics")
    for one in part["series"]:
        alone = Envelope(smoothed=True)
        alone.extend(np.arange(9000), np.arange(9000), values[one["name"]])
        for key in ("step", "value"):
            np.testing.assert_array_equal(one[key], alone.points()[key])
        np.testing.assert_allclose(one["smooth"], alone.points()["smooth"], rtol=1e-6)
        assert one["mean"] == pytest.approx(alone.points()["mean"])


def test_one_spike_in_ten_million_points_is_kept():
    values, steps = np.zeros(10_000_000), np.arange(10_000_000)
    values[7_654_321] = 1
    envelope = Envelope(smoothed=True)
    envelope.extend(steps, steps, values)
    points = envelope.points()
    assert points["step"][points["value"] == 1].tolist() == [7_654_321]


@pytest.mark.parametrize(
    "expected",
    [
        {"loss": "loss", "val/loss": "loss", "auto/loss": "auto/loss"},
        {"auto/loss": "auto/loss", "eval/loss": "auto/loss"},
        {"train_loss_step": "loss", "val_loss": "loss", "value_loss": "value_loss"},
        {"Acc/train": "Acc", "Acc/test": "Acc", "val/f1": "val/f1", "train/lr": "train/lr"},
        {"auto/lr": "auto/lr", "auto/lr/group1": "auto/lr", "test": "test"},
    ],
)
def test_training_and_validation_curves_are_paired(expected):
    series = arranged([{"name": name, "count": 0} for name in expected])["series"]
    assert {one["name"]: one["pair"] for one in series} == expected


def test_a_range_has_its_raw_points_and_the_averages_of_the_whole_curve(tmp_path):
    values = np.random.default_rng(0).uniform(1, 2, 150_000)
    session = Synthetic(tmp_path)
    session.log({"loss": values, "other": -values})
    archive = open_archive(session.close())
    by_step = CurveQuery(("loss",), low=130_000, high=131_500)
    by_time = CurveQuery(
        ("loss",), axis="time", low=session.time(130_000), high=session.time(131_500)
    )
    for query in (by_step, by_time):
        (one,) = answer(archive, query)["series"]
        np.testing.assert_array_equal(one["value"], values[130_000:131_501])
        expected = plain_average(values, WEIGHTS[-1])[130_000:131_501]
        np.testing.assert_allclose(one["smooth"][-1], expected, rtol=1e-6)
    (wide,) = answer(archive, CurveQuery(("loss",), low=10))["series"]
    assert wide["count"] == len(values) - 10
    assert len(wide["value"]) <= 2 * BUCKETS + 2
    (empty,) = answer(archive, CurveQuery(("loss",), low=1e9))["series"]
    assert empty["count"] == len(empty["value"]) == 0


def test_a_range_of_readings_is_of_one_device(tmp_path):
    session = Synthetic(tmp_path)
    session.memory(np.arange(5000), np.arange(5000.0))
    archive = open_archive(session.close())
    along = {"axis": "time", "low": session.time(10), "high": session.time(12)}
    (one,) = answer(archive, CurveQuery(("memory.job",), "cpu", **along))["series"]
    assert one["value"].tolist() == [10, 11, 12]
    assert answer(archive, CurveQuery(("memory.job",), "gpu0", **along))["series"] == []


def test_a_metric_as_the_axis_is_joined_on_every_point(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=50_000)
    session = Synthetic(tmp_path)
    session.log({"loss": values})
    even = np.arange(0, len(values), 2)[::-1]
    session.log({"tokens": even**2}, even)
    archive = open_archive(session.close())
    (one,) = answer(archive, CurveQuery(("loss",), axis="metric", against="tokens"))["series"]
    np.testing.assert_array_equal(one["x"], one["step"] ** 2)
    assert (one["count"], one["unmatched"]) == (25_000, 25_000)
    assert one["value"].max() == values[::2].max()
    near = CurveQuery(("loss",), axis="metric", against="tokens", low=4, high=36)
    (close,) = answer(archive, near)["series"]
    assert close["value"].tolist() == values[[2, 4, 6]].tolist()

    with pytest.raises(ValueError, match="no metric 'epoch'"):
        answer(archive, CurveQuery(("loss",), axis="metric", against="epoch"))
    monkeypatch.setattr(curve_query, "MAX_AXIS_POINTS", 1000)
    with pytest.raises(ValueError, match="over 1,000 points cannot be an axis"):
        answer(archive, CurveQuery(("loss",), axis="metric", against="tokens"))


def train(steps, value, **start):
    with dash_ext.start(**start) as session:
        for _ in range(steps):
            session.log({"loss": value})
    return session.path


def test_a_resume_is_one_curve_and_its_tails_are_kept_apart():
    path = train(10, 1.0)
    following = DashboardState(open_archive(path))
    before = following.part("metrics")
    train(6, 2.0, resume=path, step=6)
    train(2, 3.0, resume=path, step=8)
    exported = dash_ext.open(path).export("run.arrow")
    live = following.changes(["metrics"], {"metrics": before["revision"]})["metrics"]
    ranged = answer(open_archive(path), CurveQuery(("loss",)))
    for part in (live, metrics_of(path), metrics_of(exported), ranged):
        (one,) = part["series"]
        assert one["step"].tolist() == list(range(10))
        assert one["value"].tolist() == [1] * 6 + [2] * 2 + [3] * 2
        np.testing.assert_allclose(one["smooth"][1], plain_average(one["value"], 0.9), rtol=1e-6)
        tails = [(tail["attempt"], tail["step"].tolist()) for tail in part["abandoned"]]
        assert tails == [(0, [6, 7, 8, 9]), (1, [8, 9, 10, 11])]

    recording = dash_ext.open(path)
    assert len(recording.metrics()) == 18
    assert [trace.x for trace in recording.figure("loss").data] == [tuple(range(10))]
    assert "8 abandoned" in recording.figure("loss").layout.title.text
    assert len(recording.figure("loss", abandoned=True).data) == 3
    assert "<details><summary>With the steps abandoned" in static_view.html(following)


def test_going_on_without_a_step_abandons_nothing():
    with dash_ext.start() as session:
        session.log({"loss": 1.0})
        session.log({"val/loss": 1.0}, step=500)
    train(2, 2.0, resume=session.path)
    lifecycle.start_implicit(session.path)
    dash_ext.log({"loss": 3.0})
    lifecycle.finish()
    part = metrics_of(session.path)
    assert [one["step"].tolist() for one in part["series"]] == [[0, 501, 502, 503], [500]]
    assert part["abandoned"] == []
    assert "<details>" not in static_view.html(DashboardState(open_archive(session.path)))


def test_a_figure_is_smoothed_over_its_faint_raw_line_and_keeps_markup_as_text(tmp_path):
    session = Synthetic(tmp_path)
    session.log({"<b>x": [1.0, 3.0]})
    recording = dash_ext.open(session.close())
    figure = recording.figure("<b>x", smoothing=0.6)
    raw, smooth = figure.data
    assert raw.y == (1, 3)
    assert raw.opacity < 1
    assert smooth.y == pytest.approx((1, 2.25))
    labels = [raw.name, smooth.name, figure.layout.title.text, figure.layout.yaxis.title.text]
    assert all(label.startswith("&lt;b&gt;x") for label in labels)
    with pytest.raises(ValueError, match=r"one of 0\.6, 0\.9"):
        recording.figure("<b>x", smoothing=0.5)


def test_compared_curves_have_the_averages_of_every_point(tmp_path):
    runs = np.random.default_rng(0).uniform(1, 2, (2, 5000))
    sessions = [Synthetic(tmp_path) for _ in runs]
    for session, values in zip(sessions, runs, strict=True):
        session.log({"loss": values})
    (metric,) = Comparison([session.close() for session in sessions]).part()["metrics"]
    for curve, values in zip(metric["curves"], runs, strict=True):
        expected = plain_average(values, WEIGHTS[2])[curve["step"].astype(int)]
        np.testing.assert_allclose(curve["smooth"][2], expected, rtol=1e-6)
