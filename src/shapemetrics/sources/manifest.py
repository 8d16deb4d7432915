"""The record that `extract` leaves beside its arrays, which gives their order and names their axes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapemetrics.sources.cache import cached
from shapemetrics.sources.found import reading
from shapemetrics.support.files import replacing

NAME = "extraction.json"
_FORMAT = "shapemetrics extraction 1"


def write_manifest(folder: Path, axes: Mapping[str, tuple[str, ...]], about: Mapping[str, Any]) -> None:
    with replacing(folder / NAME) as temporary:
        temporary.write_text(json.dumps({"format": _FORMAT, "files": axes, **about}, indent=1), encoding="utf-8")


def read_manifest(folder: Path) -> dict[str, tuple[str, ...]]:
    """The axes of each extracted file in a folder, in the order in which the layers ran."""
    path = folder.absolute() / NAME
    if not path.is_file():
        return {}

    def parse() -> dict[str, tuple[str, ...]]:
        with reading(path):
            text = path.read_bytes()
            if _FORMAT.encode() not in text[:100]:
                return {}
            return {str(name): tuple(axes) for name, axes in json.loads(text)["files"].items()}

    return cached(path, "manifest", parse, len)
