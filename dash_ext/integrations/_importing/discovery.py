"""Which runs a path holds."""

import importlib
import os
import re
from pathlib import Path

from dash_ext.integrations._importing.source import File, Source, SourceError, listed

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
# What Keras's TensorBoard callback divides one run into.
_SPLITS = ("train", "validation")
_HPARAMS_TAG = "_hparams_/experiment"


def find(path: Path) -> tuple[list[Source], list[str]]:
    """The runs at `path`, and what was passed over."""
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder at {path}")
    path = path.resolve()
    if not path.is_dir():
        if not _is_events(path.name):
            return [_table(path, path.parent)], []
        _need_extra()
        return [Source(path, path.parent.name, "tensorboard", (File(path),))], []
    events: dict[Path, list[Path]] = {}
    tables, others = [], []
    for name, subfolders, names in os.walk(path, onerror=_refuse):
        subfolders[:] = sorted(one for one in subfolders if not one.startswith("."))
        for file in (Path(name, one) for one in sorted(names) if not one.startswith(".")):
            if _is_events(file.name):
                events.setdefault(file.parent, []).append(file)
            elif file.suffix.lower() in _TABLES and file.stem == "metrics":
                tables.append(_table(file, path))
            elif file.suffix.lower() in _TABLES:
                # As likely a data set as a log.
                others.append(file.relative_to(path).as_posix())
    passed = [f"not read, as only tables called metrics are unless named: {listed(others)}"]
    if not events and not tables:
        cause = f"there are no event files and no metrics.csv in {path}"
        raise SourceError(f"{cause}; {passed[0]}" if others else cause)
    return _event_runs(events, path) + tables, passed if others else []


def _refuse(error: OSError) -> None:
    raise error


def _is_events(name: str) -> bool:
    return "tfevents" in name and not name.endswith((".profile-empty", ".sagemaker-uploaded"))


def _need_extra() -> None:
    try:
        for module in ("google_crc32c", "tensorboard.compat.proto.event_pb2"):
            importlib.import_module(module)
    except ImportError as error:
        raise SourceError(
            f"reading TensorBoard's files needs an extra ({error}): "
            'pip install "dash_ext[tensorboard]"'
        ) from error


def _name(folder: Path, top: Path) -> str:
    if folder != top:
        return folder.relative_to(top).as_posix()
    # Lightning's number says little without the experiment's name.
    versioned = re.fullmatch(r"version_\d+", folder.name)
    return f"{folder.parent.name}/{folder.name}" if versioned else folder.name or "imported"


def _table(file: Path, top: Path) -> Source:
    name = _name(file.parent, top) if file.stem == "metrics" else file.stem
    kind = "jsonl" if file.suffix.lower() in _JSON_LINES else "csv"
    return Source(file, name, kind, (File(file),))


def _event_runs(events: dict[Path, list[Path]], top: Path) -> list[Source]:
    if not events:
        return []
    _need_extra()
    from dash_ext.integrations._importing.event_files import first_tag

    tags = {folder: first_tag(paths[0]) for folder, paths in events.items() if folder != top}
    trials = [folder.parent for folder, tag in tags.items() if tag == _HPARAMS_TAG]
    runs: dict[Path, list[File]] = {}
    for folder, paths in events.items():
        run, prefix, suffix = folder, "", ""
        if folder != top:
            tag, inside_run = tags[folder], folder.parent in events
            group = f"{tag}_".replace("/", "_")
            if folder.name in _SPLITS:
                run, prefix = folder.parent, f"{folder.name}/"
            elif inside_run and tag == _HPARAMS_TAG and trials.count(folder.parent) == 1:
                # `add_hparams` makes a folder a call. Several are a sweep's trials.
                run = folder.parent
            elif inside_run and tag and folder.name.startswith(group):
                # `add_scalars` makes a folder a line, each with the chart's tag.
                run, suffix = folder.parent, f"/{folder.name.removeprefix(group)}"
        runs.setdefault(run, []).extend(File(path, prefix, suffix) for path in paths)
    return [Source(run, _name(run, top), "tensorboard", tuple(runs[run])) for run in sorted(runs)]
