"""A logger for Lightning, as `lightning.pytorch` or as `pytorch_lightning`."""

import contextlib
import importlib
import sys
import time
import uuid
import weakref
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dash_ext import api
from dash_ext.capture.arguments import check_name
from dash_ext.frameworks.trainers import lightning_steps
from dash_ext.integrations import _runs
from dash_ext.integrations._hooks.lightning import count, session_step, trainer_settings
from dash_ext.integrations._hooks.patches import guarded
from dash_ext.media.images import Image

__all__ = ["DashLogger"]

_guarded = guarded("Lightning")


def _import_lightning() -> Any:
    """The package that is in use, or else installed. Either one's Trainer accepts the result."""
    names = ("lightning.pytorch", "pytorch_lightning")
    for name in sorted(names, key=lambda name: sys.modules.get(name) is None):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name not in ("lightning", name):
                raise
    raise _runs.missing("Lightning", "lightning")


if TYPE_CHECKING:
    from lightning.fabric.loggers.logger import rank_zero_experiment
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger
    from lightning.pytorch.utilities import rank_zero_only
else:
    _lightning = _import_lightning()
    Callback, Logger = _lightning.Callback, _lightning.loggers.Logger
    rank_zero_experiment = _lightning.loggers.logger.rank_zero_experiment
    rank_zero_only = _lightning.utilities.rank_zero_only


class DashLogger(Logger):
    """Records what `self.log` logs, the hyperparameters and the model, on rank 0.

    Use it as `Trainer(logger=DashLogger())`. `name` is that of the checkpoints' folder, and of the
    session unless you have named that.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = None if name is None else check_name(name, "a logger")
        self._version = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        # Lightning gives these before the model, which decides what session they belong to.
        self._hyperparameters: dict[str, Any] = {}
        self._trainer: Callable[[], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trainer": None}

    @property
    def name(self) -> str:
        """With `version`, the folder of checkpoints, which is fixed before there is a session."""
        return self._name or "lightning_logs"

    @property
    @rank_zero_experiment
    def experiment(self) -> api.Session:
        """The current session. On other ranks than 0, an object whose methods do nothing."""
        return api.session_of(_runs.current())

    @property
    def version(self) -> str:
        return self._version

    @rank_zero_only
    @_guarded
    def log_hyperparams(
        self, params: Mapping[str, Any] | Namespace, *args: Any, **kwargs: Any
    ) -> None:
        fields = vars(params) if isinstance(params, Namespace) else params
        self._hyperparameters |= _runs.plain_config(fields or {})

    @_guarded
    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Lightning calls this at the start of `fit`, `validate`, `test` and `predict`."""
        trainer = None
        # The property raises for a module that has no Trainer.
        with contextlib.suppress(AttributeError, RuntimeError):
            trainer = model.trainer
        if trainer is None or not hasattr(trainer, "callbacks"):
            self._describe(model)
            return
        self._trainer = weakref.ref(trainer)
        self._hyperparameters["trainer"] = trainer_settings(trainer)
        if trainer.state.fn != "fit":
            self._describe(model)
        elif not any(isinstance(callback, _StepCallback) for callback in trainer.callbacks):
            trainer.callbacks = [_StepCallback(), *trainer.callbacks]

    @rank_zero_only
    @_guarded
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        trainer = self._trainer and self._trainer()
        if trainer and step is not None:
            step = session_step(trainer, metrics, step)
        _runs.log(metrics, step)

    @rank_zero_only
    @_guarded
    def log_image(
        self,
        key: str,
        images: Sequence[Any],
        step: int | None = None,
        caption: Sequence[object] | None = None,
        **kwargs: Any,
    ) -> None:
        """As that of Lightning's other loggers. Each image is what `dash_ext.Image` takes."""
        pairs = zip(images, [None] * len(images) if caption is None else caption, strict=True)
        _runs.current().log({key: [Image(image, text) for image, text in pairs]}, step)

    @rank_zero_only
    @_guarded
    def finalize(self, status: str) -> None:
        """The session stays open, for `test` or another `fit`."""
        trainer = self._trainer and self._trainer()
        if trainer and self._hyperparameters:
            self._describe(trainer.lightning_module)

    @rank_zero_only
    def _describe(self, model: Any) -> None:
        _runs.describe(model, self._take_hyperparameters())
        _runs.suggest_name(self._name)

    def _take_hyperparameters(self) -> dict[str, Any]:
        taken, self._hyperparameters = self._hyperparameters, {}
        return taken


class _StepCallback(Callback):
    """What a logger is not told: that a checkpoint's step is restored, and that a step is taken."""

    @_guarded
    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            _runs.keep_step(lightning_steps(trainer))
            return
        for logger in trainer.loggers:
            if isinstance(logger, DashLogger):
                optimizer = next(iter(trainer.optimizers), None)
                _runs.begin(
                    pl_module, optimizer, logger._take_hyperparameters(), lightning_steps(trainer)
                )
                _runs.suggest_name(logger._name)

    @_guarded
    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        count(trainer)

    @_guarded
    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        count(trainer)
