"""Many workers' batches of metrics as one. A call for each would cost more than their rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array


class GatheredMetrics:
    """`owners` has the worker and the attempt of each batch."""

    def __init__(self, batches: Sequence[pa.RecordBatch], owners: list[tuple[str, int]]) -> None:
        self.owners, self.sizes = owners, list(map(len, batches))
        self.steps, self.times, self.values = (
            np.concatenate([columns.to_numpy(batch[name], null) for batch in batches])
            for name, null in (("step", 0), ("time", 0), ("value", np.nan))
        )
        places: dict[str, int] = {}
        codes = []
        # Each batch's own.
        self.names_in: list[list[str]] = []
        for batch in batches:
            own, labels = columns.codes(batch["name"])
            # An export's dictionary also has the names of its other tables.
            used = np.bincount(own) > 0
            self.names_in.append([labels[code] or "" for code in used.nonzero()[0].tolist()])
            placed = np.array([places.setdefault(name, len(places)) for name in self.names_in[-1]])
            codes.append(placed[used.cumsum() - 1][own])
        self.names = list(places)
        # Each row's place in `names`.
        self.codes: Array = np.concatenate(codes)
