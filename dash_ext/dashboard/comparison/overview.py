"""Several recordings side by side: their curves, groups of them, and their differences."""

import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, cast

from dash_ext.aggregates.curves import Series
from dash_ext.dashboard.comparison import comparison_query
from dash_ext.dashboard.comparison.compared_session import ComparedSession
from dash_ext.dashboard.comparison.comparison_query import (
    CloserCurve,
    ComparedPoints,
    ComparisonAnswer,
    ComparisonQuery,
    elapsed,
)
from dash_ext.dashboard.comparison.differences import DifferenceSection, differences
from dash_ext.dashboard.comparison.groups import Group, by_config, by_tag
from dash_ext.dashboard.comparison.session_colours import PALETTE, Ink, session_colour, strokes
from dash_ext.dashboard.comparison.spread import BINS, Spread, spread
from dash_ext.dashboard.joined_metrics import JoinedMetric, Joins, MetricJoiner
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaQuery, MediaSeries
from dash_ext.dashboard.metric_order import arranged
from dash_ext.dashboard.sessions.short_names import short_names
from dash_ext.records.columns import Array
from dash_ext.records.metric_names import EPOCH, meaning
from dash_ext.records.status import Status
from dash_ext.store.index.catalog import signature
from dash_ext.store.read.archive import SessionInfo

MAX_SESSIONS = 50
# With these bounds a comparison stays within a few megabytes.
_MAX_CURVES, _ALL_BUCKETS, _FEWEST_BUCKETS = 2000, 1 << 16, 32
# Two browsers may look at one comparison, each with joins of its own.
_KEPT_PARTS = 3
_GROUPINGS = {"config": by_config, "tag": by_tag}


class Stroke(Ink):
    label: str
    # The parts of a long label that tell it from the others.
    short: str


class SessionStroke(Stroke):
    id: str
    status: Status
    state: Status
    steps_are_epochs: bool


class GroupStroke(Stroke):
    # Positions in the part's `sessions`.
    members: list[int]
    # One for each of its `metrics`.
    spreads: list[Spread | None]


class SessionCurve(ComparedPoints):
    # What the session itself calls the metric.
    name: str
    nonfinite: int
    density: float
    # Seconds since the session began, or NaN.
    elapsed: Array


class ComparedMetric(TypedDict):
    name: str
    curves: list[SessionCurve | None]
    is_epoch: bool


class ComparedMedia(TypedDict):
    name: str
    # Of each session, its lead worker's.
    series: list[MediaSeries | None]


class ComparisonPart(TypedDict):
    sessions: list[SessionStroke]
    metrics: list[ComparedMetric]
    left_out: int
    media: list[ComparedMedia]
    # By the kind of grouping.
    groups: dict[str, list[GroupStroke]]
    differences: list[DifferenceSection]
    warnings: list[str]
    # Changes when anything else does.
    revision: str


