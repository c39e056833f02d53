"""What the integrations share: each model's count of steps, and tolerance of any value.

A wrong call of `dash_ext.log` raises. Here the caller is a library, which hands on whatever it
was given, so what cannot be recorded is left out instead.
"""

import contextlib
import json
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from dash_ext.capture.arguments import MAX_NAME_LENGTH, MAX_NESTING
from dash_ext.capture.collectors.watching import Watch
from dash_ext.capture.sessions.lifecycle import RunRecorder, lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.records.config.encoding import encode_config

# Keeps a config of many long values, such as vocabularies, within the limit for the whole.
_MAX_SETTING_CHARACTERS, _MAX_CONFIG_CHARACTERS = 100_000, 1_000_000


@dataclass
class TrainerRun:
    """A model's steps in a session. Libraries count from 0 again at each fit, and this does not."""

    session: Path
    # The steps taken before the library last began counting, and its count since.
    offset: int = 0
    completed: int = 0

    @property
    def next_step(self) -> int:
        return self.offset + self.completed

    @property
    def last_step(self) -> int:
        """Where an evaluation belongs. One made before any training is at step 0."""
        return max(self.next_step - 1, 0)


# By model rather than in the callback, since users make a new callback for each fit.
_runs: "weakref.WeakKeyDictionary[Any, TrainerRun]" = weakref.WeakKeyDictionary()
# By recorder, the latest to have been trained.
_trained: "weakref.WeakKeyDictionary[Any, TrainerRun]" = weakref.WeakKeyDictionary()
_last_config: "weakref.WeakKeyDictionary[Recorder, dict[str, Any]]" = weakref.WeakKeyDictionary()


def find(model: object) -> TrainerRun | None:
    """The model's run, if it is in the open session."""
    run, recorder = _runs.get(model), lifecycle.open_recorder()
    return run if run and recorder and run.session == recorder.path else None


def evaluation_step(run: TrainerRun) -> int:
    """Outside the library's training, since when a loop of the user's own may have taken steps."""
    return max(run.last_step, lifecycle.current().clock.completed - 1)


def current() -> RunRecorder:
    return cast(RunRecorder, lifecycle.current())


def add_config(recorder: Recorder, config: Mapping[Any, Any]) -> None:
    """A loop may fit once for each batch, so the same settings are not written again."""
    settings = plain_config(config)
    if settings and settings != _last_config.get(recorder):
        _last_config[recorder] = settings
        recorder.add_config(encode_config(settings))


def suggest_name(name: object) -> None:
    """A library's name for its run, which the session takes unless the user has named it."""
    if isinstance(name, str) and name.strip():
        lifecycle.current().suggest_name(name[:MAX_NAME_LENGTH])


def watch(model: object, optimizer: object, *, asked: bool) -> RunRecorder:
    """A fresh model gets a session by the usual rule."""
    try:
        call = Watch.checked(model, optimizer)
    except TypeError:
        # Trainers accept any object that has `step`, and we know only a framework's optimizers.
        call = Watch.checked(model)
    if current().has_library_run and model not in _runs and lifecycle.may_split():
        lifecycle.split()
    lifecycle.watch(call, will_step=True, asked=asked)
    return current()


def begin(
    model: object,
    optimizer: object,
    config: Mapping[Any, Any],
    completed: int,
    *,
    trains: bool = True,
    asked: bool = True,
) -> TrainerRun:
    """Training begins or resumes, and the library has counted `completed` steps so far.

    `asked` says that the user has added our callback.
    """
    recorder = watch(model, optimizer, asked=asked)
    add_config(recorder, config)
    earlier = find(model)
    offset = 0 if earlier is None else earlier.offset if completed else earlier.next_step
    if trains:
        # A checkpoint is as often loaded into a fresh model.
        before = earlier or _trained.get(recorder) or TrainerRun(recorder.path)
        has_gone_back = recorder.resumption.is_guessing or completed < before.completed
        if completed and has_gone_back:
            offset = before.offset
            recorder.resumption.go_back(offset + completed)
        elif not completed and not recorder.clock.has_steps:
            # Two models in a session of the user's own must not draw over each other.
            offset = max(offset, _trained.get(recorder, before).next_step)
        recorder.resumption.stop_guessing()
    recorder.clock.skip_to(offset + completed)
    # Steps may have been counted that the library did not: a search for the learning rate, a loop
    # of the user's own, or an earlier attempt.
    if recorder.clock.has_steps or (trains and recorder.destination.reached is not None):
        offset = max(offset, recorder.clock.completed - completed)
    run = _runs[model] = TrainerRun(recorder.path, offset, completed)
    if trains:
        _trained[recorder] = run
    return run


def keep_step(completed: int) -> None:
    """In the other ranks, so that after a checkpoint their own steps count as rank 0's do."""
    if lifecycle.open_recorder() is not None:
        lifecycle.current().clock.skip_to(completed)


def describe(model: object, config: Mapping[Any, Any], *, asked: bool = True) -> TrainerRun:
    """Record a model and its settings, and leave its count of steps as it is."""
    run = find(model)
    recorder = watch(model, None, asked=asked)
    add_config(recorder, config)
    if run is None or run.session != recorder.path:
        run = _runs[model] = TrainerRun(recorder.path)
    return run


def log(
    values: Mapping[Any, Any], step: int | None, record: Callable[..., None] | None = None
) -> None:
    """Record those of `values` that are single numbers, by default in the current session."""
    record = record or lifecycle.current().log
    # A trainer's log may have a word or an address in it, which is no text of the user's.
    values = {name: value for name, value in values.items() if not isinstance(value, str)}
    try:
        record(values, step)
    except (TypeError, ValueError):
        for name, value in values.items():
            # The name grows with each level, which ends a mapping that contains itself.
            if isinstance(value, Mapping) and str(name).count("/") < MAX_NESTING:
                log({f"{name}/{key}": inner for key, inner in value.items()}, step, record)
            else:
                with contextlib.suppress(TypeError, ValueError):
                    record({str(name): value}, step)


def plain_config(config: Mapping[Any, Any]) -> dict[str, Any]:
    """Plain values without secrets. One that is too large leaves the name of its type."""
    fitting: dict[Any, Any] = {}
    room = _MAX_CONFIG_CHARACTERS
    for name, value in config.items():
        text = None
        with contextlib.suppress(ValueError):
            text = encode_config({name: value}).encode()
        if text is None or len(text) > min(room, _MAX_SETTING_CHARACTERS):
            fitting[name] = f"[{type(value).__name__}, not recorded]"
        else:
            room -= len(text)
            fitting[name] = value
    # Together, since a secret under one name may have a copy under another.
    return dict(json.loads(encode_config(fitting)))


def has_ours(callbacks: Iterable[object], library: str) -> bool:
    """Whether the user has added our callback or logger, whose module need not be imported."""
    module = f"{__package__}.{library}"
    return any(kind.__module__ == module for one in callbacks for kind in type(one).__mro__)


@contextlib.contextmanager
def needs(library: str, package: str) -> Iterator[None]:
    """Around the import of a library, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise missing(library, package) from None


def missing(library: str, package: str) -> ImportError:
    return ImportError(
        f"dash_ext.integrations.{package} needs {library}, which is not installed. "
        f"Run `pip install {package}`.",
        name=package,
    )
