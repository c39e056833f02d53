"""How a session went."""

import argparse

from dash_ext.aggregates.frames import Part
from dash_ext.cli import recordings
from dash_ext.cli.follow import follow
from dash_ext.dashboard.parts import Parts, plain
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_findings, static_view, static_workers
from dash_ext.display.terminal import printable
from dash_ext.store.index import catalog
from dash_ext.store.read.archive import Archive, SessionInfo

SERIOUS_FINDING = 3


def declare(parser: argparse.ArgumentParser) -> None:
    recordings.declare_session(parser)
    recordings.declare_options(parser)
    parser.add_argument(
        "--follow", "-f", action="store_true", help="show it live until it ends, and then in full"
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"exit with {SERIOUS_FINDING} if there is a serious finding",
    )


def execute(options: argparse.Namespace) -> int:
    if options.follow and options.json:
        options.parser.error("--follow is for people, and has no --json")
    with recordings.refusing(options.parser):
        archive = (
            catalog.open_archive(follow(options)) if options.follow else recordings.chosen(options)
        )
        dashboard = DashboardState(archive, every_curve=options.json)
        parts = static_view.read(dashboard, "across", "timeline")
        if options.json:
            recordings.print_json(plain(_facts(parts, archive)))
        else:
            print("\n".join(map(printable, _lines(parts, archive))))
    serious = any(finding.serious for finding in parts["findings"]["findings"])
    return SERIOUS_FINDING if options.check and serious else 0


def _lines(parts: Parts, archive: Archive) -> list[str]:
    findings = parts["findings"]["findings"]
    now = static_findings.lines([one for one in findings if not one.over], full=True)
    earlier = static_findings.lines([one for one in findings if one.over], full=True)
    metrics = static_workers.metric_lines(parts["metrics"], parts["across"])
    sections = {
        "Findings": now
        or ["None now." if earlier else static_findings.NONE, *parts["findings"]["coverage"]],
        "Earlier": earlier,
        "Alerts": static_view.alert_lines(parts),
        "Metrics": metrics or static_view.section_lines(parts, "metrics"),
        "Model": static_view.section_lines(parts, "model")
        + static_view.section_lines(parts, "layers"),
        "Memory": static_view.section_lines(parts, "memory"),
        "Tensors": static_view.section_lines(parts, "tensors"),
        "Checkpoints": static_view.checkpoint_lines(parts),
        "Media": static_view.section_lines(parts, "media"),
        "Workers": static_view.section_lines(parts, "workers"),
        "Config": [f"{name}: {value}" for name, value in parts["environment"]["config"]],
        "Environment": static_view.section_lines(parts, "environment"),
    }
    lines = [
        static_view.title(parts["summary"]),
        str(archive.path),
        *static_view.notices(parts["summary"]),
    ]
    for heading, content in sections.items():
        lines += ["", heading, *(f"  {line}" for line in content)] if content else []
    return lines


def _facts(parts: Parts, archive: Archive) -> Part:
    summary, environment = parts["summary"], parts["environment"]
    return recordings.described(SessionInfo.from_fields(vars(summary)), archive.path) | {
        "exception": summary.exception,
        "warnings": summary.warnings,
        "findings": parts["findings"]["findings"],
        "coverage": parts["findings"]["coverage"],
        "metrics": [
            {"name": one["name"], "worker": one["worker"]}
            | {"count": one["count"], "nonfinite": one["nonfinite"]}
            | {"step": int(one["step"][-1]), "value": float(one["value"][-1])}
            for one in parts["metrics"]["series"]
        ],
        "models": summary.models,
        "workers": parts["workers"]["workers"],
        "config": dict(environment["config"]),
        "software": environment["software"],
        "hardware": environment["hardware"],
    }
