"""The encoding of a text file, which chardet chooses from a short list of candidates."""

import codecs
import functools
from collections.abc import Sequence
from pathlib import Path

from shapemetrics.sources.files import open_unpacked
from shapemetrics.support.errors import InputError

# What the bytes themselves prove: valid UTF-8 (of which ASCII is a part), or a byte order mark. The rest are guesses.
CERTAIN = ("utf-8", "utf-16", "utf-32")
# These show in a pattern of zero bytes or of escapes, so no Western text is mistaken for them.
_PATTERNED = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "iso2022_jp")
# A table has too few words to tell code pages apart: with more on offer, chardet garbles up to two thirds of
# Western tables. Digits are ASCII in all of them, so a wrong one garbles the labels only.
WESTERN = ("cp1252",)
# Sentences do show their script.
ANY_SCRIPT = (*WESTERN, "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp932", "euc-jp", "gb18030", "big5", "cp949")


def detect_encoding(content: bytes, code_pages: Sequence[str] = WESTERN) -> str:
    """Python's name for the form of Unicode, or else the one of `code_pages`, that fits the content best."""
    import chardet

    name = chardet.detect(
        content,
        # The only accent may be in the last line. What some programs pad a file with would make it look binary.
        max_bytes=len(content.rstrip(b"\0\x1a")) or 1,
        include_encodings=("ascii", *CERTAIN, *_PATTERNED, *code_pages),
        compat_names=False,
    )["encoding"]
    if name is None:
        raise InputError(
            "It holds binary data, not a table of text. Give it the extension of its real format, or if it is text, "
            "its encoding with --encoding (encoding=)."
        )
    return "utf-8" if name == "ascii" else name


def table_encoding(path: Path, stated: str | None, *, companion: bool = False) -> str:
    """The encoding that the user has stated, or else the detected one.

    A `companion`, such as a table of metadata or conditions, is often saved by another program than the recordings
    for which the encoding was stated. It takes only a stated code page, and only in place of a guessed one.
    """
    stated = stated and codecs.lookup(stated).name
    if stated and not companion:
        return stated
    status = path.stat()
    detected = _detected(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return stated if stated and detected in WESTERN and not stated.startswith(("utf", "ascii")) else detected


@functools.lru_cache(maxsize=4096)
def _detected(path: Path, state: tuple[int, ...]) -> str:
    """Kept for as long as the file's `state` on disk lasts, because detection reads all of it."""
    with open_unpacked(path) as file:
        return detect_encoding(file.read())
