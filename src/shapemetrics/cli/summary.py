"""What was read, in a few lines however many files there are: columns, matching of rows, and files passed over."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from shapemetrics.core.columns import name_pattern
from shapemetrics.core.matching import Item, describe_matching
from shapemetrics.report.text import count_range
from shapemetrics.sources.format import Columns, LabelledEntry
from shapemetrics.sources.registry import claimed_format
from shapemetrics.support.errors import counted, listing

# The most layouts of tables, and kinds of files passed over, that are shown.
_LAYOUTS, _ENDINGS = 3, 6
# The most characters shown of a name.
_WIDTH = 40
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


def print_reading(listed: Iterable[LabelledEntry], matched: Sequence[Item], passed: Sequence[Path]) -> None:
    """`matched` is empty if the rows could not be matched."""
    lines = _columns(listed) + ([describe_matching(matched)] if matched else []) + _passed_over(passed)
    for line in lines:
        print(printable(line))


def printable(text: str) -> str:
    """The text with escapes for line breaks and for what would steer a terminal."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def _columns(listed: Iterable[LabelledEntry]) -> list[str]:
    layouts: dict[object, dict[str, Columns]] = defaultdict(dict)
    for one in listed:
        if columns := one.columns:
            ignored = frozenset(name_pattern(str(name)) for name in columns.ignored)
            layouts[columns.labels, ignored, columns.neurons_are][one.label] = columns
    groups = sorted(layouts.values(), key=len, reverse=True)
    lines = []
    for group in groups[:_LAYOUTS]:
        label, first = next(iter(group.items()))
        count = count_range(np.array([len(columns.neurons) for columns in group.values()]))
        subject = repr(label) if len(group) == 1 else f"{len(group):,} tables, such as {label!r}"
        neurons = _names(name for columns in group.values() for name in columns.neurons)
        where = "" if first.neurons_are == "columns" else f" {first.neurons_are}"
        lines += [f"Columns of {subject}:", f"  neurons  {count}{where}: {neurons}"]
        lines.append(f"  labels   {_names(first.labels) or 'none'}")
        if first.ignored:
            lines.append(f"  ignored  {_names(name for columns in group.values() for name in columns.ignored)}")
    if rest := [label for group in groups[_LAYOUTS:] for label in group]:
        lines.append(
            f"Other columns in {counted(len(rest), 'table')}, such as {listing(rest[:2])}: inspect them apart."
        )
    return lines


def _names(names: Iterable[str | int]) -> str:
    """A few of the names. Of a run such as n1, n2, n3 only the ends are shown, so that a stray name stands out."""
    runs: dict[object, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        if isinstance(name, int):
            runs[int].append(f"#{name}")
        else:
            runs[name_pattern(name)].append(repr(name if len(name) <= _WIDTH else f"{name[:_WIDTH]}…"))
    shown = [f"{run[0]} ... {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs.values()]
    return ", ".join(shown if len(shown) <= 6 else [*shown[:3], "...", *shown[-2:]])


def _passed_over(paths: Sequence[Path]) -> list[str]:
    kinds: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        ending = "".join(path.suffixes[-2:]) if path.suffix.lower() in _COMPRESSED else path.suffix
        kinds[ending.lower() or "without an ending"].append(path)
    common = sorted(kinds.items(), key=lambda kind: -len(kind[1]))[:_ENDINGS]
    parts = [f"{len(files):,} {ending} ({files[0].name!r}{', ...' * (len(files) > 1)})" for ending, files in common]
    if rest := len(paths) - sum(len(files) for _, files in common):
        parts.append(f"{rest:,} of other kinds")
    readable = next((path for path in paths if (format := claimed_format(path)) and format.gives_way), None)
    remedy = (
        [f"To read one such as {readable.name!r} too, name it, or give a glob that matches it."] if readable else []
    )
    return [f"Passed over {counted(len(paths), 'file')}: {', '.join(parts)}.", *remedy] if paths else []
