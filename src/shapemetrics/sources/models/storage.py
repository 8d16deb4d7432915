"""Where activations go, batch by batch: into memory, or into a folder of .npy files."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.lib import format as npy

from shapemetrics.core.collection import Collection
from shapemetrics.core.rows import with_rows
from shapemetrics.sources.arrays.numpy_files import NPY
from shapemetrics.sources.manifest import RowCounts, Stimuli, read_manifest, write_manifest
from shapemetrics.sources.options import Limits, Options
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import partial
from shapemetrics.support.memory import require_memory
from shapemetrics.support.types import Array

_AXES = {2: ("stimulus", "neuron"), 4: ("stimulus", "channel", "height", "width")}


class Pooled(NamedTuple):
    """One layer's rows for one batch."""

    values: Array
    # How many of them each stimulus has.
    counts: list[int]
    tokens: bool


class Store:
    """Rows of each layer, gathered in memory."""

    def __init__(self) -> None:
        # For each layer, an array of no rows with the shape and type that its rows must have.
        self._empty: dict[str, Array] = {}
        self._parts: dict[str, list[Array]] = {}
        self._counts: dict[str, list[int]] = {}
        self._tokens: dict[str, bool] = {}

    def expect(self, count: int) -> None:
        """Refuse at once a total number of bytes that will not fit."""
        require_memory(count, "Keeping the activations", "Pool them (pool='mean'), or stream them to disk (out=).")

    def add(self, label: str, pooled: Pooled) -> None:
        rows = pooled.values
        empty = self._empty.setdefault(label, rows[:0].copy())
        if rows.shape[1:] != empty.shape[1:] or rows.dtype != empty.dtype:
            raise InputError(
                f"The layer {label!r} gave rows of shape {empty.shape[1:]}, and later {rows.shape[1:]}. Give all "
                "inputs one size, or pool the layer (pool=)."
            )
        self._append(label, rows)
        self._counts.setdefault(label, []).extend(pooled.counts)
        self._tokens[label] = pooled.tokens

    def _row_counts(self, label: str) -> RowCounts:
        counts = self._counts[label]
        return RowCounts(counts[0] if len(set(counts)) == 1 else tuple(counts), self._tokens[label])

    def _append(self, label: str, rows: Array) -> None:
        self._parts.setdefault(label, []).append(rows)

    def finish(self, stimuli: Stimuli, about: Mapping[str, Any]) -> Collection:
        rows = {label: stimuli.rows(self._row_counts(label)) for label in self._empty}
        return Collection({label: with_rows(np.concatenate(self._parts.pop(label)), rows[label]) for label in rows})


class FolderStore(Store):
    """Rows of each layer, appended to a file that enters the folder only once all are complete."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        super().__init__()
        self._folder, self._scratch = folder, scratch
        self._rows: dict[str, int] = {}
        # The files of an earlier extraction, which alone may be replaced.
        self._earlier = read_manifest(folder)

    def expect(self, count: int) -> None:
        if count > shutil.disk_usage(self._scratch).free:
            raise InputError(
                f"The activations need {count / 1e9:.3g} GB, more than is free in {str(self._folder)!r}. Pool them."
            )

    def _append(self, label: str, rows: Array) -> None:
        name = _file_name(label)
        if label not in self._rows and name not in self._earlier and (self._folder / name).exists():
            raise InputError(
                f"{str(self._folder / name)!r} exists, and is not from an extraction. Choose another folder."
            )
        count = self._rows.get(label, 0) + len(rows)
        with _writing(self._folder), (self._scratch / name).open("r+b" if label in self._rows else "xb") as file:
            # NumPy pads the header so that the first axis can grow without moving the data.
            npy.write_array_header_1_0(
                file, {**npy.header_data_from_array_1_0(rows), "shape": (count, *rows.shape[1:])}
            )
            file.seek(0, 2)
            file.write(rows.data)
        self._rows[label] = count

    def finish(self, stimuli: Stimuli, about: Mapping[str, Any]) -> Collection:
        axes = {_file_name(label): _AXES[rows.ndim] for label, rows in self._empty.items()}
        counts = {_file_name(label): self._row_counts(label) for label in self._empty}
        with _writing(self._folder):
            for stale in self._folder.glob("*.npy"):
                if stale.name in self._earlier:
                    stale.unlink()
            write_manifest(self._folder, axes, counts, stimuli, about)
            for name in axes:
                (self._scratch / name).replace(self._folder / name)
        unlimited = Options(limits=Limits(size=2**62))
        files = (NPY.entries(label, self._folder / _file_name(label), unlimited)[0] for label in self._empty)
        return Collection({file.label: file.entry for file in files})


@contextmanager
def open_store(folder: Path | None) -> Iterator[Store]:
    """A store in memory or, for a folder, one that cleans up after itself if the extraction fails."""
    if folder is None:
        yield Store()
        return
    fresh = not folder.exists()
    try:
        with ExitStack() as stack:
            with _writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                scratch = stack.enter_context(partial(folder))
                scratch.mkdir()
            yield FolderStore(folder, scratch)
    finally:
        if fresh:
            with suppress(OSError):  # It goes only if a failure has left it empty.
                folder.rmdir()


def _file_name(label: str) -> str:
    return f"{quote(label, safe='# ')}.npy"


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {str(folder)!r}: {error.strerror or error}. Choose another folder, or make room."
        ) from error
