"""Tables of facts about the recordings, matched to them by label or path."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shapemetrics.core.collection import entries
from shapemetrics.core.distances import Distances
from shapemetrics.core.metadata import Columns
from shapemetrics.sources.files import reading
from shapemetrics.sources.options import Dialect, Limits, check_encoding
from shapemetrics.sources.registry import format_of, without_ending
from shapemetrics.sources.tables import cells
from shapemetrics.sources.tables.reader import TABLES
from shapemetrics.sources.tables.records import header_and_rows, typed_column
from shapemetrics.sources.tables.sheets import Row, Sheet, open_sheets
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.files import PathLike, is_path
from shapemetrics.support.notes import note_all, warns_once

if TYPE_CHECKING:
    import pandas as pd


# A label or path, cut at its slashes and without the file's ending.
Parts = tuple[str, ...]
# For each label, the rows that fit it best.
Matches = list[list[int]]


@warns_once
def read_metadata(path: PathLike, networks: Any = None, *, encoding: str | None = None) -> "pd.DataFrame":
    """The table of facts about recordings that `--metadata` reads, as a data frame indexed by label.

    Parameters
    ----------
    path : path
        A CSV, TSV, xlsx or Parquet table with a header, and a row for each recording.
    networks : Collection or Distances, optional
        The result then has a row for each of their labels, matched as on the command line: by label or by path, with
        or without endings and leading folders. Otherwise it has every row, and its index is the first column that
        tells them all apart, without the endings of files.
    encoding : str, optional
        The code page of a table that is not Unicode.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("mice.csv").write_text("file,state,age\\nm1.npy,awake,12\\nm2.npy,asleep,15\\n")
    >>> sm.read_metadata("mice.csv").state.to_dict()
    {'m1': 'awake', 'm2': 'asleep'}
    """
    if not is_path(path):
        raise InputError(f"read_metadata takes the path of a table, not {type(path).__name__}.")
    path, encoding = Path(path).expanduser(), check_encoding(encoding)
    if networks is None:
        return _from_a_sheet(path, encoding, _whole)
    if isinstance(networks, Distances):
        return matched_metadata(path, networks.labels, networks.sources, encoding)
    sources = {label: entry.source for label, entry in entries(networks).items()}
    return matched_metadata(path, list(sources), sources, encoding)


def matched_metadata(
    path: PathLike, labels: Sequence[str], sources: Mapping[str, str | None], encoding: str | None = None
) -> Any:
    """The table's other columns, as a data frame with a row for each label.

    One column must identify the recordings, by label or by the path of their file, with or without its
    extension and leading folders. Rows for other recordings are ignored. `encoding` is the one that
    was stated for the recordings, and replaces only a guessed code page.
    """
    return _from_a_sheet(path, encoding, lambda sheet: (labels, _matched(sheet, labels, sources)))


def _from_a_sheet(path: PathLike, encoding: str | None, read: Callable[[Sheet], tuple[Sequence[str], Columns]]) -> Any:
    """The data frame of the labels and columns that `read` finds on the first sheet that has them."""
    import pandas as pd

    with reading(path):
        format = format_of(Path(path))
        if format not in TABLES:
            raise InputError("Metadata must be a table. Save it as CSV, TSV or xlsx.")
        failures = []
        for sheet in open_sheets(Path(path), format.name, Dialect(encoding=encoding), Limits(), companion=True):
            note_all((message, Path(path).name) for message in sheet.notes)
            try:
                labels, columns = read(sheet)
                return pd.DataFrame(columns, index=pd.Index(list(labels), name="label"))
            except InputError as error:
                failures.append(error)
        raise failures[0]


def _body(sheet: Sheet) -> tuple[Row, list[Row]]:
    header, rows = header_and_rows(sheet)
    if not rows:
        raise InputError("It needs a header, and below it a row for each recording.")
    return header, rows


def _whole(sheet: Sheet) -> tuple[list[str], Columns]:
    """Every row, by the first column that tells all apart. One of text comes before one of numbers."""
    (_, names), rows = _body(sheet)
    if _heads_a_second_header(names, rows):
        names, rows = list(map(cells.clean, rows[0].cells)), rows[1:]
    columns = [["/".join(_parts(row.cells[k])) for row in rows] for k in range(len(names))]
    distinct = [k for k, column in enumerate(columns) if all(column) and len(set(column)) == len(column)]
    if not distinct:
        raise InputError(
            "None of its columns differs in every row. Add one that holds the recordings' labels or paths."
        )
    key = min(distinct, key=lambda k: (not any(map(cells.is_text, columns[k])), not names[k]))
    return columns[key], _others(names, key, rows, rows, sheet)


def _matched(sheet: Sheet, labels: Sequence[str], sources: Mapping[str, str | None]) -> Columns:
    """Find the column that identifies the recordings, and give each other column's values in the order of `labels`."""
    header, rows = _body(sheet)
    names = header.cells
    identities = [(_parts(label), _source_parts(sources.get(label))) for label in labels]
    if _heads_a_second_header(names, rows) and not any(_match(rows[0].cells, identities)):
        header, *rows = rows
        names = [cells.clean(cell) for cell in header.cells]
    matches = [_match([row.cells[k] for row in rows], identities) for k in range(len(names))]
    complete = [k for k, found in enumerate(matches) if all(len(fits) == 1 for fits in found)]
    # Recordings may share a row only by sharing a file, such as the areas of one session.
    complete = [k for k in complete if not _shared(matches[k], labels, sources)]
    if not complete:
        k = max(range(len(names)), key=lambda k: sum(map(bool, matches[k])))
        if any(_match([header.cells[k]], identities)):
            raise InputError(f"Its first row, line {header.line}, is about a recording. Add a header of column names.")
        raise _mismatch(names[k], [Row(row.line, [row.cells[k]]) for row in rows], matches[k], labels, sources)
    # A nameless first column counts the rows, and fits labels such as 'Data/1' by accident.
    complete = [k for k in complete if names[k]] or complete
    # The key is the column that tells the most recordings apart.
    finest = max(len({fits[0] for fits in matches[k]}) for k in complete)
    key, *rivals = [k for k in complete if len({fits[0] for fits in matches[k]}) == finest]
    for k in rivals:
        if matches[k] != matches[key]:
            raise InputError(
                f"The columns {names[key]!r} and {names[k]!r} both identify the recordings, and disagree. Write "
                "whole labels in one, or remove the other."
            )
    return _others(names, key, [rows[fits[0]] for fits in matches[key]], rows, sheet)


