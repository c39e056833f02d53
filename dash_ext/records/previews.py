"""What is kept of a tensor's values."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Histogram:
    """Finite values in bins of equal width from `low` to `high`."""

    low: float
    high: float
    counts: tuple[int, ...]
    sampled: bool


@dataclass(frozen=True)
class Grid:
    """The values at some rows and columns of the last two axes, for a heatmap."""

    # Each facet's index along the leading axes, such as "0, 3"; one empty string without any.
    facets: tuple[str, ...]
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    # Little-endian float64, by facet, then row, then column.
    values: bytes


@dataclass(frozen=True)
class TensorRecord:
    """Statistics cover the finite values; those of a complex tensor are of its magnitudes."""

    dtype: str
    shape: tuple[int, ...] | None
    device: str
    count: int | None
    bytes: int | None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    nan: int | None = None
    posinf: int | None = None
    neginf: int | None = None
    zeros: int | None = None
    masked: int | None = None
    first_nonfinite: tuple[int, ...] | None = None
    histogram: Histogram | None = None
    grid: Grid | None = None
    text: str | None = None
    # Why there are no statistics.
    reason: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """Describes stored values, which for a quantized tensor or a shard differ from the tensor's."""

    dtype: str
    shape: tuple[int, ...]
    digest: str
