"""A table that gives the condition of each trial."""

from collections import Counter
from pathlib import Path

from shapemetrics.sources.conditions import Labels
from shapemetrics.sources.options import Dialect, Options
from shapemetrics.sources.tables import cells, names
from shapemetrics.sources.tables.sheets import Row, open_sheets
from shapemetrics.support.errors import InputError, listing

_HEADINGS = (*names.STIMULUS, "label")


def read_label_column(path: Path, format: str, options: Options) -> Labels:
    """The labels in a table of one column or one row. A first cell such as 'condition' is its header."""
    decimal = options.dialect.decimal
    dialect = Dialect(decimal=decimal, encoding=options.dialect.encoding)
    sheet = open_sheets(path, format, dialect, options.limits, companion=True)[0]
    rows = _below_titles(list(sheet.rows()))
    if len(rows) == 1:
        rows = [[cell] for cell in rows[0]]
    if not rows:
        raise InputError("It holds no labels. Give one per trial.")
    keys = [names.key(cell) for cell in rows[0]]
    wanted = [k for k, key in enumerate(keys) if key in _HEADINGS]
    wanted = wanted or [k for k, key in enumerate(keys) if key not in names.COUNTER or len(keys) == 1]
    if len(wanted) != 1:
        raise InputError(f"Its columns are {listing(rows[0])}. Keep the one of conditions, or call it 'condition'.")
    for k in (k for k, key in enumerate(keys) if key in names.COUNTER and k not in wanted):
        _check_order([row[k] if k < len(row) else "" for row in rows[1:]], k)
    column = [row[wanted[0]] if wanted[0] < len(row) else "" for row in rows]
    if len(keys) > 1 or _is_heading(column):
        column = column[1:]
    if any(cell.lower() in ("", "nan", "na") for cell in column):
        raise InputError("Some of its conditions are missing. Drop those trials, or label them.")
    return tuple(cells.labels(column, decimal or ("," if sheet.separator == ";" else ".")))


def _below_titles(rows: list[Row]) -> list[list[str]]:
    """The rows from a header such as 'condition' on, if a blank row parts it from what stands above."""
    for k, row in enumerate(rows[1:10], start=1):
        heading = row.line > rows[k - 1].line + 1 and any(names.key(cell) in _HEADINGS for cell in row.cells)
        if heading and all(later.cells != row.cells for later in rows[k + 1 :]):
            return [row.cells for row in rows[k:]]
    return [row.cells for row in rows]


def _is_heading(column: list[str]) -> bool:
    """A mistake either way leaves a label too many or too few, which the count of trials shows."""
    first, others = column[0], Counter(column[1:])
    if first in others:
        return False
    alone = cells.is_text(first) and (not any(map(cells.is_text, others)) or min(others.values()) > 1)
    return alone or names.key(first) in names.LEADING


def _check_order(counter: list[str], k: int) -> None:
    """Labels go with trials by position, so a table that was sorted by condition would mislabel them all."""
    if all(cell.isdecimal() for cell in counter) and len(set(counter)) == len(counter):
        numbers = list(map(int, counter))
        if numbers != sorted(numbers):
            raise InputError(
                f"Its column {k + 1} numbers the trials out of order, but labels go with trials by position. Sort it "
                "by that column or, if the responses are in this order too, remove that column."
            )
