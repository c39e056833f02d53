"""Starting this process's notifications once it has both an address and a session."""

import os
from typing import TYPE_CHECKING

from dash_ext.capture import addresses, faults, settings
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.records.status import Status
from dash_ext.store.files import liveness
from dash_ext.store.files.layout import MAIN_WORKER

if TYPE_CHECKING:
    from dash_ext.notifications.own_sessions import Notifier, OwnSession


class Notifications:
    def __init__(self) -> None:
        self._notifier: Notifier | None = None
        self._followed: Recorder | None = None
        # Earlier alerts have gone to earlier addresses.
        self._since = 0
        settings.listeners.append(self.refresh)
        lifecycle.session_listeners.append(self.refresh)
        lifecycle.exit_listeners.append(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._notifier = self._followed = None

    def refresh(self) -> None:
        recorder, targets = lifecycle.open_recorder(), settings.current().notify
        targets = addresses.from_environment() if targets is None else targets
        if self._followed is not None and self._followed is not recorder:
            self._tell_of_ending(self._followed, has_made_way=recorder is not None)
        if self._notifier is not None and self._notifier.outbox.addresses != targets:
            self.close()
        # A Ray worker's rows, and a forked child's, are another process's to look at.
        if targets and recorder and not (recorder.in_child or recorder.destination.remote):
            from dash_ext.notifications.own_sessions import Notifier

            self._notifier = self._notifier or Notifier(targets, _report)
            if recorder is not self._followed:
                self._followed = recorder
                self._notifier.follow(_own(recorder, None, self._since))

    def _tell_of_ending(self, recorder: Recorder, *, has_made_way: bool) -> None:
        """A session in which nothing trained is news only as the end of a script."""
        self._followed = None
        ends_script = recorder.training_time.is_script and not has_made_way
        is_wanted = recorder.status != Status.FINISHED or lifecycle.is_kept(recorder)
        is_run = recorder.has_steps or recorder.alerts or (ends_script and is_wanted)
        if self._notifier is not None and is_run:
            self._notifier.follow(_own(recorder, recorder.status, self._since))

    def look_now(self) -> None:
        self.refresh()
        if self._notifier is not None:
            self._notifier.look_now()

    def close(self) -> None:
        notifier, self._notifier, self._followed = self._notifier, None, None
        if notifier is not None:
            self._since = liveness.now()
            notifier.close()


def _own(recorder: Recorder, status: Status | None, since: int) -> "OwnSession":
    from dash_ext.notifications.own_sessions import OwnSession

    leads = recorder.writer.files.worker.worker_id == MAIN_WORKER
    return OwnSession(recorder.path, max(since, recorder.began), leads, status)


def _report(message: str) -> None:
    if (recorder := lifecycle.open_recorder()) is None:
        faults.warn(message)
    else:
        recorder.faults.add(message, message)


notifications = Notifications()
