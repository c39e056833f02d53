"""What an unnamed session is labelled with, and what is kept of its code."""

import json

import dash_ext
from dash_ext.capture.config import code
from dash_ext.cli import main
from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.sessions.session_table import table_part
from dash_ext.display import static_comparison
from dash_ext.store.index.session_index import SessionIndex

CELL = """
from dash_ext.capture.sessions.lifecycle import lifecycle
decay, batch = {decay}, {batch}
turns = 100 // batch
optimizer = {{"class": "SGD", "weight_decay": float(decay), **dict(lr={lr})}}
for step in range(turns):
    lifecycle.current().note_settings({{"optimizer": optimizer, "batch_size": batch}})
    dash_ext.log({{"loss": squash(step)}})
"""
HELPER = "def squash(x):\n    return abs(x)\ndef other():\n    return 1"


def cell(decay=0, batch=50, lr=0.1):
    return CELL.format(decay=decay, batch=batch, lr=lr)


def code_of(recording):
    return recording.reports()["code"].drop_null().to_pylist()[-1]


def code_section(*recordings):
    part = Comparison([one.path for one in recordings]).part()
    return part, next(one for one in part["differences"] if one["title"] == "Code")


def test_each_change_is_said_once_and_shows_wherever_the_name_does(run, capsys):
    first, second = run(HELPER, cell()), run(cell(decay=0.25, batch=100))
    label = "decay 0→0.25, batch 50→100"
    assert (first.label, second.label) == ("", label)
    assert dash_ext.open(second.export("run.arrow")).label == label
    assert dash_ext.sessions()["label"].to_pylist()[-1] == label
    assert code_section(first, second)[0]["sessions"][1]["short"] == label
    assert label in second._repr_html_()
    for command in ("list", "show"):
        assert main([command]) == 0
        assert label in capsys.readouterr().out
    assert run(cell(decay=0.25, batch=100, lr=0.5)).label == "lr 0.1→0.5"


def test_only_a_change_of_code_that_is_used_counts(run):
    run(HELPER, cell())
    assert run("# Again.\n" + cell().replace(" // ", "//") + "\n\n").label == ""
    assert run(HELPER.replace("return 1", "return 2"), cell()).label == ""
    assert run(HELPER.replace("abs(x)", "-x"), cell()).label == "code changed"
    assert run(HELPER, cell(decay=1)).label == "decay 0→1, code changed"


def test_a_class_counts_through_its_instance(run):
    model = "class Net:\n    def forward(self):\n        return {}\nnet = Net()"
    loop = "dash_ext.log({'loss': net.forward()})"
    run(model.format(1), loop)
    assert run(model.format(2), loop).label == "code changed"


def test_a_named_session_and_another_scripts_are_not_labelled(run, notebook):
    run(HELPER, cell())
    dash_ext.start("mine")
    notebook.run(cell(decay=1))
    assert dash_ext.open("mine").label == ""
    assert run(cell(decay=2)).label == "decay 1→2"
    notebook.run("__session__ = 'other.ipynb'")
    assert run(cell(decay=3)).label == ""


def test_a_resumed_session_keeps_its_label_and_settings(run, notebook):
    run(HELPER, cell())
    second = run(cell(decay=1))
    dash_ext.start(resume=second.path)
    notebook.run(cell(decay=5))
    again = dash_ext.open(second.path)
    assert (again.label, again.config["decay"]) == ("decay 0→1", 1)


def test_a_variable_that_repeats_a_setting_adds_no_column_and_splits_no_seeds(notebook, tmp_path):
    notebook.run("""
for rate in (0.1, 0.2):
    for trial in (1, 2):
        with dash_ext.start(root="sweep", config={"lr": rate}):
            dash_ext.log({"loss": rate * trial})
""")
    entries = SessionIndex().entries([tmp_path / "sweep"], digests=True)
    assert entries[0].digest.config == {"lr": "0.2", "rate": "0.2", "trial": "2"}
    assert table_part(entries, None)["columns"] == ["config:lr", "config:trial", "last:loss"]
    groups = Comparison([one.path for one in entries]).part()["groups"]["config"]
    assert {one["label"]: one["members"] for one in groups} == {"lr=0.2": [0, 1], "lr=0.1": [2, 3]}


SECRETS = """
import os
password, pin = "{0}", {1}
options = dict(api_key="{0}-key", user="ada")  # {0} again
def sign(secret): pass
def login(user, word): pass
sign("{0}!"), login("ada", "{0}?")
os.environ.get("WANDB_API_KEY", "{0}.")
address = "https://ada:{0}@localhost/data"
dash_ext.log({{"loss": 1.0}})
"""


def test_secrets_are_in_neither_the_source_nor_the_fingerprint(run):
    dash_ext.configure(record_code=True)
    first, second = run(SECRETS.format("swordfish", 4711)), run(SECRETS.format("marlin", 1234))
    assert code_of(first) == code_of(second)
    assert "user='ada'" in code_of(first)["source"]
    assert "swordfish" not in json.dumps(first.reports().to_pylist(), default=str)
    assert "4711" not in code_of(first)["source"]


def test_a_fingerprint_cannot_be_made_without_the_users_key(run, monkeypatch, tmp_path):
    found = []
    for user in ("ada", "ada", "bob"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))
        code._key.cache_clear()
        found.append(run(HELPER, cell()))
    code._key.cache_clear()
    mine, again, theirs = (code_of(one)["fingerprint"] for one in found)
    assert mine == again != theirs
    assert found[2].label == ""
    assert "cannot be compared" in code_section(*found)[1]["note"]


def test_source_is_kept_only_if_asked_for_and_its_diff_stays_text(run):
    changed = HELPER.replace("abs(x)", "len('<script>')")
    plain = run(HELPER, cell()), run(changed, cell())
    assert "squash" not in json.dumps(plain[0].reports().to_pylist(), default=str)
    section = code_section(*plain)[1]
    assert "record_code=True" in section["note"]
    assert section["diffs"] == []

    dash_ext.configure(record_code=True)
    earlier, later = run(HELPER, cell()), run(changed, cell())
    part, section = code_section(later, earlier)
    lines = [line for line in section["diffs"][0]["lines"] if line[0] in "+-"]
    assert lines == ["-    return abs(x)", "+    return len('<script>')"]
    page = static_comparison.bundle(part)["text/html"]
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
