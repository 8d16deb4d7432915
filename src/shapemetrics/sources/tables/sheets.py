"""Text files, workbooks and Parquet files as rows of cells, whatever separates the cells."""

import codecs
import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.core.trials import label_table
from shapemetrics.sources.encoding import WESTERN, table_encoding
from shapemetrics.sources.files import open_unpacked, unpacked_end
from shapemetrics.sources.options import Dialect, Limits
from shapemetrics.sources.tables.cells import Stored, clean, is_number
from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError, import_extra, listing
from shapemetrics.support.notes import ignoring_warnings
from shapemetrics.support.types import Array

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
# About how many cells show how a table is laid out.
_HEAD_CELLS = 20_000
_BLANK = " \t\r\n\xa0\ufeff\x1a\x00"
# Lines of numbers with decimal commas, such as '1.234,5' and '0,5,1,25'. A pair is the digits on both sides of one.
_WHOLE = r"[+\-−]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)"
_PAIR = re.compile(rf"({_WHOLE}),(\d+(?:[eE][+-]?\d+)?)")
_LINE = re.compile(rf"{_WHOLE}|{_PAIR.pattern}(?:,{_PAIR.pattern})*")
# Western words have their accents in ones and twos. Other scripts, misread, give runs of them, or escaped bytes.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f“”‘’]{4}|\\x[89][0-9a-f]")


class Row(NamedTuple):
    line: int
    # Stripped, and without the empty ones at the end.
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A text or Parquet file, or one sheet of a workbook."""

    # Each call goes through the rows that are not blank, from the top.
    rows: Callable[[], Iterator[Row]]
    # How it is read, in words, for `shapemetrics inspect`.
    description: str
    name: str | None = None
    separator: str | None = None
    # The first line is in quotes and the numbers below are not, which is how R marks names such as 17.
    quoted_header: bool = False
    # Warnings for whoever reads the rows to pass on.
    notes: tuple[str, ...] = ()
    # The file ends in the middle of a line, as one that was cut off would.
    open_ended: bool = False
    # For a table whose columns have types: the data frame whose header is line 1, and whose rows follow.
    frame: Any = None
    # For text: each call goes through its lines, from the top. `size` counts the bytes of its file.
    lines: Callable[[], Iterator[str]] | None = None
    size: int = 0

    def head(self) -> list[Row]:
        """Enough rows to show how the table is laid out."""
        head: list[Row] = []
        count = 0
        for row in self.rows():
            head.append(row)
            count += len(row.cells)
            if len(head) >= 200 or (count > _HEAD_CELLS and len(head) >= 12):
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
    if format == "parquet":
        return [_parquet(path, limits)]
    if path.suffix.lower() == ".dat" and not dialect.encoding:
        _refuse_raw_signal(path)
    open_ended = not unpacked_end(path, limits).rstrip(b"\0").endswith((b"\n", b"\r", b"\x1a"))
    encoding = table_encoding(path, dialect.encoding, companion=companion)
    # A table in another code page may hold bytes that the detected one lacks. As escapes, they keep labels distinct.
    errors = "backslashreplace" if encoding != dialect.encoding and encoding in ("cp1252", "utf-8") else "strict"

    def lines() -> Iterator[str]:
        with io.TextIOWrapper(open_unpacked(path), encoding, errors, newline="") as file:
            try:
                for k, line in enumerate(file):
                    yield "\n" if k < dialect.skip_rows else line.lstrip("\ufeff")
            except UnicodeError as error:
                raise InputError(
                    f"It is not {encoding} text. Give its encoding with --encoding (encoding=)."
                ) from error

    sample = list(islice((line for line in lines() if line.strip(_BLANK)), 60))
    notes: tuple[str, ...] = ()
    if encoding in WESTERN and encoding != dialect.encoding and any(map(_NOT_WESTERN.search, sample)):
        notes = (
            f"A table was read as {encoding}, but does not look Western. Its labels may be garbled, and different "
            "ones taken for the same. Give its encoding with --encoding (encoding=), or save it as UTF-8.",
        )
    # Excel honours a first line such as 'sep=;'.
    stated = re.fullmatch(r'"?sep=(.)"?[,;\t ]*\s*', sample[0]) if sample else None
    separator = dialect.separator or (stated[1] if stated else _separator(sample))
    if separator == "," and not (dialect.separator or stated) and _is_one_column(sample, dialect.decimal):
        separator = ";"  # Any that the file lacks would do, but a semicolon also suggests decimal commas.

    def rows() -> Iterator[Row]:
        return islice(_split(lines(), separator), bool(stated), None)

    quoted_header = len(sample) > 1 and not any(line.strip().endswith('"') for line in sample[1:])
    quoted_header = quoted_header and all(re.fullmatch(r'"[^"]*"', cell) for cell in sample[0].strip().split(separator))
    description = f"{encoding}, {_SEPARATORS.get(separator, repr(separator))}-separated"
    return [
        Sheet(
            rows, description, None, separator, quoted_header, notes, open_ended, lines=lines, size=path.stat().st_size
        )
    ]


def _refuse_raw_signal(path: Path) -> None:
    """Many .dat files are an amplifier's samples, far too long to be read through for nothing."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if b"\0" in head.rstrip(b"\0") and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(
            "It holds binary data, not a table of text. If it is a raw signal, sort its spikes and name that folder, "
            "or leave it out with --exclude. If it is text, give its encoding with --encoding (encoding=)."
        )


