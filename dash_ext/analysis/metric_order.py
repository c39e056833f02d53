"""Which metrics come first and which share a chart, in the live views and the static picture."""

import functools
import re

from dash_ext.analysis.frames import Part
from dash_ext.records.automatic import GRADIENT_NORM, LOSS, PREFIX, RATE, STEP_TIME

# Each shares its chart with the names below it: groups' rates, and a step's parts.
_FAMILIES = (RATE, STEP_TIME)
# An automatic metric, and what users and trainers call the same thing.
OWN_NAMES = {
    LOSS: re.compile(r"(train(ing)?[/_. ])?loss(_step)?", re.I),
    RATE: re.compile(r"(train(ing)?[/_. ])?(lr|learning[_ ]rate)", re.I),
    GRADIENT_NORM: re.compile(r"(train(ing)?[/_. ])?grad(ient)?[_ ]norm", re.I),
}
_ORDER = (
    OWN_NAMES[LOSS],
    re.compile(f"{LOSS}(/.*)?"),
    re.compile(f"(?!{PREFIX}|summary/).*loss.*", re.I),
    re.compile(f"(?!{PREFIX}|summary/).*", re.S),
    re.compile(f"{RATE}(/.*)?"),
    re.compile(f"{GRADIENT_NORM}(/.*)?"),
    re.compile(STEP_TIME),
    re.compile(f"{STEP_TIME}/.*"),
    re.compile(r".*", re.S),
)

_SPLITS = "train|training|val|valid|validation|eval|evaluation|dev|test"
# `val/loss` and `val_loss`, and TensorBoard's customary `Loss/val`.
_SPLIT = re.compile(rf"^({_SPLITS})[/_. ](?=.)|(?<=.)[/_. ]({_SPLITS})$", re.I)
# Lightning logs both of these for one name.
_PERIOD = re.compile(r"(?<=.)_(step|epoch)$")


def _pairs(names: list[str]) -> dict[str, str]:
    """A shared title for the names that measure one thing, in training and on held-out data."""
    kin: dict[str, list[tuple[str, str, bool]]] = {}
    for name in names:
        stem = _SPLIT.sub("", _PERIOD.sub("", name), count=1)
        kin.setdefault(stem.lower(), []).append((name, stem, interest(name)[1]))
    titles: dict[str, str] = {}
    for key, members in kin.items():
        held = [held_out for *_, held_out in members]
        if all(held) and PREFIX + key in names:
            titles |= {name: PREFIX + key for name, *_ in members}
        elif any(held) and len(members) > 1:
            titles |= {name: members[0][1] for name, *_ in members}
    return titles


def _is_held_out(name: str) -> bool:
    split = _SPLIT.search(_PERIOD.sub("", name))
    return split is not None and not (split[1] or split[2]).lower().startswith("train")


@functools.lru_cache(maxsize=1 << 14)
def interest(name: str) -> tuple[int, bool]:
    rank = next(rank for rank, names in enumerate(_ORDER) if names.fullmatch(name))
    return rank, _is_held_out(name)


def arranged(metrics: Part) -> Part:
    """The part in order of interest. Each series, abandoned or not, gains four labels.

    `chart` is its own name or its family's, and `pair` the title that it is drawn under once
    training and validation curves are put together. `measures` is the automatic metric that it is
    or stands for, and `repeats` says that it is automatic and the user logs the same.
    """
    lists = {
        key: sorted(metrics.get(key, []), key=lambda one: interest(one["name"]))
        for key in ("series", "abandoned")
    }
    series = [*lists["series"], *lists["abandoned"]]
    pairs = _pairs(list(dict.fromkeys(one["name"] for one in series)))
    for one in series:
        name = one["name"]
        one["chart"] = next((f for f in _FAMILIES if name.startswith(f"{f}/")), name)
        one["pair"] = pairs.get(name, one["chart"])
        one["measures"] = next(
            (auto for auto, own in OWN_NAMES.items() if name == auto or own.fullmatch(name)), None
        )
    logged = {one["measures"] for one in series if one["measures"] != one["name"]}
    for one in series:
        one["repeats"] = one["chart"] in logged
    return lists
