"""The error for bad input, and helpers that word it."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""

    __module__ = "shapemetrics"

    # Only on errors from `option_error`.
    option: str
    # Only on errors from `lacking`.
    lacks: dict[str, str]


class TooFewStimuliError(InputError):
    """Responses that do not vary enough to have a distance, which more stimuli might mend."""


class MissingValuesError(InputError):
    """Responses with gaps, which `missing=` might settle."""


class MissingExtraError(InputError, ImportError):
    """A feature was asked for whose optional dependency is not installed."""


def option_error(option: str, problem: str) -> InputError:
    """The error for a bad value of one option. It opens with the name, for which the command line puts the flag."""
    error = InputError(f"{option} {problem}")
    error.option = option
    return error


def lacking(message: str, **options: str) -> InputError:
    """The error for reading options that have to be given, each with a word in capitals for its value."""
    error = InputError(message)
    error.lacks = options
    return error


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which could not be imported ({error}). "
            f'In your copy of shapemetrics, run: pip install ".[{extra}]"'
        ) from error


def listing(items: Iterable[object], limit: int = 6) -> str:
    """The first few items, quoted, and a count of the rest."""
    quoted = [repr(item) for item in items]
    rest = len(quoted) - limit
    return ", ".join(quoted[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """A count with its noun: '1 pair', '1,200 pairs'."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
