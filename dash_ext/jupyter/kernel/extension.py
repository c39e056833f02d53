"""`%load_ext dash_ext` and `%unload_ext dash_ext`."""

import atexit
import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dash_ext.capture.collectors.models import Cell
from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.frameworks.locations import CellLocator
from dash_ext.integrations._hooks import switch
from dash_ext.jupyter import rendezvous
from dash_ext.jupyter.kernel import client, last_crash, tensor_outputs
from dash_ext.jupyter.kernel.cell_lines import CellLines
from dash_ext.jupyter.kernel.magic import DashMagic
from dash_ext.notifying import notifications
from dash_ext.probes.software import process_id
from dash_ext.store.files import in_use, launched, layout, liveness

if TYPE_CHECKING:
    from dash_ext.jupyter.kernel.outputs import Outputs

# Made at the first `%dash`. They outlive `%reload_ext`, as the cells that show them do.
_outputs: "Outputs | None" = None


def _make_outputs() -> "Outputs":
    from dash_ext.jupyter.kernel.outputs import Outputs

    global _outputs
    _outputs = _outputs or Outputs()
    return _outputs


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._faults = Faults()
        # The cell that loads us began before we could see it. At start-up there is none.
        running = shell.displayhook.exec_result
        self._cell: Cell | None = running and (client.running_cell_id(), running.execution_count)
        # Noted between cells: IPython's versions differ in when they count up during one.
        self._next_count = shell.execution_count
        # The recorder that has been told of the running cell.
        self._told: Recorder | None = None
        self._before = _trained()
        connection = client.connection()
        self._pointer = rendezvous.pointer_file(*connection) if connection else None
        # A restarted kernel finds the pointer of the process before it, if that one died.
        self._pointed = rendezvous.read_pointer(self._pointer)
        self._lines = CellLines(shell)
        if self._cell is not None and self._cell[1] is not None:
            self._lines.note(self._cell[1], self._cell[0], running.info.raw_cell or "")
        self._hooks = {"pre_run_cell": self._cell_began, "post_run_cell": self._cell_ended}

    def install(self) -> None:
        before = self._pointed.session if self._pointed else None
        session = lifecycle.record_everything()
        switch.record_libraries()
        CellLocator.locate = self._lines.locate
        lifecycle.listeners.append(self._session_changed)
        self._session_changed()
        for event, hook in self._hooks.items():
            self._shell.events.register(event, hook)
        self._shell.register_magics(DashMagic(self._shell, _make_outputs))
        tensor_outputs.install(self._shell)
        atexit.register(self._remove_pointer)
        self._shell.observe(self._told_to_end, "exit_now")
        if (feeds := sys.modules.get("dash_ext.jupyter.kernel.feeds")) is not None:
            feeds.pusher.start()
        print(f"dash_ext is recording to {_short(session.path.parent)}/; %dash shows it.")
        with self._faults.guard("looking for a crash"):
            if line := last_crash.mention(session.path, session.identity.origin, before):
                print(line)
            if self._pointer is not None:
                rendezvous.sweep(self._pointer.parent)

    def remove(self) -> None:
        for event, hook in self._hooks.items():
            self._shell.events.unregister(event, hook)
        lifecycle.listeners.remove(self._session_changed)
        lifecycle.keep_recording(False)
        CellLocator.locate = None
        self._shell.magics_manager.magics["line"].pop("dash", None)
        self._shell.magics_manager.registry.pop(DashMagic.__name__, None)
        tensor_outputs.remove(self._shell)
        atexit.unregister(self._remove_pointer)
        self._shell.unobserve(self._told_to_end, "exit_now")
        if (session := lifecycle.latest) is not None:
            lifecycle.close(session)
        self._refresh_outputs()
        if (feeds := sys.modules.get("dash_ext.jupyter.kernel.feeds")) is not None:
            feeds.pusher.stop()
            feeds.widget_pictures.stop()
        self._remove_pointer()
        lifecycle.finish()

    def _told_to_end(self, change: Any) -> None:
        """On the control thread. A cell that outlasts the interrupt is ended by a signal next."""
        if change["new"] and (recorder := lifecycle.open_recorder()) is not None:
            with contextlib.suppress(OSError):
                liveness.dismiss(recorder.writer.files.worker.folder)

    def _remove_pointer(self) -> None:
        if self._pointer is not None:
            with contextlib.suppress(OSError):
                in_use.remove(self._pointer, brief=True)

    def _session_changed(self) -> None:
        recorder = lifecycle.open_recorder()
        if recorder is None:
            return
        if self._cell is not None and recorder is not self._told:
            self._told = recorder
            recorder.begin_cell(*self._cell)
        elif self._cell is None:
            recorder.training_time.enter_notebook()
        self._tell_server(recorder.path)
        # The new session may be one that has to be shown another way.
        self._refresh_outputs()

    def _tell_server(self, session: Path) -> None:
        if self._pointer is None:
            return
        with self._faults.guard("telling the server of the session"):
            last, pid = self._pointed, os.getpid()
            earlier = None if last is None else last.earlier
            # A session that went unused has been removed, and must not displace a killed one.
            if last is not None and last.session != session and last.session.exists():
                earlier = last.session
            kept = {} if _outputs is None else _outputs.kept
            self._pointed = rendezvous.Pointer(session, process_id(pid), pid, earlier, kept)
            rendezvous.write_pointer(self._pointer, self._pointed)

    def _refresh_outputs(self) -> None:
        if _outputs is not None:
            with self._faults.guard("refreshing outputs"):
                _outputs.refresh()

    def _cell_began(self, info: Any) -> None:
        lifecycle.pause()
        self._cell = (getattr(info, "cell_id", None), self._next_count)
        self._lines.note(self._next_count, self._cell[0], info.raw_cell or "")
        self._told, self._before = lifecycle.open_recorder(), _trained()
        if self._told is not None:
            self._told.begin_cell(*self._cell)
            # On disk before the cell runs, since its first line may be what kills the kernel.
            self._told.writer.catch_up()

    def _cell_ended(self, result: Any) -> None:
        cell, self._cell = self._cell, None
        lifecycle.pause()
        self._next_count = self._shell.execution_count
        recorder, self._told = lifecycle.open_recorder(), None
        if recorder is not None and cell is not None:
            # An interrupt can reach the kernel before there is a result.
            error = result and (result.error_before_exec or result.error_in_exec)
            recorder.end_cell(*cell, error)
            notifications.look_now()
            if error and _outputs is not None:
                # It may be a finding, in a cell that recorded nothing else.
                _outputs.outdate()
        if _outputs is not None and (session := lifecycle.latest) is not None:
            with self._faults.guard("refreshing outputs"):
                if _outputs.end_cell(trained=_trained() not in (None, self._before)):
                    self._tell_server(session.path)
        self._refresh_outputs()


def _trained() -> object:
    """Differs after a cell that has trained, itself or in other processes. None before any has."""
    session = lifecycle.latest
    if session is None or not session.path.exists():
        return None
    shown, logged = launched.shown(session.path), session.writer.logged()
    others = len(layout.workers(session.path)) - session.writer.files.worker.attempt - 1
    return (shown, logged, others) if logged or others or shown != session.path else None


def _short(path: Path) -> Path:
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path


_loaded: _Extension | None = None


def load(shell: Any) -> None:
    global _loaded
    if _loaded is None:
        extension = _Extension(shell)
        extension.install()
        _loaded = extension


def unload() -> None:
    global _loaded
    extension, _loaded = _loaded, None
    if extension is not None:
        extension.remove()
