"""Which metrics come first and which share a chart, in the live views and the static picture."""

import re

from dash_ext.analysis.frames import Part

# Each shares its chart with the names below it: groups' rates, and a step's parts.
_FAMILIES = ("auto/lr", "auto/step_time")
# An automatic metric, and what users and trainers call the same thing.
_OWN_NAMES = {
    "auto/loss": re.compile(r"(train(ing)?[/_. ])?loss(_step)?", re.I),
    "auto/lr": re.compile(r"(train(ing)?[/_. ])?(lr|learning[_ ]rate)", re.I),
    "auto/grad_norm": re.compile(r"(train(ing)?[/_. ])?grad(ient)?[_ ]norm", re.I),
}
_ORDER = (
    _OWN_NAMES["auto/loss"],
    re.compile(r"auto/loss(/.*)?"),
    re.compile(r"(?!auto/).*loss.*", re.I),
    re.compile(r"(?!auto/).*", re.S),
    re.compile(r"auto/lr(/.*)?"),
    re.compile(r"auto/grad_norm(/.*)?"),
    re.compile(r"auto/step_time"),
    re.compile(r"auto/step_time/.*"),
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
            (auto for auto, own in _OWN_NAMES.items() if name == auto or own.fullmatch(name)), None
        )
    logged = {one["measures"] for one in series if one["measures"] != one["name"]}
    return {"series": [one | {"repeats": one["chart"] in logged} for one in series]}
