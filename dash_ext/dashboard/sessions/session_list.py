"""What the panel, the status bar and notifications are told of the sessions that are served."""

from dataclasses import dataclass
from typing import TypedDict

from dash_ext.dashboard.sessions.session_table import TablePart
from dash_ext.store.read.archive import SessionInfo


@dataclass(frozen=True, kw_only=True)
class ListedSession(SessionInfo):
    path: str
    # Of a long name that is like others: the parts that tell it from them.
    short_name: str | None = None


class SessionListing(TypedDict):
    sessions: list[ListedSession]
    # The path of the active notebook's session.
    current: str | None
    # The active kernel records somewhere that the server does not serve.
    unserved: bool
    table: TablePart | None


class Alert(TypedDict):
    rule: str
    step: int | None
    verdict: str


class SessionAlerts(TypedDict):
    path: str
    session_id: str
    name: str
    findings: list[Alert]
