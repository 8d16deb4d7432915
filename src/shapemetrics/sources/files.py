"""What every reader needs of the file system: walking folders, errors that name the file, and a cache of parses."""

import errno
import gzip
import io
import sys
import threading
import traceback
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NamedTuple, TypeVar, cast

from cachetools import Cache, LRUCache

from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import InputError

T = TypeVar("T")

# How the names begin that editors, spreadsheets and archivers give to their own files.
HIDDEN = (".", "~$", "__MACOSX")

# The exceptions by which parsers refuse bytes, by their classes' full names, since most libraries are not imported.
_DAMAGE = {
    *("builtins.EOFError", "builtins.UnicodeDecodeError", "zipfile.BadZipFile", "gzip.BadGzipFile", "zlib.error"),
    *("struct.error", "json.decoder.JSONDecodeError", "xml.etree.ElementTree.ParseError", "lxml.etree.XMLSyntaxError"),
    *("safetensors_rust.SafetensorError", "safetensors._safetensors_rust.SafetensorError"),
    *(
        "nibabel.filebasedimages.ImageFileError",
        "nibabel.spatialimages.HeaderDataError",
        "xml.parsers.expat.ExpatError",
    ),
    *("nibabel.wrapstruct.WrapStructError", "binascii.Error", "pyarrow.lib.ArrowInvalid"),
}
# Some parsers use Python's general exceptions for that. These mean damage only if the named module raised them.
_DAMAGE_IN: dict[str, tuple[type[Exception], ...]] = {
    "h5py": (OSError, RuntimeError, KeyError),
    "zipfile": (OSError, KeyError),
    "numpy.lib.format": (ValueError,),
    "numpy.lib._format_impl": (ValueError,),
    "nibabel.volumeutils": (OSError,),
    "nibabel.gifti.parse_gifti_fast": (ValueError,),
    "pyarrow": (OSError,),
    "scipy.io._netcdf": (ValueError, TypeError, IndexError, KeyError),
    "numcodecs": (RuntimeError,),
    "zarr": (RuntimeError, ValueError),
    "mne": (ValueError, RuntimeError, OSError, AttributeError),
    "PIL.ImageFile": (OSError,),
    "PIL.PngImagePlugin": (SyntaxError,),
}

# A gzip file that unpacks to no more than this is kept in memory, since a table is gone through several times.
_MOST_UNPACKED = 256_000_000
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
        named = naming_file(error, type(error))
        if hasattr(error, "lacks"):
            named.lacks = error.lacks
        raise named from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise naming_file(f"{error.strerror or error}. Check the path and its permissions.") from error
    except (MemoryError, Warning):
        raise
    except Exception as error:
        raise naming_file(_explain(error)) from error


class _Unpacked(NamedTuple):
    size: int
    # All of it if it is short, and otherwise its last bytes.
    content: bytes


def _unpacked(path: Path, limits: Limits) -> _Unpacked:
    """The size that a gzip file declares is that of its last member, modulo 4 GB, so its bytes are counted."""

    def unpack() -> _Unpacked:
        size, chunks = 0, list[bytes]()
        with gzip.open(path) as file:
            while chunk := file.read(1 << 22):
                size += len(chunk)
                limits.check_size(size, "Unpacking only a part of it")
                chunks = [*chunks[-1:], chunk] if size > _MOST_UNPACKED else [*chunks, chunk]
        return _Unpacked(size, b"".join(chunks))

    return cached(path.absolute(), "gzip", unpack, lambda found: len(found.content))


def open_unpacked(path: Path) -> IO[bytes]:
    """A file's bytes, which are unpacked if its name ends in .gz. `unpacked_end` must have passed it."""
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    size, content = _unpacked(path, Limits(sys.maxsize))
    return io.BytesIO(content) if size == len(content) else cast(IO[bytes], gzip.open(path))


def unpacked_end(path: Path, limits: Limits) -> bytes:
    """The last bytes that `open_unpacked` gives, once all of them have been held against the limits."""
    if path.suffix.lower() == ".gz":
        size, end = _unpacked(path, limits)
    else:
        with path.open("rb") as file:
            file.seek(max((size := path.stat().st_size) - 4, 0))
            end = file.read()
    limits.admit(size, "Its contents")
    return end[-4:]


def damaged(evidence: str) -> InputError:
    """The error for bytes that break the rules of their format."""
    return InputError(f"It is truncated or damaged ({evidence}). Copy or save it again.")


def _explain(error: Exception) -> str:
    """An exception from inside a reader, in words. The file is blamed only where a parser has refused its bytes."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    ours = max(k for k, module in enumerate(modules) if module.startswith("shapemetrics."))
    # A library that lacks a name, or is compiled, leaves no frame. The exception then points to it, or failing that
    # the objects that our last function was working with.
    missing = error.name if isinstance(error, ImportError) else _module_of(getattr(error, "obj", error))
    involved = _libraries([*modules[ours + 1 :], missing or ""])
    nearby = _libraries(["shapemetrics", *map(_module_of, frames[ours].f_locals.values())])
    # hdmf puts a dump of the object that it could not build before the reason.
    text = str(error.args[-1] if len(str(error)) > 300 and error.args else error)
    detail = " ".join(text.split())[:300].rstrip(".")
    # zlib and struct each call their exception just 'error'.
    title = f"{_module_of(error)}.error" if type(error).__name__ == "error" else type(error).__name__
    report = f"{title} in {', '.join(involved or nearby)}" + f": {detail}" * bool(detail)
    if isinstance(error, BlockingIOError):
        return f"Another program has locked it ({report}). Close it there."
    # A damaged offset in an archive makes the system refuse a seek as invalid.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return f"The system could not read it ({report}). Check the path and the drive."
    names = {f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__}
    general = _DAMAGE_IN.get(modules[-1]) or _DAMAGE_IN.get(modules[-1].partition(".")[0], ())
    if names & _DAMAGE or type(error) in general:
        return str(damaged(report))
    if "PIL.UnidentifiedImageError" in names:
        return f"It is damaged, or in a format that pillow cannot decode ({report}). Save it as PNG or JPEG."
    return (
        f"{report}. The fault may lie in the software and not in the file: upgrade or install what is named "
        "(pip install --upgrade). If that does not help and other programs open the file, report it as a bug."
    )


def _module_of(value: object) -> str:
    return value.__name__ if isinstance(value, ModuleType) else type(value).__module__


def _libraries(modules: list[str]) -> list[str]:
    """The installed packages that hold these modules, with their versions."""
    from importlib import metadata

    found = []
    for package in dict.fromkeys(module.partition(".")[0] for module in modules):
        name = {"PIL": "pillow", "safetensors_rust": "safetensors"}.get(package, package)
        if name and name not in sys.stdlib_module_names:
            with suppress(metadata.PackageNotFoundError):
                found.append(f"{name} {getattr(sys.modules.get(package), '__version__', '') or metadata.version(name)}")
    return found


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
