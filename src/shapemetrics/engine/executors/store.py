"""Prepared blocks: in memory while they fit, and on disk after that."""

import os
import shutil
import tempfile
import threading
from collections import OrderedDict
from typing import IO, Any

import numpy as np

from shapemetrics.core.comparer import Block
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import format_size
from shapemetrics.support.types import Shape

_REMEDY = "Set TMPDIR to a folder with more room, or raise memory_limit."


def block_bytes(block: Block) -> int:
    return sum(int(array.nbytes) for array in block.values())


def require_disk(count: int) -> None:
    folder = tempfile.gettempdir()
    if count > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The prepared features do not fit in memory, and need {format_size(count)} in {folder}, which has "
            f"{format_size(free)} free. {_REMEDY}"
        )


class BlockStore:
    """Keeps the most recently used blocks within `capacity` bytes. Its file has no name, so no kill leaves it."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._recent: OrderedDict[int, Block] = OrderedDict()
        self._spilled: dict[int, tuple[int, list[tuple[str, Shape, np.dtype[Any]]]]] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.RLock()
        self._closed = False

    def put(self, number: int, block: Block) -> None:
        with self._lock:
            if self._closed:  # by an interruption, while this block was being prepared
                return
            self._recent[number] = block
            self._room -= block_bytes(block)
            while self._room < 0 and self._recent:
                oldest, evicted = self._recent.popitem(last=False)
                self._room += block_bytes(evicted)
                if oldest not in self._spilled:
                    self._write(oldest, evicted)

    def get(self, number: int) -> Block:
        with self._lock:
            if number in self._recent:
                self._recent.move_to_end(number)
                return self._recent[number]
            block = self._read(number)
            self.put(number, block)
            return block

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._recent.clear()
            if self._file is not None:
                self._file.close()

    def _write(self, number: int, block: Block) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `close`)
            start = self._file.seek(0, os.SEEK_END)
            for array in block.values():
                array.tofile(self._file)
        except OSError as error:
            raise InputError(f"Cannot keep prepared features in {tempfile.gettempdir()}: {error}. {_REMEDY}") from error
        self._spilled[number] = start, [(name, array.shape, array.dtype) for name, array in block.items()]

    def _read(self, number: int) -> Block:
        assert self._file is not None
        start, arrays = self._spilled[number]
        self._file.seek(start)
        return {
            name: np.fromfile(self._file, dtype, int(np.prod(shape))).reshape(shape) for name, shape, dtype in arrays
        }
