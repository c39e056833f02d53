"""`Session`, and the functions that act on the current one. Each checks its arguments, and leaves
the rest to `capture/sessions`.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from dash_ext.capture.arguments import check_name, check_step
from dash_ext.capture.collectors.checks import Announcer, ChecksCollector
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.sessions.destinations import StartRequest
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.capture.settings import Rules
from dash_ext.notifying import notifications
from dash_ext.records.config.encoding import encode_config
from dash_ext.records.device import Default
from dash_ext.records.secrets.redaction import redact_text
from dash_ext.store.files import annotations, launched, layout
from dash_ext.store.files.layout import StrPath
from dash_ext.store.index import catalog

if TYPE_CHECKING:
    from dash_ext.recording import Recording

Model = TypeVar("Model")
_MAX_ALERT = 2000


def _has_gpu() -> bool:
    from dash_ext.probes.machine import has_gpu

    return has_gpu()


def _rule_names() -> list[str]:
    from dash_ext.findings import rules

    return sorted(rules())


def _make_announcer() -> Announcer:
    from dash_ext.display import announcements

    return announcements.FindingPrinter()


Default.has_gpu = staticmethod(_has_gpu)
Rules.names = _rule_names
ChecksCollector.make_announcer = _make_announcer


class Session:
    """One training run being recorded. `dash_ext.start` makes one. Safe to share among threads."""

    def __init__(self, recorder: Recorder) -> None:
        self._last_known = recorder

    @property
    def _recorder(self) -> Recorder:
        self._last_known = self._last_known.after_moves()
        return self._last_known

    def _recorder_for_call(self) -> Recorder:
        if self._recorder.may_move:
            lifecycle.move_to_job()
        return self._recorder

    @property
    def path(self) -> Path:
        """The session's folder."""
        return self._recorder.path

    @property
    def name(self) -> str:
        return self._recorder.identity.name

    def watch(
        self,
        model: Model,
        optimizer: object = None,
        *,
        gradients: object = None,
        step: int | None = None,
    ) -> Model:
        """Record the model's report and the health of its layers, and return the model.

        A PyTorch model needs one call. Any other is passed at every step, with its `gradients` or
        the `step`; most such calls return at once. An optimizer's state is measured too.
        """
        recorder = self._recorder_for_call()
        if not recorder.skips_watch(model, gradients, step):
            lifecycle.watch_in(recorder, Watch.checked(model, optimizer, gradients, step))
        return model

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """Record numbers, NumPy scalars or one-element tensors. Nested dicts become `a/b`.

        It also takes text, PIL images, matplotlib and plotly figures, pandas, polars and Arrow
        tables, `Image`, `Audio`, `Confusion`, and lists of those. A value of None is left out.
        """
        recorder = self._last_known
        if recorder.may_move or recorder.closed:
            recorder = self._recorder_for_call()
        if step is not None and recorder.resumption.is_guessing:
            recorder.resumption.follow_log(values, step)
        recorder.log(values, step)

    def tensor(self, name: str, x: object, step: int | None = None, full: bool = False) -> None:
        """Record a preview of `x` as it is now; `full` keeps every value too."""
        self._recorder_for_call().tensor(name, x, step, full)

    def alert(self, text: str) -> None:
        """Mark this moment on the charts, and send `text` to the `notify` addresses, if any."""
        _alert(self._recorder_for_call, text)

    def export(self, path: StrPath, *, format: str | None = None, overwrite: bool = False) -> Path:
        """Write everything recorded so far; see `Recording.export`."""
        return _flushed(self._recorder).export(path, format=format, overwrite=overwrite)

    def flush(self) -> None:
        """Return once everything recorded so far is in the session's files."""
        self._recorder.flush()

    def close(self) -> None:
        """Write what is left, end our threads and remove our hooks. Closing twice does nothing."""
        lifecycle.close(self._recorder)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        lifecycle.end(self._recorder, error)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Session belongs to its process, and cannot be pickled or copied. In another "
            "process, call dash_ext.log and the like."
        )

    def __repr__(self) -> str:
        state = "closed" if self._recorder.closed else "recording"
        return f"<Session {self.name!r}, {state}, at {self.path}>"


