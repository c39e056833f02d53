"""Many workers' batches of metrics as one. A call for each would cost more than their rows."""

import numpy as np
import pyarrow as pa

from dash_ext.records import columns
from dash_ext.records.columns import Array


class Gathered:
    def __init__(self, workers: list[str], batches: list[pa.RecordBatch]) -> None:
        self.workers, self.batches = workers, batches
        try:
            self._tables = [pa.Table.from_batches(batches)]
        except pa.ArrowInvalid:
            # Compacted segments hold their names in a dictionary, and live ones do not.
            self._tables = [pa.Table.from_batches([batch]) for batch in batches]
        # The rows of each batch.
        sizes = np.array([len(batch) for batch in batches])
        self.ends = sizes.cumsum()
        self.starts = self.ends - sizes
        codes, labels = columns.codes(self._joined("name"))
        # An export's dictionary also has the names of its other tables.
        used = np.bincount(codes) > 0
        self.names: list[str] = [labels[code] or "" for code in used.nonzero()[0].tolist()]
        # Each row's place in `names`.
        self.codes: Array = codes if used.all() else (used.cumsum() - 1)[codes]

    def _joined(self, name: str) -> pa.Array:
        arrays = [table[name] for table in self._tables]
        if len({array.type for array in arrays}) > 1:
            arrays = [array.cast(pa.string()) for array in arrays]
        joined = [array.combine_chunks() for array in arrays]
        return joined[0] if len(joined) == 1 else pa.concat_arrays(joined)

    def column(self, name: str) -> Array:
        return columns.to_numpy(self._joined(name), null=np.nan if name == "value" else 0)

    def names_in(self, batch: int) -> list[str]:
        present = np.bincount(self.codes[self.starts[batch] : self.ends[batch]]).nonzero()[0]
        return [self.names[code] for code in present.tolist()]
