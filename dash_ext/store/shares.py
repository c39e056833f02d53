"""Whose the rows of a batch are, where it holds those of several workers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dash_ext.records import columns


class Share(NamedTuple):
    """Neighbouring rows of one attempt of one worker."""

    worker: str
    attempt: int
    start: int
    end: int

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.slice(self.start, self.end - self.start)


def shares(batch: pa.RecordBatch) -> list[Share]:
    if not len(batch):
        return []
    (workers, names), attempts = columns.codes(batch["worker_id"]), batch["attempt"]
    attempts = columns.to_numpy(attempts)
    changes = (workers[1:] != workers[:-1]) | (attempts[1:] != attempts[:-1])
    starts = np.concatenate([[0], changes.nonzero()[0] + 1])
    owners = [names[code] for code in workers[starts].tolist()]
    ends = [*starts[1:].tolist(), len(batch)]
    return list(map(Share, owners, attempts[starts].tolist(), starts.tolist(), ends))
