"""Media on their way to the files, and back out of them."""

import json
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dash_ext
from dash_ext.capture.writing import media_queue
from dash_ext.dashboard.media.recorded import MediaQuery
from dash_ext.dashboard.state import DashboardState
from dash_ext.media import images
from dash_ext.store.files import checksummed_ipc
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.write import segments
from tests.support.made_up.media import TEXT, decoded, pixels, record


def steps(session, name):
    session.flush()
    rows = dash_ext.open(session.path).media().to_pylist()
    return [row["step"] for row in rows if row["name"] == name]


def shown(path):
    dashboard = DashboardState(open_archive(path))
    return dashboard, {one["name"]: one for one in dashboard.read("media")["media"]["series"]}


def test_media_without_a_step_land_on_the_step_of_the_numbers():
    session = dash_ext.start()
    for step in range(7):
        session.log({"loss": 1.0} | ({"beside": "text"} if step % 3 == 0 else {}))
        if step % 2:
            session.log({"after": "text"})
    assert (steps(session, "beside"), steps(session, "after")) == ([0, 3, 6], [1, 3, 5])


@pytest.mark.parametrize("name", ["run.arrow", "tables"])
def test_exports_hold_every_item_exactly(name):
    session = record()
    original, exported = dash_ext.open(session.path).media(), session.export(name)
    assert dash_ext.open(exported).media() == original
    assert dash_ext.open(dash_ext.open(exported).export("again.arrow")).media() == original
    file = exported if exported.is_file() else exported / "media.arrow"
    for frame in (pd.read_feather(file), pl.read_ipc(file).to_pandas()):
        assert frame[frame["kind"] == "media"]["data"].tolist() == original["data"].to_pylist()
    dashboard, series = shown(exported)
    assert series["seen"]["steps"].tolist() == [0, 10, 20]
    seen, said = (dashboard.media_items(MediaQuery(n, "0", 1))["items"] for n in ("seen", "said"))
    assert np.array_equal([decoded(item["data"]) for item in seen], pixels(10))
    assert (seen[2]["caption"], said[0]["text"]) == ("step 10", f"10: {TEXT}")


def test_an_item_is_found_while_its_segment_is_live_and_after_it_is_compacted(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 20_000)
    session = dash_ext.start()
    dashboard = DashboardState(open_archive(session.path))

    def items(step, first=0):
        answer = dashboard.media_items(MediaQuery("seen", "0", step, first))
        assert (answer["step"], answer["total"]) == (step, 50)
        return [decoded(item["data"]) for item in answer["items"]]

    for step in range(8):
        session.log({"seen": dash_ext.Image(pixels(step, 50, 5))})
        session.flush()
        assert np.array_equal(items(step) + items(step, 48), pixels(step, 50, 5))
    session.close()
    assert len(list(session.path.glob("workers/*/media-*.arrow"))) > 2
    assert all(np.array_equal(items(step), pixels(step, 50, 5)[:48]) for step in range(8))


def flip(file, label):
    with file.open("rb") as opened:
        block = next(one for one in checksummed_ipc.scan(opened) if one.label == label)
    data = bytearray(file.read_bytes())
    data[(block.start + block.end) // 2] ^= 1
    file.write_bytes(data)


def test_listing_reads_no_item_and_a_damaged_one_is_refused():
    session = record(steps=[5])
    flip(next(session.path.glob("workers/*/media-*")), "media")
    dashboard, series = shown(session.path)
    assert (len(series), dashboard.damage()) == (9, [])
    with pytest.raises(dash_ext.FormatError, match="damaged or gone where 'seen' was"):
        dashboard.media_items(MediaQuery("seen", "0", 0))
    with pytest.warns(dash_ext.RecordingWarning, match="11 rows are lost"):
        dash_ext.open(session.path).media()


def test_a_damaged_summary_loses_nothing():
    session = record(steps=[5])
    flip(next(session.path.glob("workers/*/media-*")), "summary")
    dashboard, series = shown(session.path)
    (item,) = dashboard.media_items(MediaQuery("mixed up", "0", 0))["items"]
    assert (len(series), item["confusion"]["counts"].sum()) == (9, 60)
    assert len(dash_ext.open(session.path).media()) == 11


def test_what_a_resume_abandons_leaves_the_slider_and_stays_in_the_files():
    for start, first in (({"name": "run"}, 0), ({"resume": "run", "step": 2}, 2)):
        with dash_ext.start(**start) as session:
            for step in range(first, 4):
                session.log({"loss": 1.0, "said": f"from {first}"}, step)
    dashboard, series = shown(session.path)
    queries = [MediaQuery("said", "0", position) for position in series["said"]["positions"]]
    texts = [dashboard.media_items(query)["items"][0]["text"] for query in queries]
    assert texts == ["from 0", "from 0", "from 2", "from 2"]
    assert len(dash_ext.open(session.path).media()) == 6


def test_encoding_is_on_another_thread_and_a_full_queue_makes_the_caller_wait(monkeypatch):
    monkeypatch.setattr(media_queue, "_QUEUED_BYTES", 3 * media_queue._CALL_BYTES)
    may_encode, threads, png = threading.Event(), set(), images.png

    def slow_png(picture):
        threads.add(threading.current_thread().name)
        assert may_encode.wait(60)
        return png(picture)

    monkeypatch.setattr(images, "png", slow_png)
    session, values = dash_ext.start(), {"seen": dash_ext.Image(np.eye(4))}
    for step in range(3):
        session.log(values, step)
    fourth = threading.Thread(target=session.log, args=(values, 3))
    fourth.start()
    fourth.join(0.2)
    assert fourth.is_alive()
    may_encode.set()
    fourth.join()
    assert (steps(session, "seen"), threads) == ([0, 1, 2, 3], {"dash_ext-media_0"})


def test_more_than_the_buffer_in_one_call_costs_no_row():
    dash_ext.configure(buffer_bytes=1 << 16)
    with dash_ext.start() as session:
        for step in range(3):
            session.log({"seen": dash_ext.Image(pixels(step, 2, 256)), "loss": 1.0}, step)
            session.tensor("x", np.eye(2))
    recording = dash_ext.open(session.path)
    assert (len(recording.media()), len(recording.tensors())) == (6, 3)
    assert json.dumps(recording.events()["kind"].to_pylist()).count("fault") == 0
