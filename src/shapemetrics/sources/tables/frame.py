"""Where a table lies on its sheet: its margin, its width, and the rows that belong to it."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from shapemetrics.sources.tables import names
from shapemetrics.sources.tables.cells import clean, is_text
from shapemetrics.sources.tables.sheets import Row, Sheet
from shapemetrics.support.errors import InputError, listing


@dataclass(frozen=True)
class Frame:
    sheet: Sheet
    # Empty columns on the left.
    margin: int
    width: int
    head: list[Row]

    def body(self, first_line: int, header: list[str] | None, width: int) -> Iterator[Row]:
        """The rows from this line on, each of `width` cells, without comments, footnotes and repeated headers."""
        previous, note = first_line, None
        for line, cells in self.sheet.rows():
            if line < first_line:
                continue
            whole, cells = cells, cells[self.margin :]
            gap, previous = line > previous + 1, line
            if cells == header or (len(cells) < width and whole[0].startswith("#") and is_text(whole[0])):
                continue
            # Text that stands apart below the table is a footnote, unless more of the table follows.
            if (gap or note) and len(cells) < width and _is_prose(whole):
                note = note or Row(line, cells)
                continue
            if note:
                yield Row(note.line, note.cells + [""] * (width - len(note.cells)))
                note = None
            if len(cells) > width:
                raise InputError(
                    f"Line {line} has {len(cells)} cells, but the table has {width} columns. Remove what lies "
                    "beside the table, quote any cell that holds the separator, or give --separator (separator=)."
                )
            yield Row(line, cells + [""] * (width - len(cells)))

    def named_header(self) -> Row:
        """The header of a table that must have one, and whose other rows may be text too."""
        least = max(self.width - 1, min(self.width, 2))
        rows = [row for row in self.head if sum(map(bool, row.cells)) >= least and len(row.cells) >= self.width]
        # To the next row of any length: one that ends in empty cells is no gap.
        gaps = {row.line: following.line - row.line for row, following in itertools.pairwise(self.head)}
        # A title may hold separators. It then stands apart from rows that stand together, or is a comment.
        while len(rows) > 2 and (
            (gaps[rows[0].line] > gaps[rows[1].line] and all(map(is_text, filter(None, rows[1].cells))))
            or (rows[0].cells[0].startswith("# ") and all(map(is_text, rows[1].cells)))
        ):
            rows.pop(0)
        line, cells = (rows or self.head)[0]
        return Row(line, cells)


def _is_prose(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return all(map(is_text, filled[:2])) or (is_text(filled[0]) and len(filled) == 2)


def find_frame(sheet: Sheet) -> Frame:
    head = sheet.head()
    lengths = Counter(len(row.cells) for row in head)
    # Weighted by length, so that a few rows outvote as many titles; but one long title outvotes nothing.
    width = max(lengths, key=lambda length: (length * (lengths[length] - 0.9), length))
    margin = min(next(k for k, cell in enumerate(row.cells) if cell) for row in head if len(row.cells) == width)
    return Frame(sheet, margin, width - margin, [Row(line, cells[margin:]) for line, cells in head if cells[margin:]])


def named_columns(header: list[str] | None, wanted: str, flag: str) -> list[int]:
    """The positions of the columns in a list such as 'odour,concentration'."""
    if header is None:
        raise InputError(f"{flag} names the column {wanted!r}, but the table has no header, and no such file exists.")
    whole = names.column(header, wanted)
    places = [whole] if whole is not None else [names.column(header, name) for name in wanted.split(",")]
    if None in places:
        raise InputError(f"{flag} names {wanted!r}, which is not one column among {listing(map(clean, header), 12)}.")
    return [place for place in places if place is not None]
