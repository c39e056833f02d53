"""Checking what users pass to `log` and `tensor`."""

import numbers
import operator
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from dash_ext import frameworks
from dash_ext.frameworks.protocol import Pending

MAX_NAME_LENGTH = 1024
MAX_NESTING = 32
# Steps are stored as int64, whose lowest value stands for "not given" inside the recorder.
NO_STEP = -(2**63)
MAX_STEP = 2**63 - 1


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{what}'s name must be a string, not {type(name).__name__}")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(
            f"{what}'s name must have 1 to {MAX_NAME_LENGTH:,} characters, not {len(name):,}"
        )
    try:
        name.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{what}'s name {name!r} is not valid Unicode") from None
    return name


def check_step(step: Any) -> int:
    try:
        if isinstance(step, bool):
            raise TypeError
        number = operator.index(step)
    except TypeError:
        raise TypeError(f"step must be an integer, not {type(step).__name__}") from None
    if not NO_STEP < number <= MAX_STEP:
        raise ValueError("step must fit in a 64-bit integer")
    return number


def flatten(values: object, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    if not isinstance(values, Mapping):
        raise TypeError(f"log takes a dict such as {{'loss': 0.5}}, not {type(values).__name__}")
    if depth > MAX_NESTING:
        raise ValueError(f"metrics are nested more than {MAX_NESTING} deep")
    for key, value in values.items():
        # Below the top, a number is a fair name: {"recall": {0: 0.9, 1: 0.8}}.
        name = prefix + check_name(str(key) if prefix and type(key) is int else key, "a metric")
        if type(value) is not float and isinstance(value, Mapping):
            yield from flatten(value, f"{name}/", depth + 1)
        else:
            yield name, value


def to_number(name: str, value: Any) -> float | Pending:
    if isinstance(value, float | int):
        return _to_float(name, value)
    for framework in frameworks.loaded():
        if (number := framework.scalar(value)) is not None:
            return number
    if isinstance(value, numbers.Real | Decimal):
        return _to_float(name, value)
    shape = getattr(value, "shape", None)
    if shape is not None and hasattr(value, "__array__") and frameworks.as_tensor(value) is None:
        # A library without an adapter, such as TensorFlow. This does wait for its device.
        return to_number(name, np.asarray(value))
    if shape is None:
        found = f"a {type(value).__name__}"
    else:
        found = f"a {getattr(value, 'dtype', '')} {type(value).__name__} of shape {tuple(shape)}"
    many = shape is not None or isinstance(value, list | tuple)
    advice = "; reduce it to one, wrap it in Image or Audio, or record it with tensor()"
    advice = advice if many else ". Text, pictures, figures and tables can be logged too"
    raise TypeError(f"metric {name!r} must be one real number, not {found}{advice}")


def _to_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"metric {name!r} is too large for a float64") from None
