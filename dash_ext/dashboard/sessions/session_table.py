"""The config and metric columns of a table of sessions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypedDict

from dash_ext.dashboard.joined_metrics import JoinedMetric, Joins, MetricJoiner
from dash_ext.records.metric_names import meaning
from dash_ext.store.digest import STATISTICS, Digest
from dash_ext.store.index.session_index import Entry

MAX_COLUMNS = 40
_DEFAULT_CONFIG, _DEFAULT_METRICS = 4, 3
_MAX_OFFERED = 5000


class TablePart(TypedDict):
    # Each is `config:NAME`, or a statistic and a metric, such as `min:val/loss`.
    columns: list[str]
    # A row for each session. Values are text, and so are exact.
    values: list[list[str | None]]
    # By row and column, the name of a metric that the session has only under another name.
    names: dict[int, dict[str, str]]
    # What can be a column.
    config: list[str]
    metrics: list[str]
    # How many sessions have not been read yet.
    pending: int


def table_part(entries: Sequence[Entry], wanted: list[str] | None, joins: Joins = ()) -> TablePart:
    """Without `wanted`, telling columns are chosen."""
    if wanted is not None and len(wanted) > MAX_COLUMNS:
        raise ValueError(f"a table has at most {MAX_COLUMNS} config and metric columns")
    joiner = MetricJoiner(joins)
    digests = [entry.digest or Digest() for entry in entries]
    if wanted is None:
        shown = [entry.digest for entry in entries if entry.digest and not entry.info.hidden]
        wanted = _default_columns(shown, _metrics(joiner, shown))
    parsed = [column.partition(":")[::2] for column in wanted]
    values, names = [], {}
    for row, one in enumerate(digests):
        own = [(kind, _own_name(joiner, one, kind, name)) for kind, name in parsed]
        values.append([_cell(one, kind, name) for kind, name in own])
        if own != parsed:
            names[row] = {c: a[1] for c, a, b in zip(wanted, own, parsed, strict=True) if a != b}
    return {
        "columns": wanted,
        "values": values,
        "names": names,
        "config": _commonest(one.config for one in digests),
        "metrics": [metric.title for metric in _metrics(joiner, digests)[:_MAX_OFFERED]],
        "pending": sum(entry.digest is None for entry in entries),
    }


def _metrics(joiner: MetricJoiner, digests: list[Digest]) -> list[JoinedMetric]:
    # A sweep's sessions all have the same names, and count as one.
    distinct = dict.fromkeys(tuple(one.metrics) for one in digests)
    return joiner.joined(list(map(dict.fromkeys, distinct)))


def _own_name(joiner: MetricJoiner, one: Digest, kind: str, name: str) -> str:
    if kind not in STATISTICS or name in one.metrics:
        return name
    return joiner.chosen(one.metrics).get(joiner.common_name(name), name)


def _cell(one: Digest, kind: str, name: str) -> str | None:
    if kind == "config":
        return one.config.get(name)
    values = one.metrics.get(name)
    return values[STATISTICS.index(kind)] if values and kind in STATISTICS else None


def _commonest(names: Iterable[Iterable[str]]) -> list[str]:
    counts = Counter(chain.from_iterable(names))
    return [name for name, _ in counts.most_common(_MAX_OFFERED)]


def _is_telling(metric: JoinedMetric) -> bool:
    own = meaning(metric.title)
    return not metric.is_second and (own.is_loss or own.is_held_out or not own.is_automatic)


def _varying(names: list[str], digests: list[Digest]) -> Iterator[str]:
    """Without a setting that was only seen, and repeats an earlier column."""
    columns = set()
    for name in names:
        column = tuple((one.config.get(name) or "").removesuffix(".0") for one in digests)
        repeats = column in columns and any(name in one.seen for one in digests)
        if len({one.config[name] for one in digests if name in one.config}) > 1 and not repeats:
            columns.add(column)
            yield name


def _default_columns(digests: list[Digest], metrics: list[JoinedMetric]) -> list[str]:
    names = _commonest(one.config for one in digests)
    varying = list(islice(_varying(names, digests), _DEFAULT_CONFIG))
    telling = [metric.title for metric in metrics if _is_telling(metric)]
    return [
        *(f"config:{name}" for name in varying or names[:_DEFAULT_CONFIG]),
        *(f"last:{name}" for name in telling[:_DEFAULT_METRICS]),
    ]
