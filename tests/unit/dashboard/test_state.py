"""The queries behind the views."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import dash_ext
from dash_ext.aggregates.envelope import Envelope
from dash_ext.dashboard.state import PARTS, DashboardState
from dash_ext.dashboard.tensors import find_preview
from dash_ext.display import static_view
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.summaries.thinning import BUCKETS


def envelope_of(values, cuts=()):
    envelope, steps = Envelope(), np.arange(len(values))
    for piece in np.split(steps, sorted(cuts)):
        envelope.extend(piece, piece, values[piece])
    return envelope


def test_one_spike_one_nan_and_the_last_point_survive_downsampling():
    values = np.random.default_rng(0).normal(size=2_000_000)
    values[[123_457, 900_001, 1_500_003]] = [50, math.nan, -50]
    points = envelope_of(values).points()
    assert {0, 123_457, 900_001, 1_500_003, len(values) - 1} <= set(points["step"])
    assert len(points["step"]) <= 2 * BUCKETS + 3
    np.testing.assert_array_equal(points["value"], values[points["step"].astype(int)])


@given(st.lists(st.integers(0, 20_000), max_size=8), st.integers(0, 100))
def test_downsampling_does_not_depend_on_how_points_arrive(cuts, seed):
    values = np.random.default_rng(seed).choice([0, 1, 2, math.nan, math.inf], 20_000)
    whole, pieces = envelope_of(values), envelope_of(values, cuts)
    np.testing.assert_array_equal(pieces.points()["step"], whole.points()["step"])
    assert pieces.nonfinite == np.count_nonzero(~np.isfinite(values))


def test_only_parts_that_changed_are_sent_again():
    session = dash_ext.start()
    session.log({"loss": 1.0})
    session.flush()
    dashboard = DashboardState(open_archive(session.path))
    have = {name: part["revision"] for name, part in dashboard.changes(PARTS, {}).items()}
    session.log({"loss": 2.0})
    session.flush()
    changed = dashboard.changes(PARTS, have)
    assert set(changed) - {"summary", "resources", "health", "findings"} == {
        "metrics",
        "across",
        "timeline",
        # It has each worker's step.
        "workers",
    }
    assert changed["metrics"]["series"][0]["value"].tolist() == [1, 2]


def test_an_export_of_an_open_session_is_marked_as_one():
    session = dash_ext.start()
    summaries = [
        DashboardState(open_archive(p)).part("summary") for p in (session.export("a"), session.path)
    ]
    assert [(s["status"], s["exported"]) for s in summaries] == [
        ("running", True),
        ("running", False),
    ]


def test_a_long_history_of_previews_keeps_its_ends_and_even_steps():
    with dash_ext.start() as session:
        for step in range(300):
            session.tensor("x", np.full(2, step))
    (tensor,) = DashboardState(open_archive(session.path)).part("tensors")["tensors"]
    assert tensor["count"] == 300
    assert [preview["step"] for preview in tensor["previews"]] == [*range(0, 300, 4), 299]


def test_previews_with_nan_or_inf_are_kept_and_any_other_is_found():
    with dash_ext.start() as session:
        for step in range(300):
            session.tensor("x", np.array([step, {157: math.nan, 201: math.inf}.get(step, 0)]), step)
    archive = open_archive(session.path)
    (tensor,) = DashboardState(archive).part("tensors")["tensors"]
    broken = {p["step"]: (p["nan"], p["posinf"]) for p in tensor["previews"]}
    assert (broken[157], broken[201]) == ((1, 0), (0, 1))
    assert tensor["broken"] == {"count": 2, "runs": [(157, 157), (201, 201)]}
    assert find_preview(archive, "0", "x", 158).max == 158


def test_the_still_picture_is_small_and_keeps_markup_as_text():
    with dash_ext.start("<script>") as session:
        for values in np.random.default_rng(0).normal(size=(5000, 30)).tolist():
            session.log({f"<i>{number}": value for number, value in enumerate(values)})
        session.log({"loss": math.nan})
    dashboard = DashboardState(open_archive(session.path))
    picture = static_view.html(dashboard)
    assert len(picture) < 150_000
    assert "<script>" not in picture
    assert "<i>" not in picture
    assert "loss: NaN at step 4,999 (1 NaN or Inf)" in static_view.text(dashboard)