def _trimmed(line: int, cells: list[str]) -> Iterator[Row]:
    """The row without its empty cells at the end, or nothing if all are empty."""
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
    """The separator that cuts the most sample lines into equally many cells, and the most cells into numbers."""
    sample = [line for line in sample if not line.startswith("# ")] or sample
    scores = {}
    for separator in _SEPARATORS:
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


def _is_one_column(sample: list[str], decimal: str | None) -> bool:
    """Whether comma-separated lines such as '0,35' are really one number each, with a decimal comma.

    If the commas could be either decimal marks or separators, an error asks which.
    """
    lines = [line.strip() for line in sample]
    start = next((k for k, line in enumerate(lines) if "," in line and _LINE.fullmatch(line)), len(lines))
    body = [line for line in lines[start:] if re.match(r"[+\-−]?[\d.,]", line)]
    with_commas = [line for line in body if "," in line]
    if decimal == "." or not all(map(_LINE.fullmatch, body)) or len({line.count(",") for line in with_commas}) != 1:
        return False
    columns = list(zip(*map(_PAIR.findall, with_commas), strict=True))
    pairs = [pair for column in columns for pair in column]
    # No program writes a whole number as -0, and few write one as 05.
    signed = any(re.fullmatch(r"[-−]0", whole) for whole, _ in pairs)
    padded = [any(re.match(r"0\d", part) for part in parts) for parts in zip(*pairs, strict=True)]
    surely_decimal = signed or padded == [False, True] or decimal == ","
    # A header with as many commas as the rows shows that they separate cells.
    named = start > 0 and lines[start - 1].count(",") == with_commas[0].count(",")
    if surely_decimal and not named and len(columns) == 1:
        return True
    # Spreadsheets write 2 for 2,0. A last line without a comma is more likely cut short.
    ragged = any(re.fullmatch(_WHOLE, line) for line in (*lines[max(start - 1, 0) : start], *body[:-1]))
    if signed or (
        not named and (surely_decimal or ragged or (len(with_commas) > 1 and all(map(_look_like_halves, columns))))
    ):
        one_column = len(columns) == 1 and not named
        remedy = "pass --decimal , (decimal=)" if one_column else "save it with semicolons between the cells"
        also = ", as well as separators" * (len(columns) > 1)
        raise InputError(
            f"The commas in {with_commas[0][:40]!r} may be decimal marks{also}. If they are, {remedy}; if they only "
            "separate whole numbers, pass --separator , (separator=)."
        )
    return False


