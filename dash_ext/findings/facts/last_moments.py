"""The end of a recording in full. The views' curves are thinned, and have lost its last seconds."""

from collections import deque

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array

# Of each worker: over 10 s of the readings of a machine with eight GPUs.
_KEPT_ROWS = 4096
# No summary stands in for the readings of this long before a worker's last heartbeat.
KEPT_SECONDS = 600


class LastMoments:
    """Keeps batches as they come. Few runs are killed, so the work is left until one is."""

    def __init__(self) -> None:
        self._readings: dict[str, deque[pa.RecordBatch]] = {}
        self._rows: dict[str, int] = {}

    def add_resources(self, batch: pa.RecordBatch) -> None:
        worker = batch["worker_id"][0].as_py()
        kept = self._readings.setdefault(worker, deque())
        kept.append(batch[-_KEPT_ROWS:])
        rows = self._rows.get(worker, 0) + len(kept[-1])
        while rows - len(kept[0]) >= _KEPT_ROWS:
            rows -= len(kept.popleft())
        self._rows[worker] = rows

    def host_reading(self, worker: str, attempt: int, name: str) -> tuple[Array, Array]:
        """The seconds since 1970, and the values, where they are known."""
        times, values = [np.zeros(0)], [np.zeros(0)]
        for batch in self._readings.get(worker, ()):
            if batch["attempt"][0].as_py() == attempt:
                named = columns.keep(batch, "name", [name])
                if len(named) and len(rows := columns.keep(named, "device", ["cpu"])):
                    times.append(columns.to_numpy(rows["time"]) / 1e6)
                    values.append(columns.to_numpy(rows["value"], np.nan))
        time, value = np.concatenate(times), np.concatenate(values)
        return time[np.isfinite(value)], value[np.isfinite(value)]
