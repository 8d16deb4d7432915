"""Tables with a row for each value: recording, stimulus, neuron, value."""

import math
from array import array
from collections.abc import Iterator

import numpy as np

from shapemetrics.core.trials import in_order
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables.cells import as_labels, check_value, find_decimal, number
from shapemetrics.sources.tables.columns import USUAL_NAMES, column_named, columns_named, name_key
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.sources.tables.table import Grid, Table
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.types import Array

_REQUIRED = ("stimulus", "neuron", "value")

# The positions of the columns for each role in `USUAL_NAMES` that the table has.
Roles = dict[str, list[int]]


def find_roles(grid: Grid, options: Options) -> tuple[Row, Roles] | None:
    """The header and each role's columns, or None if the table is not long.

    Roles that --columns leaves open go to the columns with their usual names.
    """
    stated = dict(options.columns or ())
    likeliest = grid.named_header()
    # The header may stand among titles, so each row near the top is tried.
    for header in (*(row for row in grid.head if row.line <= likeliest.line + 5 and len(row.cells) < 100), likeliest):
        keys = [name_key(cell) for cell in header.cells]
        if header is not likeliest and any(column_named(header.cells, n) is None for ns in stated.values() for n in ns):
            continue
        if not stated and not all(set(keys) & set(USUAL_NAMES[role]) for role in ("neuron", "value")):
            continue
        roles = {
            role: [k for name in columns for k in columns_named(header.cells, name, "--columns")]
            for role, columns in stated.items()
        }
        if options.conditions and "stimulus" not in roles:
            roles["stimulus"] = columns_named(header.cells, options.conditions, "--conditions")
        taken = {k for columns in roles.values() for k in columns}
        for role, usual in USUAL_NAMES.items():
            found = [k for k, key in enumerate(keys) if key in usual and k not in taken]
            if role not in roles and found:
                roles[role] = found
        if "stimulus" not in roles and "time" in roles and "repeat" not in roles:
            roles["stimulus"] = roles.pop("time")
        lacking = [role for role in _REQUIRED if role not in roles] or ["value"] * (len(roles["value"]) > 1)
        if lacking:
            raise InputError(
                f"It is a long table with the columns {listing(header.cells, 12)}, but which holds the {lacking[0]} "
                f"is not clear. Name it: --columns {lacking[0]}=NAME (columns=)."
            )
        return header, roles
    return None


def read_long(grid: Grid, header: Row, roles: Roles, options: Options) -> list[Table]:
    """One table for each recording, with a row for each stimulus, time and repeat that occurs in it."""
    if options.transpose or options.condition_labels:
        raise InputError(
            "It is a long table, whose columns say what each value is. Leave out --transpose and files of conditions."
        )
    (value,) = roles["value"]

    def body() -> Iterator[Row]:
        return grid.body(header.line + 1, header.cells, len(header.cells))

    decimal = options.dialect.decimal or find_decimal(((n, row[value]) for n, row in body()), grid.sheet.separator)
    lines, values, factors = _parse(body(), roles, decimal, options)
    columns = ", ".join(
        f"{role} {'+'.join(repr(header.cells[k]) for k in roles[role])}" for role in USUAL_NAMES if role in roles
    )
    description = f"{grid.sheet.description}, long table: {columns}"
    # A role without a column has one nameless level.
    nothing = np.zeros(len(lines), int), ("",)
    recordings, stimuli, times, repeats, neurons = (factors.get(role, nothing) for role in list(USUAL_NAMES)[:-1])
    order = np.argsort(recordings[0], kind="stable")
    tables = []
    for name, mine in zip(recordings[1], np.split(order, np.cumsum(np.bincount(recordings[0]))[:-1]), strict=True):
        sizes = len(stimuli[1]), len(times[1]), len(repeats[1])
        places, row = np.unique(
            np.ravel_multi_index([f[0][mine] for f in (stimuli, times, repeats)], sizes), return_inverse=True
        )
        present, column = np.unique(neurons[0][mine], return_inverse=True)
        stimulus, time, _ = np.unravel_index(places, sizes)
        rows = tuple(
            f"{stimuli[1][s]}/{times[1][t]}" if "time" in roles else stimuli[1][s]
            for s, t in zip(stimulus, time, strict=True)
        )
        labels = tuple(neurons[1][k] for k in present)
        _check_complete(row * len(labels) + column, lines[mine], rows, labels, name)
        matrix = np.empty((len(rows), len(labels)))
        matrix[row, column] = values[mine]
        suffix = (name,) if "recording" in roles else ()
        levels = len(roles.get("time", ()))
        tables.append(Table(suffix, matrix, rows, labels, description, trials="repeat" in roles, time_levels=levels))
    return tables


