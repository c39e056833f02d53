"""A comparison as plain text and as static HTML, for terminals and saved notebooks."""

import sys
from html import escape

from dash_ext.dashboard.comparison.overview import (
    ComparedMetric,
    ComparisonPart,
    SessionCurve,
    SessionStroke,
)
from dash_ext.display import svg
from dash_ext.display.static_view import OPENING
from dash_ext.display.terminal import aligned, printable
from dash_ext.records.units import format_number

# With these bounds a picture stays under 300 KB, however many sessions it shows.
_MAX_CHARTS, _MAX_METRICS, _ALL_BUCKETS, _FEWEST_BUCKETS = 6, 12, 1024, 8
_MAX_ROWS, _ALL_CELLS, _MAX_TEXT = 15, 500, 80
_ALL_DIFF_LINES = 100
# A picture has no tooltip for the rest of a name, so names up to this length stay whole.
_WHOLE_NAME = 40
_MUTED = "color:#858585"
_NO_METRICS = "None of these sessions has a metric."

_Row = tuple[str, list[str]]


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT - 1]}…"


def _name(session: SessionStroke) -> str:
    return _cut(session["label"] if len(session["label"]) <= _WHOLE_NAME else session["short"])


def _last(curve: SessionCurve | None, title: str) -> str:
    if curve is None:
        return "–"
    own = f" ({curve['name']})" if curve["name"] != title else ""
    return f"{format_number(curve['value'][-1])} at step {curve['step'][-1]:,.0f}{own}"


def _tables(part: ComparisonPart, *, is_whole: bool = False) -> list[tuple[str, list[_Row]]]:
    """Each table's heading and rows. A row has a value for each session."""
    sessions, metrics = part["sessions"], part["metrics"]
    most = min(_MAX_ROWS, _ALL_CELLS // len(sessions) // len(part["differences"]))
    most, most_metrics = (sys.maxsize,) * 2 if is_whole else (most, _MAX_METRICS)
    lasts = [
        (one["name"], [_last(curve, one["name"]) for curve in one["curves"]])
        for one in metrics[:most_metrics]
    ]
    extra = len(metrics) - len(lasts) + part["left_out"]
    heading = "Last values" + f" (and {extra:,} more metrics)" * (extra > 0)
    tables = [(heading if lasts else _NO_METRICS, lasts)]
    for section in part["differences"]:
        absent = ["–" if recorded else "not recorded" for recorded in section["recorded"]]
        rows = [
            (name, [word if v is None else v for v, word in zip(values, absent, strict=True)])
            for name, values in section["rows"][:most]
        ]
        extra = len(section["rows"]) - len(rows) + section["left_out"]
        note = f": {section['note']}" + f" ({extra:,} not shown)" * (extra > 0)
        tables.append((section["title"] + note, rows))
    return [(h, [(_cut(name), list(map(_cut, row))) for name, row in rows]) for h, rows in tables]


def _diffs(part: ComparisonPart, *, is_whole: bool = False) -> list[tuple[str, list[str]]]:
    """Each one's heading and lines."""
    names = list(map(_name, part["sessions"]))
    diffs = [diff for section in part["differences"] for diff in section["diffs"]]
    found = []
    for diff in diffs:
        lines = diff["lines"][: None if is_whole else _ALL_DIFF_LINES // len(diffs)]
        extra = len(diff["lines"]) - len(lines) + diff["left_out"]
        heading = f"Code, from {names[diff['before']]} to {names[diff['after']]}"
        found.append((heading + f" ({extra:,} lines not shown)" * (extra > 0), lines))
    return found


def text(part: ComparisonPart, *, is_whole: bool = False) -> str:
    sessions = part["sessions"]
    head: list[_Row] = [
        ("", [_name(one) for one in sessions]),
        ("", [s["state"] for s in sessions]),
    ]
    tables = [
        (heading, [[printable(cell) for cell in (name, *values)] for name, values in rows])
        for heading, rows in [
            (f"Comparison of {len(sessions)} sessions", head),
            *_tables(part, is_whole=is_whole),
        ]
    ]
    every = iter(aligned([row for _, rows in tables for row in rows]))
    lines = []
    for heading, rows in tables:
        lines += [heading, *(f"  {next(every)}" for _ in rows)]
    for heading, diff in _diffs(part, is_whole=is_whole):
        lines += map(printable, [heading, *(f"  {line}" for line in diff)])
    return "\n".join([*lines, *map(printable, part["warnings"])])


def _chart(metric: ComparedMetric, sessions: list[SessionStroke]) -> str:
    share = max(_FEWEST_BUCKETS, min(_ALL_BUCKETS // len(sessions) // 2, _ALL_BUCKETS // 4))
    lines = []
    for curve, session in zip(metric["curves"], sessions, strict=True):
        if curve:
            points = svg.thinned(curve["step"], curve["value"], 1 << (share.bit_length() - 1))
            lines.append((*points, session["colour"], session["dashed"]))
    return svg.overlay_chart(metric["name"], lines)


def _html(part: ComparisonPart) -> str:
    sessions = part["sessions"]
    names = "".join(
        f'<th><span style="color:{one["colour"]}">{"┅" if one["dashed"] else "━"}</span> '
        f"{escape(_name(one))} "
        f'<span style="{_MUTED}">{escape(one["state"])}</span></th>'
        for one in sessions
    )
    body = "".join(
        f'<tr><th colspan="{len(sessions) + 1}" style="text-align:left">{escape(heading)}</th></tr>'
        + "".join(
            "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in (name, *values)) + "</tr>"
            for name, values in rows
        )
        for heading, rows in _tables(part)
    )
    diffs = "".join(
        f"<div><b>{escape(heading)}</b></div><pre>" + escape("\n".join(lines)) + "</pre>"
        for heading, lines in _diffs(part)
    )
    charts = " ".join(_chart(metric, sessions) for metric in part["metrics"][:_MAX_CHARTS])
    return (
        f"{OPENING}<div><b>Comparison of {len(sessions)} sessions</b> "
        f'<span style="{_MUTED}">(static picture)</span></div>'
        + "".join(f'<div style="color:#e0592a">{escape(one)}</div>' for one in part["warnings"])
        + f"<div>{charts}</div><table><tr><th></th>{names}</tr>{body}</table>{diffs}</div>"
    )


def bundle(part: ComparisonPart) -> dict[str, str]:
    return {"text/plain": text(part), "text/html": _html(part)}
