"""What there is to say about a session that nobody has said yet."""

import functools
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dash_ext import findings
from dash_ext.dashboard.parts import Parts
from dash_ext.dashboard.state import DashboardState
from dash_ext.display import static_workers
from dash_ext.findings.finding import Finding
from dash_ext.notifications.outbox import Kind, Message
from dash_ext.records.status import Status
from dash_ext.records.units import format_duration
from dash_ext.store.files import notified
from dash_ext.store.index.catalog import open_archive

_ENDED = (Status.FINISHED, Status.INTERRUPTED, Status.FAILED, Status.KILLED)
# Each time that one of these comes again is news.
_RECURRING = ("non-finite", "out-of-memory")
_LAST_VALUES, _SETTLING_SECONDS = 4, 0.3


class SessionNews:
    """Each message is claimed in the session's folder, so that of all who look only one gets it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._dashboard = DashboardState(open_archive(path))
        self._claims: dict[object, bool] = {}
        self._alerts: set[object] = set()
        self._serious: list[Finding] = []
        self.read()

    def read(self) -> None:
        known = {(one.rule, one.step) for one in self._serious}
        self._read()
        if any((one.rule, one.step) not in known for one in self._serious):
            # A symptom may have reached its file a moment before its cause.
            time.sleep(_SETTLING_SECONDS * (self.summary.status == Status.RUNNING))
            self._read()

    def _read(self) -> None:
        self._parts: Parts = self._dashboard.read("summary", "findings", "workers", "timeline")
        self.summary, self.workers = self._parts["summary"], self._parts["workers"]["workers"]
        self._attempt = max((one.attempt for one in self.workers), default=0)
        self._serious = [one for one in self._parts["findings"]["findings"] if one.serious]

    def _claim(self, *key: object) -> bool:
        is_new = key not in self._claims
        self._claims[key] = notified.claim(self.path, key) if is_new else self._claims[key]
        return is_new and self._claims[key]

    def is_being_told(self) -> bool:
        """Whether another process has claimed a message that we wanted, and not sent it yet."""
        lost = (key for key, is_ours in self._claims.items() if not is_ours)
        return any(notified.is_on_its_way(self.path, key) for key in lost)

    def _message(
        self, key: tuple[object, ...], title: str, lines: list[str], kind: Kind
    ) -> Message:
        summary = self.summary
        name = summary.name + (f" ({summary.label})" if summary.label else "")
        body = "\n".join([*lines, f"dash-ext show {summary.session_id}"]).replace("`", "")
        done = functools.partial(notified.mark_sent, self.path, key)
        return Message(f"{name}: {title}".replace("`", ""), body, kind, done)

    def alerts(self, since: int) -> Iterator[Message]:
        """Of one attempt, they are all for the first who asks."""
        for alert in self._parts["timeline"]["alerts"]:
            # Every rank of a job may say the same.
            key = alert["text"], alert["number"]
            if alert["time"] >= since and key not in self._alerts:
                self._alerts.add(key)
                if notified.claim_for_process(self.path, claim := ("alerts", self._attempt)):
                    lines = [alert["text"], *_at(alert["step"])]
                    yield self._message(claim, "alert", lines, "warning")

    def findings(self) -> Iterator[Message]:
        """The serious ones, apart from the one that says how the run ended."""
        counts: Counter[str] = Counter()
        for one in self._serious:
            counts[one.rule] += 1
            key = one.rule, one.step if one.rule in _RECURRING else None, counts[one.rule]
            is_ending = one is self._cause() or findings.rules()[one.rule].RULE.ends_run
            if not is_ending and self._claim(*key, self._attempt):
                yield self._message((*key, self._attempt), one.verdict, _lines(one), "failure")

    def _cause(self) -> Finding | None:
        """The finding that says why the run ended."""
        ending = (one for one in self._serious if findings.rules()[one.rule].RULE.ends_run)
        # Another finding may stand in for `failed`, whose cause it is.
        is_failed = self.summary.state == Status.FAILED
        others = (
            one for one in self._serious if is_failed and "failed" in findings.symptoms(one.rule)
        )
        return next(ending, None) or next(others, None)

    def ending(self, own: Status | None = None) -> Iterator[Message]:
        """`own` is how the asking worker has ended, for a job whose other ranks go on."""
        summary, cause = self.summary, self._cause()
        state = summary.state if summary.state in _ENDED else own
        if state is None and cause is None:
            return
        is_job = any(one.rank is not None for one in self.workers)
        is_good = state == Status.FINISHED and cause is None
        # A job that breaks up ends once, whatever each of its ranks does afterwards.
        # A cell that is run again may end at the same step, but adds to the duration.
        reached = (
            None if is_job and not is_good else summary.step,
            None if is_job else summary.duration,
        )
        key = "end", self._attempt, is_good, reached
        if not self._claim(*key):
            return
        word = "failed" if state is None or (cause and state == Status.FINISHED) else state.value
        title = word + ("" if summary.step is None else f" at step {summary.step:,}")
        lines = _lines(cause) if cause else [_verdict(one) for one in self._serious]
        lines += (
            [f"It trained for {format_duration(summary.duration)}."] if summary.duration else []
        )
        series = static_workers.by_name(self._dashboard.read("metrics")["metrics"]["series"])
        lines += [static_workers.last_value(own[0], own) for own in series.values()][:_LAST_VALUES]
        is_bad = cause or self._serious or state in (Status.FAILED, Status.KILLED)
        yield self._message(
            key, title, lines, "failure" if is_bad else "success" if is_good else "warning"
        )


def _at(step: int | None) -> list[str]:
    return [] if step is None else [f"At step {step:,}."]


def _verdict(finding: Finding) -> str:
    return finding.verdict + (f" ({finding.location})" if finding.location else "")


def _lines(finding: Finding) -> list[str]:
    return [_verdict(finding), *_at(finding.step), finding.evidence, f"Try: {finding.advice}"]
