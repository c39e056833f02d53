"""Writes the TypeScript types of all that Python sends to the views. `make types` runs it."""

import dataclasses
import enum
import types
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typing_extensions import NotRequired

from dash_ext.dashboard.comparison.comparison_query import ComparisonAnswer, ComparisonQuery
from dash_ext.dashboard.comparison.overview import ComparisonPart, Stroke
from dash_ext.dashboard.curve_query import CurveAnswer, CurveQuery
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaQuery
from dash_ext.dashboard.parts import Parts
from dash_ext.dashboard.sessions.session_list import SessionAlerts, SessionListing
from dash_ext.records.columns import Array

TARGET = Path(__file__).parent / "src/generated/parts.ts"
# The browser sends these, and may leave out a field that has a default.
QUERIES = (CurveQuery, ComparisonQuery, MediaQuery)
# What views use although no part contains it.
OTHERS = (CurveAnswer, ComparisonAnswer, MediaAnswer, SessionListing, SessionAlerts, Stroke)
# As in `parts.plain`.
NOT_SENT = {("Finding", "_is_traced"), ("ShownWorker", "rows"), ("ShownWorker", "summary")}
SCALARS = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}

declared: dict[str, str] = {}


def spelled(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint == Array:
        return "Float64Array"
    if origin is Annotated:
        return arguments[1]
    if origin is NotRequired:
        return spelled(arguments[0])
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if origin in (types.UnionType, typing.Union):
        return " | ".join(map(spelled, arguments))
    if origin in (list, Sequence) or ... in arguments:
        return f"Array<{spelled(arguments[0])}>"
    if origin is tuple:
        return f"[{', '.join(map(spelled, arguments))}]"
    if origin is dict:
        record = f"Record<{spelled(arguments[0])}, {spelled(arguments[1])}>"
        return record if arguments[0] is str else f"Partial<{record}>"
    if isinstance(hint, enum.EnumMeta):
        return " | ".join(repr(member.value) for member in hint)
    return SCALARS.get(hint) or interface(hint)


def interface(kind: Any) -> str:
    """Declare a dataclass or a TypedDict, and return its name."""
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "__total__")):
        raise TypeError(f"a part cannot hold a {kind}")
    lines = [f"/** Declared in {kind.__module__}. */", f"export interface {kind.__name__} {{"]
    for name, hint in typing.get_type_hints(kind, include_extras=True).items():
        optional = typing.get_origin(hint) is NotRequired or (
            kind in QUERIES and hasattr(kind, name)
        )
        if (kind.__name__, name) not in NOT_SENT:
            lines.append(f"  {name.lstrip('_')}{'?' * optional}: {spelled(hint)};")
    declared[kind.__name__] = "\n".join([*lines, "}"])
    return kind.__name__


if __name__ == "__main__":
    for one in (*QUERIES, *OTHERS):
        interface(one)
    parts = typing.get_type_hints(Parts) | {"comparison": ComparisonPart}
    fields = "".join(f"  {n}?: {spelled(p)} & {{ revision?: string }};\n" for n, p in parts.items())
    pieces = [f"export interface Parts {{\n{fields}}}", "export type PartName = keyof Parts;"]
    heading = "// Made by js/generate_types.py. Change the Python declarations instead."
    TARGET.parent.mkdir(exist_ok=True)
    TARGET.write_text("\n\n".join([heading, *pieces, *declared.values()]) + "\n")
