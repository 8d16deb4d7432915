"""Checks of options. Each returns the value as a plain Python type."""

import math
import sys
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from shapemetrics.support.errors import option_error

Choice = TypeVar("Choice", bound=str)
RandomState = int | np.random.Generator | None


def check_choice(name: str, value: object, choices: Iterable[Choice]) -> Choice:
    valid = list(choices)
    if not isinstance(value, str) or value not in valid:
        raise option_error(name, f"must be one of {', '.join(map(repr, valid))}, but it is {value!r}.")
    return next(choice for choice in valid if choice == value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise option_error(name, f"must be True or False, but it is {value!r}.")
    return bool(value)


def check_integer(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    span = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise option_error(name, f"must be a whole number {span}, but it is {value!r}.")


def check_number(name: str, value: object, low: float, high: float = math.inf, *, exclusive: bool = False) -> float:
    """A finite number between the bounds, which are themselves valid unless `exclusive`."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not exclusive and number in (low, high)):
            return number
    if math.isinf(high):
        span = f"above {low:g}" if exclusive else f"of at least {low:g}"
    else:
        span = f"strictly between {low:g} and {high:g}" if exclusive else f"from {low:g} to {high:g}"
    raise option_error(name, f"must be a number {span}, but it is {value!r}.")


def check_random_state(value: RandomState) -> np.random.Generator:
    if value is None or isinstance(value, np.random.Generator):
        return np.random.default_rng(value)
    return np.random.default_rng(check_integer("random_state", value, 0))


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True


def is_a(data: object, module: str, *names: str) -> bool:
    """`isinstance` for classes of a library that may not have been imported."""
    library = sys.modules.get(module)
    return library is not None and any(isinstance(data, getattr(library, name, ())) for name in names)
