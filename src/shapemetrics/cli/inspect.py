"""`shapemetrics inspect`: what would be read, and how, and the command that would compare it."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from pathlib import Path

from shapemetrics.cli.flags.reading import ReadOptions
from shapemetrics.cli.guesses import warn_of_guesses
from shapemetrics.cli.summary import print_reading, printable
from shapemetrics.core.matching import Item, list_items, match_rows
from shapemetrics.core.matrices import Holds
from shapemetrics.core.representation import Representation, looks_pairwise
from shapemetrics.sources.choice import apply_choice
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.read import collect, entries_in, files_and_options
from shapemetrics.support.errors import InputError, MissingValuesError, counted
from shapemetrics.support.memory import format_size
from shapemetrics.support.notes import captured, warns_once

_EVENTS = re.compile(r"events\.[ct]sv$", re.IGNORECASE)
# Errors shown in full. With one wrong flag, every file has the same one.
_SHOWN = 10
# Up to this many bytes in all, the values are loaded to make sure of the command that is offered.
_WORTH_LOADING = 200_000_000
# What may settle missing values, from what loses nothing to what loses most.
_FOR_GAPS = (
    ["mean-of-trials"],
    ["drop-neurons"],
    ["drop-stimuli"],
    ["mean-of-trials,drop-neurons"],
    ["mean-of-trials,drop-stimuli"],
)


@warns_once
def inspect(*paths: str, reading: ReadOptions = ReadOptions(), values: bool = False) -> None:
    """Show what would be read from files, and how, without comparing anything.

    It ends with the compare command that would work.

    Parameters
    ----------
    paths
        Files, folders or quoted globs.
    values
        Also load every array, to find NaN and damage that its header does not show.
    """
    if not paths:
        raise InputError("Name the files, folders or globs to inspect.")
    found = _Survey.of(paths, reading, values=values)
    sources = (one.entry.source for one in found.listed)
    warn_of_guesses(sources, [reading.conditions, reading.runs, reading.events], reading.encoding)
    if found.items:
        _show(found.items, {one.label: one.description for one in found.listed})
    print_reading(found.listed, found.matched, found.passed)
    with captured():
        for line in _next_step(paths, reading, found, loaded=values):
            print(printable(line))
    if errors := list(map(str, found.errors)):
        rest = [f"... and {counted(len(errors) - _SHOWN, 'more problem')}."] * (len(errors) > _SHOWN)
        raise InputError("\nerror: ".join(errors[:_SHOWN] + rest))


@dataclass
class _Survey:
    """What comes of reading with some flags. An error in one file does not stop the others."""

    passed: list[Path]
    listed: list[LabelledEntry] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    # The items with their rows matched. Empty if they could not be.
    matched: list[Item] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    # The names of the files that were taken for recordings, but are called as tables of events are.
    event_tables: set[str] = field(default_factory=set)
    # What each representation that was loaded seems to hold.
    holdings: set[Holds] = field(default_factory=set)

    @classmethod
    def of(cls, paths: Sequence[str], reading: ReadOptions, *, values: bool) -> "_Survey":
        files, options, passed = files_and_options(paths, **reading.arguments())
        found = cls(passed, event_tables={path.name for _, path in files if _EVENTS.search(path.name)})
        for label, path in files:
            try:
                found.listed += entries_in(label, path, options)
            except InputError as error:
                found.errors.append(error)
        try:
            networks = apply_choice(collect(found.listed, options), options.choice)
        except InputError as error:
            found.errors.append(error)
            return found
        for label in networks:
            try:
                (item,) = list_items(networks.select([label]))
                if values:
                    found.holdings.add(_seems_to_hold(item.read()))
                found.items.append(item)
            except InputError as error:
                found.errors.append(error)
        try:
            found.matched = match_rows(found.items) if found.items else []
        except InputError as error:
            found.errors.append(error)
        return found

    @property
    def size(self) -> int:
        return sum(_bytes(item) for item in self.items)

    @property
    def has_gaps(self) -> bool:
        return any(isinstance(error, MissingValuesError) for error in self.errors)


def _seems_to_hold(one: Representation) -> Holds:
    if one.points or one.repeats or not looks_pairwise(one.values, one.eps):
        return one.holds
    return "gram" if one.values[0, 0] > 0.5 else "dissimilarities"


def _bytes(item: Item) -> int:
    return 8 * math.prod(item.shape) ** (1 if item.holds == "responses" else 2)


def _show(items: list[Item], how: dict[str, str]) -> None:
    width = min(max(len(item.label) for item in items), 60)
    for text, group in groupby(items, key=lambda item: how[item.label]):
        for item in group:
            shape = item.shape if item.holds == "responses" else item.shape * 2
            print(f"{printable(item.label):<{width}}  {' × '.join(map(str, shape))}")
        print(f"    read as: {printable(text)}")
    print(f"\n{counted(len(items), 'representation')}, {format_size(sum(map(_bytes, items)))} in float64.")
    if any(item.holds == "responses" for item in items):
        print("Shapes are stimuli × neurons or, for trials, stimuli × most repeats × neurons.")


def _next_step(paths: Sequence[str], reading: ReadOptions, found: _Survey, *, loaded: bool) -> Iterator[str]:
    """The command that works, with any flags that it takes. Or one with gaps for what only the user knows."""
    if needs := _needs(paths, reading, found):
        added = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in needs.items())
        yield ""
        yield "To compare them, fill in what is in capitals:" if added.lower() != added else "To compare them:"
        yield f"  {_command(paths, replace(reading, **dict.fromkeys(needs)), [added])}"  # type: ignore[arg-type]
        return
    values = loaded or found.size <= _WORTH_LOADING
    mended, found = _mended(paths, reading, found if loaded or not values else None, values)
    if found.errors:
        return
    if len(found.holdings) == 1 and found.holdings != {item.holds for item in found.items}:
        mended = reading = replace(mended, holds=found.holdings.copy().pop())
        yield "Each is symmetric with a constant diagonal, as matrices of stimuli × stimuli are, and responses are not."
    yield ""
    if len(found.items) < 2:
        yield "A distance takes two representations. With another in place of MORE, to compare them:"
    else:
        yield "To compare them" + ", with the flags that settle what is missing" * (mended != reading) + ":"
    metric = ["--metric convolutional"] * any(item.layout for item in found.items)
    metric += ["--metric rsa"] * any(
        one.endswith("dissimilarities") for one in (*found.holdings, *(i.holds for i in found.items))
    )
    yield f"  {_command([*paths, *['MORE'] * (len(found.items) < 2)], mended, metric)}"


def _needs(paths: Sequence[str], reading: ReadOptions, found: _Survey) -> dict[str, str]:
    """The flags that are lacking, with their values. One in capitals is for the user to fill in."""
    needs = {}
    if found.event_tables and found.errors and reading.events is None:
        name = min(found.event_tables)
        pattern = name if len(found.event_tables) == 1 else f"*{name[name.lower().rindex('events') :]}"
        with suppress(InputError):
            found = _Survey.of(paths, replace(reading, events=pattern, window=reading.window or (0, 1)), values=False)
            needs = {"events": shlex.quote(pattern)} | ({} if reading.window else {"window": "START STOP"})
    return needs | {name: value for error in found.errors for name, value in getattr(error, "lacks", {}).items()}


def _mended(
    paths: Sequence[str], reading: ReadOptions, found: _Survey | None, values: bool
) -> tuple[ReadOptions, _Survey]:
    """The flags, with those added that settle unshared stimuli and missing values, and what comes of them."""

    def tried(flags: ReadOptions) -> tuple[ReadOptions, _Survey]:
        return flags, _Survey.of(paths, flags, values=values)

    def without_gaps(flags: ReadOptions, found: _Survey) -> tuple[ReadOptions, _Survey]:
        if not found.has_gaps or flags.missing:
            return flags, found
        if not (padded := tried(replace(flags, nan_padded=True)))[1].errors:
            return padded
        # Of those that work, the one that keeps the most means.
        working = [one for missing in _FOR_GAPS if not (one := tried(replace(flags, missing=missing)))[1].errors]
        kept = [sum(item.shape[0] * item.shape[-1] for item in one.items) for _, one in working]
        return working[kept.index(max(kept))] if working else (flags, found)

    flags, found = without_gaps(*(tried(reading) if found is None else (reading, found)))
    if found.errors and (found.has_gaps or not found.matched) and not reading.stimuli:
        return without_gaps(*tried(replace(reading, stimuli=["shared"])))
    return flags, found


def _command(paths: Sequence[str], reading: ReadOptions, more: Sequence[str]) -> str:
    words = ["shapemetrics", "compare", *paths]
    for one in fields(reading):
        value, flag = getattr(reading, one.name), f"--{one.name.replace('_', '-')}"
        if isinstance(value, tuple):
            words += [flag, *(f"{number:.15g}" for number in value)]
        elif value not in (None, one.default):
            for part in value if isinstance(value, list) else [value]:
                text = f"{part:.15g}" if isinstance(part, float) else str(part)
                words += [flag] if part is True else [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return " ".join([shlex.join(words), *more, "--out results"])
