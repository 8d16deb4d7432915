"""The flags that attach a table of facts to the recordings, and choose recordings by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from shapemetrics.analysis.covariates import NEURONS
from shapemetrics.cli.flags.reading import ReadOptions
from shapemetrics.cli.guesses import warn_of_guesses
from shapemetrics.core.collection import Collection, entries
from shapemetrics.core.distances import Distances, provenance
from shapemetrics.core.labels import label_text
from shapemetrics.sources.metadata import matched_metadata
from shapemetrics.support.checks import is_missing
from shapemetrics.support.errors import InputError, listing

# A flag that names a column of the metadata, and may be repeated.
ColumnNames = Annotated[list[str] | None, Parameter(consume_multiple=False)]


@Parameter(name="*", group="Metadata")
@dataclass(frozen=True, kw_only=True)
class MetadataFlags:
    """
    Parameters
    ----------
    metadata
        A table (CSV, TSV or xlsx) with a row for each recording, and a column of their labels or paths.
    where
        COLUMN=VALUE: keep only those recordings. Repeat it to allow several values of one column, or to require
        values of several columns.
    """

    metadata: Path | None = None
    where: ColumnNames = None

    def table(
        self, labels: Sequence[str], sources: Mapping[str, str | None], stored: Any = None, encoding: str | None = None
    ) -> Any:
        """A data frame of the recordings to keep, from --metadata or else `stored`. None if there is neither."""
        table = stored
        if self.metadata is not None:
            table = matched_metadata(self.metadata.expanduser(), labels, sources, encoding)
        if not self.where:
            return table
        if table is None:
            raise InputError("--where needs a table of metadata. Name one with --metadata.")
        return table.loc[labels_where(table, self.where)]

    def select(self, networks: Collection, reading: ReadOptions) -> tuple[Collection, Any]:
        """The recordings to keep, and any table of metadata. It warns of the encodings that were guessed."""
        reading.warn_of_guesses(networks, self.metadata)
        sources = {label: entry.source for label, entry in entries(networks).items()}
        table = self.table(networks.labels, sources, encoding=reading.encoding)
        return networks if table is None else networks.select(table.index), table

    def apply(self, distances: Distances) -> Distances:
        """The distances among the recordings to keep, with their metadata."""
        warn_of_guesses([], [self.metadata], None, remedy="save it as UTF-8")
        table = self.table(distances.labels, distances.sources, distances.metadata)
        if table is None:
            return distances
        kept = distances.select(table.index)
        return kept if self.metadata is None else kept.with_metadata(table)


def check_column(flag: str, name: str, result: Distances) -> None:
    """Refuse a column that the metadata lacks, or that has empty cells."""
    table = provenance(result).metadata or {}
    if name in table:
        if blank := [label for label, value in zip(result.labels, table[name], strict=True) if value is None]:
            raise InputError(
                f"The column {name!r} ({flag}) is empty for {listing(blank, 3)}. Fill it in, or leave those "
                "recordings out with --where COLUMN=VALUE."
            )
    elif name != NEURONS:
        found = f"the metadata has only {listing(table, 20)}." if table else "there is no table. Pass --metadata."
        raise InputError(f"{flag} names the column {name!r}, but {found}")


def labels_where(table: Any, conditions: Sequence[str]) -> list[str]:
    """The labels of the rows that have, in every column named, one of the values given for it."""
    wanted: dict[str, list[str]] = {}
    for condition in conditions:
        column, value = _parse(condition, list(table.columns))
        cells = table[column].tolist()
        if not any(_equals(cell, value) for cell in cells):
            found = dict.fromkeys("" if is_missing(cell) else label_text(cell) for cell in cells)
            raise InputError(f"No recording has {column}={value}. The values of {column!r} are {listing(found, 12)}.")
        wanted.setdefault(column, []).append(value)
    fits = [[any(_equals(cell, v) for v in values) for cell in table[name].tolist()] for name, values in wanted.items()]
    kept = [label for label, *row in zip(table.index, *fits, strict=True) if all(row)]
    if not kept:
        raise InputError(f"No recording meets all of {listing(conditions)}. Drop one --where.")
    return kept


def _parse(condition: str, columns: list[str]) -> tuple[str, str]:
    # Names and values may both hold '='.
    splits = [(condition[:k].strip(), condition[k + 1 :].strip()) for k, sign in enumerate(condition) if sign == "="]
    if not splits:
        raise InputError(f"--where takes COLUMN=VALUE, such as state=awake, but it is {condition!r}.")
    for column, value in splits:
        if column in columns:
            return column, value
    raise InputError(f"--where names the column {splits[0][0]!r}, but the metadata has only {listing(columns, 20)}.")


def _equals(cell: Any, text: str) -> bool:
    if is_missing(cell):
        return not text
    if isinstance(cell, bool):
        return str(cell).casefold() == text.casefold()
    if isinstance(cell, int | float):
        try:
            return label_text(cell) == text or cell == float(text)
        except ValueError:
            return False
    return label_text(cell) == text
