"""Text files and workbooks as rows of cells."""

import csv
import datetime
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from shapemetrics.core.labels import label_text
from shapemetrics.sources.encoding import table_encoding
from shapemetrics.sources.options import Dialect, Limits
from shapemetrics.sources.tables.cells import Stored, clean, is_number
from shapemetrics.sources.tables.commas import is_one_column
from shapemetrics.support.errors import InputError, listing

_NAMES = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
_BLANK = " \t\r\n\xa0\ufeff\x1a\x00"


class Row(NamedTuple):
    line: int
    # Stripped, and without the empty ones at the end.
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    # The rows that are not blank, from the top on each call.
    rows: Callable[[], Iterator[Row]]
    how: str
    name: str | None = None
    separator: str | None = None
    # The first line is in quotes and the numbers below are not, which is how R marks names such as 17.
    quoted_top: bool = False

    def head(self) -> list[Row]:
        """Enough rows to show how the table is laid out."""
        head: list[Row] = []
        count = 0
        for row in self.rows():
            head.append(row)
            count += len(row.cells)
            if len(head) >= 200 or (count > 20_000 and len(head) >= 12):
                break
        if not head:
            raise InputError("It holds no rows, only blank lines. Save it again.")
        return head


def open_sheets(
    path: Path, format: str, dialect: Dialect, limits: Limits, wanted: str | None = None, *, companion: bool = False
) -> list[Sheet]:
    """The one table of a text file, or those sheets of a workbook that match `wanted` and are not empty."""
    if format == "xlsx":
        return _workbook(path, dialect, limits, wanted)
    limits.admit(path.stat().st_size, "Its text")
    encoding = table_encoding(path, dialect.encoding, companion=companion)
    # A table in another code page may hold bytes that the detected one lacks. As escapes, they keep labels distinct.
    errors = "backslashreplace" if encoding != dialect.encoding and encoding in ("cp1252", "utf-8") else "strict"

    def lines() -> Iterator[str]:
        with path.open(encoding=encoding, errors=errors, newline="") as file:
            try:
                for k, line in enumerate(file):
                    yield "\n" if k < dialect.skip_rows else line.lstrip("\ufeff")
            except UnicodeError as error:
                raise InputError(
                    f"It is not {encoding} text. Give its encoding with --encoding (encoding=)."
                ) from error

    sample = list(islice((line for line in lines() if line.strip(_BLANK)), 60))
    stated = re.fullmatch(r'"?sep=(.)"?[,;\t ]*\s*', sample[0]) if sample else None
    separator = dialect.separator or (stated[1] if stated else _separator(sample))
    if separator == "," and not (dialect.separator or stated) and is_one_column(sample, dialect.decimal):
        separator = ";"

    def rows() -> Iterator[Row]:
        return islice(_split(lines(), separator), bool(stated), None)

    quoted_top = len(sample) > 1 and not any(line.strip().endswith('"') for line in sample[1:])
    quoted_top = quoted_top and all(re.fullmatch(r'"[^"]*"', cell) for cell in sample[0].strip().split(separator))
    how = f"{encoding}, {_NAMES.get(separator, repr(separator))}-separated"
    return [Sheet(rows, how, separator=separator, quoted_top=quoted_top)]


def _trimmed(line: int, cells: list[str]) -> Iterator[Row]:
    while cells and not clean(cells[-1]):
        cells.pop()
    if cells:
        yield Row(line, cells)


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        # A comment stays one cell, so that its words are not counted as columns.
        lines = (line.replace("\t", " ").strip() for line in lines)
        lines = ('"' + line.replace('"', "") + '"' if line.startswith("# ") else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield from _trimmed(reader.line_num, list(map(str.strip, cells)))


def _separator(sample: list[str]) -> str:
    """The one that cuts the most rows into equally many cells, and the most cells into numbers."""
    sample = [line for line in sample if not line.startswith("# ")] or sample
    scores = {}
    for separator in _NAMES:
        try:
            if separator == " ":
                rows = [row.cells for row in _split(sample, " ")]
            else:
                rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        except csv.Error:  # A whole long line as one cell.
            continue
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or 2 * sum(len(row) > 1 for row in rows[-10:]) < len(rows[-10:]):
            continue
        width, count = max(widths.items(), key=lambda item: item[0] * item[1])
        cells = [cell.strip() for row in [row for row in rows if len(row) == width][-10:] for cell in row[:40]]
        numeric = sum(map(is_number, cells)) / max(sum(map(bool, cells)), 1)
        # Cutting at decimal commas also makes numbers, but leaves the real separator inside the other cells.
        uncut = sum(any(mark in cell for mark in "\t;|") for cell in cells) / len(cells)
        # Spaces also stand inside labels, so they separate only what is plainly a table of numbers.
        if separator != " " or numeric >= 0.5:
            scores[separator] = count / len(rows) + numeric - uncut - 0.1 * (separator == " ")
    return max(scores, key=scores.__getitem__, default="\t")


def _workbook(path: Path, dialect: Dialect, limits: Limits, wanted: str | None) -> list[Sheet]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        limits.check_size(sum(member.file_size for member in archive.infolist()), "The workbook, unpacked,")
    sheets = []
    # openpyxl warns of styles and extensions that it skips, none of which hold values.
    with (
        warnings.catch_warnings(action="ignore"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        pages = [page for page in book.worksheets if page.title == wanted] or [
            page for page in book.worksheets if page.sheet_state == "visible" and fnmatchcase(page.title, wanted or "*")
        ]
        if not pages:
            raise InputError(f"It has no sheet {wanted!r}. Its sheets are {listing(book.sheetnames, 12)}.")
        for page in pages:
            page.reset_dimensions()  # The declared extent may be anything.
            rows: list[Row] = []
            count = 0
            for line, values in enumerate(page.iter_rows(values_only=True), start=1):
                count += max(len(values), 1)
                limits.check_size(8 * count, f"The sheet {page.title!r}")
                if values and line > dialect.skip_rows:
                    rows.extend(_trimmed(line, list(map(_text, values))))
            if rows:
                sheets.append(Sheet(rows.__iter__, f"sheet {page.title!r}", page.title))
    if not sheets:
        raise InputError("Its sheets are empty, or hold only formulas that were never calculated. Save it again.")
    return sheets


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Stored(label_text(value))
    return "" if value is None else str(value).strip()
