"""The error for bad input, and helpers that word it."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""

    __module__ = "shapemetrics"


class OptionError(InputError):
    """A bad value of one option. The message opens with its name, for which the command line puts the flag."""

    def __init__(self, option: str, problem: str) -> None:
        super().__init__(f"{option} {problem}")
        self.option, self.problem = option, problem

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        # An error on a Dask worker comes back as a pickle, which by default passes the message alone to `__init__`.
        return type(self), (self.option, self.problem)


class TooFewStimuliError(InputError):
    """Responses that do not vary enough to have a distance, which more stimuli might mend."""


class MissingExtraError(InputError, ImportError):
    """A feature was asked for whose optional dependency is not installed."""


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
