"""extraction.json, which `extract` leaves beside its arrays to give their order, their axes and their stimuli.

docs/formats.md describes it.
"""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from shapemetrics.core.rows import Ids, Rows
from shapemetrics.sources.files import cached, reading
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.files import replacing
from shapemetrics.support.notes import note

IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
SOUND_ENDINGS = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff", ".opus")
_NAME = "extraction.json"
_VERSION = 2

StimulusKind: TypeAlias = Literal["text", "file", "content"]


class RowCounts(NamedTuple):
    """How many rows a layer has for each stimulus: one number for all, or one for each."""

    each: int | tuple[int, ...]
    # The rows are single tokens or time steps.
    tokens: bool = False


class Stimuli:
    """A model's inputs in order, as texts, paths of images or sounds, or digests of tensors."""

    def __init__(self, kind: StimulusKind, values: Sequence[str]) -> None:
        self.kind, self.values = kind, tuple(map(str, values))
        self._rows: dict[RowCounts, Rows] = {}

    @cached_property
    def ids(self) -> tuple[Ids, ...]:
        return _file_ids(self.values) if self.kind == "file" else (Ids(self.kind, self.kind, self.values),)

    def total(self, counts: RowCounts) -> int:
        return counts.each * len(self.values) if isinstance(counts.each, int) else sum(counts.each)

    def rows(self, counts: RowCounts) -> Rows:
        """The rows of a layer. Layers with equal counts share one object, so that many cost no more than one."""
        if counts not in self._rows:
            each = [counts.each] * len(self.values) if isinstance(counts.each, int) else counts.each
            ids = (ids._replace(values=tuple(chain.from_iterable(map(repeat, ids.values, each)))) for ids in self.ids)
            self._rows[counts] = Rows(tuple(ids), tokens=counts.tokens)
        return self._rows[counts]


def _file_ids(paths: Sequence[str]) -> tuple[Ids, ...]:
    """The ways in which a table or another extraction may name these files, wherever their folder lies."""
    parts = [path.replace("\\", "/").split("/") for path in paths]
    levels = zip(*(path[:-1] for path in parts), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = tuple("/".join(path[shared:]) for path in parts)
    stems = tuple(posixpath.splitext(name)[0] for name in names)
    # Where cat.png lies beside cat.jpg, the ending is all that tells them apart.
    noun = "sound" if paths[0].lower().endswith(SOUND_ENDINGS) else "image"
    ids = [Ids("file", noun, stems if len(set(stems)) == len(set(names)) else names), Ids("name", "file", names)]
    for name, values in ((f"{noun} without its folder", stems), ("file without its folder", names)):
        bare = tuple(map(posixpath.basename, values))
        if bare != values and len(set(bare)) == len(set(names)):
            ids.append(Ids("name", name, bare))
    return tuple(ids)


class _Manifest(NamedTuple):
    axes: dict[str, tuple[str, ...]]
    pool: str | int = "mean"
    stimuli: Stimuli | None = None
    # By file. Version 1 has none.
    counts: Mapping[str, RowCounts] = {}
    nbytes: int = 0


def write_manifest(
    folder: Path,
    axes: Mapping[str, tuple[str, ...]],
    counts: Mapping[str, RowCounts],
    stimuli: Stimuli,
    about: Mapping[str, Any],
) -> None:
    files: dict[RowCounts, list[str]] = {}
    for name, rows in counts.items():
        files.setdefault(rows, []).append(name)
    content = {
        "format": f"shapemetrics extraction {_VERSION}",
        "files": axes,
        **about,
        "stimulus_kind": stimuli.kind,
        "stimuli": stimuli.values,
        "rows": [{"files": names, "per_stimulus": rows.each, "tokens": rows.tokens} for rows, names in files.items()],
    }
    with replacing(folder / _NAME) as temporary:
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, tuple[str, ...]]:
    """The axes of each extracted file in a folder, in the order in which the layers ran. Empty for other folders."""
    return _read(folder).axes


def recorded_rows(path: Path, count: int) -> Rows | None:
    """What the manifest beside an extracted file of `count` rows says of them. None for any other file."""
    axes, pool, stimuli, counts, _ = _read(path.parent)
    if path.name not in axes:
        return None
    matrix = len(axes[path.name]) == 2
    if stimuli is None:
        return Rows(tokens=True) if matrix and pool == "none" else None
    # Version 1 does not record the rows, so we take what its pooling could have given.
    possible = [RowCounts(1)]
    if path.name in counts:
        possible = [counts[path.name]]
    elif matrix and pool == "none" and count > len(stimuli.values):
        if stimuli.kind == "text":
            return Rows(tokens=True, inputs=stimuli.ids[0])
        possible.append(RowCounts(count // len(stimuli.values), tokens=True))
    elif matrix and isinstance(pool, int) and stimuli.kind == "text":
        possible.append(RowCounts(pool))
    for rows in possible:
        if stimuli.total(rows) == count:
            return stimuli.rows(rows)
    note(
        f"A file of {counted(count, 'row')} does not fit the stimuli in the {_NAME} beside it, so it has been "
        "replaced, and its rows are matched by position. If that is meant, give it another name or folder.",
        str(path),
    )
    return None


def _read(folder: Path) -> _Manifest:
    path = folder.absolute() / _NAME
    if not path.is_file():
        return _Manifest({})
    return cached(path, "manifest", lambda: _parse(path), lambda manifest: manifest.nbytes)


def _parse(path: Path) -> _Manifest:
    with reading(path):
        text = path.read_bytes()
        # Another program's file of this name is passed over, even if it is not valid JSON.
        stated = re.search(rb"shapemetrics extraction (\d+)", text[:100])
        if stated is None:
            return _Manifest({})
        if (version := int(stated[1])) > _VERSION:
            raise InputError(
                f"It has format version {version}, but this version of shapemetrics reads up to {_VERSION}. "
                "Upgrade shapemetrics."
            )
        content = json.loads(text)
        axes = {str(name): tuple(axes) for name, axes in content["files"].items()}
        values = content.get("stimuli") or ()
        counts: dict[str, RowCounts] = {}
        if version == 1:
            kind: Any = "file" if all(value.lower().endswith(IMAGE_ENDINGS) for value in values) else "text"
        else:
            kind = content["stimulus_kind"]
            for rows in content["rows"]:
                each = rows["per_stimulus"]
                each = each if isinstance(each, int) else tuple(map(int, each))
                if not isinstance(each, int) and len(each) != len(values):
                    raise InputError(f"It lists {len(values):,} stimuli, but rows for {len(each):,}. Extract again.")
                counts |= dict.fromkeys(rows["files"], RowCounts(each, bool(rows["tokens"])))
        return _Manifest(axes, content.get("pool"), Stimuli(kind, values) if values else None, counts, len(text))
