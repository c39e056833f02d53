"""Reading many workers' live files, whose small blocks are checked and decoded together."""

import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dash_ext.dashboard.state import DashboardState
from dash_ext.records import columns, tables
from dash_ext.records.errors import FormatError
from dash_ext.store.files import checksummed_ipc, metadata
from dash_ext.store.files.layout import LIVE
from dash_ext.store.index.catalog import open_archive
from tests.support.made_up.jobs import NAMES, Job

WORLD, BLOCKS, STEPS = 20, 5, 2
BLOCK_ROWS = STEPS * len(NAMES)


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path, WORLD)
    for _ in range(BLOCKS):
        job.train(STEPS)
    yield job
    job.abandon()


def cursor_of(job):
    return open_archive(job.path).cursor("metrics")


def rows_of(batches):
    return [row for batch in batches for row in columns.to_rows(batch)]


def metrics_file(job, rank):
    return job.files[rank].worker.segment("metrics", 0, LIVE)


def rewrite(job, rank, batch, **labels):
    """The rank's metrics as one block whose checksum holds, whatever it says."""
    own = {"session_id": job.path.name, "worker_id": str(rank), "attempt": "0", "kind": "metric"}
    batch = batch.replace_schema_metadata(
        metadata.labelled(batch.schema, "metrics", own | labels).metadata
    )
    sealer = checksummed_ipc.Sealer(batch, finished=False)
    metrics_file(job, rank).write_bytes(sealer.opening() + sealer.block("metrics", batch))


def damage_at(steps):
    rows = [{"time": step, "step": step, "name": "loss", "value": 1.0} for step in steps]
    return columns.build_batch(rows, tables.STORED["metrics"])


def read_until_error(cursor, message):
    batches = []
    with pytest.raises(FormatError, match=message):
        batches.extend(cursor.read())
    return [tables.owner(batch)[0] for batch in batches]


def test_each_row_comes_once_while_ranks_write_and_compact(job):
    cursor = cursor_of(job)
    seen = rows_of(cursor.read())
    job.train(STEPS)
    for rank in (2, 3, 9):
        job.files[rank].compact(everything=True)
    job.train(STEPS)
    seen += rows_of(cursor.read())
    seen.sort(key=lambda row: int(row["worker_id"]))
    assert (seen, cursor.damage()) == (rows_of(cursor_of(job).read()), [])


def test_a_damaged_block_costs_only_its_rows_and_is_reported(job):
    file = metrics_file(job, 3)
    data = bytearray(file.read_bytes())
    block = list(checksummed_ipc.scan(io.BytesIO(data)))[3]
    data[block.end - 1] ^= 1
    file.write_bytes(data)
    dashboard = DashboardState(open_archive(job.path))
    dashboard.part("across")
    assert dashboard.part("summary")["warnings"] == [
        f"workers/3.0/{file.name} is damaged at byte {block.start:,}: {BLOCK_ROWS} rows are lost"
    ]
    rows = rows_of(cursor_of(job).read())
    assert len(rows) == (WORLD * BLOCKS - 1) * BLOCK_ROWS
    assert {row["step"] for row in rows if row["worker_id"] == "3"} == {0, 1, 2, 3, 6, 7, 8, 9}


def test_a_malformed_file_is_named_and_costs_the_others_nothing(job):
    offsets = columns.from_numpy([0, 1], pa.int32()).buffers()[1]
    not_text = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(b"\xff")])
    rewrite(job, 9, damage_at([0]).set_column(2, "name", not_text))
    cursor, message = cursor_of(job), "workers/9.0/metrics-000000.arrows holds malformed"
    assert read_until_error(cursor, message) == [str(rank) for rank in range(9)]
    assert [tables.owner(batch)[0] for batch in cursor.read()] == list(map(str, range(10, WORLD)))
    assert [loss[: len(message)] for loss in cursor.damage()] == [message]


def test_the_rows_before_a_refused_file_are_not_lost(job):
    rewrite(job, 9, damage_at([0]), version="99")
    assert read_until_error(cursor_of(job), "newer format") == [str(rank) for rank in range(9)]


def test_files_with_other_columns_are_read_beside_the_usual_ones(job):
    later = damage_at([0]).append_column("colour", columns.build(["red"], pa.string()))
    for rank in (8, 9):
        rewrite(job, rank, later)
    rewrite(job, 10, damage_at([0]).drop_columns("time"))
    rows = [row for row in rows_of(cursor_of(job).read()) if row["worker_id"] in ("8", "9", "10")]
    assert [(row["time"], row["value"]) for row in rows] == [(0, 1.0), (0, 1.0), (None, 1.0)]


def stream_of(labels):
    sealer = checksummed_ipc.Sealer(damage_at([]), finished=False)
    blocks = [sealer.opening()]
    blocks += [sealer.block(label, damage_at(range(n + 1))) for n, label in enumerate(labels)]
    return b"".join(blocks)


def assert_joining_changes_nothing(data):
    def covered(**options):
        """Each byte of an intact block with its place and label, and the rows of all."""
        blocks = list(checksummed_ipc.scan(io.BytesIO(data), **options))
        own = [(b.label, b.start + at, byte) for b in blocks for at, byte in enumerate(b.data)]
        return own, [row for b in blocks for row in range(b.first_row, b.first_row + b.rows)]

    assert covered(joined=True) == covered()


def test_joined_blocks_have_every_byte_checked():
    data = stream_of(["metrics"] * 3)
    opening, joined = checksummed_ipc.scan(io.BytesIO(data), joined=True)
    assert (joined.start, joined.end, joined.rows) == (opening.end, len(data), 6)
    for at in range(opening.end, len(data)):
        # This bit also makes a hexadecimal letter a capital, which has the same value.
        damaged = data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :]
        blocks = list(checksummed_ipc.scan(io.BytesIO(damaged), joined=True))
        assert not any(block.start <= at < block.end for block in blocks)
        assert sum(block.rows for block in blocks) in (3, 4, 5)


@given(
    st.lists(st.sampled_from(["metrics", "metrics", "events"]), max_size=8),
    st.sampled_from([300, 1500, 1 << 20]),
    st.data(),
)
def test_joining_finds_the_same_blocks_wherever_bytes_are_lost_or_doubled(labels, window, draws):
    data = stream_of(labels)
    cut, resumed = (draws.draw(st.integers(0, len(data))) for _ in range(2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checksummed_ipc, "_WINDOW", window)
        assert_joining_changes_nothing(data)
        assert_joining_changes_nothing(data[:cut] + data[resumed:])


def test_a_block_without_rows_is_passed_over(job):
    rewrite(job, 9, damage_at([]))
    assert len(rows_of(cursor_of(job).read())) == (WORLD - 1) * BLOCKS * BLOCK_ROWS
