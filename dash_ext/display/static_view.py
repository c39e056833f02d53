"""A dashboard as plain text and as static HTML, for terminals and saved notebooks."""

from dataclasses import replace
from html import escape

import numpy as np

from dash_ext.dashboard.layers.history import HealthPart
from dash_ext.dashboard.media.recorded import MediaSeries
from dash_ext.dashboard.metric_order import MetricSeries, MetricsPart
from dash_ext.dashboard.parts import Parts
from dash_ext.dashboard.state import DashboardState
from dash_ext.dashboard.summary import SummaryPart
from dash_ext.display import static_findings, static_limits, static_workers, svg
from dash_ext.display.static_limits import fitted, shortened
from dash_ext.display.static_workers import by_name, label, last_value
from dash_ext.display.terminal import printable
from dash_ext.records.units import format_bytes, format_duration

# With these bounds a picture is usually near 100 KB.
_MAX_CHARTS, _MAX_LINES, _MAX_TAILS, _BUCKETS = 8, 20, 8, 256
_MAX_CHECKPOINTS = 5
_PARTS = (
    *("summary", "metrics", "resources", "environment"),
    *("tensors", "media", "health", "findings"),
)
SECTIONS = (
    *("findings", "metrics", "memory", "model"),
    *("layers", "tensors", "media", "workers", "environment"),
)
# The last two classes keep Jupyter from reading dollar signs in names as mathematics.
OPENING = (
    '<div class="dx-still tex2jax_ignore mathjax_ignore" '
    'style="font-family:sans-serif;font-size:13px;line-height:1.6">'
)
_MORE_CHARTS = "<div>and {:,} more charts</div>"
_NO_METRICS = (
    "No metrics yet. PyTorch training is recorded by itself; "
    'in other loops, dash_ext.log({"loss": loss}) adds some.'
)


def _headline(summary: SummaryPart) -> list[str]:
    words: list[str] = [summary.label, summary.state] if summary.label else [summary.state]
    if summary.step is not None:
        words.append(f"step {summary.step:,}")
    if summary.duration:
        words.append(format_duration(summary.duration))
    return words


def title(summary: SummaryPart) -> str:
    return " · ".join([summary.name, *_headline(summary)])


def notices(summary: SummaryPart) -> list[str]:
    return list(filter(None, [summary.exception, *summary.warnings]))


def _more(lines: list[str], what: str) -> list[str]:
    extra = len(lines) - _MAX_LINES
    return lines[:_MAX_LINES] + [f"and {extra:,} more {what}"] * (extra > 0)


def _charted(series: list[MetricSeries]) -> list[tuple[str, MetricSeries]]:
    """The lead worker's curves with their labels, but not a step's parts or each group's rate."""
    leads = [(label(own[0], own), own[0]) for own in by_name(series).values()]
    return [(name, one) for name, one in leads if one["chart"] == one["name"]][:_MAX_CHARTS]


def _metric_lines(series: list[MetricSeries]) -> list[str]:
    return _more([last_value(own[0], own) for own in by_name(series).values()], "metrics")


def _at(step: int | None) -> str:
    return "" if step is None else " before the first step" if step < 0 else f" at step {step:,}"


def _health_lines(health: HealthPart) -> list[str]:
    lines = [
        f"Layer health of {one['model']}{_at(one['step'])}: {one['word']} ({one['evidence']})"
        for one in health["verdicts"]
    ]
    if lines and health["cost"] is not None:
        budget = "" if health["budget"] is None else f" (budget {health['budget']:g}%)"
        lines[-1] += f". Collecting it took {round(health['cost'], 2):g}% of training time{budget}"
    return lines


def alert_lines(parts: Parts) -> list[str]:
    alerts = parts["timeline"]["alerts"][-_MAX_LINES:]
    return [f"alert{_at(one['step'])}: {one['text']}" for one in alerts]


def checkpoint_lines(parts: Parts) -> list[str]:
    """The latest few."""
    latest = parts["timeline"]["checkpoints"][-_MAX_CHECKPOINTS:]
    return [f"{one['path']}{_at(one['step'])}, {format_bytes(one['bytes'])}" for one in latest]


def _media_line(series: MediaSeries) -> str:
    steps = series["steps"]
    at = f"{len(steps):,} steps up to" if len(steps) > 1 else "step"
    return f"{series['name']}: {series['kind']} at {at} {steps[-1]:,}"


def section_lines(parts: Parts, section: str) -> list[str]:
    summary = parts["summary"]
    if section == "findings":
        return _more(static_findings.lines(parts["findings"]["findings"], full=False), "findings")
    if section == "metrics":
        return _metric_lines(parts["metrics"]["series"]) or [_NO_METRICS]
    if section == "layers":
        return _health_lines(parts["health"])
    if section == "workers":
        return static_workers.lines(parts["workers"]["workers"])
    if section == "memory":
        return [
            f"{device['device']} memory: {format_bytes(device['used'])}"
            + (f" of {format_bytes(device['limit'])}" if device["limit"] else "")
            for device in summary.memory
            if device["used"] is not None
        ]
    if section == "model":
        return [
            f"{model['name']}: {'at least ' * model['partial']}{model['num_params']:,} parameters, "
            f"{model['num_trainable']:,} trainable, {format_bytes(model['bytes'])}"
            for model in summary.models
        ]
    if section == "tensors":
        latest = [(one["name"], one["previews"][-1].text) for one in parts["tensors"]["tensors"]]
        return _more(
            [f"{name}: {(text or '').splitlines()[0]}" for name, text in latest], "tensors"
        )
    if section == "media":
        leads = {one["name"]: one for one in reversed(parts["media"]["series"])}
        return _more(list(map(_media_line, reversed(leads.values()))), "media")
    words: list[str | None] = []
    if software := parts["environment"]["software"]:
        words.append(f"Python {software.python_version}")
        words += [f"{one.name} {one.version}" for one in software.frameworks]
    if hardware := parts["environment"]["hardware"]:
        words += [hardware.cpu_model, *(card.name for card in hardware.accelerators)]
    return [" · ".join(filter(None, words))] if words else []


