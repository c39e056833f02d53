"""The numbers, the media and the config that go to wandb, in any of its modes."""

import functools
import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.integrations import _runs
from dash_ext.integrations._hooks import mirror, wandb_media
from dash_ext.integrations._hooks.patches import Patches, calling_frames


@dataclass
class _WandbRun:
    sender: mirror.Sender
    # We count as wandb does, since asking a run for its step waits for another process.
    step: int
    # Begun by a trainer, whose settings we have from the trainer itself.
    is_passed_on: bool
    # The sessions that have its config.
    sessions: set[Path] = field(default_factory=set)


_known: "weakref.WeakKeyDictionary[Any, _WandbRun]" = weakref.WeakKeyDictionary()
# By session, the first run in it.
_first_run: dict[Path, _WandbRun] = {}


def install(patches: Patches, wandb: Any) -> None:
    # A folder of wandb's files imports as an empty package where wandb is not installed.
    if "wandb.sdk.wandb_init" not in sys.modules:
        return
    starter, sdk = sys.modules["wandb.sdk.wandb_init"]._WandbInit, wandb.sdk
    patches.listen(starter, "init", after=_begin)
    patches.listen(starter, "make_disabled_run", after=_begin)
    patches.listen(sdk.wandb_run.Run, "_log", after=_log)
    patches.listen(sdk.wandb_run.Run, "_finish", before=_finish)
    for method in ("__setitem__", "__setattr__", "update", "setdefaults"):
        patches.listen(sdk.wandb_config.Config, method, after=_config_changed)

    if (disabled := sys.modules.get("wandb.sdk.lib.noop_run")) is not None:
        patches.listen(disabled.NoopRun, "log", after=_log)
        patches.listen(disabled.NoopRun, "finish", before=_finish)
        # `wandb.log` is a method that was bound when the run began.
        if isinstance(getattr(wandb.log, "__self__", None), disabled.NoopRun):
            wandb.log = wandb.log.__self__.log
    else:
        patches.listen(starter, "make_disabled_run", after=functools.partial(_follow, patches))
        if wandb.run is not None and wandb.run.disabled:
            _follow(patches, wandb.run)


def _follow(patches: Patches, run: Any, *args: Any, **kwargs: Any) -> None:
    """In older releases, a disabled run has a function of its own in place of each method."""
    patches.listen(run, "log", after=lambda _, *args, **kwargs: _log(None, run, *args, **kwargs))
    patches.listen(run, "finish", before=lambda *args, **kwargs: _finish(run))
    vars(sys.modules["wandb"])["log"] = run.log


def _state(run: Any) -> _WandbRun:
    if run not in _known:
        sender = mirror.Sender("wandb", run.id, _name(run) or run.id)
        # The second is its name in older releases.
        step = getattr(run, "_local_step", None) or getattr(run, "_step", 0)
        if run.resumed:
            step = run.step
        _known[run] = _WandbRun(sender, step, mirror.is_passed_on())
        weakref.finalize(run, setattr, sender, "is_open", False)
    return _known[run]


def _name(run: Any) -> str | None:
    return None if run.name == f"dummy-{run.id}" else run.name


def _begin(run: Any, *args: Any, **kwargs: Any) -> None:
    # `init` may return the run that is already going.
    if run in _known or _state(run).is_passed_on:
        return
    recorder = _runs.current()
    if (recorder.is_trained or recorder.path in _first_run) and lifecycle.may_split():
        lifecycle.split()
    _describe(run)


def _describe(run: Any) -> None:
    state, recorder = _state(run), _runs.current()
    state.sessions.add(recorder.path)
    config = dict(run.config.items())
    if _first_run.setdefault(recorder.path, state) is state:
        _runs.add_config(recorder, config)
        _runs.suggest_name(_name(run))
    elif config:
        _runs.add_config(recorder, {state.sender.label: config})


def _config_changed(_: None, config: Any, *args: Any, **kwargs: Any) -> None:
    for run, state in list(_known.items()):
        if state.sender.is_open and run.config is config and not mirror.is_passed_on():
            _describe(run)


def _log(
    _: None, run: Any, data: Mapping[str, Any], step: Any = None, commit: Any = None, **kwargs: Any
) -> None:
    is_new = run not in _known
    state = _state(run)
    if is_new:
        # It began before we did, and has already counted this call.
        state.step = max(0, state.step - bool(commit or (step is None and commit is None)))
    at = state.step if step is None else int(step)
    state.step = max(state.step, at) + bool(commit or (step is None and commit is None))
    if mirror.is_passed_on():
        return
    values = {name: value for name, value in mirror.flattened(data) if name[:1] != "_"}
    first = _first_run.get(_runs.current().path, state)
    if first is not state and first.sender.is_open:
        values = {f"{state.sender.label}/{name}": value for name, value in values.items()}
    media = {n: found for n, one in values.items() if (found := wandb_media.converted(n, one))}
    if media and any(".loggers." in module for module, _ in calling_frames()):
        # Lightning's `log_image` and the like. There, wandb's count of calls is no step.
        mirror.log_media(state.sender, media, data.get("trainer/global_step"))
        return
    mirror.log(state.sender, {name: values[name] for name in values if name not in media}, at)
    if media:
        mirror.log_media(state.sender, media, at)
    # A fresh model may have begun another session since `init`.
    if not state.is_passed_on and _runs.current().path not in state.sessions:
        _describe(run)


def _finish(run: Any, *args: Any, **kwargs: Any) -> None:
    if run in _known:
        _known[run].sender.is_open = False
