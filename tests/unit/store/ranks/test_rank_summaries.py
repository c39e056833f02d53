"""A large job as its heartbeats tell it, held against its rows."""

import shutil
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from dash_ext.dashboard.comparison.compared_session import ComparedSession
from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.curve_query import CurveQuery, answer
from dash_ext.dashboard.parts import plain
from dash_ext.dashboard.state import DashboardState
from dash_ext.records import automatic, columns, tables
from dash_ext.records.reports import Model, Parameter, Report
from dash_ext.records.structs import to_row
from dash_ext.store.digest import Digester
from dash_ext.store.files import liveness
from dash_ext.store.files.json_files import read_note, write_note
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.ranks.summarised_ranks import SummarisedRanks
from tests.support.made_up.jobs import NAMES, Job
from tests.support.processes import run_script
from tests.support.same_answers import assert_same, counting_rows

# From so many on, a rank keeps just the bins that a reader of its rows would.
WORLD = 128
METRICS = tables.STORED["metrics"]
NAN = np.r_[np.ones(30), np.full(10, np.nan)]


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path, WORLD, odd=dict.fromkeys((40, 41, 90), {"driver_version": "535.2"}))  # noqa: RUF024
    job.train(100, slow={77: 0.04})
    yield job
    job.abandon()


def shown(state):
    parts = state.read("workers", "across", "metrics", "findings", "summary")
    assert parts.pop("summary").warnings == []
    found = plain(parts)
    # The order of the workers is not shown.
    order = found["across"].pop("workers")
    for metric in found["across"]["metrics"]:
        ranks = np.array(order, int)[metric.pop("workers").astype(int)]
        metric["latest"] = np.stack([ranks, metric["latest"]])[:, ranks.argsort()]
        for name in ("value", "present"):
            own = metric["each"][name].reshape(len(ranks), -1)
            metric["each"][name] = own[ranks.argsort()]
    found["metrics"]["series"].sort(key=lambda one: (one["worker"], one["name"]))
    return found


def opened(job):
    return shown(DashboardState(open_archive(job.path)))


def from_rows(job):
    with mock.patch.object(SummarisedRanks, "heed"):
        return opened(job)


def rules(found):
    return sorted((one["rule"], one["subject"]) for one in found["findings"]["findings"])


def test_only_a_few_ranks_rows_are_read_and_every_answer_is_the_same(job):
    live = DashboardState(open_archive(job.path))
    for change in (
        lambda: None,
        # Ranks that have come unequally far.
        lambda: job.train(40, ranks=range(100), slow={77: 0.04}, losses={50: NAN}),
        job.close,
    ):
        change()
        found, rows = counting_rows(lambda: opened(job))
        assert_same(found, from_rows(job))
        assert_same(shown(live), found)
        assert rows < 8 * job.steps * len(NAMES) + 4000
    assert {"straggler", "ranks-differ", "non-finite"} <= dict(rules(found)).keys()
    assert found["workers"]["workers"][127]["host"] == "node15"


GROWING = {"name": "kept", "device": "gpu5", "bytes": 1 << 30, "tensors": 90, "since": 3}
GROWING |= {"steps": 90, "seconds": 9, "bytes_per_step": 1 << 23, "nodes_gained": 0}


@pytest.mark.parametrize(
    ("kind", "name", "details", "told"),
    [
        (
            "evidence",
            "memory-growth",
            {"holders": [], "growing": [GROWING], "leftovers": []},
            "kept",
        ),
        ("alert", "alert", {"text": "look here"}, "look here"),
        ("checkpoint", "checkpoint", {"path": "shard.pt", "bytes": 5}, "shard.pt"),
        ("status", "failed", {"exception": "KeyError: 'x'"}, "KeyError"),
    ],
)
def test_a_rank_is_read_once_it_has_an_event_of_its_own(job, kind, name, details, told):
    def views(state):
        return plain(state.read("findings", "timeline", "memory", "workers", "summary"))

    live = DashboardState(open_archive(job.path))
    assert counting_rows(lambda: live.read("workers"))[1] < WORLD / 2
    assert told not in repr(views(live))
    job.event(101, kind, name, **details)
    job.beat(101)
    with mock.patch.object(SummarisedRanks, "heed"):
        wanted = views(DashboardState(open_archive(job.path)))
    assert told in repr(wanted)
    for state in (live, DashboardState(open_archive(job.path))):
        assert_same(views(state), wanted)


def test_of_a_job_that_is_lost_only_ranks_that_wrote_after_their_last_heartbeat_are_read(job):
    for rank in range(WORLD):
        job.beat(rank, ago=900)
    job.event(101, "alert", "alert", text="last words")
    job.train(40, ranks=[102], losses={102: NAN}, beat=False)
    found, rows = counting_rows(lambda: opened(job))
    assert_same(found, from_rows(job))
    assert rows < 10 * job.steps * len(NAMES)
    assert [one["step"] for one in found["workers"]["workers"][101:104]] == [99, 139, 99]
    assert "non-finite" in dict(rules(found))
    (alert,) = DashboardState(open_archive(job.path)).read("timeline")["timeline"]["alerts"]
    assert alert["text"] == "last words"