def _parse(
    body: Iterator[Row], roles: Roles, decimal: str, options: Options
) -> tuple[Array, Array, dict[str, tuple[Array, tuple[str, ...]]]]:
    """Each row's line and value and, per role, each row's code and the labels that the codes stand for."""
    (place,) = roles["value"]
    lines, values = array("q"), array("d")
    seen: dict[int, dict[str, int]] = {k: {} for role, columns in roles.items() if role != "value" for k in columns}
    codes = {k: array("q") for k in seen}
    for line, row in body:
        value = number(row[place], decimal)
        if value is None or not math.isfinite(value):
            check_value(
                row[place], decimal, f"Line {line}, column {place + 1},", options.nan_padded and "repeat" in roles
            )
        assert value is not None
        for k, known in seen.items():
            if not row[k]:
                raise InputError(f"Line {line} has no label in column {k + 1}. Label every row, or drop that one.")
            codes[k].append(known.setdefault(row[k], len(known)))
        lines.append(line)
        values.append(value)
    if not lines:
        raise InputError("It has a header, but no rows below it. Save it again.")
    factors = {}
    for role, columns in roles.items():
        if role != "value":
            texts = [as_labels(list(seen[k]), decimal) for k in columns]
            # One code for each combination of the role's columns. `firsts` holds a row in which each occurs.
            joint = np.zeros(len(lines), np.int64)
            for k in columns:
                _, firsts, joint = np.unique(joint * len(seen[k]) + codes[k], return_index=True, return_inverse=True)
            labels = ["/".join(text[codes[k][row]] for text, k in zip(texts, columns, strict=True)) for row in firsts]
            ordered = in_order(set(labels))
            rank = {label: k for k, label in enumerate(ordered)}
            factors[role] = np.array([rank[label] for label in labels])[joint], ordered
    return np.asarray(lines), np.asarray(values), factors


def _check_complete(places: Array, lines: Array, rows: tuple[str, ...], neurons: tuple[str, ...], name: str) -> None:
    """Refuse a cell of the matrix that has no value or two, before the matrix, which may be vast, is allocated.

    `places` holds each value's position in the flattened matrix, and `lines` its line in the file.
    """

    def describe(place: int) -> str:
        recording = f" of {name!r}" if name else ""
        return f"stimulus {rows[place // len(neurons)]!r} and neuron {neurons[place % len(neurons)]!r}{recording}"

    order = np.argsort(places, kind="stable")
    places = places[order]
    if (twice := np.flatnonzero(np.diff(places) == 0)).size:
        first, second = lines[order[twice[0] : twice[0] + 2]]
        raise InputError(
            f"Lines {first} and {second} both give {describe(places[twice[0]])}. Remove one, or name the column that "
            "tells them apart: --columns repeat=NAME, time=NAME or recording=NAME (columns=)."
        )
    if lacking := len(rows) * len(neurons) - len(places):
        gap = int(np.append(places != np.arange(len(places)), True).argmax())
        raise InputError(
            f"It lacks {counted(lacking, 'value')}, first for {describe(gap)}. Every neuron of a recording needs a "
            "value for every stimulus and repeat: add those rows, or name the column of recordings with --columns."
        )
