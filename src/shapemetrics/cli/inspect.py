"""`shapemetrics inspect`: what would be read, and how."""

import math
from itertools import groupby

from shapemetrics.cli.flags.reading import ReadOptions
from shapemetrics.cli.guesses import warn_of_guesses
from shapemetrics.cli.summary import print_reading, printable
from shapemetrics.core.matching import Item, list_items, match_rows
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.read import collect, entries_in, files_and_options
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.memory import format_size
from shapemetrics.support.notes import warns_once

# Errors shown in full. With one wrong flag, every file has the same one.
_SHOWN = 10


@warns_once
def inspect(*paths: str, reading: ReadOptions = ReadOptions(), values: bool = False) -> None:
    """Show what would be read from files, and how, without comparing anything.

    Parameters
    ----------
    paths
        Files, folders or quoted globs.
    values
        Also load every array, to find NaN and damage that its header does not show.
    """
    if not paths:
        raise InputError("Name the files, folders or globs to inspect.")
    files, options, passed = files_and_options(paths, **reading.arguments())
    found: list[LabelledEntry] = []
    errors = []
    for label, path in files:
        try:
            found += entries_in(label, path, options)
        except InputError as error:
            errors.append(str(error))
    warn_of_guesses((one.entry.source for one in found), [reading.conditions, reading.runs], reading.encoding)
    networks = collect(found, options)
    items: list[Item] = []
    for label in networks:
        try:
            (item,) = list_items(networks.select([label]))
            if values:
                item.read()
            items.append(item)
        except InputError as error:
            errors.append(str(error))
    matched: list[Item] = []
    if items:
        _show(items, {one.label: one.description for one in found})
        try:
            matched = match_rows(items)
        except InputError as error:
            errors.append(str(error))
    print_reading(found, matched, passed)
    if errors:
        rest = [f"... and {counted(len(errors) - _SHOWN, 'more problem')}."] * (len(errors) > _SHOWN)
        raise InputError("\nerror: ".join(errors[:_SHOWN] + rest))


def _show(items: list[Item], how: dict[str, str]) -> None:
    width = min(max(len(item.label) for item in items), 60)
    for text, group in groupby(items, key=lambda item: how[item.label]):
        for item in group:
            print(f"{printable(item.label):<{width}}  {' × '.join(map(str, item.shape))}")
        print(f"    read as: {printable(text)}")
    size = format_size(sum(8 * math.prod(item.shape) for item in items))
    print(f"\n{counted(len(items), 'representation')}, {size} in float64.")
    print("Shapes are stimuli × neurons or, for trials, stimuli × most repeats × neurons.")
