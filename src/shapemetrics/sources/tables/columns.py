"""Which columns of a wide table hold labels and which responses, by the options and the rules of `core.columns`.

Where a column could be either, reading stops with an error that names the flag to settle it.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from shapemetrics.core.columns import (
    COUNTER,
    NEURON,
    choose_labels,
    is_whole,
    name_keys,
    name_pattern,
    named_as_labels,
    odd_outer_column,
    several_measures,
    trial_variables,
)
from shapemetrics.sources.options import Options
from shapemetrics.sources.tables.cells import NUMBER_WITH_UNIT, clean, is_blank, is_text
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


def column_named(header: list[str], name: str) -> int | None:
    """The position of the one column with this name, if need be in another case. None if there is not just one."""
    for same in (clean, lambda text: clean(text).casefold()):
        places = [k for k, cell in enumerate(header) if same(cell) == same(name.strip())]
        if len(places) == 1:
            return places[0]
    return None


def columns_named(header: list[str] | None, wanted: str, flag: str, width: int = 0) -> list[int]:
    """The positions of the columns in a list such as 'odour,concentration'. Up to `width`, '#2' is the second."""
    numbers = {f"#{k + 1}": k for k in range(width)}

    def find(name: str) -> int | None:
        place = column_named(header or [], name)
        return numbers.get(name.strip()) if place is None else place

    places = [find(wanted)] if find(wanted) is not None else [find(name) for name in wanted.split(",")]
    if None in places and header is None:
        raise InputError(
            f"{flag} names the column {wanted!r}, but the table has no header, and no such file exists."
            + f" Give the column's number, from '#1' to '#{width}'." * bool(width)
        )
    if None in places:
        raise InputError(
            f"{flag} names {wanted!r}, which is not one column among {listing(map(clean, header or ()), 12)}."
        )
    return [place for place in places if place is not None]


def run_columns(header: list[str] | None, width: int, options: Options) -> list[int]:
    """The positions of the columns that --runs names."""
    return columns_named(header, options.runs, "--runs", width) if options.runs else []


def neurons_named(names: Sequence[str] | None, patterns: Sequence[str]) -> list[int]:
    """The positions of the names that are, or match, one of the patterns of --neurons."""
    if not names:
        raise InputError("--neurons (neurons=) picks neurons by name, but it names none. Leave it out, or add names.")
    found = {one: [k for k, name in enumerate(names) if name == one or fnmatchcase(name, one)] for one in patterns}
    if unused := [one for one in patterns if not found[one]]:
        if len(unused) == len(patterns):
            raise InputError(f"--neurons (neurons=) {listing(unused)} matches none of {listing(names, 12)}. Change it.")
        note(f"--neurons (neurons=) {listing(unused)} matches no neuron's name.")
    return sorted(set().union(*found.values()))


def find_columns(
    header: list[str] | None, rows: list[Row], sample: Array, text: set[int], width: int, options: Options
) -> tuple[list[int], list[int], set[int]]:
    """The positions of a wide table's columns of row labels, of responses, and with neither name nor content.

    `rows` are the first rows below the header, `sample` their values (rows × columns, NaN for text), and `text` the
    columns that hold mostly text. A column that is in none of the results, such as a trial number, is ignored.
    """
    names = header and list(map(clean, header))
    keys: Sequence[str | None] = name_keys(names) if names else [None] * width
    empty = {k for k in range(width) if not keys[k] and not any(k < len(r.cells) and r.cells[k] for r in rows)}
    conditions = columns_named(header, options.conditions, "--conditions", width) if options.conditions else []
    runs = run_columns(header, width, options)
    index = columns_named(header, options.index, "--index", width) if isinstance(options.index, str) else []
    index = [0] if options.index is True else index
    # With --transpose the names are those of stimuli, and may be any word.
    picked = options.neurons and not options.transpose
    chosen = set(neurons_named(names, options.neurons) if picked else range(width))
    sample = np.pad(sample, ((0, 0), (0, width - sample.shape[1]))) if len(sample) else np.zeros((0, width))
    # Columns that hold no responses.
    aside = {*conditions, *runs, *index}
    if options.index is not False:
        named = named_as_labels(
            keys[:1] if options.transpose else keys, lambda k: k in text or is_whole(sample[:, k]), aside | text | empty
        )
        # A column that --neurons names in full holds responses, whatever it is called.
        named -= empty | {k for k in named if picked and names and names[k] in options.neurons}
        first = min(set(range(width)) - aside - named - text - empty, default=width)
        for k in sorted((text & chosen) - aside - named):
            _check_text_column(k, header, rows, k < first)
        aside |= named | text
    values = sorted(chosen - aside - empty)
    if not values:
        raise InputError("Every column of it labels the rows, so none holds responses. If one does, pass --index no.")
    by_name = choose_labels(keys, aside, partial(_distinct, rows), text)
    labels = conditions or index or by_name
    if picked:
        return labels, values, empty
    # What a remedy must name beside a further column of labels.
    known = [_called(names, k) for k in labels if not conditions and (keys[k] != "" or k in text)]
    if names and not options.transpose and options.index is not False:
        check_measures([names[k] for k in values])
    odd = []
    if names and options.index is not False:
        of_rows = [tuple(cells[k] for k in labels) for _, cells in rows if labels and len(cells) == width]
        factor = of_rows if len(of_rows) == len(sample) and not conditions else None
        odd = [names[values[k]] for k in trial_variables([names[k] for k in values], sample[:, values], factor)]
    if options.index is None or (options.index is not False and not odd):
        _check_outer_columns(names, known, values, sample, options)
    if options.index is None:
        if not options.transpose and any(keys[k] in NEURON for k in aside):
            raise InputError(
                f"Its rows are labelled by neuron ({listing((header or [])[k] for k in sorted(aside))}). If the "
                "neurons are in rows, pass --transpose; if it is a long table, name its columns with --columns "
                "(columns=); if the rows are stimuli all the same, pass --index yes."
            )
        if len(values) == 1 and sum(k in text or keys[k] not in COUNTER for k in by_name) > 1:
            raise InputError(
                "It has several columns of labels and one of numbers. If it is a long table, name its columns: "
                "--columns stimulus=...,neuron=...,value=... (columns=). If it is one neuron, name its labels with "
                "--index."
            )
    _check_trial_variables(odd, known, values[0], options)
    return labels, values, empty


def _called(names: list[str] | None, k: int) -> str:
    """How --index names column k."""
    return (names[k] if names else "") or f"#{k + 1}"


def _distinct(rows: list[Row], columns: list[int]) -> bool:
    """Whether these columns together tell every row from every other."""
    return len({tuple(cells[k] for k in columns if k < len(cells)) for _, cells in rows}) == len(rows)


def check_measures(names: Sequence[str], what: str = "columns") -> None:
    """Refuse, or warn of, neurons whose names show them to be several measures of fewer neurons."""
    if found := several_measures(names):
        flags = " ".join(f"--neurons {one!r}" for one in found.patterns[:4]) + " ..." * (len(found.patterns) > 4)
        doubt = (
            f"The {what} {listing(found.example)} seem to be several measures of one neuron. Pick the responses, as "
            f"with {flags} (neurons=); if each is a neuron, pass --neurons '*'."
        )
        if found.sure:
            raise InputError(doubt)
        note(f"{doubt} All were read as neurons.")


def _check_trial_variables(odd: list[str], labels: list[str], first: int, options: Options) -> None:
    """Numbers that describe the trial must not pass for neurons. `first` is the position of the first response."""
    if odd and options.index is not None:
        note(f"The columns {listing(odd)} were read as responses, though they are unlike the others.")
    elif odd:
        raise InputError(
            f"The columns {listing(odd)} are unlike the others, and may describe the rows or hold responses. If they "
            f"describe them, pass --index {','.join(labels + odd)!r}, or pick the responses with "
            f"--neurons; if they hold responses, --index {'yes' if first and not options.conditions else 'no'} "
            "(index=). For a long table, give --columns."
        )


def _check_text_column(k: int, header: list[str] | None, rows: list[Row], leading: bool) -> None:
    """A column of numbers with units, or of errors, must not pass for labels, which would drop a neuron."""
    texts = ((line, cells[k]) for line, cells in reversed(rows) if k < len(cells) and is_text(cells[k]))
    line, cell = next(texts, (rows[-1].line, ""))
    pattern = name_pattern(clean(header[k])) if header and not leading else ""
    neuron = "0" in pattern and 2 * sum(name_pattern(name) == pattern for name in header or ()) > len(header or ())
    numeric = k and re.match(r"[+-]?\d", cell) and not re.match(r"\d+[-/.:]\d+[-/.:]", cell)
    if neuron or numeric or NUMBER_WITH_UNIT.match(cell):
        name = (clean(header[k]) if header else "") or (k and f"#{k + 1}")
        raise InputError(
            f"{cell!r} in line {line}, column {k + 1}, is not a plain number. Remove units and signs from responses; "
            f"if the column labels the rows, pass --index {repr(name) if name else 'yes'} (index=)."
        )


def _check_outer_columns(
    names: list[str] | None, labels: list[str], values: list[int], sample: Array, options: Options
) -> None:
    """Refuse a first or last column that looks unlike the responses. After --index, or on weak evidence, warn."""
    found = odd_outer_column(names and ["" if is_blank(names[k]) else names[k] for k in values], sample[:, values])
    if found is None:
        return
    k, name = values[found[0]], f"{names[values[found[0]]]!r}: " if names else ""
    doubt = (
        f"Column {k + 1} ({name}{', '.join(f'{v:g}' for v in sample[:4, k])}, ...) may label the rows or hold "
        f"responses. If it labels them, pass --index {repr(','.join([*labels, _called(names, k)])) if k else 'yes'}"
    )
    ignore = " To ignore it, pick the responses with --neurons (neurons=)." * bool(names and not options.transpose)
    if options.index is None:
        doubt += f"; if it holds responses, --index {'no' if values[0] == 0 or options.conditions else 'yes'}"
        if found[1]:
            raise InputError(f"{doubt} (index=).{ignore}")
    note(f"{doubt} (index=). It was read as responses.{ignore}")