def _look_like_halves(pairs: tuple[tuple[str, str], ...]) -> bool:
    """Whether two columns of whole numbers look like the digits before and after a decimal comma.

    The signs are a minus or exponent, unequal lengths, only zeros before, a fixed length after, and no final zeros.
    """
    wholes, fractions = zip(*pairs, strict=True)
    widths = [len(fraction) for fraction in fractions]
    return (
        not all(map(str.isdigit, wholes + fractions))
        or abs(mean(widths) - mean(map(len, wholes))) >= 0.75
        or (len(pairs) >= 4 and (set(wholes) == {"0"} or min(widths) == max(widths) > 1))
        or (len(pairs) >= 20 and not any(fraction.endswith("0") for fraction in fractions))
    )


def _workbook(path: Path, dialect: Dialect, limits: Limits, wanted: str | None) -> list[Sheet]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        limits.check_size(sum(member.file_size for member in archive.infolist()), "The workbook, unpacked,")
    sheets = []
    # openpyxl warns of styles and extensions that it skips, none of which hold values.
    with (
        ignoring_warnings(),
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
    """A workbook's cell as it would stand in a text file."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Stored(label_text(value))
    return "" if value is None else str(value).strip()


def _parquet(path: Path, limits: Limits) -> Sheet:
    """The sheet that the table's CSV file would be."""
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading a Parquet file")
    with parquet.ParquetFile(path) as file:
        about = file.metadata
        if nested := [field.name for field in file.schema_arrow if field.type.num_fields]:
            raise InputError(
                f"Its columns {listing(nested)} hold a list or a record in each cell. Save one number to a cell."
            )
        unpacked = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
        limits.admit(max(unpacked, 8 * about.num_rows * about.num_columns), "Its table")
        frame = file.read().to_pandas()
        indexed = (file.schema_arrow.pandas_metadata or {}).get("index_columns")
    names = [label_text(name[-1] if isinstance(name, tuple) else name) for name in frame.columns]
    # An index that pandas has saved comes first, as in a CSV file.
    if indexed:
        names = ["" if name is None else label_text(name) for name in frame.index.names] + names
        frame = frame.set_axis(range(frame.shape[1]), axis=1).rename_axis([None] * frame.index.nlevels).reset_index()

    def rows() -> Iterator[Row]:
        yield Row(1, names.copy())
        step = max(_HEAD_CELLS // len(names), 12)
        for start in range(0, len(frame), step):
            for line, cells in enumerate(_as_objects(frame.iloc[start : start + step]), start + 2):
                yield Row(line, list(map(stored_text, cells)))

    return Sheet(rows, "Parquet", frame=frame)


def _as_objects(frame: Any) -> Any:
    cells = frame.to_numpy(dtype=object, copy=True)
    # Through its text, float32's 0.1 is the label '0.1'.
    if short := [k for k, dtype in enumerate(frame.dtypes) if dtype == "float32"]:
        cells[:, short] = label_table(frame.iloc[:, short].to_numpy())
    return cells.tolist()


def stored_text(value: object) -> str:
    """A cell of a Parquet table as text. A missing one is written out, so that its row is no blank line."""
    if type(value) is str:
        return value.strip()
    if type(value) is float and value == value:
        return Stored(label_text(value))
    return "NaN" if is_missing(value) else _text(label_text(value) if isinstance(value, bytes) else value)


def coded_column(column: Any) -> tuple[Array, list[str]]:
    """A column of a sheet's `frame`, as the code of each row and the text of each code."""
    codes, values = column.factorize(use_na_sentinel=False)
    return codes, list(map(stored_text, label_table(values)))


def finite_numbers(columns: Any, *, gaps: bool) -> Array | None:
    """Columns of a sheet's `frame` as a matrix, or None if their text must be read to say what is wrong with them."""
    if not all(dtype.kind in "biuf" for dtype in set(columns.dtypes)):
        return None
    single = all(dtype == np.float32 for dtype in set(columns.dtypes))
    values = columns.to_numpy(np.float32 if single else float, na_value=np.nan)
    return None if (np.isinf(values).any() if gaps else not np.isfinite(values).all()) else values
