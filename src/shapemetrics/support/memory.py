"""How much memory there is, and sizes as people write them."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from numbers import Real
from pathlib import Path

from shapemetrics.support.errors import InputError, option_error

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")

# Asking the system costs more than an allocation this small.
_NEGLIGIBLE = 32_000_000
_room: ContextVar[int | None] = ContextVar("room", default=None)


def parse_size(name: str, size: object) -> int:
    """Bytes, from a number of bytes or from text such as '500MB' or '2 GiB'."""
    text = f"{float(size):.0f}" if isinstance(size, Real) and not isinstance(size, bool) else str(size)
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if match:
        number, prefix, binary = match.groups()
        count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
        if count > 0:
            return count
    raise option_error(name, f"must be a positive size such as '500MB' or '4GB', but it is {size!r}.")


def format_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.0f} PB"


def available_memory() -> int:
    """Bytes that this process can still take, within its own limits and those of its container or batch job."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_cgroup_room(), *_ulimit_room()])


def require_memory(count: int, what: str, remedy: str) -> None:
    """Refuse an allocation that cannot fit, before it is made."""
    if count > _NEGLIGIBLE and count > (available := available_memory()):
        raise InputError(
            f"{what} needs {format_size(count)}, but only {format_size(available)} of memory is free. {remedy}"
        )


@contextmanager
def within_memory(what: str, remedy: str) -> Iterator[None]:
    """Refuse in the same way an allocation that was not foreseen, and that the system denies."""
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"{what} needs more than the {format_size(available_memory())} of memory that is free. {remedy}"
        ) from error


@contextmanager
def mapping_files(room: int) -> Iterator[None]:
    """Inside the block, readers map the files that they can, and load no more than `room` bytes of any other.

    A mapped array changes with its file, so only code that does not hand it on to users may ask for this.
    """
    token = _room.set(room)
    try:
        yield
    finally:
        _room.reset(token)


def is_mapping_files() -> bool:
    return _room.get() is not None


def require_room(count: int, what: str) -> None:
    """Refuse to load this many bytes at once, if `mapping_files` allows fewer."""
    if (room := _room.get()) is not None and count > room:
        raise InputError(
            f"{what} would be loaded whole, as {format_size(count)}, which the memory limit does not allow. Raise "
            "memory_limit, or save the rows to compare as an .npy file, which is read a few rows at a time."
        )


def _ulimit_room() -> Iterator[int]:
    """What is left under `ulimit -v` and `ulimit -d`, which count memory that is mapped, used or not."""
    import psutil

    if sys.platform == "linux":
        process = psutil.Process()
        mapped = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, mapped.vms), (psutil.RLIMIT_DATA, mapped.data)):
            if (most := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield max(most - used, 0)


def _cgroup_room() -> Iterator[int]:
    """What is left under each limit set on this process's control groups or their ancestors."""
    try:
        memberships = [line.split(":", 2) for line in _OWN_CGROUPS.read_text().splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        if not controllers:
            root, limit, usage, cache = _CGROUP_ROOT, "max", "current", "inactive_file"
        elif "memory" in controllers.split(","):
            root = _CGROUP_ROOT / "memory"
            limit, usage, cache = "limit_in_bytes", "usage_in_bytes", "total_inactive_file"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (root / ancestor for ancestor in (group, *group.parents)):
            # A group with no limit has no such file, or 'max' in it.
            with suppress(OSError, ValueError):
                most, used = (int((folder / f"memory.{name}").read_text()) for name in (limit, usage))
                stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                yield max(most - used + int(stats.get(cache, 0)), 0)