def _others(names: list[str], key: int, chosen: list[Row], rows: list[Row], sheet: Sheet) -> Columns:
    """The chosen rows' values in each named column but the key."""
    kept = [k for k, name in enumerate(names) if k != key and name and not re.fullmatch(r"Unnamed: \d+", name)]
    if twice := [name for name, count in Counter(names[k] for k in kept).items() if count > 1]:
        raise InputError(f"Several of its columns are called {listing(twice)}. Rename one.")
    return {names[k]: typed_column(names[k], k, chosen, rows, sheet, "metadata") for k in kept}


def _heads_a_second_header(names: list[str], rows: list[Row]) -> bool:
    """Whether the names span columns, with gaps or repeats, above a row of words that are no values of theirs."""
    spanning = not all(names[1:]) or len(set(names)) < len(names)
    first, *others = (row.cells for row in rows)
    recurs = any(cell == row[k] for row in others for k, cell in enumerate(first))
    return spanning and bool(others) and all(map(cells.is_text, first)) and not recurs


def _parts(text: str) -> Parts:
    parts = [part for part in cells.clean(text).replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return (*parts[:-1], without_ending(parts[-1])) if parts else ()


def _source_parts(source: str | None) -> Parts:
    return () if source is None else _parts(str(Path(source).resolve()))


def _match(column: list[str], identities: list[tuple[Parts, Parts]]) -> Matches:
    """For each recording, given as its label and its file's path, the rows of the column that name it.

    The best cell is the label itself, then the longest ending of the label or path, then a path that ends in the label.
    """
    whole: dict[Parts, list[int]] = defaultdict(list)
    endings: dict[Parts, list[int]] = defaultdict(list)
    for row, parts in enumerate(map(_parts, column)):
        if parts:
            whole[parts].append(row)
        for start in range(1, len(parts)):
            endings[parts[start:]].append(row)

    def fits(label: Parts, source: Parts) -> list[int]:
        if label in whole:
            return whole[label]
        # The path followed by the part of the label that lies inside the file.
        inside = next((label[k:] for k in range(len(label), 0, -1) if label[:k][-1:] == source[-1:]), ())
        for name in (source + inside, label, source):
            for start in range(len(name)):
                if name[start:] in whole:
                    return whole[name[start:]]
        # Paths from another machine share only their ending with ours: take the rows that share the most.
        name = max(source + inside, label, key=len)
        longest = (name[start:] for start in range(len(name) - len(label) + 1))
        return next((endings[ending] for ending in longest if ending in endings), [])

    return [fits(label, source) for label, source in identities]


def _shared(matches: Matches, labels: Sequence[str], sources: Mapping[str, str | None]) -> list[str]:
    """Two labels from different files that fit the same row, or an empty list."""
    owners: dict[int, str] = {}
    for label, fits in zip(labels, matches, strict=True):
        other = owners.setdefault(fits[0], label) if fits else label
        if other != label and (sources.get(label) is None or sources.get(label) != sources.get(other)):
            return [other, label]
    return []


def _mismatch(
    name: str, rows: list[Row], matches: Matches, labels: Sequence[str], sources: Mapping[str, str | None]
) -> InputError:
    """The error that says why the best-fitting column does not identify the recordings."""
    if not any(matches):
        return InputError(
            f"None of its columns identifies the recordings. Add one that holds their labels, such as "
            f"{listing(labels, 2)}, or the paths of their files."
        )
    if missing := [label for label, fits in zip(labels, matches, strict=True) if not fits]:
        held = listing((row.cells[0] for row in rows), 3)
        return InputError(
            f"Its column {name!r} has no row for {listing(missing, 4)}. It holds {held}. "
            "Add those rows, or leave those recordings out."
        )
    for label, fits in zip(labels, matches, strict=True):
        if len(fits) > 1:
            lines = " and ".join(str(rows[k].line) for k in fits[:2])
            return InputError(f"Lines {lines} both fit {label!r} in the column {name!r}. Keep one row per recording.")
    return InputError(
        f"One row of its column {name!r} fits both {listing(_shared(matches, labels, sources))}. Write enough of "
        "each path to tell them apart."
    )
