"""What every reader needs of the file system: walking folders, errors that name the file, and a cache of parses."""

import threading
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from cachetools import Cache, LRUCache

from shapemetrics.support.errors import InputError

T = TypeVar("T")

# How the names begin that editors, spreadsheets and archivers give to their own files.
HIDDEN = (".", "~$", "__MACOSX")

# The bytes cached besides the largest item, which may have any size because it is the dearest to parse again.
_CACHE_BYTES = 64_000_000
# From (path, the file's state on disk, name) to (value, bytes).
_cache: LRUCache[tuple[Any, ...], tuple[Any, int]] = LRUCache(maxsize=64)
_cache_lock = threading.Lock()
# Threads that want the same file wait for a single parse. A path's hash picks its lock, so files seldom share one.
_file_locks = tuple(threading.RLock() for _ in range(61))


def is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def walk(folder: Path, keep_whole: Callable[[Path], object] = lambda folder: False) -> Iterator[Path]:
    """The files at any depth, without hidden ones. A folder that passes `keep_whole` is yielded, and not entered."""

    def below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        real = folder.resolve()
        if real in ancestors:  # A link has led back to a folder that is being walked.
            return
        try:
            children = [child for child in folder.iterdir() if not child.name.startswith(HIDDEN)]
        except OSError as error:
            raise InputError(f"Cannot list {str(folder)!r}: {error.strerror}. Check its permissions.") from error
        for child in children:
            if child.is_dir():
                yield from [child] if keep_whole(child) else below(child, ancestors | {real})
            elif child.is_file() or not child.exists():  # A broken link is a missing recording, and must be reported.
                yield child

    return below(folder, frozenset())


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn whatever goes wrong inside the block into an `InputError` that names the file.

    The error carries the path as `filename`, as an `OSError` does, so that nested blocks name only the innermost.
    """

    def naming_file(problem: object, kind: type[InputError] = InputError) -> InputError:
        error = kind(f"Cannot read {str(path)!r}. {problem}")
        error.filename = str(path)  # type: ignore[attr-defined]
        return error

    try:
        yield
    except InputError as error:
        if hasattr(error, "filename"):
            raise
        raise naming_file(error, type(error)) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise naming_file(f"{error.strerror or error}. Check the path and its permissions.") from error
    except (MemoryError, Warning):
        raise
    except Exception as error:
        # The parsers of a dozen formats raise nearly every kind of exception on damaged bytes.
        detail = str(error).strip().partition("\n")[0][:160] or type(error).__name__
        raise naming_file(f"It is truncated or damaged ({detail}). Copy or save it again.") from error


def cached(path: Path, name: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
    """`make()`, or its earlier result under this name if the file has not changed since.

    With it, the K representations of one file cost one parse and not K. `size` gives a result's bytes.
    """
    status = path.stat()
    key = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, name)
    with _file_locks[hash(path) % len(_file_locks)]:
        with _cache_lock:
            if key in _cache:
                return _cache[key][0]
        value = make()
        with _cache_lock:
            _cache[key] = value, size(value)
            while _bytes_besides_largest() > _CACHE_BYTES:
                _cache.popitem()
        return value


def _bytes_besides_largest() -> int:
    # A look-up through the base class does not count as a use.
    sizes = [Cache.__getitem__(_cache, key)[1] for key in _cache]
    return sum(sizes) - max(sizes)


def forget(paths: Container[Path] | None = None) -> None:
    """Drop what is cached of these files, or of all. It never waits, since the garbage collector calls it."""
    if _cache_lock.acquire(blocking=False):
        try:
            for key in [key for key in _cache if paths is None or key[0] in paths]:
                del _cache[key]
        finally:
            _cache_lock.release()