@pytest.mark.parametrize("steps_before", [0, 20])
def test_a_copy_of_a_lost_job_has_the_rows_that_no_heartbeat_tells_of(tmp_path, steps_before):
    job = Job(tmp_path, 20)
    if steps_before:
        job.train(steps_before)
    for rank in range(job.world):
        job.beat(rank, ago=900)
    job.train(5, ranks=[13], losses={13: np.full(5, 99.0)}, beat=False)
    job.abandon()
    for path in (job.path, shutil.copytree(job.path, tmp_path / "copy")):
        assert Digester(open_archive(path)).digest().metrics[automatic.LOSS][2] == "99.0"


def test_a_job_in_which_only_rank_zero_logs_has_its_row_in_the_table(tmp_path):
    job = Job(tmp_path, 20)
    job.train(3, ranks=[0], losses={0: np.array([3.0, 1.0, 2.0])})
    digest = Digester(open_archive(job.close())).digest()
    assert (digest.metrics[automatic.LOSS], digest.config["lr"]) == (["2.0", "1.0", "3.0"], "0.1")


@pytest.mark.parametrize("world", [8, 20])
def test_what_only_the_last_rank_reports_is_compared_and_listed(tmp_path, world):
    paths = []
    for size in (10, 20):
        job, head = Job(tmp_path, world), Model("Head", "torch", size, size, size, 1, 4 * size)
        weight = Parameter("w", (size, 1), "float32", "gpu0", size, size, 4 * size, True)
        owner = {"kind": "parameter", "model_name": "head", "revision": 0}
        job.add(world - 1, "reports", [tables.report_row(Report(None, None, head, "head"))])
        job.add(world - 1, "parameters", [owner | to_row(weight)])
        job.add(world - 2, "reports", [{"kind": "report", "seen_config": '{"depth": 3}'}])
        job.train(1)
        paths.append(job.close())
    (models,) = (s for s in Comparison(paths).part()["differences"] if "Model" in s["title"])
    assert len(models["rows"]) == 3
    assert Digester(open_archive(paths[0])).digest().config["depth"] == "3"


def test_ranks_whose_values_of_a_metric_are_all_abandoned_do_not_hide_anothers(tmp_path):
    job, point = Job(tmp_path, 20), [{"step": 8, "name": "val", "value": 1.0}]
    job.train(10)
    for rank in range(6, 12):
        job.add(rank, "metrics", point)
    job.resume(5)
    job.add(15, "metrics", point)
    job.train(10)
    (session := ComparedSession(job.close())).catch_up()
    assert session.curves["val"].worker == "15"


def test_a_real_rank_that_is_resumed_has_its_events_in_its_heartbeat(tmp_path):
    code = """
    import dash_ext
    with dash_ext.start("job", resume=RESUME, step=STEP) as session:
        session.log({"loss": 1.0})
    """
    for resume, step in (("None", "0"), ("'job'", "7")):
        own = code.replace("RESUME", resume).replace("STEP", step)
        run_script(tmp_path, own, RANK="9", WORLD_SIZE="32")
    (file,) = tmp_path.glob(f"dash_sessions/*/workers/9.1/{liveness.HEARTBEAT_FILE}")
    assert [one["step"] for one in read_note(file)["summary"]["events"]["resumes"]] == [7]


def test_of_ranks_that_save_and_resume_together_few_have_their_events_read(job):
    for rank in range(WORLD):
        job.event(rank, "checkpoint", "checkpoint", path="all", bytes=5)
    job.resume(64)
    job.train(10)
    live = DashboardState(open_archive(job.path))
    assert counting_rows(lambda: live.read("workers"))[1] < WORLD / 2
    assert_same(shown(live)["across"], from_rows(job)["across"])
    assert [one["path"] for one in live.read("timeline")["timeline"]["checkpoints"]] == ["all"]


def test_the_table_and_a_comparison_read_few_ranks_and_have_the_same_answers(job, tmp_path):
    other = Job(tmp_path, 1)
    other.train(5)
    paths = (job.path, other.close())

    def answers(digester, comparison):
        part = plain(comparison.part())
        del part["revision"]
        return {"digest": vars(digester.digest()), "comparison": part}

    def afresh():
        return answers(Digester(open_archive(job.path)), Comparison(paths))

    live = Digester(open_archive(job.path)), Comparison(paths)
    rare = columns.build_batch([{"time": 1, "step": 3, "name": "rare", "value": 0.5}], METRICS)
    for change, greatest in (
        (lambda: job.files[127].append("metrics", rare), None),
        (lambda: job.train(10, losses={90: np.full(10, 77.0)}), "77.0"),
        # It takes the spike back.
        (lambda: job.resume(100), None),
    ):
        change()
        job.train(1)
        found, rows = counting_rows(afresh)
        with mock.patch.object(SummarisedRanks, "heed"):
            assert_same(found, afresh())
        assert_same(answers(*live), found)
        metrics = found["digest"]["metrics"]
        assert metrics["rare"] == ["0.5"] * 3
        assert (metrics[automatic.LOSS][2] == "77.0") == bool(greatest)
        assert job.files[0].worker.attempt or rows < WORLD / 3 * job.steps * len(NAMES)


