"""Where a curve has been NaN or Inf."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dash_ext.records.columns import Array


class NonFiniteStretch(NamedTuple):
    """A curve's latest stretch of values that are not finite, and a count of all."""

    # Where that stretch begins, with which value, and where it ends.
    step: int
    value: float
    until: int
    first_step: int
    stretches: int
    nonfinite: int

    @staticmethod
    def of(numbers: Sequence[float]) -> "NonFiniteStretch":
        step, value, *rest = numbers
        return NonFiniteStretch(int(step), float(value), *map(int, rest))


def extended(
    known: NonFiniteStretch | None, last: float, steps: Array, values: Array
) -> NonFiniteStretch | None:
    """With further points. `last` is the value before them."""
    bad = ~np.isfinite(values)
    if not bad.any():
        return known
    goes_on = known is not None and not math.isfinite(last)
    starts = np.flatnonzero(bad & ~np.append(goes_on, bad[:-1]))
    known = known or NonFiniteStretch(0, math.nan, 0, steps.item(starts[0]), 0, 0)
    if len(starts):
        known = known._replace(step=steps.item(starts[-1]), value=values.item(starts[-1]))
    return known._replace(
        until=steps[bad].item(-1),
        stretches=known.stretches + len(starts),
        nonfinite=known.nonfinite + int(bad.sum()),
    )


def followed_by(
    known: NonFiniteStretch | None, last: float, later: NonFiniteStretch | None, first: float
) -> NonFiniteStretch | None:
    """Of two parts of a curve. The earlier ends with the value `last`, and `first` comes next."""
    if known is None or later is None:
        return known or later
    goes_on = not (math.isfinite(last) or math.isfinite(first))
    latest = known if goes_on and later.stretches == 1 else later
    return latest._replace(
        until=later.until,
        first_step=known.first_step,
        stretches=known.stretches + later.stretches - goes_on,
        nonfinite=known.nonfinite + later.nonfinite,
    )
