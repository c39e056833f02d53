"""Reading sessions of many workers."""

import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dash_ext
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_view
from dash_ext.findings.facts.wording import named
from dash_ext.store.files import annotations, layout, liveness
from dash_ext.store.files.json_files import read_note, write_note
from dash_ext.store.index.catalog import open_archive
from dash_ext.store.index.session_index import SessionIndex
from dash_ext.store.ranks.worker_curves import WorkerBins
from dash_ext.store.write import segments
from dash_ext.store.write.worker_files import WorkerFiles
from tests.support.jobs import verdicts
from tests.support.made_up.jobs import PACKAGES, TENSORS, Job
from tests.support.made_up.sessions import Synthetic


@pytest.fixture
def make_job(tmp_path):
    jobs = []
    yield lambda *arguments: jobs.append(Job(tmp_path / "dash_sessions", *arguments)) or jobs[-1]
    for job in jobs:
        job.abandon()


def findings(job):
    """The same from the folder and from an export."""
    recording = dash_ext.open(job.path)
    exported = dash_ext.open(recording.export("job.arrow", overwrite=True))
    assert exported.findings() == recording.findings()
    return recording.findings()


def across(dashboard, name="auto/loss"):
    return next(one for one in dashboard.part("across")["metrics"] if one["name"] == name)


