"""Whether two imports are of one run, judged by their rows and not by their files.

Files would not do: a copy has another path, and Lightning rewrites its whole table whenever a
metric first appears.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dash_ext.records import columns
from dash_ext.records.columns import Array
from dash_ext.records.grouping import groups
from dash_ext.store.read.session_folder import SessionFolder

SAME, MORE, LESS = "same", "more", "less"
_VALUES = {"metrics": "value", "tensors": "max", "media": "step"}

_Key = tuple[Any, ...]


def compare(new: Path, old: Path, *, open_ended: bool) -> str | None:
    """Whether `new` has the same as `old`, that and more, only its start, or something else.

    If `old` is `open_ended`, the last point of each of its series may have been completed since.
    """
    new_config, old_config = _config(new), _config(old)
    if any(new_config[key] != old_config[key] for key in new_config.keys() & old_config.keys()):
        return None
    new_counts, old_counts = _counts(new), _counts(old)
    more = bool(new_counts - old_counts or new_config.keys() - old_config.keys())
    less = bool(old_counts - new_counts)
    if more and less:
        return None
    shared = new_counts & old_counts
    if _digests(new, shared) == _digests(old, shared):
        return MORE if more else LESS if less else SAME
    settled = shared - Counter(shared.keys())
    if open_ended and not less and _digests(new, settled) == _digests(old, settled):
        return MORE
    return None


def _config(session: Path) -> dict[str, Any]:
    batches = SessionFolder(session).cursor("reports").read()
    texts = [text for batch in batches for text in batch["config"].to_pylist() if text]
    return dict(json.loads(texts[-1])) if texts else {}


def _series(session: Path) -> Iterator[tuple[_Key, Array]]:
    for table, value in _VALUES.items():
        for batch in filter(len, SessionFolder(session).cursor(table).read()):
            fields = [columns.to_numpy(batch[name]) for name in ("step", "time", value)]
            points = np.stack([field.view(np.int64) for field in fields], axis=1)
            for key, rows in groups(batch, ("worker_id", "name")):
                yield (table, *key), points[rows]


def _counts(session: Path) -> Counter[_Key]:
    counts: Counter[_Key] = Counter()
    for key, points in _series(session):
        counts[key] += len(points)
    return counts


def _digests(session: Path, lengths: Mapping[_Key, int]) -> dict[_Key, bytes]:
    """Of each series' first points."""
    left = Counter(lengths)
    digests: dict[_Key, Any] = defaultdict(hashlib.sha256)
    for key, points in _series(session):
        if left[key] > 0:
            digests[key].update(points[: left[key]].tobytes())
            left[key] -= len(points)
    return {key: digest.digest() for key, digest in digests.items()}
