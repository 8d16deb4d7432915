"""extraction.json, which `extract` leaves beside its arrays to give their order and name their axes.

docs/formats.md describes it.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shapemetrics.core.rows import Rows
from shapemetrics.sources.files import cached, reading
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import replacing

_NAME = "extraction.json"
_VERSION = 1


def write_manifest(folder: Path, axes: Mapping[str, tuple[str, ...]], about: Mapping[str, Any]) -> None:
    content = {"format": f"shapemetrics extraction {_VERSION}", "files": axes, **about}
    with replacing(folder / _NAME) as temporary:
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")


def recorded_rows(path: Path, count: int) -> Rows | None:
    """What the manifest beside an extracted file of `count` rows says of them. None for any other file."""
    return None


def read_manifest(folder: Path) -> dict[str, tuple[str, ...]]:
    """The axes of each extracted file in a folder, in the order in which the layers ran. Empty for other folders."""
    path = folder.absolute() / _NAME
    if not path.is_file():
        return {}

    def parse() -> dict[str, tuple[str, ...]]:
        with reading(path):
            text = path.read_bytes()
            # Another program's file of this name is passed over, even if it is not valid JSON.
            stated = re.search(rb"shapemetrics extraction (\d+)", text[:100])
            if stated is None:
                return {}
            if int(stated[1]) > _VERSION:
                raise InputError(
                    f"It has format version {int(stated[1])}, but this version of shapemetrics reads up to "
                    f"{_VERSION}. Upgrade shapemetrics."
                )
            return {str(name): tuple(axes) for name, axes in json.loads(text)["files"].items()}

    return cached(path, "manifest", parse, len)