def _text(parts: Parts, sections: tuple[str, ...]) -> str:
    summary = parts["summary"]
    by_section = {section: section_lines(parts, section) for section in sections}
    lines = [title(summary), *by_section.pop("findings", []), *notices(summary)]
    lines += [line for section in by_section.values() for line in section]
    lines = [printable(shortened(line)) for line in lines]
    return "\n  ".join(fitted(lines, static_limits.TEXT, "and {:,} more lines"))


def _charts(parts: Parts, sections: tuple[str, ...]) -> list[str]:
    charts = []
    for name, series in _charted(parts["metrics"]["series"]) if "metrics" in sections else []:
        charts.append(svg.line_chart(name, *svg.thinned(series["step"], series["value"], _BUCKETS)))
    devices = {device["device"] for device in parts["summary"].memory}
    memory = [
        one
        for one in parts["resources"]["series"]
        if one["name"] == ("memory.job" if one["device"] == "cpu" else "memory.used")
        and one["device"] in devices
        and one["worker"] == parts["resources"]["series"][0]["worker"]
    ]
    for one in memory[: _MAX_CHARTS * ("memory" in sections)]:
        times, values = svg.thinned(one["time"], one["value"], _BUCKETS)
        if (known := np.isfinite(values)).any():
            times, values = times[known], values[known]
            ends = ("0 s", format_duration(float(np.ptp(times)) / 1e6))
            charts.append(
                svg.line_chart(f"{one['device']} memory", times, values, ends, format_bytes)
            )
    return charts


def _abandoned(metrics: MetricsPart) -> str:
    """The charts again with the tails that a resume left, behind a fold that needs no script."""
    charts = []
    for name, one in _charted(metrics["series"]):
        key = one["name"], one["worker"]
        own = [tail for tail in metrics["abandoned"] if (tail["name"], tail["worker"]) == key]
        if tails := [svg.thinned(t["step"], t["value"], _BUCKETS // 8) for t in own[-_MAX_TAILS:]]:
            line = svg.thinned(one["step"], one["value"], _BUCKETS // 2)
            charts.append(svg.line_chart(name, *line, tails=tails))
    fold = "<summary>With the steps abandoned at a resume, in grey</summary>"
    charts = fitted(charts, static_limits.TAILS, _MORE_CHARTS)
    return f"<details>{fold}{' '.join(charts)}</details>" if charts else ""


def _html(parts: Parts, sections: tuple[str, ...]) -> str:
    summary = parts["summary"]
    findings = parts["findings"]["findings"] if "findings" in sections else []
    plain = [section for section in sections if section not in ("findings", "metrics")]
    lines = [line for section in plain for line in section_lines(parts, section)]
    if "metrics" in sections:
        series = parts["metrics"]["series"]
        drawn = {one["name"] for _, one in _charted(series)}
        rest = _metric_lines([one for one in series if one["name"] not in drawn])
        lines = (rest if series else [_NO_METRICS]) + lines
    brief = (replace(one, verdict=shortened(one.verdict)) for one in findings)
    boxes = [static_findings.html([one], full=False) for one in brief]
    alerts = [f'<div style="color:#e0592a">{escape(shortened(n))}</div>' for n in notices(summary)]
    rows = [f"<div>{escape(shortened(line))}</div>" for line in lines]
    charts = fitted(_charts(parts, sections), static_limits.CHARTS, _MORE_CHARTS)
    return (
        f"{OPENING}<div><b>{escape(summary.name)}</b> · "
        f"{' · '.join(map(escape, _headline(summary)))}"
        ' <span style="color:#858585">(static picture)</span></div>'
        + "".join(fitted(boxes, static_limits.FINDINGS, "<div>and {:,} more findings</div>"))
        + "".join(fitted(alerts, static_limits.NOTICES, "<div>and {:,} more warnings</div>"))
        + f"<div>{' '.join(charts)}</div>"
        + (_abandoned(parts["metrics"]) if "metrics" in sections else "")
        + "".join(fitted(rows, static_limits.LINES, "<div>and {:,} more lines</div>"))
        + "</div>"
    )


def read(dashboard: DashboardState, *others: str) -> Parts:
    return dashboard.read(*_PARTS, "workers", *others)


def text(dashboard: DashboardState) -> str:
    return _text(read(dashboard), SECTIONS)


def html(dashboard: DashboardState) -> str:
    return _html(read(dashboard), SECTIONS)


def text_and_html(
    dashboard: DashboardState, sections: tuple[str, ...] = SECTIONS
) -> tuple[str, str]:
    parts = read(dashboard)
    return _text(parts, sections), _html(parts, sections)
