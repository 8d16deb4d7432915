"""Tables that hold a matrix of stimuli × stimuli, square or condensed. Their size shows which cells are labels."""

import math

import numpy as np

from shapemetrics.core.labels import unique_labels
from shapemetrics.core.matrices import stimuli_in
from shapemetrics.core.rows import Labels, is_count
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables.cells import (
    as_labels,
    check_value,
    find_decimal,
    is_blank,
    is_number,
    is_text,
    numbers,
)
from shapemetrics.sources.tables.sheets import Row, Sheet
from shapemetrics.sources.tables.table import Table
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.types import Array


def read_square(sheet: Sheet, options: Options) -> Table:
    assert options.holds is not None
    rows = _without_remarks(list(sheet.rows()), options)
    header, index, rows = _split_labels(rows, options)
    width = max(len(row.cells) for row in rows)
    cells = ((line, cell) for line, row in rows for cell in row)
    decimal = options.dialect.decimal or find_decimal(cells, sheet.separator)
    options.limits.check_array((len(rows), width), "Its table")
    values = np.full((len(rows), width), np.nan)
    for (line, row), own in zip(rows, values, strict=True):
        own[: len(row)] = numbers(row, decimal)
        for k in np.flatnonzero(~np.isfinite(own[: len(row)])):
            check_value(row[k], decimal, f"Line {line}, column {k + 1 + bool(index)},", padded=True)
    values = values if options.holds == "gram" else _with_diagonal(values)
    header = header[-len(values) :] if len(header) >= len(values) else []
    if index and len(index) != len(values) > 1 < values.shape[1]:
        raise InputError("Its triangle has no diagonal, and lacks the row of one stimulus. Add both.")
    options.limits.check_array(shape := (stimuli_in(values.shape, options.holds),) * 2, "Its matrix")
    square = values.shape == shape
    of_rows, of_columns = (unique_labels(as_labels(names, decimal)) if square else () for names in (index, header))
    labels = of_rows or of_columns or None
    if of_rows and of_columns:
        values, labels = _in_one_order(values, of_rows, of_columns)
    what = options.holds.replace("-", " ").replace("gram", "a Gram matrix") + ", condensed" * (not square)
    description = f"{sheet.description}, {what}, {'with' if labels else 'no'} labels"
    return Table((), values, labels, None, description, None, numbered=is_count(labels or ()), holds=options.holds)


def _with_diagonal(values: Array) -> Array:
    """A triangle without its diagonal in a square of NaN, since its empty first or last row or column was not read."""
    (rows, columns), filled = values.shape, ~np.isnan(values)
    lower, upper = not np.triu(filled, 1).any(), not np.tril(filled, -1).any()
    if min(rows, columns) < 2 or not (lower or upper):
        return values
    # What lies on the diagonal is none if it varies.
    if rows == columns and len(np.unique(values.diagonal())) > 1:
        return np.pad(values, np.array([[lower, upper], [upper, lower]], int), constant_values=np.nan)
    if abs(rows - columns) == 1:
        return np.pad(values, np.array([[0, rows < columns], [0, columns < rows]]), constant_values=np.nan)
    return values


