"""Which metrics come first and which share a chart, in the live views and the static picture."""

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
    re.compile(f"(?!{PREFIX}).*loss.*", re.I),
    re.compile(f"(?!{PREFIX}).*", re.S),
    re.compile(f"{RATE}(/.*)?"),
    re.compile(f"{GRADIENT_NORM}(/.*)?"),
    re.compile(STEP_TIME),
    re.compile(f"{STEP_TIME}/.*"),
    re.compile(r".*", re.S),
)


def _rank(series: Part) -> int:
    return next(rank for rank, names in enumerate(_ORDER) if names.fullmatch(series["name"]))


def arranged(metrics: Part) -> Part:
    """The part in order of interest. Each series gains three labels.

    `chart` is the title that it is drawn under, `measures` the automatic metric that it is or
    stands for, and `repeats` says that it is automatic and the user logs the same.
    """
    series = sorted(metrics["series"], key=_rank)
    for one in series:
        name = one["name"]
        one["chart"] = next((f for f in _FAMILIES if name.startswith(f"{f}/")), name)
        one["measures"] = next(
            (auto for auto, own in OWN_NAMES.items() if name == auto or own.fullmatch(name)), None
        )
    logged = {one["measures"] for one in series if one["measures"] != one["name"]}
    return {"series": [one | {"repeats": one["chart"] in logged} for one in series]}
