"""Many workers' batches of metrics as one. A call for each would cost more than their rows."""

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.store.read.shares import Share

_USED = ("time", "step", "name", "value")


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    arrays = []
    for pieces in zip(*(batch.columns for batch in batches), strict=True):
        if any(piece.type != pieces[0].type for piece in pieces):
            # Compacted segments hold their names in a dictionary, and live ones do not.
            arrays.append(pa.concat_arrays([piece.cast(pa.string()) for piece in pieces]))
        else:
            arrays.append(pa.concat_arrays(pieces))
    return pa.RecordBatch.from_arrays(arrays, batches[0].schema.names)


class GatheredMetrics:
    """`batches` come each with its shares."""

    def __init__(self, batches: list[tuple[pa.RecordBatch, list[Share]]]) -> None:
        self._batch = batch = _joined([rows.select(_USED) for rows, _ in batches])
        self.shares: list[Share] = []
        before = 0
        for rows, shares in batches:
            self.shares += [
                Share(worker, attempt, before + start, before + end)
                for worker, attempt, start, end in shares
            ]
            before += len(rows)
        self.steps, self.times = (columns.to_numpy(batch[name]) for name in ("step", "time"))
        self.values = columns.to_numpy(batch["value"], null=np.nan)
        codes, labels = columns.codes(batch["name"])
        # An export's dictionary also has the names of its other tables.
        used = np.bincount(codes) > 0
        self.names: list[str] = [labels[code] or "" for code in used.nonzero()[0].tolist()]
        # Each row's place in `names`.
        self.codes: Array = codes if used.all() else (used.cumsum() - 1)[codes]

    def rows_of(self, share: Share) -> pa.RecordBatch:
        rows = share.of(self._batch)
        return rows.append_column("worker_id", columns.constant(share.worker, len(rows)))

    def names_in(self, share: Share) -> list[str]:
        present = np.bincount(self.codes[share.start : share.end]).nonzero()[0]
        return [self.names[code] for code in present.tolist()]
