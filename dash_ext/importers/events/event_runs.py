"""One run's event files as metrics, histograms, media and a config."""

import contextlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import SessionLog
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

from dash_ext.importers.events import event_files, histograms
from dash_ext.importers.source import Advance, File, ImportSink, LogSource, listed
from dash_ext.media.base import CopiedMedia
from dash_ext.media.tensorboard_values import TEXT_SUFFIX, media_of
from dash_ext.records.previews import TensorRecord

# Hugging Face's Trainer writes its settings as JSON text. Each goes under a key, or at the top.
_SETTINGS = {"args/text_summary": None, "model_config/text_summary": "model"}
# Lightning writes this so that TensorBoard shows the hyperparameters.
_PLACEHOLDER = ("hp_metric", -1.0)
_OTHER_KINDS = {"image": "videos"}
# The year 9999, the last that Python's dates can hold.
_LATEST_TIME = 2.5e11


@dataclass
class _Process:
    """What one writer, and those that took over from it, have logged."""

    counts: Counter[str] = field(default_factory=Counter)
    # Each metric's last step and wall time.
    latest: dict[str, tuple[int, float]] = field(default_factory=dict)


def read(source: LogSource, sink: ImportSink, advance: Advance) -> None:
    run = _EventRun(sink)
    for file in sorted(source.files, key=lambda one: (event_files.first_time(one.path), one.path)):
        run.read(file, advance)
    sink.notes += [f"left out, {kind}: {listed(tags)}" for kind, tags in run.left_out.items()]


def _microseconds(seconds: float) -> int | None:
    return round(seconds * 1e6) if 0 < seconds < _LATEST_TIME else None


def _opening(file: File, name: str) -> tuple[int, float, bool] | None:
    """The step and time at which a file takes up a metric, and whether it declares a restart.

    A single point does not count: that is what an evaluation after training logs.
    """
    first = None
    with contextlib.closing(event_files.events(file.path, [])) as events:
        for event in events:
            if event.session_log.status == SessionLog.START:
                return event.step, event.wall_time, True
            if any(file.prefix + value.tag + file.suffix == name for value in event.summary.value):
                if first is not None:
                    return first
                first = event.step, event.wall_time, False
    return None


class _EventRun:
    def __init__(self, sink: ImportSink) -> None:
        self._sink = sink
        self._processes = [_Process()]
        # Only a tag's first value need say which plugin it is for.
        self._plugins: dict[str, str] = {}
        self.left_out: dict[str, dict[str, None]] = defaultdict(dict)

    def read(self, file: File, advance: Advance) -> None:
        process = self._process_of(file)
        for event in event_files.events(file.path, self._sink.damage, advance):
            if event.graph_def:
                self.left_out["graphs"][file.path.name] = None
            step, seconds = event.step, event.wall_time
            for value in event.summary.value:
                name = file.prefix + value.tag + file.suffix or "unnamed"
                content = self._content(name, value)
                if isinstance(content, TensorRecord):
                    self._sink.histogram(name, step, _microseconds(seconds), content)
                elif isinstance(content, list):
                    name = file.prefix + value.tag.removesuffix(TEXT_SUFFIX) + file.suffix or name
                    self._sink.media(name, step, _microseconds(seconds), content)
                elif (name, content) == _PLACEHOLDER:
                    self.left_out["Lightning's placeholder of -1"][name] = None
                elif content is not None:
                    self._sink.point(name, step, _microseconds(seconds), content)
                    process.counts[name] += 1
                    process.latest[name] = step, seconds

    def _process_of(self, file: File) -> _Process:
        """Whose rows a file holds, by the metric logged most: others may count in epochs."""
        for number, process in enumerate(self._processes):
            # Trainers log the epoch beside everything else, also when they only evaluate.
            names = [name for name in process.counts if name.rpartition("/")[2] != "epoch"]
            name = max(names, key=process.counts.__getitem__, default=None)
            if name is None or (opening := _opening(file, name)) is None:
                self._sink.switch(str(number))
                return process
            (step, seconds, declared), (last_step, last_seconds) = opening, process.latest[name]
            if seconds < last_seconds:
                continue
            self._sink.switch(str(number))
            if step < last_step or (declared and step == last_step):
                self._sink.resume(file.path.name, step, _microseconds(seconds))
            return process
        worker = str(len(self._processes))
        self._sink.switch(worker)
        self._sink.notes.append(
            f"{file.path.name} logs the same metrics at the same time as another file, "
            f"and is worker {worker}"
        )
        self._processes.append(_Process())
        return self._processes[-1]

    def _content(self, name: str, value: Any) -> float | TensorRecord | list[CopiedMedia] | None:
        form = value.WhichOneof("value")
        if form == "simple_value":
            return float(value.simple_value)
        if declared := value.metadata.plugin_data.plugin_name:
            self._plugins[name] = declared
        kind = _OTHER_KINDS.get(form) or self._plugins.get(name, "")
        content: float | TensorRecord | list[CopiedMedia] | None = None
        try:
            if form == "histo":
                kind, content = "histograms", histograms.from_proto(value.histo)
            elif kind == "histograms":
                content = histograms.from_tensor(make_ndarray(value.tensor))
            elif value.tag not in _SETTINGS and (media := media_of(value, kind)):
                content = media
            elif kind == "scalars" or (not kind and not value.tensor.tensor_shape.dim):
                content = _number(value.tensor)
            elif kind == "hparams":
                self._sink.config |= _hyperparameters(value.metadata.plugin_data.content)
                return None
            elif kind == "text" and value.tag in _SETTINGS:
                settings, key = dict(json.loads(value.tensor.string_val[0])), _SETTINGS[value.tag]
                self._sink.config |= {key: settings} if key else settings
                return None
        except (ValueError, TypeError, IndexError, KeyError, DecodeError):
            content = None
        if content is None:
            unread = "empty or malformed " * (kind in ("scalars", "histograms", "hparams"))
            self.left_out[unread + (kind or "tensors")][name] = None
        return content


def _number(tensor: Any) -> float | None:
    values = make_ndarray(tensor)
    return float(values.item()) if values.size == 1 and values.dtype.kind not in "OSUc" else None


def _hyperparameters(content: bytes) -> dict[str, Any]:
    found = {}
    for name, value in sorted(
        HParamsPluginData.FromString(content).session_start_info.hparams.items()
    ):
        kind = value.WhichOneof("kind")
        plain = (
            getattr(value, kind) if kind in ("number_value", "string_value", "bool_value") else None
        )
        # Every number was stored as a float. Past 2⁵³ an integer's last digits are not the user's.
        whole = isinstance(plain, float) and plain.is_integer() and abs(plain) < 2**53
        found[name] = int(value.number_value) if whole else plain
    return found
