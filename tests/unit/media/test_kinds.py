"""What each kind of media becomes."""

import io
import json
import wave

import numpy as np
import pandas as pd
import PIL.Image
import plotly.graph_objects as go
import polars as pl
import pyarrow as pa
import pytest
import torch
from matplotlib.figure import Figure

import dash_ext
from dash_ext import Audio, Confusion, Image
from tests.support.made_up.media import TEXT, decoded, pixels

RGB = pixels(0, 1, 5)[0, :, :4].repeat(2, axis=1)
KEY = "hf_" + "aB3dE6gH9j" * 3 + "kLmN"


def logged(value, then=lambda: None):
    with dash_ext.start() as session:
        session.log({"it": value})
        then()
    return dash_ext.open(session.path).media().to_pylist()


def picture(value):
    (row,) = logged(value)
    assert row["mime"] == "image/png"
    return decoded(row["data"]), row["note"]


@pytest.mark.parametrize(
    "given",
    [
        RGB,
        RGB.transpose(2, 0, 1),
        RGB[None],
        RGB / 255,
        (RGB / 255).astype(np.float16),
        RGB.astype(np.int64),
        RGB.astype(np.float32),
        RGB.tolist(),
        torch.from_numpy(RGB).permute(2, 0, 1),
        torch.from_numpy(RGB / 255).permute(2, 0, 1)[None].float().requires_grad_(),
        PIL.Image.fromarray(RGB),
    ],
    ids=range(11),
)
def test_the_usual_forms_of_a_picture_give_its_very_pixels(given):
    found, note = picture(Image(given))
    assert (found.tolist(), note) == (RGB.tolist(), None)


@pytest.mark.parametrize(
    ("shape", "options", "count", "each"),
    [
        ((5, 6), {}, 1, (5, 6)),
        ((1, 5, 6), {}, 1, (5, 6)),
        ((5, 6, 1), {}, 1, (5, 6)),
        ((5, 6, 4), {}, 1, (5, 6, 4)),
        ((7, 5, 6), {}, 7, (5, 6)),
        ((2, 1, 5, 6), {}, 2, (5, 6)),
        ((2, 5, 6, 3), {}, 2, (5, 6, 3)),
        ((3, 5, 4), {}, 1, (3, 5, 4)),
        ((3, 5, 4), {"channels": "first"}, 1, (5, 4, 3)),
    ],
)
def test_shapes(shape, options, count, each):
    rows = logged(Image(np.zeros(shape), **options))
    assert [decoded(row["data"]).shape for row in rows] == [each] * count
    assert [row["item"] for row in rows] == list(range(count))


def test_a_torch_tensor_has_its_channels_first_where_both_could_be():
    assert picture(Image(torch.zeros(3, 5, 4, dtype=torch.bfloat16)))[0].shape == (5, 4, 3)


@pytest.mark.parametrize(
    ("values", "expected", "note"),
    [
        ([[-2.0, 0.0, 3.0]], [0, 102, 255], "Rescaled: black is -2, white 3"),
        ([[0, 1, 5]], [0, 51, 255], "Rescaled: black is 0, white 5"),
        ([[False, True, True]], [0, 255, 255], None),
        ([[-1e-6, 0.2, 1.000001]], [0, 51, 255], None),
        ([[7.5, 7.5, 7.5]], [255, 255, 255], "Rescaled: every value is 7.5"),
    ],
)
def test_other_ranges_are_rescaled_and_say_so(values, expected, note):
    found, said = picture(Image(np.array(values)))
    assert (found.tolist(), said) == ([expected], note)


def test_nan_is_not_dressed_as_a_shade():
    found, note = picture(Image(np.array([[0.0, np.nan, 1.0]])))
    assert found.tolist() == [[[0, 0, 0], [255, 43, 209], [255, 255, 255]]]
    assert "NaN or Inf in 1 pixel" in note


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGBA", "CMYK"])
def test_a_pil_image_needs_no_wrapping(mode):
    given = PIL.Image.fromarray(RGB).convert(mode)
    (row,) = logged(given)
    assert PIL.Image.open(io.BytesIO(row["data"])).convert("RGBA") == given.convert("RGBA")


