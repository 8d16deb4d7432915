"""What a reader finds in a file, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shapemetrics.core.collection import Entry
from shapemetrics.support.errors import InputError


@dataclass(frozen=True)
class Found:
    """One representation."""

    label: str
    entry: Entry
    # How it is read, in words.
    how: str
    # Its rows are labelled only by a nameless count, as pandas and R write by default.
    numbered: bool = False


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn whatever goes wrong inside the block into one message that names the file."""
    start = f"Cannot read {str(path)!r}."
    try:
        yield
    except InputError as error:
        if str(error).startswith("Cannot read "):
            raise
        raise type(error)(f"{start} {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{start} {error.strerror or error}. Check the path and its permissions.") from error
    except (MemoryError, Warning):
        raise
    except Exception as error:
        # The parsers of a dozen formats raise nearly every kind of exception on damaged bytes.
        detail = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise InputError(f"{start} It is truncated or damaged ({detail}). Copy or save it again.") from error