def test_a_zoom_reads_only_the_ranks_that_are_drawn(job):
    def zoom(*workers):
        query = CurveQuery((automatic.LOSS,), workers=workers, low=10, high=19)
        return answer(open_archive(job.path), query)["series"]

    found, rows = counting_rows(lambda: zoom("2", "77"))
    assert_same(found, [one for one in zoom() if one["worker"] in ("2", "77")])
    assert (len(found), rows // (job.steps * len(NAMES))) == (2, 2)


def test_a_metric_that_only_a_late_rank_logs_has_its_curve(job):
    live = DashboardState(open_archive(job.path))
    shown(live)
    rows = [{"time": 1, "step": step, "name": "val/loss", "value": 0.5} for step in (3, 7)]
    job.files[127].append("metrics", columns.build_batch(rows, tables.STORED["metrics"]))
    job.train(1)
    for found in (shown(live), opened(job)):
        assert_same(found, from_rows(job))
        (curve,) = (one for one in found["metrics"]["series"] if one["name"] == "val/loss")
        assert (curve["worker"], curve["step"].tolist()) == ("127", [3, 7])


@pytest.mark.parametrize("step", [128, 135])
def test_a_resume_takes_back_a_nan_that_it_abandons(job, step):
    job.train(40, losses=dict.fromkeys(range(WORLD), NAN))
    assert "non-finite" in dict(rules(opened(job)))
    job.resume(step)
    job.train(64)
    (found, rows), wanted = counting_rows(lambda: opened(job)), from_rows(job)
    assert rules(found) == rules(wanted)
    assert_same(found["across"], wanted["across"])
    loss = next(one for one in found["across"]["metrics"] if one["name"] == automatic.LOSS)
    # From the middle of a stretch of NaN, only the rows can tell what is left of it.
    assert np.isfinite(loss["mean"]).all() == (rows < WORLD * 100 * len(NAMES)) == (step == 128)


def test_a_metric_that_has_not_been_logged_since_a_resume_is_no_nan(job):
    job.resume(50)
    rows = [{"time": 1, "step": 50, "name": "other", "value": 1.0}]
    for rank, files in enumerate(job.files):
        files.append("metrics", columns.build_batch(rows, tables.STORED["metrics"]))
        files.write()
        job.beat(rank)
    assert "non-finite" not in dict(rules(opened(job)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own: own.clear(),
        lambda own: own.update(metrics=7, reports=[]),
        lambda own: own["metrics"].update(values="AAAA"),
        lambda own: own["metrics"].update(layout=[5, "AAAA"]),
        lambda own: own["metrics"].update(broken={automatic.LOSS: ["a"] * 6}),
        lambda own: own["reports"].update(devices=[1]),
        lambda own: own["events"].update(resumes=[{"step": "one"}]),
    ],
)
def test_a_rank_without_a_sound_summary_is_read(job, spoil):
    file = job.files[77].worker.folder / liveness.HEARTBEAT_FILE
    spoil((note := read_note(file))["summary"])
    write_note(file, note)
    assert_same(opened(job), from_rows(job))


def test_rows_that_wait_for_the_disk_are_in_no_heartbeat(job):
    row = {"time": 1, "step": 100, "name": automatic.LOSS, "value": float("nan")}
    job.files[77].append("metrics", pa.RecordBatch.from_pylist([row], tables.STORED["metrics"]))
    job.beat(77)
    assert "non-finite" not in dict(rules(opened(job)))


def test_a_rank_that_had_no_heartbeat_at_one_look_is_counted_once(job):
    file = job.files[77].worker.folder / liveness.HEARTBEAT_FILE
    file.unlink()
    shown(live := DashboardState(open_archive(job.path)))
    job.train(10)
    assert_same(shown(live), from_rows(job))
    assert live._run.across.grid(automatic.LOSS).count(live._run.across.numbers["77"]) == 110


def test_media_are_listed_once_after_a_resume(job):
    row = {"time": 1, "step": 3, "name": "said", "mime": "text/plain", "data": b"a", "item": 0}
    job.files[0].append("media", columns.build_batch([row], tables.STORED["media"]))
    job.train(1)
    job.resume(50)
    job.train(1)
    (state := DashboardState(open_archive(job.path))).read("media")
    assert state.media.rows == 1


def test_a_real_rank_has_a_small_heartbeat_whatever_it_logs(tmp_path):
    code = """
    import sys, dash_ext
    with dash_ext.start() as session:
        session.log({"far": 1, "farther": 2}, 2**63 - 1)
        for step in range(300):
            session.log({f"metric {number}": step / 7 for number in range(250)}, step)
        session.flush()
        assert "pyarrow.compute" not in sys.modules
    """
    assert run_script(tmp_path, code, RANK="9", WORLD_SIZE="32").stderr == ""
    (file,) = tmp_path.glob(f"dash_sessions/*/workers/9.0/{liveness.HEARTBEAT_FILE}")
    assert read_note(file)["summary"].keys() == {"events", "metrics", "reports", "sizes"}
    assert file.stat().st_size < 50_000
