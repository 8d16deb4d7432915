"""Tables with a row for each value: recording, stimulus, neuron, value."""

from array import array
from collections.abc import Iterator

import numpy as np

from shapemetrics.core.trials import in_order
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables import cells, names
from shapemetrics.sources.tables.frame import Frame, named_columns
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.sources.tables.table import Table
from shapemetrics.sources.tables.wide import check_value
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.types import Array

_USUAL = {
    "recording": names.RECORDING,
    "stimulus": names.STIMULUS,
    "time": names.TIME,
    "repeat": names.REPEAT,
    "neuron": names.NEURON,
    "value": names.VALUE,
}
_REQUIRED = ("stimulus", "neuron", "value")

Roles = dict[str, list[int]]


def find_roles(frame: Frame, options: Options) -> tuple[Row, Roles] | None:
    """The header and each role's columns, or None if the table is not long."""
    stated = dict(options.columns or ())
    fallback = frame.named_header()
    for header in (*(row for row in frame.head if row.line <= fallback.line + 5 and len(row.cells) < 100), fallback):
        keys = [names.key(cell) for cell in header.cells]
        if header is not fallback and any(names.column(header.cells, n) is None for ns in stated.values() for n in ns):
            continue
        if not stated and not (set(keys) & set(names.NEURON) and set(keys) & set(names.VALUE)):
            continue
        roles = {
            role: [k for name in columns for k in named_columns(header.cells, name, "--columns")]
            for role, columns in stated.items()
        }
        if options.conditions and "stimulus" not in roles:
            roles["stimulus"] = named_columns(header.cells, options.conditions, "--conditions")
        taken = {k for columns in roles.values() for k in columns}
        for role, usual in _USUAL.items():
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


def read_long(frame: Frame, header: Row, roles: Roles, options: Options) -> list[Table]:
    if options.transpose or options.condition_labels:
        raise InputError(
            "It is a long table, whose columns say what each value is. Leave out --transpose and files of conditions."
        )
    (value,) = roles["value"]

    def body() -> Iterator[Row]:
        return frame.body(header.line + 1, header.cells, len(header.cells))

    decimal = options.dialect.decimal or cells.find_decimal(
        ((n, row[value]) for n, row in body()), frame.sheet.separator
    )
    lines, values, factors = _parse(body(), roles, decimal, options)
    columns = ", ".join(
        f"{role} {'+'.join(repr(header.cells[k]) for k in roles[role])}" for role in _USUAL if role in roles
    )
    how = f"{frame.sheet.how}, long table: {columns}"
    nothing = np.zeros(len(lines), int), ("",)
    recordings, stimuli, times, repeats, neurons = (factors.get(role, nothing) for role in list(_USUAL)[:-1])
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
        tables.append(Table((name,) if "recording" in roles else (), matrix, rows, labels, how, "repeat" in roles))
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
        value = cells.number(row[place], decimal)
        if value is None or value - value != 0:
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
            texts = [cells.labels(list(seen[k]), decimal) for k in columns]
            joint = np.zeros(len(lines), np.int64)
            for k in columns:
                _, firsts, joint = np.unique(joint * len(seen[k]) + codes[k], return_index=True, return_inverse=True)
            labels = ["/".join(text[codes[k][row]] for text, k in zip(texts, columns, strict=True)) for row in firsts]
            ordered = in_order(set(labels))
            rank = {label: k for k, label in enumerate(ordered)}
            factors[role] = np.array([rank[label] for label in labels])[joint], ordered
    return np.asarray(lines), np.asarray(values), factors


def _check_complete(places: Array, lines: Array, rows: tuple[str, ...], neurons: tuple[str, ...], name: str) -> None:
    """Every stimulus and neuron must have one value. Checked before the matrix, which may be vast, is allocated."""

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
