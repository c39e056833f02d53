"""Statistics that can be computed a chunk at a time and merged without losing precision."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

Index = tuple[int | slice, ...]

# Up to here every integer is a float64.
EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Totals:
    """`min` to `std` describe the `finite` values, and mean nothing where there is none."""

    finite: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    std: float = 0.0
    zeros: int = 0
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    masked: int = 0
    # A position in row-major order.
    first_nonfinite: int | None = None
    # `mean` is counted from this. It keeps the spread of integers too large for a float64.
    origin: int = 0
    # The mean of the absolute values, where it was asked for.
    magnitude: float = 0.0

    def merge(self, other: "Totals") -> "Totals":
        finite = self.finite + other.finite
        ours, theirs = self.finite / (finite or 1), other.finite / (finite or 1)
        # Chan's formula, arranged so that no step can overflow or go below zero.
        origin = self.origin if self.finite else other.origin
        their_mean = other.mean + (other.origin - origin)
        half_gap = their_mean / 2 - self.mean / 2
        std = math.hypot(
            self.std * math.sqrt(ours),
            other.std * math.sqrt(theirs),
            half_gap * (2 * math.sqrt(ours * theirs)),
        )
        mean = self.mean if self.mean == their_mean else self.mean * ours + their_mean * theirs
        firsts = [t.first_nonfinite for t in (self, other) if t.first_nonfinite is not None]
        return Totals(
            finite,
            min(self.min, other.min),
            max(self.max, other.max),
            mean,
            std,
            self.zeros + other.zeros,
            self.nan + other.nan,
            self.posinf + other.posinf,
            self.neginf + other.neginf,
            self.masked + other.masked,
            min(firsts, default=None),
            origin,
            self.magnitude * ours + other.magnitude * theirs,
        )

    def found_at(self, position: int | None) -> "Totals":
        return dataclasses.replace(self, first_nonfinite=position)

    def shifted(self, position: int) -> "Totals":
        """The totals of a chunk that begins at `position`."""
        return (
            self if self.first_nonfinite is None else self.found_at(position + self.first_nonfinite)
        )

    def broadcast(self, stored: tuple[int, ...], shape: tuple[int, ...]) -> "Totals":
        """The totals of values with the shape `stored` once they are repeated to fill `shape`."""
        times = math.prod(shape) // max(1, math.prod(stored))
        counts = ("finite", "zeros", "nan", "posinf", "neginf", "masked")
        repeated = dataclasses.replace(self, **{n: getattr(self, n) * times for n in counts})
        if self.first_nonfinite is None:
            return repeated
        position = 0
        for coordinate, size in zip(unravel(self.first_nonfinite, stored), shape, strict=True):
            position = position * size + coordinate
        return repeated.found_at(position)


def zeros(count: int) -> Totals:
    return Totals(count, 0, 0, zeros=count) if count else Totals()


def unravel(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    coordinates = []
    for size in reversed(shape):
        position, coordinate = divmod(position, size)
        coordinates.append(coordinate)
    return tuple(reversed(coordinates))


def safe_scale(low: float, high: float) -> float:
    """A power of two to divide by, so that sums of squares neither overflow nor vanish."""
    largest = max(abs(low), abs(high))
    return 1.0 if largest == 0 or 1e-100 < largest < 1e100 else 2.0 ** (math.frexp(largest)[1] - 1)


def chunks(shape: tuple[int, ...], limit: int) -> Iterator[tuple[Index, int]]:
    """Slices of at most `limit` values that cover `shape` in order, each with its position."""
    if math.prod(shape) == 0:
        return
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= limit)
    inner = math.prod(shape[axis + 1 :])
    rows = limit // inner
    for number, outer in enumerate(itertools.product(*map(range, shape[:axis]))):
        for start in range(0, shape[axis], rows):
            yield (*outer, slice(start, start + rows)), (number * shape[axis] + start) * inner