@functools.lru_cache(maxsize=1)
def session_of(latest: Recorder) -> Session:
    """The same object for as long as its session is the latest."""
    return Session(latest)


def start(
    name: str | None = None,
    *,
    root: StrPath | None = None,
    config: object = None,
    resume: StrPath | None = None,
    step: int | None = None,
    tags: str | Iterable[str] | None = None,
) -> Session:
    """Begin a session and make it the current one. The session before it is closed.

    `resume` continues a session, given by its folder, id or name, as a new attempt. `step` is the
    first step of calls that give none: by default 0, or on resuming the one after the highest.
    `tags` are added to any that the session has.
    """
    # Everything is checked first, so that a wrong call leaves the current session as it is.
    if name is not None:
        check_name(name, "a session")
    encoded = None if config is None else encode_config(config)
    first_step = None if step is None else check_step(step)
    listed = [tags] if isinstance(tags, str) else list(tags or ())
    own_tags = tuple(annotations.checked_tags(listed))
    folder = layout.resolve_root(root)
    resumed = None if resume is None else catalog.find_session(resume, folder)
    request = StartRequest(
        name, folder if root else None, encoded, resumed, first_step, implicit=False, tags=own_tags
    )
    return session_of(lifecycle.start(request))


def watch(
    model: Model, optimizer: object = None, *, gradients: object = None, step: int | None = None
) -> Model:
    """`Session.watch` on the current session.

    In a session that you did not start yourself, a fresh model that takes the place of a trained
    one begins a new session. So running a cell again gives a new curve, not one glued on.
    """
    recorder = lifecycle.open_recorder()
    if recorder is None or not recorder.skips_watch(model, gradients, step):
        call = Watch.checked(model, optimizer, gradients, step)
        lifecycle.watch(call, will_step=optimizer is not None)
    return model


def log(values: Mapping[str, Any], step: int | None = None) -> None:
    """`Session.log` on the current session."""
    recorder = lifecycle.current()
    if step is not None:
        if recorder.cell_steps.is_open:
            recorder = lifecycle.session_of_log(recorder, values, step)
        if recorder.resumption.is_guessing:
            recorder.resumption.follow_log(values, step)
    recorder.log(values, step)


def tensor(name: str, x: object, step: int | None = None, full: bool = False) -> None:
    """`Session.tensor` on the current session."""
    lifecycle.current().tensor(name, x, step, full)


def alert(text: str) -> None:
    """`Session.alert` on the current session."""
    _alert(lifecycle.current, text)


def _alert(recorder: Callable[[], Recorder], text: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"an alert is a string, not a {type(text).__name__}")
    if not text.strip():
        raise ValueError("an alert needs some text")
    kept = redact_text(text)
    recorder().alert(kept if len(kept) <= _MAX_ALERT else f"{kept[: _MAX_ALERT - 1]}…")
    notifications.look_now()


def export(path: StrPath, *, format: str | None = None, overwrite: bool = False) -> Path:
    """`Session.export` on the current session or, once that is closed, on the last one."""
    recording = _flushed(lifecycle.shown(), or_its_job=True)
    return recording.export(path, format=format, overwrite=overwrite)


def _flushed(recorder: Recorder, *, or_its_job: bool = False) -> "Recording":
    """All of a session so far, to be exported."""
    from dash_ext.recording import open_recording

    if recorder.destination.remote:
        raise RuntimeError(
            "this worker sends its rows to the driver, and has none to export. Call "
            "dash_ext.export() on the driver, once the worker has returned."
        )
    lifecycle.keep(recorder)
    recorder.flush()
    return open_recording(launched.shown(recorder.path) if or_its_job else recorder.path)
