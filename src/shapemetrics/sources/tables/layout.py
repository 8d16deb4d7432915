"""Which rows of a wide table are titles, header and responses.

Where a row could be either a header or responses, reading stops with an error that names the flag to settle it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shapemetrics.core.columns import LEADING, NEURON, STIMULUS, TIME, counts_up, is_whole, looks_like_labels
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables.cells import (
    NUMBER_WITH_UNIT,
    cell_key,
    find_decimal,
    is_blank,
    is_number,
    is_text,
    numbers,
)
from shapemetrics.sources.tables.columns import find_columns
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.sources.tables.table import Grid
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# What a row of the header may say of each cell that was found in a movie.
_STATUSES = {"accepted", "undecided", "rejected"}


@dataclass(frozen=True)
class Layout:
    """How to read a wide table. Columns are counted from 0 within its grid."""

    header: list[str] | None
    first_line: int
    width: int
    # The columns of the rows' labels, and of the responses. Any others are ignored.
    labels: list[int]
    values: list[int]
    empty: set[int]
    decimal: str
    # The header, for passing over its repeats further down. None if a row of counts could equal it by chance.
    recurring: list[str] | None


def find_layout(grid: Grid, options: Options) -> Layout:
    """The header, the first line of numbers, the decimal mark and each column's part, from the first rows."""
    full = [row for row in grid.head if len(row.cells) == grid.width]
    text = _text_columns(full[len(full) // 2 :])
    if len(text) == grid.width:
        raise InputError(
            f"It holds no columns of numbers: line {full[-1].line} reads {listing(full[-1].cells, 4)}. If it is not "
            "responses, leave it out with --exclude; if its cells were cut wrongly, give --separator (separator=)."
        )
    header, start = _text_header(grid, text, options)
    rows = grid.head[start:]
    if not rows:
        raise InputError("It has a header, but no rows of numbers below it. Save it again.")
    cells = (
        (line, cell)
        for line, row in grid.sheet.rows()
        if line >= rows[0].line
        for k, cell in enumerate(row[grid.margin :])
        if k not in text
    )
    decimal = options.dialect.decimal or find_decimal(cells, grid.sheet.separator)
    sample = np.array([numbers(row.cells, decimal) for row in rows if len(row.cells) == grid.width])
    if header is None and len(rows) > 1 and len(rows[0].cells) == grid.width:
        quoted = options.header is None and grid.sheet.quoted_header and rows[0] == grid.head[0]
        stated = quoted or options.header
        if stated or (stated is None and len(sample) > 1 and _is_numeric_header(rows[0], sample, text)):
            header, rows, sample = rows[0].cells, rows[1:], sample[1:]
    elif header is not None and _is_second_level(header, rows, sample, text, options):
        header, rows, sample = [cell * (k not in text) for k, cell in enumerate(rows[0].cells)], rows[1:], sample[1:]
    # Below a header of several levels, pandas gives the name of its index a row of its own.
    lone = len(rows) > 1 and len(rows[0].cells) == 1 < grid.width
    if header and lone and cell_key(rows[0].cells[0]) in LEADING:
        header, rows = [rows[0].cells[0], *header[1:]], rows[1:]
    width = max(grid.width, len(header or ()))
    if header is not None:
        header = header + [""] * (width - len(header))
    labels, values, empty = find_columns(header, rows, sample, text, width, options)
    for row in filter(_is_status, () if options.transpose else grid.head[:start]):
        values = without_rejected(values, row.cells, options)
    like_data = header is not None and width < 6 and all(map(is_number, header)) and is_whole(sample)
    return Layout(header, rows[0].line, width, labels, values, empty, decimal, None if like_data else header)


def _is_status(row: Row) -> bool:
    return are_statuses(row.cells[1:])


def are_statuses(cells: list[str]) -> bool:
    return bool(cells) and {cell.lower() for cell in cells if cell} <= _STATUSES


def without_rejected(values: list[int], statuses: list[str], options: Options) -> list[int]:
    """The positions of the neurons, less those whose status is rejected, unless --neurons has picked them."""
    rejected = {k: None for k in values if k < len(statuses) and statuses[k].lower() == "rejected"}
    if not rejected:
        return values
    marked = f"marks {counted(len(rejected), 'neuron')} of {len(values):,} as rejected"
    if options.neurons:
        note(f"A table {marked}, but --neurons (neurons=) picks them, so they were read.")
        return values
    if len(rejected) == len(values):
        raise InputError(f"It {marked}. Leave it out with --exclude, or keep them with --neurons '*'.")
    note(f"A table {marked}, and they were left out. To keep them, pass --neurons '*' (neurons=).")
    return [k for k in values if k not in rejected]


def _is_second_level(header: list[str], rows: list[Row], sample: Array, text: set[int], options: Options) -> bool:
    """Whether the first row of numbers is a second header, such as units' numbers below their areas' names."""
    cells = rows[0].cells
    if len(sample) < 3 or len(cells) != sample.shape[1] or len(header) > len(cells):
        return False
    columns = [k for k in range(len(cells)) if k not in text and cells[k]]
    above = [header[k] if k < len(header) else "" for k in columns]
    # The corner above a count of the rows is empty, and is no sign of merged cells.
    if len(set(filter(None, above))) == len(above) - (not header[0] and 0 in columns and cells[0].isdigit()):
        return False
    if 0 in text and (not cells[0] or cell_key(cells[0]) in (*NEURON, *STIMULUS, *TIME)):
        return True
    line, below = sample[0, columns], sample[1:, columns]
    told_apart = len(set(zip(above, line, strict=True))) == len(columns) and is_whole(line)
    doubtful = options.header is None and told_apart
    if doubtful and (not is_whole(below) or looks_like_labels(line, below) or counts_up(line[:2])):
        raise InputError(
            f"Its header repeats names, and line {rows[0].line} ({listing(cells, 5)}) may be a second header or the "
            f"first row of responses. If it is a header, pass --skip-rows {rows[0].line - 1} --header yes; if it holds "
            "responses, --header yes alone (skip_rows=, header=True)."
        )
    return False


def _text_columns(rows: list[Row]) -> set[int]:
    """The columns that hold text in most of these rows."""
    candidates = {k for row in (rows[0], rows[-1]) for k, cell in enumerate(row.cells) if is_text(cell)}
    return {k for k in candidates if 2 * sum(is_text(row.cells[k]) for row in rows) > len(rows)}


def _text_header(grid: Grid, text: set[int], options: Options) -> tuple[list[str] | None, int]:
    """The row of names, if there is one, and how many rows stand above the first row of numbers."""
    head, width = grid.head, grid.width
    above = next((row for row, below in pairwise(head) if width in (len(row.cells), len(below.cells))), None)

    def is_names(row: Row) -> bool:
        if len(row.cells) == width - 1 > 1 and row.cells == list(map(str, range(width - 1))):
            return grid.sheet.separator == " "  # The corner that pandas leaves empty is lost among spaces.
        # R writes no corner, so that names such as 17 show by standing one short above the first full row.
        if row == above and len(row.cells) == width - 1 > 1 and all(map(is_number, row.cells)):
            return bool(0 in text or grid.sheet.quoted_header or options.header)
        values = [cell for k, cell in enumerate(row.cells) if cell and k not in text]
        words = sum(is_text(cell) and not NUMBER_WITH_UNIT.match(cell) for cell in values)
        return len(row.cells) >= min(width, 2) and 2 * words > len(values)

    def is_sentence(k: int) -> bool:
        """Whether row k is a title that was cut at its spaces, as the blank lines below it show."""
        steps = np.diff([row.line for row in head[k : k + 3]]).tolist()
        return grid.sheet.separator == " " and len(steps) == 2 and steps[0] > steps[1] and is_text(head[k].cells[0])

    end = next((k for k, row in enumerate(head) if len(row.cells) == width and not is_names(row)), len(head))
    wide = [k for k in range(end) if len(head[k].cells) >= width - 1 and is_names(head[k])]
    candidates = [k for k in wide if not is_sentence(k)]
    if candidates and options.header is not False:
        # Others may be titles or give units. Prefer full width, then a known first name, then distinct names.
        def fitness(k: int) -> tuple[bool, bool, bool, int, int]:
            cells = head[k].cells
            return len(cells) == width, not _is_status(head[k]), cell_key(cells[0]) in LEADING, len(set(cells)), k

        cells = head[max(candidates, key=fitness)].cells
        if len(cells) == width - 1 and not _is_short_header(
            head[candidates[-1]], [r for r in head[end:] if len(r.cells) == width], text
        ):
            return None, end
        # Below the names of its columns, pandas may give the name of its index a row of its own.
        start = candidates[-1] + 1
        start += start < end and len(head[start].cells) == 1 and cell_key(head[start].cells[0]) in LEADING
        # A row of units that holds only dashes or the like.
        start += start < len(head) and 0 in text and not head[start].cells[0] and all(map(is_blank, head[start].cells))
        return ["", *cells] if len(cells) == width - 1 else cells, start
    if candidates:
        return None, candidates[0]
    # A lone cell that stands apart above the table, such as a year, ends the titles.
    lone = 0 < end < len(head) and len(head[end - 1].cells) == 1 and head[end].line > head[end - 1].line + 1
    rest = (k for k, row in enumerate(head[:end]) if not (_is_title(row, text) or is_sentence(k)))
    start = end if lone else next(rest, end)
    if start and start < len(head) and head[start].line == head[start - 1].line + 1:
        _check_not_header(head[start - 1], grid, options)
    return None, start


def _is_short_header(row: Row, below: list[Row], text: set[int]) -> bool:
    """Whether names lack only the corner above the rows' labels, as R writes them."""
    firsts = [cells[0] for _, cells in below]
    if 0 in text or (all(cell.isdigit() for cell in firsts) and len(set(firsts)) == len(firsts)):
        return True
    if row.cells[0].startswith("#") or (below and below[0].line > row.line + 1):
        return False
    raise InputError(
        f"Line {row.line} has {len(row.cells)} names, but the rows below have {len(row.cells) + 1} cells. Give every "
        f"column a name; if the line is a title, pass --skip-rows {row.line} (skip_rows=)."
    )


def _is_title(row: Row, text: set[int]) -> bool:
    """Whether a row above the numbers is a comment, a remark, or a name and a value such as 'Mouse: 3'."""
    filled = [cell for cell in row.cells if cell]
    pair = len(filled) <= 2 and (0 not in text or filled[0].endswith(":"))
    return is_text(filled[0]) and (pair or filled[0].startswith("#") or not any(map(is_number, filled)))


def _check_not_header(row: Row, grid: Grid, options: Options) -> None:
    """Refuse a supposed title that is the header of rows whose cells were doubled by cutting at decimal commas."""
    count, whole = len(row.cells), all(cell.lstrip("-").isdigit() for cell in grid.head[-1].cells[1:])
    halved = grid.width in (2 * count, 2 * count - 1) and count < grid.width
    if grid.sheet.separator == "," and whole and halved and not options.dialect.separator:
        raise InputError(
            f"Line {row.line} has {count} cells, but the rows below have {grid.width}, as if commas were both the "
            "separator and the decimal mark. Save it with semicolons; if that line is a title, pass --separator ,"
        )


def _is_numeric_header(row: Row, sample: Array, text: set[int]) -> bool:
    """Whether a first row of numbers names the columns, as in 0, 1, 2. If it only may, an error asks."""
    corner, columns = row.cells[0], [k for k in range(sample.shape[1]) if k not in text]
    if corner and cell_key(corner) in (*LEADING, *NEURON):
        return True
    inner = [k for k in columns if k]
    firsts = sample[1:, 0]
    if not corner and (0 in text or counts_up(sample[0, inner]) or (is_whole(firsts) and counts_up(np.sort(firsts)))):
        return True
    line, below = sample[0, columns], sample[1:, columns]
    if counts_up(line) and len(line) >= 3 and all(row.cells[k].isdigit() for k in columns) and not is_whole(below):
        return True
    mixed = any(is_text(row.cells[k]) for k in columns) or not corner
    # pandas calls a lone column 0.
    mixed = mixed or (row.cells == ["0"] and len(below) >= 5 and not (below % 1 == 0).any())
    # The corner may be anything when the first column is an index.
    if mixed or (len(set(line)) == len(line) and looks_like_labels(line, below)) or counts_up(line):
        raise InputError(
            f"Line {row.line} ({listing(row.cells, 5)}) may be a header or the first row of responses. Say which: "
            "--header yes or --header no (header=True or False)."
        )
    return False
