"""The options of `read`, checked once, and the limits on what a file may declare."""

import math
from dataclasses import dataclass, field

from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import format_size, require_memory
from shapemetrics.support.types import Shape

MAX_SIZE = "16GB"
MAX_DEPTH = 32
MAX_ARRAYS = 100_000


@dataclass(frozen=True)
class Limits:
    """Each is held against what a file declares, before anything is allocated."""

    size: int = 16 * 10**9
    depth: int = MAX_DEPTH
    arrays: int = MAX_ARRAYS

    def check_size(self, count: int, what: str) -> None:
        if count > self.size:
            raise InputError(
                f"{what} would take {format_size(count)}, past the limit of {format_size(self.size)}. "
                "If that is real, raise --max-size (max_size=)."
            )

    def check_array(self, shape: Shape, what: str) -> None:
        """Arrays are measured in float64, which is what they become."""
        self.check_size(8 * math.prod(shape), f"{what}, of shape {shape},")

    def admit(self, count: int, what: str) -> None:
        """Check bytes that are about to be allocated."""
        self.check_size(count, what)
        require_memory(count, what, "Save it in smaller parts, or use a larger machine.")

    def check_depth(self, depth: int) -> None:
        if depth > self.depth:
            raise InputError(
                f"Its contents are nested more than {self.depth} deep, or contain themselves. Name the array with "
                "--variable (variable=), or raise --max-depth (max_depth=)."
            )

    def check_count(self, count: int) -> None:
        if count > self.arrays:
            raise InputError(
                f"It declares more than {self.arrays:,} arrays. Name the one you need with --variable (variable=), "
                "or raise --max-arrays (max_arrays=)."
            )


@dataclass(frozen=True)
class Dialect:
    """What the user has settled about how a table is written. None is left to be found."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int = 0


@dataclass(frozen=True)
class Options:
    """The arguments of `read`, which documents them."""

    variable: str | None = None
    axes: tuple[str, ...] | None = None
    transpose: bool = False
    # The conditions come as the names of variables or columns, or as the labels themselves.
    conditions: str | None = None
    condition_labels: tuple[str, ...] | None = None
    nan_padded: bool = False
    header: bool | None = None
    index: bool | str | None = None
    columns: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    dialect: Dialect = field(default_factory=Dialect)
    trials_table: str | None = None
    event: str | None = None
    window: tuple[float, float] | None = None
    bin_width: float | None = None
    by_area: bool = False
    unit_filter: tuple[str, ...] = ()
    trial_filter: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
