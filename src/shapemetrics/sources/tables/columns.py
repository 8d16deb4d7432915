"""What a column holds, judged by its name and its numbers: labels, responses or nothing.

Where a column could be either labels or responses, reading stops with an error that names the flag to settle it.
"""

import re
from collections import Counter

import numpy as np

from shapemetrics.sources.options import Options
from shapemetrics.sources.tables.cells import NUMBER_WITH_UNIT, clean, is_blank, is_text
from shapemetrics.sources.tables.sheets import Row
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# What people call their columns, in the form that `name_key` gives.
STIMULUS = ("stimulus", "stimuli", "stim", "condition", "cond", "image", "odor", "odour", "odorant")
NEURON = ("neuron", "unit", "cell", "voxel", "roi", "channel", "feature", "cluster")
REPEAT = ("repeat", "rep", "repetition", "trial")
TIME = ("time", "bin", "timepoint", "timebin", "frame")
RECORDING = ("recording", "network", "subject", "animal", "mouse", "session", "model", "layer", "area", "region")
VALUE = ("value", "response", "rate", "firingrate", "activity", "activation", "count", "spikecount", "dff", "beta")
# By the role that a column plays in a long table.
USUAL_NAMES = {
    "recording": RECORDING,
    "stimulus": STIMULUS,
    "time": TIME,
    "repeat": REPEAT,
    "neuron": NEURON,
    "value": VALUE,
}

# Columns that only count the rows, and so label them where nothing better does.
COUNTER = ("", "unnamed", "index", "idx", "id", "row", "rownames", "#", "no", "nr", "number", "sample", *REPEAT)
# Labels that need not be whole numbers.
_CONTINUOUS = (*STIMULUS, *TIME, "index", "unnamed", "orientation", "direction", "angle")
# Never responses, wherever they stand.
_NEVER_RESPONSES = (*STIMULUS, *COUNTER, "label", "name")
# Not responses where they come first, though a model's features may have such names.
LEADING = (*_NEVER_RESPONSES, *_CONTINUOUS, *RECORDING, "run", "block", "item", "word", "category", "class")


def name_key(name: str) -> str:
    """A column's name without its case, unit, punctuation and ending: 'Stimulus ID' and 'stimulus' agree."""
    name = re.sub(r"[(\[].*[)\]]$|(?<=^unnamed): ?\d+$|(?<=^unnamed): ?\d+\.\d+$", "", clean(name).casefold())
    name = re.sub(r"[\s_.\-/]|^#(?=.)", "", name)
    return re.sub(r"(?<=...)(id|idx|index|name|label|number|num|no)$", "", name)


def column_named(header: list[str], name: str) -> int | None:
    """The position of the one column with this name, if need be in another case. None if there is not just one."""
    for same in (clean, lambda text: clean(text).casefold()):
        places = [k for k, cell in enumerate(header) if same(cell) == same(name.strip())]
        if len(places) == 1:
            return places[0]
    return None


def columns_named(header: list[str] | None, wanted: str, flag: str) -> list[int]:
    """The positions of the columns in a list such as 'odour,concentration'."""
    if header is None:
        raise InputError(f"{flag} names the column {wanted!r}, but the table has no header, and no such file exists.")
    whole = column_named(header, wanted)
    places = [whole] if whole is not None else [column_named(header, name) for name in wanted.split(",")]
    if None in places:
        raise InputError(f"{flag} names {wanted!r}, which is not one column among {listing(map(clean, header), 12)}.")
    return [place for place in places if place is not None]


def is_whole(values: Array) -> bool:
    return bool((values[np.isfinite(values)] % 1 == 0).all())


def counts_up(values: Array) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def looks_like_labels(line: Array, others: Array) -> bool:
    """Whether a row or column of n numbers looks like identifiers or coordinates, beside the `others` (m × n).

    It does if it is whole among fractions, rises while no other does, lies above all the others, or is a count.
    """
    if len(line) < 2 or not others.size or not np.isfinite(line).all() or not np.isfinite(others).any():
        return False
    distinct, steps = len(set(line)) == len(line), np.diff(line)
    if is_whole(line) and not is_whole(others) and len(set(line)) > 1:
        # Among counts and rates alike, whole numbers are only striking where they are the exception.
        return bool(np.mean(others[np.isfinite(others) & (others != 0)] % 1 != 0) > 0.9) and (distinct or len(line) > 5)
    even = len(line) >= 4 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    rising = (steps > 0).all() and (even or len(line) >= 6) and not (np.diff(others, axis=1) > 0).all(axis=1).any()
    above = np.mean(line > np.nanmax(others))
    apart = distinct and len(line) >= 3 and is_whole(line) and (above == 1 or (above > 0.5 and others.size >= 24))
    count = (counts_up(line) and len(line) >= 3) or (counts_up(np.sort(line)) and len(line) >= 6)
    return bool(rising or apart or count)


