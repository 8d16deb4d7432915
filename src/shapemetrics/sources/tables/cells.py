"""What the text of a cell stands for: a number, a label or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from shapemetrics.core.columns import name_key
from shapemetrics.core.convert import MISSING_CHOICES
from shapemetrics.core.labels import label_text
from shapemetrics.support.errors import InputError, MissingValuesError
from shapemetrics.support.types import Array

_EXCEL_ERRORS = ("#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!")
_MISSING = frozenset(
    ("", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "-", "–", "—", "--", ".", "?", *_EXCEL_ERRORS)
)
# Such as '12%', '$3', '<0.5' and '1.5 Hz'.
NUMBER_WITH_UNIT = re.compile(r"[(<>~$€£+-]*\s*\d[\d.,]*\s*[%$€£)*]|[$€£<>]\s*-?\d|-?\d+[.,]\d+\s*\D+$")
_GIVE_DECIMAL = "Give the decimal mark: --decimal , or --decimal . (decimal=)."
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x00\x1a"))
_SIGNS = str.maketrans("−–’", "--'")
# How programs write a missing label, in lower case.
NO_LABEL = ("nan", "na", "<na>", "#n/a")


def _pattern(decimal: str, other: str) -> re.Pattern[str]:
    """Numbers with this decimal mark, whose digits may be grouped in threes, or in the Indian way (12,34,567)."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Stored(str):
    """The text of a number that a workbook stored as a number, and so has no doubtful decimal mark."""


def clean(cell: str) -> str:
    """Text without what editors and spreadsheets add: invisible marks, and guards against formulas."""
    if not cell.isascii() or not cell.isprintable():
        cell = unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).replace("\xa0", " ").strip()
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if re.match(r"'([=+\-@]|[\d.,]+$)", cell) else cell


def cell_key(cell: str) -> str:
    """A cell as a column's name, in the form that the vocabulary has."""
    return name_key(clean(cell))


def is_blank(cell: str) -> bool:
    return cell.lower() in _MISSING


def number(cell: str, decimal: str) -> float | None:
    """The value of a cell: NaN if it is missing, None if it is not a number."""
    if isinstance(cell, Stored):
        return float(cell)
    pattern = _PATTERNS[decimal]
    if not pattern.fullmatch(cell):
        cell = unicodedata.normalize("NFKC", clean(cell))
        if is_blank(cell):
            return math.nan
        cell = cell.translate(_SIGNS)
        if not pattern.fullmatch(cell):
            return _WORDS.get(cell.lower())
    other = "," if decimal == "." else "."
    return float(cell.replace(other, "").replace(" ", "").replace("'", "").replace(decimal, "."))


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any((value := number(cell, mark)) is not None and not math.isnan(value) for mark in ".,")


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor missing."""
    return number(cell, ".") is None and number(cell, ",") is None


def numbers(cells: Sequence[str], decimal: str) -> Array:
    """The values of many cells, with NaN for any that is missing or no number."""
    joined = "\n".join(cells)
    # Python's own parser is ten times as fast, and agrees wherever there are no groups of digits.
    if "_" not in joined and ("," if decimal == "." else ".") not in joined:
        try:
            return np.array(cells if decimal == "." else joined.replace(",", ".").split("\n"), float).reshape(
                len(cells)
            )
        except ValueError:
            pass
    return np.array([number(cell, decimal) for cell in cells], float)


def find_decimal(cells: Iterable[tuple[int, str]], separator: str | None, remedy: str = _GIVE_DECIMAL) -> str:
    """The decimal mark, from the first cell that is a number under only one mark. `cells` are (line, text) pairs."""
    doubtful = None
    for line, cell in cells:
        if ("." in cell or "," in cell) and not isinstance(cell, Stored):
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                return "." if comma is None else ","
            # Points are taken at face value, except where semicolons suggest a locale that groups with them.
            if point is not None and not math.isnan(point) and ("," in cell or separator == ";"):
                doubtful = doubtful or (line, cell)
    if doubtful:
        raise InputError(
            f"{doubtful[1]!r} in line {doubtful[0]} may have a decimal mark or a thousands mark, and no other number "
            f"settles it. {remedy}"
        )
    return "."


def as_labels(cells: Sequence[str], decimal: str) -> list[str]:
    """Cells as labels, in which 0,50 and 0.5 are one label whichever program wrote them, but 007 is not 7."""
    # Most labels have nothing that either step below would change.
    if (
        (joined := "".join(cells)).isascii()
        and joined.isprintable()
        and not any(sign in joined for sign in f"'={decimal}")
    ):
        return list(map(str, cells))
    texts = {cell: clean(cell) for cell in set(cells)}
    plain = {}
    for text in texts.values():
        value = number(text, decimal) if re.fullmatch(rf"[+-]?\d+[{decimal}]\d+([eE][+-]?\d+)?", text) else None
        plain[text] = text if value is None else label_text(value)
    if len(set(plain.values())) < len(plain):  # Such as the sections 1.1 and 1.10.
        return [texts[cell] for cell in cells]
    return [plain[texts[cell]] for cell in cells]


def lacks_labels(cells: Iterable[str]) -> bool:
    """Whether any cell is empty, or says that its label is missing."""
    return not {"", *NO_LABEL}.isdisjoint(map(str.lower, cells))


def check_value(cell: str, decimal: str, place: str, padded: bool) -> None:
    """Explain why a cell gave no finite number. A missing value passes if NaN is allowed, as where it is `padded`."""
    value = number(cell, decimal)
    if value is None and is_number(cell):
        raise InputError(
            f"{place} holds {cell!r}, but the decimal mark elsewhere is {decimal!r}. Use one mark throughout, or "
            "give it with --decimal (decimal=)."
        )
    if value is None:
        raise InputError(
            f"{place} holds {cell[:60]!r}, which is not a number. Correct or remove it; if the first column labels the "
            "rows, pass --index yes, and if the line is a title, --skip-rows."
        )
    if not (padded and math.isnan(value)):
        raise MissingValuesError(
            f"{place} {f'holds {cell!r}' if cell else 'is empty'}, but every response must be a finite number. Fill "
            f"it in, or choose {MISSING_CHOICES}. If the file ends there, it may be truncated."
        )
