"""The scalars, media and hyperparameters of a `SummaryWriter`, PyTorch's or tensorboardX's."""

import os
import weakref
from collections.abc import Mapping
from typing import Any

from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.integrations import _runs
from dash_ext.integrations._hooks import mirror
from dash_ext.integrations._hooks.patches import Patches
from dash_ext.media.tensorboard_values import TEXT_SUFFIX, media_of

# Not in the writers themselves, which can be pickled.
_senders: "weakref.WeakKeyDictionary[Any, mirror.Sender]" = weakref.WeakKeyDictionary()
# By session, those that it has been given.
_hyperparameters: "weakref.WeakKeyDictionary[Recorder, dict[str, Any]]" = (
    weakref.WeakKeyDictionary()
)


def install(patches: Patches, module: Any) -> None:
    writer = module.SummaryWriter
    patches.listen(writer, "add_scalar", after=_scalar)
    patches.listen(writer, "add_scalars", after=_scalars)
    patches.listen(writer, "add_hparams", after=_hparams)
    patches.listen(writer, "close", after=_close)
    # Every method for media ends here, with what TensorBoard itself would show.
    patches.listen(module.FileWriter, "add_summary", after=_summary)
    patches.listen(module.FileWriter, "close", after=_close)


def _sender(writer: Any) -> mirror.Sender:
    if (sender := _senders.get(writer)) is None:
        folder = os.path.normpath(getattr(writer, "logdir", None) or writer.get_logdir())
        sender = _senders[writer] = mirror.Sender("tensorboard", folder, os.path.basename(folder))
        weakref.finalize(writer, setattr, sender, "is_open", False)
    sender.is_open = True
    return sender


def _log(writer: Any, values: Mapping[str, Any], step: Any) -> None:
    mirror.log(_sender(writer), values, None if step is None else int(step))


def _scalar(
    _: None, writer: Any, tag: str, scalar_value: Any, global_step: Any = None, *a: Any, **k: Any
) -> None:
    if tag and not mirror.is_passed_on():
        _log(writer, {str(tag): scalar_value}, global_step)


def _scalars(
    _: None,
    writer: Any,
    main_tag: str,
    tag_scalar_dict: Mapping[str, Any],
    global_step: Any = None,
    walltime: Any = None,
) -> None:
    if not mirror.is_passed_on():
        _log(writer, dict(mirror.flattened({main_tag: tag_scalar_dict})), global_step)


def _summary(
    _: None, writer: Any, summary: Any, global_step: Any = None, *a: Any, **k: Any
) -> None:
    for value in getattr(summary, "value", ()):
        if value.HasField("simple_value"):
            continue
        found = media_of(value, value.metadata.plugin_data.plugin_name)
        if found and value.tag and not mirror.is_passed_on():
            step = None if global_step is None else int(global_step)
            mirror.log_media(_sender(writer), {value.tag.removesuffix(TEXT_SUFFIX): found}, step)


def _hparams(
    _: None,
    writer: Any,
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, Any],
    *args: Any,
    **kwargs: Any,
) -> None:
    if mirror.is_passed_on():
        return
    recorder, settings = _runs.current(), _runs.plain_config(hparam_dict)
    earlier = _hyperparameters.get(recorder, {})
    # Another value for the same setting is the next trial of a sweep.
    if any(earlier.get(name, value) != value for name, value in settings.items()):
        if not lifecycle.may_split():
            return
        lifecycle.split()
        recorder = _runs.current()
    _hyperparameters[recorder] = _hyperparameters.get(recorder, {}) | settings
    _runs.add_config(recorder, settings)
    lifecycle.keep(recorder)
    # These are a run's results, and no points of a curve that has the same name.
    results = {f"summary/{n}" if mirror.has_curve(n) else n: v for n, v in metric_dict.items()}
    _log(writer, results, kwargs.get("global_step"))


def _close(_: None, writer: Any) -> None:
    if (sender := _senders.get(writer)) is not None:
        sender.is_open = False
