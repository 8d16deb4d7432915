"""Writing files so that none is ever half-written, and users' text stays text."""

import csv
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock of this file, or raise TimeoutError if another does. The system frees a killed process's lock."""
    from filelock import FileLock

    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            # Removed while it is held. Whoever opened it meanwhile finds it unlinked, and filelock starts again.
            _remove(path)


@contextmanager
def partial(folder: Path, suffix: str = "") -> Iterator[Path]:
    """A free name in `folder` for an unfinished file or folder, which is removed on leaving.

    A lock beside it shows that its writer is alive. What killed writers have left in `folder` is removed first.
    """
    for left in list(folder.glob(".*.partial*")):
        if match := _PARTIAL.match(left.name):
            lock = folder / f"{match[0]}-lock"
            with suppress(OSError), locked(lock):
                if left != lock:
                    _remove(left)
    name = f".{secrets.token_hex(6)}.partial"
    with locked(folder / f"{name}-lock", wait=True):
        try:
            yield folder / f"{name}{suffix}"
        finally:
            _remove(folder / f"{name}{suffix}")


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which takes the place of `path` only once it is complete."""
    target = Path(path).expanduser()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial(target.parent, target.suffix) as temporary:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(target)!r}: {error.strerror or error}. Choose another path, or make room."
        ) from error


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