class Comparison:
    """Follows some recordings. An update reads only new rows, and memory does not grow."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = tuple(dict.fromkeys(paths))
        if not 2 <= len(self.paths) <= MAX_SESSIONS:
            raise ValueError(
                f"a comparison takes 2 to {MAX_SESSIONS} different sessions, not {len(self.paths)}"
            )
        self._sessions = list(map(ComparedSession, self.paths))
        self._lock = threading.Lock()
        self._state: object = None
        self._parts: dict[Joins, ComparisonPart] = {}

    def _catch_up(self) -> None:
        self._sessions = [
            one if one.signature == signature(one.path) else ComparedSession(one.path)
            for one in self._sessions
        ]
        state = [one.catch_up() for one in self._sessions]
        if state != self._state or len(self._parts) > _KEPT_PARTS:
            self._state, self._parts = state, {}

    def _metrics(self, joins: Joins) -> list[JoinedMetric]:
        return MetricJoiner(joins).joined([one.curves for one in self._sessions])

    def part(self, joins: Joins = ()) -> ComparisonPart:
        with self._lock:
            self._catch_up()
            if joins not in self._parts:
                self._parts[joins] = _part(self._sessions, self._metrics(joins))
            return self._parts[joins]

    @property
    def has_figures(self) -> bool:
        return any(one.media.has_figures for one in self._sessions)

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        if not 0 <= query.session < len(self._sessions):
            raise ValueError(f"there are {len(self._sessions)} sessions")
        with self._lock:
            media = self._sessions[query.session].media
            media.catch_up()
        return media.answer(query)

    def closer(self, query: ComparisonQuery, joins: Joins = ()) -> ComparisonAnswer:
        """Updates go on while the rows are read."""
        with self._lock:
            self._catch_up()
            sessions = self._sessions
            names = {metric.title: metric.names for metric in self._metrics(joins)}
            if query.metric not in names:
                raise ValueError(f"no metric {query.metric[:200]!r} was recorded")
            axes = names.get(query.against, [None] * len(sessions))
            curves = [
                CloserCurve(one, name, against, query) if name else None
                for one, name, against in zip(sessions, names[query.metric], axes, strict=True)
            ]
            groups = _GROUPINGS[query.grouping](sessions) if query.grouping else []
        return comparison_query.answer(curves, [members for _, members in groups], query)


def _part(sessions: list[ComparedSession], metrics: list[JoinedMetric]) -> ComparisonPart:
    shown = metrics[: _MAX_CURVES // len(sessions)]
    share = max(_FEWEST_BUCKETS, _ALL_BUCKETS // max(1, len(shown) * len(sessions)))
    buckets = min(BINS, 1 << (share.bit_length() - 1))
    labels = _labels(sessions)
    lines = _strokes(labels, [session_colour(one.info.session_id) for one in sessions])
    _show_changes(lines, [one.info for one in sessions])
    curves = [_curves(one, [m.names[n] for m in shown], buckets) for n, one in enumerate(sessions)]
    return {
        "sessions": [
            {
                **line,
                "id": one.info.session_id,
                "status": one.info.status,
                "state": one.info.state,
                "steps_are_epochs": one.steps_are_epochs,
            }
            for one, line in zip(sessions, lines, strict=True)
        ],
        "metrics": [
            {"name": m.title, "curves": own, "is_epoch": meaning(m.title).quantity == EPOCH}
            for m, *own in zip(shown, *curves, strict=True)
        ],
        "left_out": len(metrics) - len(shown),
        "media": _media(sessions),
        "groups": {
            kind: _groups(find(sessions), sessions, shown, buckets)
            for kind, find in _GROUPINGS.items()
        },
        "differences": differences(
            [one.reports for one in sessions], [one.info.created or 0 for one in sessions]
        ),
        "warnings": [
            f"{label}: {loss}"
            for one, label in zip(sessions, labels, strict=True)
            for loss in one.metrics.damage()
        ],
        "revision": uuid.uuid4().hex[:8],
    }


def _media(sessions: list[ComparedSession]) -> list[ComparedMedia]:
    listed = [one.media.series(one.metrics.resumes) for one in sessions]
    leads = [{series["name"]: series for series in reversed(own)} for own in listed]
    names = dict.fromkeys(series["name"] for own in listed for series in own)
    return [{"name": name, "series": [own.get(name) for own in leads]} for name in names]


def _strokes(labels: tuple[str, ...], colours: list[str]) -> list[Stroke]:
    each = zip(labels, short_names(labels), strokes(colours), strict=True)
    return [{**ink, "label": label, "short": short} for label, short, ink in each]


def _show_changes(lines: list[Stroke], infos: list[SessionInfo]) -> None:
    """What has changed says more than a name that nobody chose, as long as it tells them apart."""
    counts = Counter(info.label for info in infos)
    for line, info in zip(lines, infos, strict=True):
        if info.label:
            is_enough = counts[info.label] == 1 and info.name.endswith(info.session_id[-6:])
            line["short"] = info.label if is_enough else f"{line['short']}: {info.label}"
            line["label"] += f": {info.label}"


def _labels(sessions: list[ComparedSession]) -> tuple[str, ...]:
    """Names, with as much more as it takes to tell them apart."""
    labels = [one.info.name for one in sessions]
    for extras in ([one.info.session_id[-6:] for one in sessions], range(1, len(sessions) + 1)):
        counts = Counter(labels)
        labels = [
            f"{label} ({extra})" if counts[label] > 1 else label
            for label, extra in zip(labels, extras, strict=True)
        ]
    return tuple(labels)


def _curves(
    session: ComparedSession, names: list[str | None], buckets: int
) -> list[SessionCurve | None]:
    every = [
        cast(Series, {**curve.envelope.points(), "worker": curve.worker, "name": name})
        for name, curve in session.curves.items()
    ]
    # As in the session's own charts, so that a curve is smoothed alike in both.
    densities = {one["name"]: one["density"] for one in arranged(every)["series"]}

    def described(name: str) -> SessionCurve:
        points = session.curves[name].envelope.sent(buckets)
        return {
            "name": name,
            "count": points["count"],
            "nonfinite": points["nonfinite"],
            "density": densities[name],
            "step": points["step"],
            "elapsed": elapsed(session, points["time"]),
            "value": points["value"],
            "smooth": points["smooth"],
        }

    return [described(name) if name else None for name in names]


def _groups(
    found: list[Group], sessions: list[ComparedSession], metrics: list[JoinedMetric], buckets: int
) -> list[GroupStroke]:
    def of_metric(numbers: list[int], metric: JoinedMetric) -> Spread | None:
        runs = [sessions[n].curves[name].bins for n in numbers if (name := metric.names[n])]
        return spread(runs, buckets) if runs else None

    colours = [PALETTE[number % len(PALETTE)] for number in range(len(found))]
    lines = _strokes(tuple(label for label, _ in found), colours)
    return [
        {**line, "members": numbers, "spreads": [of_metric(numbers, one) for one in metrics]}
        for (_, numbers), line in zip(found, lines, strict=True)
    ]
