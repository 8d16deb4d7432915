"""The representations in a text table or a workbook."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Entry
from shapemetrics.sources.conditions import Labels, trials_outline
from shapemetrics.sources.files import cached, is_pattern
from shapemetrics.sources.format import ZIP_START, Format, LabelledEntry, Signature
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables import cells
from shapemetrics.sources.tables.frame import find_frame
from shapemetrics.sources.tables.labels import read_label_column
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
        tables = _tables(self.path, self.format, self.options)
        if self.name not in tables:
            raise InputError("It has changed since it was listed. Read it again.")
        return tables[self.name].load(self.options.nan_padded)


def _list_tables(format: str, label: str, path: Path, options: Options) -> list[LabelledEntry]:
    found = []
    for name, table in _tables(path, format, options).items():
        full = "/".join((label, *name))
        entry = Entry(_Loader(path, format, name, options), shape=table.values.shape, stimuli=table.rows)
        if table.trials:
            outline = (None, None) if options.nan_padded else trials_outline(table.rows or (), table.values.shape[1])
            entry = replace(entry, shape=outline[0], stimuli=outline[1])
        elif table.rows and len(set(table.rows)) < len(table.rows):
            note("Some row labels repeat, and each row was kept. If the rows are trials, pass --conditions.", full)
        for message in table.notes:
            note(message, full)
        found.append(LabelledEntry(full, entry, table.how, table.numbered))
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


def _read_labels(format: str, path: Path, options: Options) -> Labels:
    return read_label_column(path, format, options)


def _table_format(name: str, endings: tuple[str, ...], signature: Signature, *options: str) -> Format:
    return Format(
        name,
        partial(_list_tables, name),
        endings,
        signature=signature,
        options=(*options, "transpose", "conditions", "nan_padded", "header", "index", "columns"),
        family="tables",
        label_reader=partial(_read_labels, name),
    )


CSV = _table_format("csv", (".csv", ".txt"), Signature())
TSV = _table_format("tsv", (".tsv", ".tab"), Signature())
XLSX = _table_format("xlsx", (".xlsx", ".xlsm"), Signature(ZIP_START), "variable")
TABLES = (CSV, TSV, XLSX)
