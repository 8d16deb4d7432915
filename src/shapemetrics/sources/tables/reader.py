"""The representations in a text table or a workbook."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Entry
from shapemetrics.sources.cache import cached
from shapemetrics.sources.conditions import trials_outline
from shapemetrics.sources.found import Found, reading
from shapemetrics.sources.options import Options
from shapemetrics.sources.paths import is_pattern
from shapemetrics.sources.tables import cells
from shapemetrics.sources.tables.frame import find_frame
from shapemetrics.sources.tables.long import find_roles, read_long
from shapemetrics.sources.tables.sheets import Sheet, open_sheets
from shapemetrics.sources.tables.table import Table
from shapemetrics.sources.tables.wide import read_wide
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import captured, note


@dataclass(frozen=True)
class _Loader:
    path: Path
    format: str
    name: tuple[str, ...]
    options: Options

    def __call__(self) -> Any:
        with reading(self.path):
            tables = _tables(self.path, self.format, self.options)
            if self.name not in tables:
                raise InputError("It has changed since it was listed. Read it again.")
            return tables[self.name].load(self.options.nan_padded)


def find_tables(label: str, path: Path, format: str, options: Options) -> list[Found]:
    found = []
    for name, table in _tables(path.absolute(), format, options).items():
        full = "/".join((label, *name))
        entry = Entry(_Loader(path.absolute(), format, name, options), str(path), table.values.shape, table.rows)
        if table.trials:
            outline = (None, None) if options.nan_padded else trials_outline(table.rows or (), table.values.shape[1])
            entry = replace(entry, shape=outline[0], stimuli=outline[1])
        elif table.rows and len(set(table.rows)) < len(table.rows):
            note("Some row labels repeat, and each row was kept. If the rows are trials, pass --conditions.", full)
        for message in table.notes:
            note(message, full)
        found.append(Found(full, entry, table.how, table.numbered))
    return found


def _tables(path: Path, format: str, options: Options) -> dict[tuple[str, ...], Table]:
    def parse() -> dict[tuple[str, ...], Table]:
        sheets = open_sheets(path, format, options.dialect, options.limits, options.variable)
        several = format == "xlsx" and is_pattern(options.variable or "")
        # A sheet of notes has no numbers.
        sheets = [
            s for s in sheets if len(sheets) == 1 or any(any(map(cells.is_number, r.cells)) for r in s.head())
        ] or sheets
        if len(sheets) > 1 and not several:
            shapes = ", ".join(f"{s.name!r} ({sum(1 for _ in s.rows())} × {find_frame(s).width})" for s in sheets[:12])
            raise InputError(
                f"Several of its sheets could be the responses: {shapes}. Name one with --variable (variable=), or "
                "read them all with --variable '*'."
            )
        return {
            (*[str(sheet.name)] * several, *table.name): table for sheet in sheets for table in _read(sheet, options)
        }

    return cached(path, options, parse, lambda tables: sum(table.values.nbytes for table in tables.values()))


def _read(sheet: Sheet, options: Options) -> list[Table]:
    try:
        frame = find_frame(sheet)
        long = None if options.index is not None and not options.columns else find_roles(frame, options)
        if long is not None:
            return read_long(frame, *long, options)
        with captured() as notes:
            table = read_wide(frame, options)
        return [replace(table, notes=tuple(message for message, _ in notes))]
    except InputError as error:
        if sheet.name is None:
            raise
        raise InputError(f"In the sheet {sheet.name!r}: {error}") from error