def _without_remarks(rows: list[Row], options: Options) -> list[Row]:
    """The rows without titles above the matrix, footnotes below it, comments, and an empty margin on its left."""
    width = max((len(row.cells) for row in rows), default=0)

    def is_remark(row: Row, neighbour: Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        apart = abs(row.line - neighbour.line) > 1 or row is rows[0]
        return is_text(filled[0]) and len(filled) < width - 1 and (apart or not any(map(is_number, filled)))

    rows = [row for row in rows if not row.cells[0].startswith("# ")]
    while len(rows) > 1 and is_remark(rows[0], rows[1]) and not _is_apex(rows):
        rows = rows[1:]
    # Footnotes follow a blank line. Without one, a short last row may be the tip of a triangle.
    for k in range(len(rows) - 1, 0, -1):
        if rows[k].line > rows[k - 1].line + 1 and all(is_remark(row, rows[k - 1]) for row in rows[k:]):
            rows = rows[:k]
    if not rows:
        raise InputError("It holds no rows, only blank lines. Save it again.")
    margin = min(next(k for k, cell in enumerate(row.cells) if cell) for row in rows)
    return [Row(line, cells[margin:]) for line, cells in rows]


def _is_apex(rows: list[Row]) -> bool:
    """Whether the first row is the shortest of a labelled lower triangle."""
    return len(rows) > 2 and all(len(row.cells) == len(rows[0].cells) + k for k, row in enumerate(rows[:3]))


def _split_labels(rows: list[Row], options: Options) -> tuple[list[str], list[str], list[Row]]:
    """The labels of the columns and of the rows, either of which may be empty, and the rows of numbers."""
    first, width = rows[0].cells, max(len(row.cells) for row in rows)
    # Numbers label the columns or rows only if the matrix is square without them.
    corner = not first[0] and all(first[1:]) and all(row.cells[0] for row in rows[1:])
    numbered = len(rows) == width > 2 and corner and [row.cells[0] for row in rows[1:]] == first[1:]
    no_corner = len(rows) == width > 2 and len(first) == width - 1 and len(rows[-1].cells) == width
    one_row_more = len(rows) == width + 1 > 2
    counts = width > 2 and len(rows) >= width == len(first) and first == list(map(str, range(width)))
    # Without a header, a row 0, 1, 2, ... is the first of a whole matrix, whose first column repeats it.
    counts = counts and [row.cells[0] for row in rows] != first
    has_header = False if options.header is None and len(first) == 1 and _is_apex(rows) else options.header
    if has_header is None:
        # pandas heads a nameless series with 0.
        series = (corner and width == 2) or (first == ["0"] and width == 1 and _is_triangular(len(rows) - 1))
        has_header = any(map(is_text, first[1:] or first)) or numbered or series or no_corner or one_row_more or counts
        has_header = has_header or (is_text(first[0]) and len(first) == len(rows) and _are_labels(first[1:], rows[1:]))
    body = rows[1:] if has_header else rows
    if not body:
        raise InputError("It has a header, but no rows of numbers below it. Save it again.")
    has_index = options.index
    if has_index is None:
        beside = max(len(row.cells) for row in body) == len(body) + 1 and all(row.cells[0] for row in body)
        counted = len(body) > 1 and (beside or numbered or (width == 2 < len(body) and corner))
        has_index = counted or any(is_text(row.cells[0]) for row in body[:2])
    header = first if has_header else []
    index = [row.cells[0] for row in body] if has_index else []
    if unlabelled := [row.line for row in body if has_index and is_blank(row.cells[0])]:
        raise InputError(f"Line {unlabelled[0]} has no label, though other rows have one. Label it, or remove it.")
    return header, index, [Row(line, cells[bool(has_index) :]) for line, cells in body]


def _is_triangular(count: int) -> bool:
    return math.isqrt(8 * count + 1) ** 2 == 8 * count + 1


def _are_labels(cells: list[str], rows: list[Row]) -> bool:
    return set(cells) == {row.cells[0] for row in rows}


def _in_one_order(values: Array, of_rows: Labels, of_columns: Labels) -> tuple[Array, Labels]:
    """The matrix with its columns in the order of its rows, and their labels."""
    if set(of_rows) == set(of_columns):
        place = {label: k for k, label in enumerate(of_columns)}
        return values[:, [place[label] for label in of_rows]], of_rows
    # R and MATLAB rewrite the names of columns, and pandas numbers whichever side has none.
    if (
        is_count(of_rows)
        or is_count(of_columns)
        or set(of_rows).isdisjoint(of_columns)
        or _are_mangled(of_rows, of_columns)
    ):
        return values, of_columns if is_count(of_rows) and not _are_mangled(of_rows, of_columns) else of_rows
    raise InputError(
        f"Its rows and its columns are not the same stimuli: {listing(sorted(set(of_rows) ^ set(of_columns)), 4)} "
        "stand on one side only. Spell them alike."
    )


def _are_mangled(labels: Labels, names: Labels) -> bool:
    """Whether each name is its label, but for punctuation and for a prefix such as the X that R gives to 17."""
    plain = (["".join(filter(str.isalnum, text)) for text in side] for side in (labels, names))
    return all(name.endswith(label) for label, name in zip(*plain, strict=True))
