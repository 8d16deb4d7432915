"""Writing files so that none is ever half-written, and users' text stays text."""

import csv
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` only once it is complete."""
    target = Path(path).expanduser()
    temporary = target.parent / f".{secrets.token_hex(6)}.partial{target.suffix}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(target)!r}: {error.strerror or error}. Choose another path, or make room."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def cell_text(value: object) -> str:
    """A CSV cell: numbers in full precision, and an apostrophe before text that a spreadsheet would run."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating):
        return repr(float(value))
    return str(value) if isinstance(value, int | np.integer) else cell_text(str(value))


def write_csv(path: PathLike, rows: Iterable[Iterable[object]]) -> None:
    """Write rows, the header among them, as UTF-8."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows(map(cell_text, row) for row in rows)