def find_columns(
    header: list[str] | None, rows: list[Row], sample: Array, text: set[int], width: int, options: Options
) -> tuple[list[int], list[int], set[int]]:
    """The positions of a wide table's columns of row labels, of responses, and with neither name nor content.

    `rows` are the first rows below the header, `sample` their values (rows × columns, NaN for text), and `text` the
    columns that hold mostly text. A column that is in none of the results, such as a trial number, is ignored.
    """
    keys = [name_key(name) for name in header] if header else [None] * width
    empty = {k for k in range(width) if not keys[k] and not any(k < len(r.cells) and r.cells[k] for r in rows)}
    conditions = columns_named(header, options.conditions, "--conditions") if options.conditions else []
    index = columns_named(header, options.index, "--index") if isinstance(options.index, str) else []
    index = [0] if options.index is True else index
    # Columns that hold no responses.
    aside = {*conditions, *index}
    if options.index is not False:
        leading = True  # No column of responses has come yet.
        for k in (k for k in range(width) if k not in empty):
            known: tuple[str, ...] = LEADING + NEURON if leading else _NEVER_RESPONSES
            if options.transpose and k:  # The names are those of stimuli, and may be any word.
                known = ()
            elif keys[k] and k < sample.shape[1] and k not in text and not is_whole(sample[:, k]):
                known = _CONTINUOUS if leading else STIMULUS
            if k in text and k not in aside and keys[k] not in known:
                _check_text_column(k, header, rows, leading)
            # A nameless column further right is a neuron whose name is missing.
            if k in text or (keys[k] in known and (leading or keys[k])):
                aside.add(k)
            leading = leading and k in aside
    values = [k for k in range(width) if k not in aside and k not in empty]
    if not values:
        raise InputError("Every column of it labels the rows, so none holds responses. If one does, pass --index no.")
    if options.index is None:
        _check_outer_columns(header, values, sample, options)
    # Of the columns set aside, the labels are the stimulus if it is enough, else all but counters, else the counters.
    stimulus = [k for k in sorted(aside) if keys[k] in STIMULUS]
    informative = [k for k in sorted(aside) if k in text or keys[k] not in COUNTER]
    if stimulus and _distinct(rows, stimulus):
        informative = stimulus
    # Nameless columns are an index saved twice, or the levels of one.
    counters = sorted(aside)[-1:] if _distinct(rows, sorted(aside)[-1:]) else sorted(aside)
    labels = conditions or index or informative or counters
    if options.index is None and not options.transpose and any(keys[k] in NEURON for k in aside):
        raise InputError(
            f"Its rows are labelled by neuron ({listing((header or [])[k] for k in sorted(aside))}). If the neurons "
            "are in rows, pass --transpose; if it is a long table, name its columns with --columns (columns=); if the "
            "rows are stimuli all the same, pass --index yes."
        )
    if options.index is None and len(values) == 1 and len(informative) > 1:
        raise InputError(
            "It has several columns of labels and one of numbers. If it is a long table, name its columns: --columns "
            "stimulus=...,neuron=...,value=... (columns=). If it is one neuron, name its labels with --index."
        )
    if header and options.index is not False:
        _check_trial_variables(header, rows, labels, values, options)
    return labels, values, empty


def _distinct(rows: list[Row], columns: list[int]) -> bool:
    """Whether these columns together tell every row from every other."""
    return len({tuple(cells[k] for k in columns if k < len(cells)) for _, cells in rows}) == len(rows)


def _name_pattern(name: str) -> str:
    """A name with each number replaced by 0, so that 'unit7' and 'unit12' agree."""
    return re.sub(r"\d+", "0", clean(name))