def test_captions_of_a_batch_and_of_a_list():
    rows = logged([Image(pixels(0, 2), torch.tensor([7, 8])), Image(RGB, 3), Image(RGB)])
    assert [row["caption"] for row in rows] == ["7", "8", "3", None]


def test_what_is_changed_after_the_call_is_recorded_as_it_was():
    array, frame, drawn = RGB.copy(), pd.DataFrame({"a": [1.0]}), Figure(figsize=(1, 1))
    shared, bars = np.ones(2), go.Figure(go.Bar(y=[1]))
    drawn.set_facecolor("red")

    def spoil():
        array[:] = shared[:] = frame.loc[0, "a"] = 0
        drawn.set_facecolor("blue")
        bars.data[0].y = [2]

    rows = logged([Image(array), frame, pa.table({"b": shared}), drawn, bars], then=spoil)
    data = [row["data"] for row in rows]
    assert decoded(data[0]).tolist() == RGB.tolist()
    assert [table(one) for one in data[1:3]] == [{"a": [1.0]}, {"b": [1.0, 1.0]}]
    assert decoded(data[3])[0, 0].tolist() == [255, 0, 0, 255]
    assert json.loads(data[4])["data"][0]["y"] == [1]


def table(data):
    return pa.ipc.open_file(data).read_all().to_pydict()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_tables(make):
    cells = {"word": ["=1+1", TEXT], "id": [2**53 + 1, 0]}
    (row,) = logged(make(cells))
    assert (row["mime"], table(row["data"])) == ("application/vnd.apache.arrow.file", cells)


def test_a_frame_keeps_its_index_its_nan_and_its_mixed_cells():
    frame = pd.DataFrame({0: [np.nan, 1], "mixed": [1, "a"]}, pd.Index(["x", "y"], name="run"))
    found = table(logged(frame)[0]["data"])
    assert str(found) == str({"run": ["x", "y"], "0": [np.nan, 1.0], "mixed": ["1", "a"]})


@pytest.mark.parametrize("text", [TEXT, "", "0.5", "the password: is a plot point"])
def test_text_is_kept_as_it_is(text):
    (row,) = logged(text)
    assert (row["mime"], row["data"].decode(), row["note"]) == ("text/plain", text, None)


def test_a_key_is_taken_out_of_any_text():
    titled = go.Figure(layout={"title": KEY})
    rows = logged([f"key {KEY}", pd.DataFrame({"a": [KEY]}), titled, Image(RGB, KEY)])
    assert rows[0]["data"] == b"key [removed]"
    assert KEY not in str(rows)
    assert [bool(row["note"]) for row in rows[:3]] == [True] * 3


@pytest.mark.parametrize(
    ("given", "samples", "note"),
    [
        (np.array([0, 1, -1.0]), [[0], [32767], [-32767]], None),
        (np.array([[1, 2, 3], [4, 5, 6]], np.int16), [[1, 4], [2, 5], [3, 6]], None),
        (torch.tensor([[0, 4.0, -1]]), [[0], [32767], [-8192]], "Rescaled: its peak was 4"),
    ],
)
def test_audio(given, samples, note):
    (row,) = logged(Audio(given, rate=8000))
    with wave.open(io.BytesIO(row["data"])) as clip:
        found = np.frombuffer(clip.readframes(9), "<i2").reshape(-1, clip.getnchannels())
        assert (found.tolist(), clip.getframerate(), row["note"]) == (samples, 8000, note)


