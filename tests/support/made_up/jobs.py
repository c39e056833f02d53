"""A job's files as ranks on other machines leave them, written by one process."""

import dataclasses
import json
import os
import time

import numpy as np
import pyarrow as pa

from dash_ext.records import automatic, columns, tables
from dash_ext.records.reports import (
    Accelerator,
    FrameworkReport,
    Hardware,
    Model,
    Parameter,
    Report,
    Software,
)
from dash_ext.records.structs import to_row
from dash_ext.store.files import layout, liveness
from dash_ext.store.files.json_files import read_note, write_note
from dash_ext.store.write.worker_files import WorkerFiles

PACKAGES = {f"package-{number}": "1.0" for number in range(200)} | {"torch": "2.13.0"}
NAMES = (automatic.LOSS, automatic.RATE, *automatic.STEP_TIMES, automatic.OWN_TIME)
STEP_SECONDS, TENSORS, GIB = 0.1, 300, 1 << 30


def software(rank, **changes):
    variables = {"RANK": str(rank), "LOCAL_RANK": str(rank % 8), "NCCL_DEBUG": "WARN"}
    torch = FrameworkReport("torch", "2.13.0", settings={"seed": str(rank), "threads": "1"})
    report = Software(
        *("x86_64", "Linux", f"node{rank // 8}", "CPython", "3.11.7", f"{rank:x}", 100 + rank),
        frameworks=(torch,),
        driver_version="580.1",
        packages=PACKAGES,
        environment=variables,
    )
    return dataclasses.replace(report, **changes)


class _RankFiles(WorkerFiles):
    holds_rows = False


class Job:
    """`odd` has, by rank, what is different in its software."""

    def __init__(self, root, world, odd=None, name="job"):
        identity = layout.new_identity(name, None)
        self.path, self.world, self.steps = root / identity.session_id, world, 0
        layout.create_session(self.path, identity)
        self._created, self._random = identity.created, np.random.default_rng(0)
        workers = (layout.claim_worker(self.path, str(rank)) for rank in range(world))
        self.files = [_RankFiles(identity, worker, world) for worker in workers]
        names = tuple(f"layer{number}.weight" for number in range(TENSORS))
        size = 4096 * TENSORS
        model = Model("Net", "torch", size * world, size * world, size, TENSORS, 4 * size)
        model = dataclasses.replace(model, parameter_names=names, layers=dict.fromkeys(names, "L"))
        tensor = ((64 * world, 64), "float32", "gpu0", 4096 * world, 4096, 16384, True)
        owner = {"kind": "parameter", "model_name": "Net", "revision": 0}
        parameters = self._batch(
            "parameters", [owner | to_row(Parameter(n, *tensor)) for n in names]
        )
        described = self._batch("reports", [tables.report_row(Report(None, None, model, "Net"))])
        for rank in range(world):
            card = Accelerator(f"gpu{rank % 8}", "H100", total_memory=80 * GIB)
            own = software(rank, **(odd or {}).get(rank, {}))
            config = json.dumps({"lr": 0.1, "local_rank": rank})
            report = Report(own, Hardware(accelerators=(card,)), config=config)
            self.event(rank, "status", "running")
            self._write(rank, "reports", self._batch("reports", [tables.report_row(report)]))
            self._write(rank, "reports", described)
            for size in (GIB, 3 * GIB):
                holder = {"name": "model", "device": card.device, "bytes": size}
                self.event(
                    rank, "evidence", "memory-growth", growing=[], leftovers=[], holders=[holder]
                )
            self._write(rank, "parameters", parameters)
            # Nothing more comes to these, and a process may hold only so many files open.
            for table in ("reports", "parameters"):
                self.files[rank]._segments[table].roll()
            self.beat(rank)

    def _batch(self, table, rows):
        when = {"time": self._created + int(self.steps * STEP_SECONDS * 1e6)}
        return columns.build_batch([when | row for row in rows], tables.STORED[table])

    def _write(self, rank, table, batch):
        self.files[rank].append(table, batch)
        self.files[rank].write()

    def add(self, rank, table, rows):
        self._write(rank, table, self._batch(table, rows))

    def event(self, rank, kind, name, when=0, **details):
        row = {"kind": kind, "name": name, "details": json.dumps(details)}
        self.add(rank, "events", [row | {"time": self._created + when}])

    def train(self, steps, ranks=None, slow=None, losses=None, beat=True):
        """`slow` and `losses` have, by rank, added seconds and the values to log."""
        at = self.steps + np.arange(steps)
        self.steps += steps
        rows, names = np.repeat(at, len(NAMES)), columns.build(NAMES * steps, pa.string())
        times = columns.from_numpy(self._created + rows * int(STEP_SECONDS * 1e6), tables.TIME)
        reading = {"device": "cpu", "name": "memory.job", "unit": "bytes", "value": GIB}
        readings = self._batch("resources", [reading] * max(1, steps // 3))
        for rank in range(self.world) if ranks is None else ranks:
            extra = (slow or {}).get(rank, 0)
            loss = (0.3 + 2 * np.exp(-at / 200)) * self._random.lognormal(0, 0.1, steps)
            data = extra + self._random.uniform(0.004, 0.006, steps)
            parts = (STEP_SECONDS, data, 0.015, 0.075 - extra, 0.005, data + 0.05)
            values = np.broadcast_arrays((losses or {}).get(rank, loss), 1e-3, *parts)
            values = columns.from_numpy(np.column_stack(values).ravel(), pa.float64())
            arrays = [times, columns.from_numpy(rows, pa.int64()), names, values]
            self._write(rank, "metrics", pa.record_batch(arrays, schema=tables.STORED["metrics"]))
            self._write(rank, "resources", readings)
            if beat:
                self.beat(rank)

    def beat(self, rank, status="running", *, ago=0, step=None):
        used = {"device": f"gpu{rank % 8}", "used": (40 + rank % 8) * GIB, "limit": 80 * GIB}
        last = self.steps - 1 if step is None else step
        self.files[rank].beat(
            liveness.Heartbeat(status, liveness.now(), last if self.steps else None, [used])
        )
        file = self.files[rank].worker.folder / liveness.HEARTBEAT_FILE
        note = read_note(file)
        write_note(file, note | {"place": "elsewhere", "time": note["time"] - int(ago * 1e6)})
        if ago:
            os.utime(file, (time.time() - ago,) * 2)

    def beat_in(self, session, ago=0):
        """Renew the heartbeats there. One process takes a while to write those of thousands."""
        for file in session.glob(f"workers/*/{liveness.HEARTBEAT_FILE}"):
            write_note(file, read_note(file) | {"time": liveness.now() - int(ago * 1e6)})

    def resume(self, step):
        """Every rank's next attempt, without its reports."""
        identity = self.files[0].identity
        self.close()
        workers = (layout.claim_worker(self.path, str(rank)) for rank in range(self.world))
        self.files = [_RankFiles(identity, worker, self.world) for worker in workers]
        self._created += int((self.steps - step) * STEP_SECONDS * 1e6)
        self.steps = step
        for rank in range(self.world):
            self.event(rank, "resume", "resume", step=step)
            self.event(rank, "evidence", "silenced", rules=[])

    def close(self):
        for rank, files in enumerate(self.files):
            files.compact(everything=True)
            self.beat(rank, "finished")
            files.close()
        return self.path

    def abandon(self):
        for files in self.files:
            files.close()
