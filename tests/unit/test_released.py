"""What a released version stored opens whole, and no damage to it gives a wrong value."""

import json
import shutil
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dash_ext
from dash_ext.records.version import FORMAT_VERSION
from tests.released.make import contents
from tests.support.processes import REPOSITORY

FORMS = ("session", "session.arrow", "tables")


@pytest.fixture(
    scope="module",
    params=[(version, form) for version in range(1, FORMAT_VERSION + 1) for form in FORMS],
    ids=str,
)
def stored(request, tmp_path_factory):
    """A copy to open, and the rows that it was stored with."""
    version, form = request.param
    source = REPOSITORY / "tests" / "released" / f"v{version}"
    copy = shutil.copytree(source, tmp_path_factory.mktemp("released") / "copy")
    return copy / form, json.loads((source / "expected.json").read_text())


def holds(found, expected):
    """Later versions may add fields, at any depth."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_it_opens_whole(stored):
    path, expected = stored
    recording = dash_ext.open(path)
    found = contents(recording)
    for table, rows in expected.items():
        assert rows, table
        assert holds(found[table], rows), table
    assert (recording.name, recording.status) == ("renamed", "finished")
    losses = [
        (r["attempt"], r["step"], r["value"]) for r in found["metrics"] if r["name"] == "loss"
    ]
    assert losses == [(0, 0, 1), (0, 1, 1 / 2), (0, 2, 1 / 3), (0, 3, 1 / 4), (1, 2, "nan")]
    assert recording.tensor("x").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert [finding.rule for finding in recording.findings()] == ["non-finite"]
    page = recording.export("page.html").read_text()
    assert "<title>renamed</title>" in page


@given(st.data())
def test_any_file_cut_or_changed_anywhere_gives_true_rows_and_names_the_loss(stored, data):
    path, expected = stored
    files = [path] if path.is_file() else sorted(f for f in path.rglob("*") if f.is_file())
    file = data.draw(st.sampled_from(files))
    whole = file.read_bytes()
    at, flip = data.draw(st.integers(0, len(whole) - 1)), data.draw(st.integers(0, 255))
    file.write_bytes(whole[:at] + (bytes([whole[at] ^ flip]) + whole[at + 1 :] if flip else b""))
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            recording = dash_ext.open(path, salvage=True)
            found = contents(recording)
            recording._repr_html_()
    except dash_ext.FormatError:
        return
    finally:
        file.write_bytes(whole)
    for table, rows in expected.items():
        # In order, and each at most once.
        left = iter(rows)
        assert all(any(holds(row, true) for true in left) for row in found[table])
        assert len(found[table]) == len(rows) or caught
