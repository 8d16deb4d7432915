"""Checks of the arguments of `read` that have a notation of their own."""

import codecs
import math
from collections.abc import Mapping
from typing import Any

from shapemetrics.support.checks import check_choice, check_number
from shapemetrics.support.errors import InputError

ROLES = ("recording", "stimulus", "neuron", "value", "repeat", "time")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def optional_text(name: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise InputError(f"{name} must be text, but it is {value!r}.")


def texts(name: str, value: Any) -> tuple[str, ...]:
    values = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    return tuple(text for item in values if (text := optional_text(name, item)))


def separator(value: str | None) -> str | None:
    if value is not None and len(_SEPARATORS.get(value, value)) != 1:
        raise InputError(f"separator must be one character, 'tab' or 'space', but it is {value!r}.")
    return value and _SEPARATORS.get(value, value)


def encoding(value: str | None) -> str | None:
    try:
        return value and codecs.lookup(value).name
    except LookupError:
        raise InputError(f"There is no encoding {value!r}. Common ones are utf-8, utf-16 and cp1252.") from None


def columns(value: Any) -> tuple[tuple[str, tuple[str, ...]], ...] | None:
    """The columns of a long table for each role, from a mapping or from 'recording=mouse+area,value=rate'."""
    if value is None:
        return None
    if isinstance(value, str) and all("=" in pair for pair in value.split(",")):
        pairs = (pair.split("=", 1) for pair in value.split(","))
        value = {role.strip(): [name.strip() for name in names.split("+")] for role, names in pairs}
    if not isinstance(value, Mapping):
        raise InputError(f"columns must give roles their columns, as in 'neuron=roi,value=dff', but it is {value!r}.")
    return tuple((check_choice("A role in columns", role, ROLES), texts(role, names)) for role, names in value.items())


def window(value: Any, bin_width: Any) -> tuple[tuple[float, float] | None, float | None]:
    width = None if bin_width is None else check_number("bin_width", bin_width, 0, exclusive=True)
    if value is None:
        return None, width
    try:
        start, stop = map(float, value)
    except (TypeError, ValueError):
        start = stop = math.nan
    if isinstance(value, str) or not -math.inf < start < stop < math.inf:
        raise InputError(f"window must be a start and a later stop, in seconds from the event, but it is {value!r}.")
    if width is not None and not math.isclose(math.remainder(stop - start, width), 0, abs_tol=1e-9 * (stop - start)):
        raise InputError(
            f"The window of {stop - start:g} s is not a whole number of bins of {width:g} s. Change one of them."
        )
    return (start, stop), width