@given(
    st.lists(
        st.lists(
            st.tuples(st.integers(0, 5), st.integers(-(2**62), 2**62) | st.integers(-99, 2000)),
            min_size=1,
            max_size=30,
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([4, 512]),
)
def test_a_grid_holds_each_worker_s_mean_of_every_stretch(calls, most):
    grid, rows = WorkerBins(), []
    for call in calls:
        workers, steps = map(np.array, zip(*call, strict=True))
        values = len(rows) + np.arange(len(call), dtype=float)
        grid.extend(workers, steps, values, 6)
        rows += zip(workers.tolist(), steps.tolist(), values.tolist(), strict=True)
    _, means, present, width = grid.means(most)
    bins = sorted({step // width for _, step, _ in rows})
    assert means.shape[1] == len(bins) <= most
    cells = {}
    for worker, step, value in rows:
        cells.setdefault((worker, bins.index(step // width)), []).append(value)
    assert set(zip(*present.nonzero(), strict=True)) == set(cells)
    assert [means[cell] for cell in cells] == pytest.approx([np.mean(v) for v in cells.values()])
    latest = {worker: value for worker, _, value in rows}
    assert {worker: grid.latest[worker] for worker in latest} == latest


def test_the_mean_and_range_cover_every_worker_and_six_have_full_curves(make_job):
    job = make_job(20)
    job.train(10, losses={rank: float(rank) for rank in range(20)})
    dashboard = DashboardState(open_archive(job.path))
    loss = across(dashboard)
    assert [set(loss[key]) for key in ("mean", "low", "high")] == [{9.5}, {0}, {19}]
    assert loss["latest"].tolist() == [*range(20)]
    curves = [one for one in dashboard.part("metrics")["series"] if one["name"] == "auto/loss"]
    assert [one["worker"] for one in curves] == [*"012345"]
    assert len(dash_ext.open(job.path).figure("auto/loss").data) == 20
    job.train(1, losses={17: np.nan})
    assert np.isnan(across(dashboard)["mean"]).tolist() == [False] * 10 + [True]
    assert dashboard.part("summary")["workers"] == 20


def test_a_worker_s_last_rows_are_read_though_no_heartbeat_told_of_them(make_job):
    job = make_job(20)
    job.train(5)
    dashboard = DashboardState(open_archive(job.path))
    across(dashboard)
    job.train(1, ranks=[19], losses={19: 7.0}, beat=False)
    file = job.files[19].worker.folder / "heartbeat.json"
    write_note(file, read_note(file) | {"time": 1})
    os.utime(file, (1, 1))
    assert across(dashboard)["latest"][19] == 7


def test_a_second_worker_that_comes_late_is_compared_from_the_start(make_job):
    job = make_job(2)
    hidden = job.files[1].worker.folder.rename(job.path / "away")
    job.train(4, ranks=[0], losses={0: 1.0})
    dashboard = DashboardState(open_archive(job.path))
    assert dashboard.part("across")["metrics"] == []
    hidden.rename(job.files[1].worker.folder)
    job.train(2, losses={0: 1.0, 1: 3.0})
    assert across(dashboard)["mean"].tolist() == [1, 1, 1, 1, 2, 2]


def test_a_healthy_job_has_no_finding_and_lists_its_ranks(make_job):
    job = make_job(12)
    job.train(60)
    assert findings(job) == []
    rows = DashboardState(open_archive(job.path)).part("workers")["workers"]
    assert [(row["rank"], row["host"], row["devices"], row["step"]) for row in rows] == [
        (rank, f"node{rank // 8}", [(f"gpu{rank % 8}", "H100")], 59) for rank in range(12)
    ]
    assert {row["params"] / row["local_params"] for row in rows} == {12}


def test_slow_ranks_are_named_with_their_host_and_the_part_of_the_step(make_job):
    job = make_job(24)
    job.train(60, slow=dict.fromkeys(range(16, 24), 0.04))
    (finding,) = findings(job)
    assert (finding.rule, finding.subject) == ("straggler", "ranks 16–23")
    assert "`node2`" in finding.verdict
    assert "waiting for data" in finding.evidence


def test_a_rank_that_was_slow_once_is_no_straggler(make_job):
    job = make_job(2)
    job.train(50)
    job.train(1, slow={1: 30})
    job.train(9)
    assert findings(job) == []


def test_a_silent_rank_is_named_also_in_a_copy_and_after_the_others_have_gone(make_job, tmp_path):
    job = make_job(20)
    job.train(30)
    job.beat(18, ago=1000, step=29)
    (finding,) = findings(job)
    assert (finding.rule, finding.subject, finding.step) == ("dead-rank", "rank 18", 29)
    assert "stopped reporting" in finding.verdict
    for rank in {*range(20)} - {18}:
        job.beat(rank, ago=400)
    copy = dash_ext.open(shutil.copytree(job.path, tmp_path / "copy"))
    assert verdicts(copy) == verdicts(dash_ext.open(job.path)) == [("dead-rank", "rank 18")]


def test_an_old_copy_of_a_running_job_is_nobody_s_death(make_job, tmp_path):
    job = make_job(4)
    job.train(30)
    for rank in range(4):
        job.beat(rank, ago=1000)
    copy = dash_ext.open(shutil.copytree(job.path, tmp_path / "copy"))
    assert (copy.status, copy.findings()) == ("unknown", [])


def test_the_first_error_of_its_own_is_the_cause(make_job):
    job = make_job(4)
    job.train(30)
    errors = {0: "RuntimeError: Connection closed by peer", 2: "KeyError: 'x'", 1: "OSError: late"}
    for at, (rank, text) in enumerate(errors.items()):
        job.event(rank, "exception", text.partition(":")[0], when=at)
        job.event(rank, "status", "failed", exception=text)
        job.beat(rank, "failed")
    assert verdicts(dash_ext.open(job.path)) == [("dead-rank", "rank 2")]


@pytest.mark.parametrize(
    ("error", "later", "expected"),
    [("KeyError: 'x'", -30, 1), ("KeyError: 'x'", 5, 0), ("RuntimeError: unheard of", 0.5, 0)],
)
def test_of_an_error_and_a_kill_the_earlier_is_the_cause(make_job, error, later, expected):
    job = make_job(2)
    job.train(30)
    job.beat(0, "killed")
    since = dash_ext.sessions()["created"].cast("int64")[0].as_py()
    when = read_note(job.files[0].worker.folder / "heartbeat.json")["time"] - since
    job.event(1, "exception", "", when=when + int(later * 1e6))
    job.event(1, "status", "failed", exception=error)
    job.beat(1, "failed")
    assert verdicts(dash_ext.open(job.path)) == [("dead-rank", f"rank {expected}")]


def test_a_rank_that_finishes_before_its_peers_is_named(make_job):
    job = make_job(2)
    job.train(30)
    job.beat(1, "finished")
    assert findings(job) == []
    job.event(0, "status", "failed", exception="RuntimeError: Connection closed by peer")
    job.beat(0, "failed")
    assert [(one.subject, "finished" in one.verdict) for one in findings(job)] == [("rank 1", True)]


@pytest.mark.parametrize(
    ("signals", "lost", "expected"),
    [
        ({2: 0, 0: 0.1, 1: 0.1, 3: 0.1}, None, [("rank 2", False)]),
        ({2: 0, 0: 0.015, 3: 0.015}, 0.01, [("rank 2", True)]),
        ({2: 0, 3: 0.001}, None, [("ranks 2 and 3", True)]),
        ({0: 0, 1: 0.001, 2: 0.002, 3: 0.012}, None, []),
        ({0: 0.1, 2: 0.1, 3: 0.3}, 0.01, [("RuntimeError", True)]),
        ({2: 60, 0: 70, 1: 70, 3: 70}, None, []),
    ],
    ids=["launcher follows", "peer fails", "others hang", "cancelled", "error first", "copied"],
)
def test_who_got_sigterm_first(make_job, signals, lost, expected):
    job = make_job(4)
    job.train(30)
    created = dash_ext.sessions()["created"].cast("int64")[0].as_py()
    for rank, seconds in signals.items():
        job.beat(rank, "interrupted")
        note = job.files[rank].worker.folder / "terminated.txt"
        note.write_text("Stack")
        os.utime(note, (created / 1e6 + seconds,) * 2)
    if lost is not None:
        job.event(1, "exception", "RuntimeError", when=int(lost * 1e6))
        job.event(1, "status", "failed", exception="RuntimeError: Connection closed by peer")
        job.beat(1, "failed")
    assert [(one.subject, one.serious) for one in findings(job)] == expected


@pytest.mark.parametrize("world", [2, 20])
@pytest.mark.parametrize("spreads", [False, True])
def test_a_nan_in_any_rank_s_own_loss_is_found(make_job, world, spreads):
    job, last = make_job(world), world - 1
    job.train(30)
    job.train(2, losses={last: [1, np.nan]})
    job.train(3, losses=dict.fromkeys(range(world), np.nan) if spreads else None)
    (finding,) = findings(job)
    assert (finding.step, finding.serious) == (31, spreads)
    assert finding.verdict == f"Rank {last}: `auto/loss` turned NaN"
    assert finding.evidence.startswith(f"{4 if spreads else 1} of its 35 values are not finite.")


def test_ranks_whose_losses_break_at_one_step_are_named_together(make_job):
    job = make_job(8)
    job.train(30)
    job.train(1, losses=dict.fromkeys(range(8), np.inf))
    assert [one.verdict for one in findings(job)] == ["Ranks 0–7: `auto/loss` turned Inf"]


@pytest.mark.parametrize("moving", [False, True])
def test_a_rank_that_is_at_work_by_itself_is_not_lost(make_job, moving):
    job = make_job(2)
    job.train(30)
    for rank in range(2):
        job.event(rank, "evidence", "stalled-rank", seconds=40, waiting=rank, moving=moving)
    assert [(one.subject, one.serious) for one in findings(job)] == [("rank 0", not moving)]


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([(True, "a"), (True, "a"), (False, "b"), (True, "a")], ["rank 2"]),
        ([(False, "a"), (False, "b"), (False, "a"), (False, "a")], ["rank 1"]),
        ([(False, "a")] * 4, []),
        ([(False, "a"), (False, "b"), (False, "b"), (False, "a")], []),
        ([(True, "a")] * 4, []),
    ],
    ids=["others wait", "others stop elsewhere", "validation", "unclear", "all wait"],
)
def test_who_has_stalled(make_job, places, expected):
    job = make_job(4)
    job.train(30)
    for rank, (waiting, at) in enumerate(places):
        job.event(rank, "evidence", "stalled-rank", seconds=40, waiting=waiting, at=at)
    assert [finding.subject for finding in findings(job)] == expected
    for rank in range(4):
        job.event(rank, "evidence", "stalled-rank", seconds=None)
    assert findings(job) == []


def test_what_differs_between_ranks_is_listed_with_the_odd_ones(make_job):
    without = {name: version for name, version in PACKAGES.items() if name != "package-3"}
    odd = {
        2: {"packages": without | {"torch": "2.12.0"}},
        4: {"driver_version": "570.0", "environment": {"NCCL_DEBUG": "INFO", "RANK": "4"}},
    }
    (finding,) = findings(make_job(6, odd))
    assert (finding.rule, finding.subject) == ("ranks-differ", "ranks 2 and 4")
    assert finding.evidence == (
        "The `driver_version` is `580.1` in ranks 0–3 and 5, and `570.0` in rank 4. "
        "The package `package-3` is `1.0` in ranks 0, 1 and 3–5, and absent in rank 2. "
        "The package `torch` is `2.13.0` in ranks 0, 1 and 3–5, and `2.12.0` in rank 2. "
        "The variable `NCCL_DEBUG` is `WARN` in ranks 0–3 and 5, and `INFO` in rank 4."
    )


def test_a_still_picture_has_each_metric_once_and_the_workers_in_trouble(make_job):
    job = make_job(20)
    job.train(30)
    job.beat(17, "failed")
    text, html = static_view.text_and_html(DashboardState(open_archive(job.path)))
    lines = [line.strip() for line in text.splitlines()]
    assert sum(line.startswith("auto/loss (worker 0): ") for line in lines) == 1
    census = lines.index("20 workers: 19 training, 1 failed")
    assert lines[census + 1] == "rank 17 on node2: failed, step 29, gpu1 41.0 GiB"
    # The loss, the learning rate, the step's time and the own time.
    assert html.count("<img") == 4


def test_the_list_follows_a_large_job_through_a_rename_and_a_new_attempt(make_job):
    job, index = make_job(20), SessionIndex()
    job.train(3)
    job.close()

    def listed(**options):
        (entry,) = index.entries([job.path.parent], **({"digests": False} | options))
        return entry.info.name, entry.info.status, entry.digest is not None

    assert listed() == listed() == ("job", "finished", False)
    assert listed(digests=True) == ("job", "finished", True)
    os.utime(job.path, (0, 0))
    listed()
    annotations.change(job.path, {"name": "renamed"})
    assert listed()[0] == "renamed"
    with dash_ext.start(resume=job.path):
        assert listed()[1] == "running"


def test_long_lists_of_ranks_are_cut():
    assert named(range(1, 100, 2)) == "ranks 1, 3, 5, 7, 9, 11 and 44 more"


def test_a_copy_whose_files_arrive_out_of_order_ends_up_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 20_000)
    source, copy = Synthetic(tmp_path / "far"), tmp_path / "copy"

    def count(dashboard):
        dashboard = dashboard if dashboard.shows(copy) else DashboardState(open_archive(copy))
        return dashboard, dashboard.part("metrics")["series"][0]["count"], dashboard.damage()

    source.log({"loss": np.ones(100)})
    shutil.copytree(source.path, copy)
    dashboard, *state = count(DashboardState(open_archive(copy)))
    assert state == [100, []]
    for _ in range(3):
        source.log({"loss": np.ones(1000)})
    source.log({"loss": np.ones(10)})
    for file in sorted(source.path.glob("workers/*/*"), reverse=True):
        target = copy / file.relative_to(source.path)
        for size in (file.stat().st_size // 2, None):
            target.write_bytes(file.read_bytes()[:size])
            dashboard, *state = count(dashboard)
    assert state == [3110, []]
    source.close()


def test_a_restarted_job_s_abandoned_rows_are_left_out_of_the_mean(make_job):
    job = make_job(20)
    job.train(4, losses=dict.fromkeys(range(20), 9.0))
    job.abandon()
    job.files = [
        WorkerFiles(old.identity, layout.claim_worker(job.path, old.worker.worker_id), 20)
        for old in job.files
    ]
    for rank in range(20):
        job.event(rank, "resume", "resume", step=2)
    job.steps = 2
    job.train(3, losses=dict.fromkeys(range(20), 1.0))
    dashboard = DashboardState(open_archive(job.path))
    assert across(dashboard)["mean"].tolist() == [9, 9, 1, 1, 1]
    assert {one["worker"] for one in dashboard.part("metrics")["abandoned"]} == {*"012345"}


def test_rank_0_speaks_for_the_job_though_its_reports_come_last(make_job):
    job = make_job(3)
    hidden = job.files[0].worker.folder.rename(job.path / "away")
    dashboard = DashboardState(open_archive(job.path))
    assert dashboard.part("environment")["software"]["pid"] == 101
    hidden.rename(job.files[0].worker.folder)
    assert dashboard.part("environment")["software"]["pid"] == 100
    (model,) = dashboard.part("models")["models"]
    assert len(model["parameters"]) == TENSORS


def test_a_heartbeat_of_many_devices_is_read_whole(make_job):
    job = make_job(2)
    memory = [{"device": f"gpu{number}", "used": 1, "limit": 2} for number in range(200)]
    job.files[1].beat(liveness.Heartbeat("running", liveness.now(), 0, memory))
    assert open_archive(job.path).workers()[1].memory == memory


def test_an_open_dashboard_follows_a_large_job_to_its_end(make_job):
    job = make_job(140)
    job.train(2)
    dashboard = DashboardState(open_archive(job.path))
    across(dashboard)
    job.train(1, losses={rank: float(rank) for rank in range(140)})
    job.close()
    loss = across(dashboard)
    assert (loss["step"].tolist(), loss["latest"].tolist()) == ([0, 1, 2], [*range(140)])
    assert dashboard.damage() == []
