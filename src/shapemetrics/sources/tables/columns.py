"""Which columns of a wide table label its rows, and which hold responses. A doubt is an error, never a guess."""

import re
from collections import Counter

from shapemetrics.sources.options import Options
from shapemetrics.sources.tables import names
from shapemetrics.sources.tables.cells import clean, is_blank, is_text
from shapemetrics.sources.tables.clues import NUMBER_WITH_UNIT, counts, is_whole, stands_out
from shapemetrics.sources.tables.frame import named_columns
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


def find_columns(
    header: list[str] | None, rows: list[Row], sample: Array, text: set[int], width: int, options: Options
) -> tuple[list[int], list[int], set[int]]:
    """The columns of labels, those of responses, and those with neither name nor content."""
    keys = [names.key(name) for name in header] if header else [None] * width
    empty = {k for k in range(width) if not keys[k] and not any(k < len(r.cells) and r.cells[k] for r in rows)}
    conditions = named_columns(header, options.conditions, "--conditions") if options.conditions else []
    index = named_columns(header, options.index, "--index") if isinstance(options.index, str) else []
    index = [0] if options.index is True else index
    aside = {*conditions, *index}
    if options.index is not False:
        leading = True
        for k in (k for k in range(width) if k not in empty):
            known: tuple[str, ...] = names.LEADING + names.NEURON if leading else names.NEVER_DATA
            if options.transpose and k:  # The names are those of stimuli, and may be any word.
                known = ()
            elif keys[k] and k < sample.shape[1] and k not in text and not is_whole(sample[:, k]):
                known = names.CONTINUOUS if leading else names.STIMULUS
            if k in text and k not in aside and keys[k] not in known:
                _check_labels(k, header, rows, leading)
            # A nameless column further right is a neuron whose name is missing.
            if k in text or (keys[k] in known and (leading or keys[k])):
                aside.add(k)
            leading = leading and k in aside
    values = [k for k in range(width) if k not in aside and k not in empty]
    if not values:
        raise InputError("Every column of it labels the rows, so none holds responses. If one does, pass --index no.")
    if options.index is None:
        _check_values(header, values, sample, options)
    stimulus = [k for k in sorted(aside) if keys[k] in names.STIMULUS]
    telling = [k for k in sorted(aside) if k in text or keys[k] not in names.COUNTER]
    if stimulus and _distinct(rows, stimulus):
        telling = stimulus
    # Nameless columns are an index saved twice, or the levels of one.
    counters = sorted(aside)[-1:] if _distinct(rows, sorted(aside)[-1:]) else sorted(aside)
    labels = conditions or index or telling or counters
    if options.index is None and not options.transpose and any(keys[k] in names.NEURON for k in aside):
        raise InputError(
            f"Its rows are labelled by neuron ({listing((header or [])[k] for k in sorted(aside))}). If the neurons "
            "are in rows, pass --transpose; if it is a long table, name its columns with --columns (columns=); if the "
            "rows are stimuli all the same, pass --index yes."
        )
    if options.index is None and len(values) == 1 and len(telling) > 1:
        raise InputError(
            "It has several columns of labels and one of numbers. If it is a long table, name its columns: --columns "
            "stimulus=...,neuron=...,value=... (columns=). If it is one neuron, name its labels with --index."
        )
    if header and options.index is not False:
        _check_strangers(header, rows, labels, values, options)
    return labels, values, empty


def _distinct(rows: list[Row], columns: list[int]) -> bool:
    return len({tuple(cells[k] for k in columns if k < len(cells)) for _, cells in rows}) == len(rows)


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", clean(name))


def _check_strangers(
    header: list[str], rows: list[Row], labels: list[int], values: list[int], options: Options
) -> None:
    """Numbers that describe the trial, such as a running speed or a second factor, must not pass for neurons."""
    stems = [_stem(header[k]) for k in values]
    numbered = sum(count for stem, count in Counter(stems).items() if "0" in stem and count > 1)
    odd = [k for k, stem in zip(values, stems, strict=True) if stem and "0" not in stem]
    odd = odd if numbered >= max(3, len(odd) + 1) else []
    # A second factor has few levels, and tells apart the rows whose labels repeat.
    first = values[0]
    few = 2 * len({cells[first] for _, cells in rows if first < len(cells)}) <= len(rows)
    repeating = bool(labels) and not options.conditions and not _distinct(rows, labels)
    if few and repeating and "0" not in stems[0] and len(values) > 1 and _distinct(rows, [*labels, first]):
        odd = sorted({first, *odd})
    if not odd:
        return
    strangers = [clean(header[k]) for k in odd]
    if options.index is not None:
        note(f"The columns {listing(strangers)} were read as responses, though they are unlike the others.")
        return
    named = strangers if options.conditions else [*filter(None, (clean(header[k]) for k in labels)), *strangers]
    raise InputError(
        f"The columns {listing(strangers)} are unlike the others, and may describe the rows or hold responses. If "
        f"they describe them, remove them or pass --index {','.join(named)!r}; if they hold responses, --index "
        f"{'yes' if values[0] and not options.conditions else 'no'} (index=). For a long table, give --columns."
    )


def _check_labels(k: int, header: list[str] | None, rows: list[Row], leading: bool) -> None:
    """A column of numbers with units, or of errors, must not pass for labels, which would drop a neuron."""
    texts = ((line, cells[k]) for line, cells in reversed(rows) if k < len(cells) and is_text(cells[k]))
    line, cell = next(texts, (rows[-1].line, ""))
    stem = _stem(header[k]) if header and not leading else ""
    neuron = "0" in stem and 2 * sum(_stem(name) == stem for name in header or ()) > len(header or ())
    numeric = k and re.match(r"[+-]?\d", cell) and not re.match(r"\d+[-/.:]\d+[-/.:]", cell)
    if neuron or numeric or NUMBER_WITH_UNIT.match(cell):
        name = clean(header[k]) if header else None
        raise InputError(
            f"{cell!r} in line {line}, column {k + 1}, is not a plain number. Remove units and signs from responses; "
            f"if the column labels the rows, pass --index {repr(name) if name else 'yes'} (index=)."
        )


def _check_values(header: list[str] | None, values: list[int], sample: Array, options: Options) -> None:
    """Refuse a first or last column that looks unlike the responses beside it."""
    if len(values) < 2 or not len(sample) or values[-1] >= sample.shape[1]:
        return
    for k, others in ((values[0], values[1:]), (values[-1], values[:-1])):
        odd = False
        if header and len(others) > 1 and not is_blank(header[k]):
            stems = {_stem(header[j]) for j in others}
            odd = len(stems) == 1 and "0" in min(stems) and not re.search(r"\d", header[k])
        # A header of the same pattern as the others' vouches for its column.
        alike = header is not None and _stem(header[k]) == _stem(header[others[0]])
        vouched = alike and header is not None and not header[k].isdigit()
        vouched = vouched and not (len(sample) >= 5 and counts(sample[:, k]))  # Programs name an index V1 too.
        if odd or (not vouched and (header or k == values[0]) and stands_out(sample[:, k], sample[:, others].T)):
            name = repr(clean(header[k])) if header else None
            first = "--index yes" if k == 0 else f"--index {name}" if name else "it as the only column of labels"
            otherwise = "--index no" if values[0] == 0 or options.conditions else "--index yes"
            raise InputError(
                f"Column {k + 1} ({name + ': ' if name else ''}{', '.join(f'{v:g}' for v in sample[:4, k])}, ...) may "
                f"label the rows or hold responses. If it labels them, pass {first}; "
                f"if it holds responses, {otherwise} (index=)."
            )
