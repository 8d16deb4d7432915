"""Tables with a header and a column for each kind of fact, such as metadata and events."""

import re
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.trials import note_lookalikes
from shapemetrics.sources.options import Dialect, EventTable, Limits
from shapemetrics.sources.tables import cells
from shapemetrics.sources.tables.sheets import Row, Sheet, open_sheets
from shapemetrics.sources.tables.table import find_grid
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note, note_all
from shapemetrics.support.types import Array

# Identifiers that would pass for numbers, such as 007, a long serial number or 12e3, and words that would.
_NOT_A_QUANTITY = re.compile(r"[+-]?0\d+|\d{16,}|\d+e\d+|true|false|[+-]?inf", re.IGNORECASE)


def header_and_rows(sheet: Sheet) -> tuple[Row, list[Row]]:
    """The header, with its cells cleaned, and the rows below it, each as long as it."""
    grid = find_grid(sheet)
    header = grid.named_header()
    rows = list(grid.body(header.line + 1, header.cells, len(header.cells)))
    return Row(header.line, [cells.clean(cell) for cell in header.cells]), rows


def read_records(
    path: Path, format: str, dialect: Dialect, limits: Limits, *, may_be_empty: bool = False
) -> EventTable:
    """A table's named columns. Those of numbers are floats, with NaN where one is missing, and others objects."""
    sheet = open_sheets(path, format, dialect, limits, companion=True)[0]
    note_all((message, path.name) for message in sheet.notes)
    (_, names), rows = header_and_rows(sheet)
    if not (rows or may_be_empty) or not any(map(cells.is_text, names)):
        raise InputError("It needs a header that names its columns, and rows below it. Add what it lacks.")
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"Several of its columns are called {listing(twice)}. Rename one.")
    columns = {name: partial(_array, name, k, rows, sheet, path.name) for k, name in enumerate(names) if name}
    return EventTable(path.name, len(rows), columns)


def _array(name: str, k: int, rows: list[Row], sheet: Sheet, what: str) -> Array:
    values = typed_column(name, k, rows, rows, sheet, what)
    return np.array(values, object if any(isinstance(value, str) for value in values) else float)


def typed_column(name: str, k: int, chosen: list[Row], rows: list[Row], sheet: Sheet, what: str) -> list[Any]:
    """Column k of the chosen rows: numbers if every value is one and none is an identifier, such as 007, or else text.

    `what` names the table in warnings.
    """
    texts = [None if cells.is_blank(row.cells[k]) else row.cells[k] for row in chosen]
    present = {cell for cell in texts if cell is not None}
    words = sorted(
        cell for cell in present if not cells.is_number(cell) or _NOT_A_QUANTITY.fullmatch(cells.clean(cell))
    )
    if words:
        if 2 * len(words) < len(present) and not any(map(str.isdigit, words)):
            note(f"The {what} column {name!r} is read as text, because beside numbers it holds {listing(words, 3)}.")
        note_lookalikes(map(cells.clean, present), name, f"values of the {what}")
        return [None if cell is None else cells.clean(cell) for cell in texts]
    decimal = _decimal(k, rows, sheet)
    values: dict[str | None, float | None] = {None: None}
    for cell in present:
        value = cells.number(cell, decimal)
        if value is None:
            raise InputError(f"Its column {name!r} mixes decimal points and decimal commas. Use one throughout.")
        values[cell] = int(value) if value.is_integer() and abs(value) < 2**53 else value
    return [values[cell] for cell in texts]


def _decimal(k: int, rows: list[Row], sheet: Sheet) -> str:
    """The decimal mark that a column shows or, where it leaves a doubt, that the other columns show."""
    with suppress(InputError):
        return cells.find_decimal(((row.line, row.cells[k]) for row in rows), sheet.separator)
    remedy = "Write it without thousands marks, or with one more decimal."
    return cells.find_decimal(((row.line, cell) for row in rows for cell in row.cells), sheet.separator, remedy)