@pytest.mark.parametrize(
    ("arguments", "labels", "counts"),
    [
        (([0, 1, 1], [0, 0, 1]), "01", [[1, 0], [1, 1]]),
        ((["b", "a"], pd.Series(["a", "a"])), "ab", [[1, 0], [1, 0]]),
        ((["b", "a"], [1, 1], "ba"), "ba", [[0, 1], [0, 1]]),
        (([1, 2], [1, 1], ["1", "2", "3"]), "123", [[0, 0, 0], [0, 1, 0], [0, 1, 0]]),
        (([5, 7], [7, 7], [7, 5]), "75", [[1, 0], [1, 0]]),
        (([0, -100], torch.tensor([[0.1, 2, 0], [3, 0, 0]])), "012", [[0, 1, 0], [0] * 3, [0] * 3]),
        ((np.array([[1.0], [0.0]]), np.array([0.9, 0.7]) > 0.5), "01", [[0, 1], [0, 1]]),
    ],
)
def test_confusion(arguments, labels, counts):
    (row,) = logged(Confusion(*arguments))
    assert json.loads(row["data"]) == {"labels": list(labels), "counts": counts}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Image(np.zeros(784)), r"shape \(784,\).*reshape"),
        (lambda: Image(np.zeros((2, 5, 6, 7))), "1, 3 or 4 channels"),
        (lambda: Image(np.zeros((0, 4))), "no values"),
        (lambda: Image(np.zeros((2, 2), complex)), "real numbers"),
        (lambda: Image({"a": 1}), "not a dict"),
        (lambda: Image(pixels(0), ["one"]), "1 captions for 3 images"),
        (lambda: Image(torch.zeros(3, 4, 4, device="meta")), "cannot be read"),
        (lambda: Image(np.broadcast_to(0.0, (10**5, 10**5))), r"9\.3 GiB.*limit.*64"),
        (lambda: Audio(np.zeros((16, 100))), "list of clips"),
        (lambda: Audio(np.zeros(9), rate=16), "rate must be from"),
        (lambda: Confusion([0, 1], [0]), "each sample needs one"),
        (lambda: Confusion([0, 1], [0.3, 0.8]), r"p > 0\.5"),
        (lambda: Confusion([0, 2], [0, 0], ["a", "b"]), "class 2, but only 2 labels"),
        (lambda: Confusion(range(5000), range(5000)), "at most 1,000 classes"),
        (lambda: [Image(RGB), 3], "'it': its list has both media and a int"),
        (lambda: [Image(np.zeros((2048, 2048), np.uint8))] * 17, "'it': the list takes 68"),
        (lambda: "x" * (2**26 + 1), "'it': the text takes"),
        (lambda: Figure(figsize=(100, 100)), "'it': the figure takes"),
        (lambda: np.zeros((4, 4)), "wrap it in Image"),
    ],
)
def test_a_wrong_call_names_its_cause_and_records_nothing(make, cause):
    with dash_ext.start() as session, pytest.raises((TypeError, ValueError), match=cause):
        session.log({"loss": 1.0, "fine": "text", "it": make()})
    recording = dash_ext.open(session.path)
    assert len(recording.media()) == len(recording.metrics()) == 0


def table_of(frame, then=lambda: None):
    (row,) = logged(frame, then)
    return pa.ipc.open_file(row["data"]).read_all().to_pydict()


def test_odd_cells_stay_as_they_read_and_as_they_were():
    history = [1, 2]
    frame = pd.DataFrame(
        {
            "list": [history, []],
            "mixed": [1.5, True],
            "dated": [pd.Timestamp("2026-01-02"), 5],
            "numbers": pd.Series([1, 2.5], dtype=object),
            "gaps": pd.Series(["a", np.nan], dtype=object),
            "range": pd.cut([0, 1], [-1, 0, 1]),
            "chat": [[{"content": f"use {KEY}"}], []],
        }
    )
    assert table_of(frame, lambda: history.append(3)) == {
        "list": [[1, 2], []],
        "mixed": ["1.5", "True"],
        "dated": ["2026-01-02 00:00:00", "5"],
        "numbers": [1, 2.5],
        "gaps": ["a", None],
        "range": ["(-1, 0]", "(0, 1]"],
        "chat": ["[{'content': 'use [removed]'}]", "[]"],
    }


@pytest.mark.parametrize("classes", [[0.0, 2.0], [False, True]])
def test_labels_may_be_floats_or_booleans(classes):
    (row,) = logged(Confusion(classes, classes[::-1], labels=np.unique(classes)))
    assert json.loads(row["data"]) == {
        "labels": list(map(str, classes)),
        "counts": [[0, 1], [1, 0]],
    }
