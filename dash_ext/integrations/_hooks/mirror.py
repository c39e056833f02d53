"""Recording what a program sends to another tracker, without drawing two curves under one name."""

import contextlib
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from dash_ext import api
from dash_ext.capture.arguments import MAX_NESTING
from dash_ext.capture.sessions.lifecycle import RunRecorder, lifecycle
from dash_ext.integrations import _runs
from dash_ext.integrations._hooks.patches import calling_frames
from dash_ext.media.base import CopiedMedia

_LIGHTNINGS = ("lightning.pytorch", "lightning.fabric", "pytorch_lightning", "lightning_fabric")
# These lie between whoever sends a value and the tracker.
_CARRIERS = (
    "lightning_utilities.",
    "tensorboardX.",
    "torch.utils.tensorboard.",
    "wandb.sdk.",
    *(f"{package}.loggers." for package in _LIGHTNINGS),
)
# These send what we record at its source, or what belongs to runs in other processes.
_RECORDED_SENDERS = (
    "keras.",
    "lightning.pytorch.",
    "optuna_integration.",
    "pytorch_lightning.",
    "ray.",
    "stable_baselines3.common.logger",
    "transformers.integrations",
    "wandb.integration.",
)


def is_passed_on() -> bool:
    """Whether this call comes from a library that records itself."""
    for module, frame in calling_frames():
        if not module.startswith(_CARRIERS):
            return module.startswith(_RECORDED_SENDERS)
        # With hyperparameters come placeholders, such as Lightning's `hp_metric` of -1.
        if frame.f_code.co_name in ("log_hyperparams", "add_hparams"):
            return True
    return False


@dataclass(eq=False)
class Sender:
    """One of TensorBoard's writers, or one of wandb's runs."""

    tracker: str
    # Senders with the same place, such as a folder, write the same curves.
    place: str
    label: str
    is_open: bool = True


@dataclass
class _MirroredCurve:
    sender: Sender
    last_step: int | None


@dataclass
class _Mirrored:
    """What has been mirrored in one session."""

    curves: dict[str, _MirroredCurve] = field(default_factory=dict)
    # The names that the user or a library logs directly.
    taken: set[str] = field(default_factory=set)


_sessions: dict[Path, _Mirrored] = {}
# `is_mirroring` is set while a thread logs on a tracker's behalf.
_thread = threading.local()
_listened_to: "weakref.WeakSet[RunRecorder]" = weakref.WeakSet()


def _mirrored(recorder: RunRecorder) -> _Mirrored:
    state = _sessions.get(recorder.path) or _sessions.setdefault(recorder.path, _Mirrored())
    if recorder not in _listened_to:
        _listened_to.add(recorder)
        state.taken |= set(recorder.metric_names()) - state.curves.keys()
        plain_log = recorder.log

        def log_and_note(values: Mapping[str, Any], step: Any = None) -> None:
            plain_log(values, step)
            if not getattr(_thread, "is_mirroring", False):
                state.taken.update(name for name, _ in flattened(values))

        # On the object, so that `log` costs no more in a session that mirrors nothing.
        vars(recorder)["log"] = log_and_note
    return state


def flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if not isinstance(value, Mapping):
            yield f"{prefix}{name}", value
        elif prefix.count("/") < MAX_NESTING:
            yield from flattened(value, f"{prefix}{name}/")


def has_curve(name: str) -> bool:
    state = _mirrored(_runs.current())
    return name in state.curves or name in state.taken


def log(sender: Sender, values: Mapping[str, Any], step: int | None) -> None:
    """Of `values`, which are not nested, those that are numbers and are not recorded otherwise."""
    recorder = _runs.current()
    if step is not None and recorder.cell_steps.is_open:
        lifecycle.session_of_log(recorder, values, step)
        recorder = _runs.current()
    state = _mirrored(recorder)
    # Where no optimizer shows it, the next run is a new sender that begins a finished one's curve.
    starts_over = any(_starts_over(state.curves.get(name), sender, step) for name in values)
    if starts_over and not recorder.is_trained and lifecycle.may_split():
        lifecycle.split()
        state = _mirrored(_runs.current())
    named = {
        own: value for name, value in values.items() if (own := _claim(state, sender, name, step))
    }
    if named:
        with _mirroring():
            _runs.log(named, step, api.log)


def log_media(sender: Sender, values: Mapping[str, list[CopiedMedia]], step: int | None) -> None:
    recorder = _runs.current()
    state = _mirrored(recorder)
    # A run's settings are often logged as text before its model has taken a step.
    is_next = any(_starts_over(state.curves.get(name), sender, step or 0) for name in values)
    if is_next and lifecycle.may_split():
        state = _mirrored(recorder := cast(RunRecorder, lifecycle.split()))
    named = {own: one for name, one in values.items() if (own := _claim(state, sender, name, step))}
    with _mirroring():
        recorder.log(named, step)


@contextlib.contextmanager
def _mirroring() -> Iterator[None]:
    _thread.is_mirroring = True
    try:
        yield
    finally:
        _thread.is_mirroring = False


def _starts_over(curve: _MirroredCurve | None, sender: Sender, step: int | None) -> bool:
    if curve is None or curve.sender is sender or curve.sender.tracker != sender.tracker:
        return False
    return not curve.sender.is_open and not _goes_on(curve, step)


def _goes_on(curve: _MirroredCurve, step: int | None) -> bool:
    return step is not None and (curve.last_step is None or step > curve.last_step)


def _claim(state: _Mirrored, sender: Sender, name: str, step: int | None) -> str | None:
    """The name of this sender's curve, or None if the session gets the same values elsewhere."""
    if name in state.taken:
        return None
    # Once it has a curve of its own it stays there, even if the first sender closes.
    for own in (f"{sender.label}/{name}", f"{sender.place}/{name}"):
        if (curve := state.curves.get(own)) is not None and curve.sender.place == sender.place:
            curve.last_step = step
            return own
    for own in (name, f"{sender.label}/{name}", f"{sender.place}/{name}"):
        curve = state.curves.get(own)
        if curve is not None and curve.sender.tracker != sender.tracker:
            return None
        is_free = curve is None or (not curve.sender.is_open and _goes_on(curve, step))
        if curve is None or is_free or curve.sender.place == sender.place:
            state.curves[own] = _MirroredCurve(sender, step)
            return own
    return None
