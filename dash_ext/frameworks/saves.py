"""Noticing that a library has saved a checkpoint. Its calls keep their arguments and results."""

import contextlib
import functools
import math
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from dash_ext.frameworks.imports import ImportWatch
from dash_ext.frameworks.replacements import Replacements

_WEIGHT_NAME = re.compile(r"(weight|bias)(_\w{1,12})?$")
# Data are saved too. A dict of tensors that are not named as weights counts under such a name.
_CHECKPOINT_NAME = re.compile(r"ckpt|checkpoint|model|weight|param|best|last|epoch|step", re.I)
_DEEPEST, _MOST_MEMBERS = 3, 64


class _Saver(NamedTuple):
    # In its module, with any class before it.
    name: str
    # The path's place among the arguments, and its keyword. Without one, it is the folder of the
    # files that the call saves.
    position: int | None = None
    keyword: str = ""
    # What it adds to a path without an ending.
    ending: str = ""


_TORCH_SAVE = _Saver("save", 1, "f")
# `save_file` is often imported by name, and looks this up at each call.
_SAFETENSORS = (_Saver("serialize_file", 1, "filename"),)
_LIGHTNING = (_Saver("Trainer.save_checkpoint", 1, "filepath"),)
_SAVERS = {
    "torch": (_TORCH_SAVE,),
    "torch.distributed.checkpoint": (_Saver("save", sys.maxsize, "checkpoint_id"),),
    "safetensors.torch": _SAFETENSORS,
    "safetensors.numpy": _SAFETENSORS,
    "lightning.pytorch.trainer.trainer": _LIGHTNING,
    "pytorch_lightning.trainer.trainer": _LIGHTNING,
    "lightning.fabric.fabric": (_Saver("Fabric.save", 1, "path"),),
    "transformers.trainer": (_Saver("Trainer._save_checkpoint"),),
    "transformers.modeling_utils": (_Saver("PreTrainedModel.save_pretrained"),),
    "accelerate.accelerator": (_Saver("Accelerator.save_state"),),
    "keras.src.saving.saving_api": (
        _Saver("save_model", 1, "filepath"),
        _Saver("save_weights", 1, "filepath"),
    ),
    "stable_baselines3.common.base_class": (_Saver("BaseAlgorithm.save", 1, "path", ".zip"),),
    "xgboost.core": (_Saver("Booster.save_model", 1, "fname"),),
    "lightgbm.basic": (_Saver("Booster.save_model", 1, "filename"),),
}


class Saved(NamedTuple):
    path: Path
    # Whether its weights are free of NaN, if they were in sight.
    is_finite: bool | None


@dataclass
class _SaveCall:
    """What the calls within a trainer's own have saved."""

    paths: list[Path] = field(default_factory=list)
    finite: list[bool] = field(default_factory=list)


class SaveHooks:
    def __init__(
        self,
        saving: Callable[[Path], None],
        saved: Callable[[Saved], None],
        guard: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        self._saving, self._saved, self._guard = saving, saved, guard
        self._replaced = Replacements()
        self._thread = threading.local()
        self._imports = ImportWatch()
        for module in _SAVERS:
            # None in `sys.modules` forbids an import.
            if sys.modules.get(module, True) is not None:
                self._imports.when_imported(module, functools.partial(self._install, module))

    def _install(self, module: str) -> None:
        for saver in _SAVERS[module]:
            owner_name, _, name = saver.name.rpartition(".")
            owner: Any = sys.modules[module]
            owner = getattr(owner, owner_name, None) if owner_name else owner
            if (original := getattr(owner, name, None)) is not None:
                ours = self._wrapper(saver, original)
                # Pickle looks a function up where it was defined.
                home = sys.modules.get(getattr(original, "__module__", None) or "")
                for place in (owner, home) if saver is _TORCH_SAVE else (owner,):
                    if getattr(place, name, None) is original:
                        self._replaced.make(place, name, ours)

    def _wrapper(self, saver: _Saver, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            outer: _SaveCall | None = getattr(self._thread, "call", None)
            call = self._thread.call = outer or _SaveCall()
            with self._guard():
                if self._replaced.is_active and (target := _target(saver, args, kwargs)):
                    self._saving(target)
            try:
                result = original(*args, **kwargs)
            finally:
                self._thread.call = outer
            if self._replaced.is_active:
                with self._guard():
                    path = _note(saver, call, args, kwargs)
                    if outer is None and path is not None:
                        self._saved(Saved(path, all(call.finite) if call.finite else None))
            return result

        return wrapper

    def remove(self) -> None:
        self._imports.stop()
        self._replaced.remove()


def _target(saver: _Saver, args: Any, kwargs: Any) -> Path | None:
    if saver.position is None:
        return None
    target = args[saver.position] if saver.position < len(args) else kwargs.get(saver.keyword)
    name = target if isinstance(target, str | os.PathLike) else getattr(target, "name", None)
    if not isinstance(name, str | os.PathLike):
        return None
    path = Path(os.path.abspath(name))
    return path if path.suffix else Path(f"{path}{saver.ending}")


def _note(saver: _Saver, call: _SaveCall, args: Any, kwargs: Any) -> Path | None:
    """Add what it has saved to `call`, and return where, if that is a checkpoint."""
    if saver.position is None:
        return Path(os.path.commonpath([one.parent for one in call.paths])) if call.paths else None
    path = _target(saver, args, kwargs)
    if saver is _TORCH_SAVE:
        content = args[0] if args else kwargs["obj"]
        if weights := list(_weights(content)):
            call.finite += _finite(weights)
        elif not (path and _has_tensors(content) and _CHECKPOINT_NAME.search(path.name)):
            return None
    if path is not None:
        call.paths.append(path)
    return path


def _weights(content: Any, depth: int = 0) -> Iterator[Any]:
    """The tensors that a model would be restored from."""
    torch = sys.modules["torch"]
    if isinstance(content, torch.nn.Module):
        yield from (*content.parameters(), *content.buffers())
    elif isinstance(content, Mapping | list | tuple) and depth < _DEEPEST:
        for name, one in content.items() if isinstance(content, Mapping) else ():
            # Only a module's `state_dict` has `_metadata`.
            is_weight = hasattr(content, "_metadata") or _WEIGHT_NAME.search(str(name))
            if is_weight and isinstance(one, torch.Tensor):
                yield one
        members = content.values() if isinstance(content, Mapping) else content
        for member in islice(members, _MOST_MEMBERS):
            yield from _weights(member, depth + 1)


def _has_tensors(content: Any, depth: int = 0) -> bool:
    """In a dict, and other than an optimizer's state."""
    is_dict = isinstance(content, Mapping) and "param_groups" not in content
    if not (is_dict or (depth and isinstance(content, list | tuple))) or depth >= _DEEPEST:
        return False
    members = islice(content.values() if is_dict else content, _MOST_MEMBERS)
    tensor = sys.modules["torch"].Tensor
    return any(isinstance(one, tensor) or _has_tensors(one, depth + 1) for one in members)


def _finite(weights: list[Any]) -> list[bool]:
    """Saving has waited for their device already. A mask or an observer holds Inf by design."""
    from dash_ext.frameworks.pytorch.accelerator import is_native, unseen

    torch = sys.modules["torch"]
    kinds = torch.float16, torch.bfloat16, torch.float32, torch.float64
    with unseen():
        plain = (w for w in weights if w.layout == torch.strided and is_native(w))
        return [not math.isnan(w.max().item()) for w in plain if w.dtype in kinds and w.numel()]
