"""The options of `read`, checked once, and the limits on what a file may declare."""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapemetrics.support.checks import check_choice, check_flag, check_integer, check_number
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.memory import format_size, parse_size, require_memory
from shapemetrics.support.types import Shape

MAX_SIZE = "16GB"
MAX_DEPTH = 32
MAX_ARRAYS = 100_000

_AXES = ("network", "stimulus", "repeat", "trial", "time", "neuron", "height", "width", "channel")
_AXIS_SYNONYMS = {
    "stimuli": "stimulus",
    "condition": "stimulus",
    "unit": "neuron",
    "voxel": "neuron",
    "feature": "neuron",
}
# What a column of a long table may hold.
_ROLES = ("recording", "stimulus", "neuron", "value", "repeat", "time")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Limits:
    """The most bytes, nesting and arrays that a file may declare. They are checked before anything is allocated."""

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
        """Check bytes that are about to be allocated, against the limit and against the memory that is free."""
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
    # The conditions and the runs come as the names of variables or columns, or as the labels themselves.
    conditions: str | None = None
    condition_labels: tuple[str, ...] | None = None
    runs: str | None = None
    run_labels: tuple[str, ...] | None = None
    nan_padded: bool = False
    match_rows: str = "label"
    header: bool | None = None
    index: bool | str | None = None
    columns: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    neurons: tuple[str, ...] = ()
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


def check_options(given: Mapping[str, Any]) -> Options:
    """The options from the keyword arguments of `read`, except conditions and runs, which may lie in files."""
    if given["transpose"] and given["axes"] is not None:
        raise InputError("--axes (axes=) already says where the neurons are. Leave out --transpose (transpose=).")

    def text(name: str) -> str | None:
        return _optional_text(name, given[name])

    limits = Limits(
        parse_size("max_size", given["max_size"]),
        check_integer("max_depth", given["max_depth"]),
        check_integer("max_arrays", given["max_arrays"]),
    )
    dialect = Dialect(
        _separator(text("separator")),
        None if given["decimal"] is None else check_choice("decimal", given["decimal"], (".", ",")),
        _encoding(text("encoding")),
        check_integer("skip_rows", given["skip_rows"], 0),
    )
    window, bin_width = _window(given["window"], given["bin_width"])
    return Options(
        variable=text("variable"),
        axes=None if given["axes"] is None else parse_axes(given["axes"]),
        transpose=check_flag("transpose", given["transpose"]),
        nan_padded=check_flag("nan_padded", given["nan_padded"]),
        match_rows=check_choice("match_rows", given["match_rows"], ("label", "position")),
        header=None if given["header"] is None else check_flag("header", given["header"]),
        index=given["index"] if isinstance(given["index"], bool) else text("index"),
        columns=_columns(given["columns"]),
        neurons=texts("neurons", given["neurons"]),
        dialect=dialect,
        trials_table=text("trials_table"),
        event=text("event"),
        window=window,
        bin_width=bin_width,
        by_area=check_flag("by_area", given["by_area"]),
        unit_filter=texts("unit_filter", given["unit_filter"]),
        trial_filter=texts("trial_filter", given["trial_filter"]),
        exclude=texts("exclude", given["exclude"]),
        limits=limits,
    )


def parse_axes(axes: str | Sequence[str]) -> tuple[str, ...]:
    """The axes by their plain names, in which 'trial' has become 'stimulus' or 'repeat' and 'channel' 'neuron'."""
    given = axes.replace(",", " ").split() if isinstance(axes, str) else list(axes) if np.iterable(axes) else [axes]
    names = [str(name).strip().lower() for name in given]
    names = [
        name if name in _AXIS_SYNONYMS else name.removesuffix("s") if name != "stimulus" else name for name in names
    ]
    names = [_AXIS_SYNONYMS.get(name, name) for name in names]
    if unknown := [word for word, name in zip(given, names, strict=True) if name not in _AXES]:
        raise InputError(f"An axis cannot be called {listing(unknown)}. The names are {', '.join(_AXES)}.")
    plain = {"trial": "repeat" if "stimulus" in names else "stimulus", "channel": "neuron"}
    names = [plain.get(name, name) for name in names]
    if len(set(names)) < len(names) or "neuron" not in names or not {"stimulus", "time"} & set(names):
        raise InputError(
            f"The axes are {listing(given, 9)}, but they must include stimulus (or trial, or time) and neuron (or "
            "channel), and none may occur twice. An example: stimulus,repeat,neuron."
        )
    if ("height" in names) != ("width" in names) or {"height", "repeat"} <= set(names):
        raise InputError("Feature maps have the axes stimulus, height, width and channel, and no repeat axis.")
    return tuple(names)


def _optional_text(name: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise option_error(name, f"must be text, but it is {value!r}.")


def texts(name: str, value: Any) -> tuple[str, ...]:
    """An argument that is one text or several, as a tuple."""
    values = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    return tuple(text for item in values if (text := _optional_text(name, item)))


def _separator(value: str | None) -> str | None:
    if value is not None and len(_SEPARATORS.get(value, value)) != 1:
        raise option_error("separator", f"must be one character, 'tab' or 'space', but it is {value!r}.")
    return value and _SEPARATORS.get(value, value)


def _encoding(value: str | None) -> str | None:
    try:
        return value and codecs.lookup(value).name
    except LookupError:
        raise InputError(f"There is no encoding {value!r}. Common ones are utf-8, utf-16 and cp1252.") from None


def _columns(value: Any) -> tuple[tuple[str, tuple[str, ...]], ...] | None:
    """The columns of a long table for each role, from a mapping or from 'recording=mouse+area,value=rate'."""
    if value is None:
        return None
    if isinstance(value, str) and all("=" in pair for pair in value.split(",")):
        pairs = (pair.split("=", 1) for pair in value.split(","))
        value = {role.strip(): [name.strip() for name in names.split("+")] for role, names in pairs}
    if not isinstance(value, Mapping):
        raise option_error(
            "columns", f"must give roles their columns, as in 'neuron=roi,value=dff', but it is {value!r}."
        )
    return tuple((check_choice("A role in columns", role, _ROLES), texts(role, names)) for role, names in value.items())


def _window(value: Any, bin_width: Any) -> tuple[tuple[float, float] | None, float | None]:
    width = None if bin_width is None else check_number("bin_width", bin_width, 0, exclusive=True)
    if value is None:
        return None, width
    try:
        start, stop = map(float, value)
    except (TypeError, ValueError):
        start = stop = math.nan
    if isinstance(value, str) or not -math.inf < start < stop < math.inf:
        raise option_error(
            "window", f"must be a start and a later stop, in seconds from the event, but it is {value!r}."
        )
    if width is not None and not math.isclose(math.remainder(stop - start, width), 0, abs_tol=1e-9 * (stop - start)):
        raise InputError(
            f"The window of {stop - start:g} s is not a whole number of bins of {width:g} s. Change one of them."
        )
    return (start, stop), width
