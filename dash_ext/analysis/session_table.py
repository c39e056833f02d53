"""The config and metric columns of a table of sessions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from dash_ext.analysis.frames import Part
from dash_ext.analysis.metric_order import arranged
from dash_ext.records.automatic import PREFIX
from dash_ext.store.digest import STATISTICS, Digest
from dash_ext.store.session_index import Entry

MAX_COLUMNS = 40
_DEFAULT_CONFIG, _DEFAULT_METRICS = 4, 3
# The names on offer are those that most sessions have.
_MAX_OFFERED = 5000


def table_part(entries: Sequence[Entry], wanted: list[str] | None) -> Part:
    """`values` has a row for each entry. Without `wanted`, telling columns are chosen.

    A column is `config:NAME`, or a statistic and a metric, such as `min:val/loss`.
    """
    if wanted is not None and len(wanted) > MAX_COLUMNS:
        raise ValueError(f"a table has at most {MAX_COLUMNS} config and metric columns")
    digests = [entry.digest or Digest() for entry in entries]
    shown = [entry.digest for entry in entries if entry.digest and not entry.info.hidden]
    chosen = _default_columns(shown) if wanted is None else wanted
    parsed = [column.partition(":")[::2] for column in chosen]
    return {
        "columns": chosen,
        "values": [[_cell(one, kind, name) for kind, name in parsed] for one in digests],
        "config": _commonest(one.config for one in digests),
        "metrics": _commonest(one.metrics for one in digests),
        "pending": sum(entry.digest is None for entry in entries),
    }


def _cell(one: Digest, kind: str, name: str) -> str | None:
    if kind == "config":
        return one.config.get(name)
    values = one.metrics.get(name)
    return values[STATISTICS.index(kind)] if values and kind in STATISTICS else None


def _commonest(names: Iterable[Iterable[str]]) -> list[str]:
    counts = Counter(chain.from_iterable(names))
    return [name for name, _ in counts.most_common(_MAX_OFFERED)]


def by_interest(names: Iterable[str]) -> list[str]:
    return [one["name"] for one in arranged({"series": [{"name": n} for n in names]})["series"]]


def _default_columns(digests: list[Digest]) -> list[str]:
    names = _commonest(one.config for one in digests)
    varying: list[str] = []
    for name in names:
        if len(varying) == _DEFAULT_CONFIG:
            break
        if len({one.config[name] for one in digests if name in one.config}) > 1:
            varying.append(name)
    metrics = by_interest(_commonest(one.metrics for one in digests))
    metrics = [name for name in metrics if not name.startswith(PREFIX) or "loss" in name]
    return [
        *(f"config:{name}" for name in varying or names[:_DEFAULT_CONFIG]),
        *(f"last:{name}" for name in metrics[:_DEFAULT_METRICS]),
    ]
