"""Telling the user which tables were read in an encoding that had to be guessed."""

import codecs
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from shapemetrics.sources.encoding import CERTAIN, table_encoding
from shapemetrics.sources.files import unpacked_end
from shapemetrics.sources.options import Limits
from shapemetrics.sources.registry import claimed_format
from shapemetrics.sources.tables.reader import TEXT_TABLES
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import ShapeWarning

REMEDY = "give the encoding with --encoding, or save as UTF-8"


def warn_of_guesses(
    recordings: Iterable[PathLike | None],
    companions: Iterable[PathLike | None],
    stated: str | None,
    remedy: str = REMEDY,
) -> None:
    """Warn once for each guessed encoding. `companions` are tables of metadata, conditions or runs.

    The warning comes at once and is not saved with the results, since garbled labels may be why the command fails.
    """
    known = (*CERTAIN, stated and codecs.lookup(stated).name)
    guessed = defaultdict(list)
    for companion, names in ((False, recordings), (True, companions)):
        for name in dict.fromkeys(filter(None, names)):
            # A file that cannot be read gets its error from its reader, and --conditions may name no file at all.
            with suppress(InputError, OSError, RuntimeError):
                path = Path(name).expanduser()
                if claimed_format(path) in TEXT_TABLES:
                    unpacked_end(path, Limits())
                    guessed[table_encoding(path, stated, companion=companion)].append(str(path))
    for encoding, paths in guessed.items():
        if encoding not in known:
            message = (
                f"The encoding of {listing(paths, 3)} was guessed to be {encoding}. If labels look wrong, {remedy}."
            )
            warnings.warn(message, ShapeWarning, stacklevel=2)