def _check_trial_variables(
    header: list[str], rows: list[Row], labels: list[int], values: list[int], options: Options
) -> None:
    """Numbers that describe the trial, such as a running speed or a second factor, must not pass for neurons."""
    patterns = [_name_pattern(header[k]) for k in values]
    # Among mostly numbered names, such as n1, n2 and n3, those without a number are odd.
    numbered = sum(count for pattern, count in Counter(patterns).items() if "0" in pattern and count > 1)
    odd = [k for k, pattern in zip(values, patterns, strict=True) if pattern and "0" not in pattern]
    odd = odd if numbered >= max(3, len(odd) + 1) else []
    # A second factor has few levels, and tells apart the rows whose labels repeat.
    first = values[0]
    few = 2 * len({cells[first] for _, cells in rows if first < len(cells)}) <= len(rows)
    repeating = bool(labels) and not options.conditions and not _distinct(rows, labels)
    if few and repeating and "0" not in patterns[0] and len(values) > 1 and _distinct(rows, [*labels, first]):
        odd = sorted({first, *odd})
    if not odd:
        return
    odd_names = [clean(header[k]) for k in odd]
    if options.index is not None:
        note(f"The columns {listing(odd_names)} were read as responses, though they are unlike the others.")
        return
    named = odd_names if options.conditions else [*filter(None, (clean(header[k]) for k in labels)), *odd_names]
    raise InputError(
        f"The columns {listing(odd_names)} are unlike the others, and may describe the rows or hold responses. If "
        f"they describe them, remove them or pass --index {','.join(named)!r}; if they hold responses, --index "
        f"{'yes' if values[0] and not options.conditions else 'no'} (index=). For a long table, give --columns."
    )


def _check_text_column(k: int, header: list[str] | None, rows: list[Row], leading: bool) -> None:
    """A column of numbers with units, or of errors, must not pass for labels, which would drop a neuron."""
    texts = ((line, cells[k]) for line, cells in reversed(rows) if k < len(cells) and is_text(cells[k]))
    line, cell = next(texts, (rows[-1].line, ""))
    pattern = _name_pattern(header[k]) if header and not leading else ""
    neuron = "0" in pattern and 2 * sum(_name_pattern(name) == pattern for name in header or ()) > len(header or ())
    numeric = k and re.match(r"[+-]?\d", cell) and not re.match(r"\d+[-/.:]\d+[-/.:]", cell)
    if neuron or numeric or NUMBER_WITH_UNIT.match(cell):
        name = clean(header[k]) if header else None
        raise InputError(
            f"{cell!r} in line {line}, column {k + 1}, is not a plain number. Remove units and signs from responses; "
            f"if the column labels the rows, pass --index {repr(name) if name else 'yes'} (index=)."
        )


def _check_outer_columns(header: list[str] | None, values: list[int], sample: Array, options: Options) -> None:
    """Refuse a first or last column that looks unlike the responses beside it."""
    if len(values) < 2 or not len(sample) or values[-1] >= sample.shape[1]:
        return
    for k, others in ((values[0], values[1:]), (values[-1], values[:-1])):
        odd = False
        if header and len(others) > 1 and not is_blank(header[k]):
            patterns = {_name_pattern(header[j]) for j in others}
            odd = len(patterns) == 1 and "0" in min(patterns) and not re.search(r"\d", header[k])
        # A column that is named like the others holds responses, whatever its numbers look like.
        alike = header is not None and _name_pattern(header[k]) == _name_pattern(header[others[0]])
        trusted = alike and header is not None and not header[k].isdigit()
        trusted = trusted and not (len(sample) >= 5 and counts_up(sample[:, k]))  # R names an index V1 too.
        if odd or (not trusted and (header or k == values[0]) and looks_like_labels(sample[:, k], sample[:, others].T)):
            name = repr(clean(header[k])) if header else None
            first = "--index yes" if k == 0 else f"--index {name}" if name else "it as the only column of labels"
            otherwise = "--index no" if values[0] == 0 or options.conditions else "--index yes"
            raise InputError(
                f"Column {k + 1} ({name + ': ' if name else ''}{', '.join(f'{v:g}' for v in sample[:4, k])}, ...) may "
                f"label the rows or hold responses. If it labels them, pass {first}; "
                f"if it holds responses, {otherwise} (index=)."
            )
