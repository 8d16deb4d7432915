"""What is left out after reading: the stimuli that were not asked for, and whatever has missing values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shapemetrics.core.collection import Collection, Entry, entries, members_of, with_stimuli
from shapemetrics.core.matrices import ReadyMade, checked
from shapemetrics.core.representation import outline
from shapemetrics.core.rows import Responses, with_rows
from shapemetrics.core.selection import NOT_SHARED, chosen_rows, note_losses, rows_without, shared_rows, stimuli_lost
from shapemetrics.core.trials import Trials, check_trials, internals, repeats_by_stimulus, take_neurons
from shapemetrics.sources.files import reading
from shapemetrics.sources.options import SHARED, Choice
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, MissingValuesError
from shapemetrics.support.notes import captured
from shapemetrics.support.types import Array


def apply_choice(networks: Collection, choice: Choice) -> Collection:
    """The collection as `stimuli`, `drop_stimuli` and `missing` leave it. A warning counts each kind of loss.

    Its readers must have let missing values through. Those that remain are refused on loading, as usual.
    """
    if not (choice.is_made and networks):
        return networks
    listed = entries(networks)
    if choice.drop is not None:
        listed = _cut(listed, partial(chosen_rows, choice=choice.drop, drop=True), "Dropped stimuli, as asked")
    if isinstance(choice.keep, str) and choice.keep == SHARED:
        listed = _cut(listed, shared_rows, NOT_SHARED)
    elif choice.keep is not None:
        listed = _cut(listed, partial(chosen_rows, choice=choice.keep), "Dropped the stimuli that were not asked for")
    own = choice.only or tuple(listed)
    if "mean-of-trials" in choice.missing:
        listed |= _averaged({label: listed[label] for label in own})
    if "drop-neurons" in choice.missing:
        listed |= _without_neurons({label: listed[label] for label in own})
    if "drop-stimuli" in choice.missing:
        spoilt = [_spoilt_stimuli(entry.load()) if label in own else np.zeros(0) for label, entry in listed.items()]
        listed = _cut(
            listed, partial(rows_without, spoilt=spoilt), "Dropped stimuli that have missing values somewhere"
        )
    only_averaged = choice.missing == ("mean-of-trials",)
    return Collection({label: _then(entry, partial(_checked, only_averaged)) for label, entry in listed.items()})


def _cut(listed: dict[str, Entry], choose: Callable[..., list[Array]], subject: str) -> dict[str, Entry]:
    members = members_of(listed)
    kept = choose(members)
    note_losses(subject, stimuli_lost(members, kept))
    return with_stimuli(listed, members, kept)


def _then(entry: Entry, change: Callable[[Any], Any], **facts: Any) -> Entry:
    return replace(entry, load=partial(_load_changed, entry, change), **facts)


def _load_changed(entry: Entry, change: Callable[[Any], Any]) -> Any:
    data = entry.load()
    with reading(entry.source):
        return change(data)


def _checked(only_averaged: bool, data: Any) -> Any:
    if isinstance(data, Trials):
        check_trials(data)
    elif isinstance(data, ReadyMade):
        checked(data)
    elif only_averaged and (gaps := np.isnan(np.asarray(data, float))).any():
        raise MissingValuesError(
            f"Some neurons have no trial at all of some stimuli: {int(gaps.sum()):,} means are missing. Also leave out "
            "one or the other, with --missing mean-of-trials,drop-neurons or mean-of-trials,drop-stimuli (missing=)."
        )
    return data


def _averaged(listed: dict[str, Entry]) -> dict[str, Entry]:
    """Trials become their means. Filling their gaps would pass for trials, with less noise than they have."""
    losses, result = {}, {}
    for label, entry in listed.items():
        if isinstance(trials := entry.load(), Trials):
            losses[label] = int(np.isnan(trials.responses).sum()), trials.responses.size
            shape, rows = outline(trials, label)
            result[label] = _then(entry, _means_of_present, shape=(shape[0], shape[2]), rows=rows)
    if not losses:
        raise InputError(
            "--missing mean-of-trials (missing=) averages trials, but none are named. Name them with --conditions, or "
            "with a repeat among --axes, or choose drop-neurons or drop-stimuli."
        )
    note_losses(
        "Each neuron was averaged over the trials that it has, which leaves no single trials. Missing values", losses
    )
    return result


def _means_of_present(trials: Trials) -> Array:
    means = np.full((len(trials.stimuli), trials.responses.shape[1]), np.nan)
    for mean, repeats in zip(means, repeats_by_stimulus(trials), strict=True):
        present = ~np.isnan(repeats)
        np.divide(repeats.sum(axis=0, where=present), present.sum(axis=0), out=mean, where=present.any(axis=0))
    return with_rows(means, internals(trials).rows)


def _without_neurons(listed: dict[str, Entry]) -> dict[str, Entry]:
    losses, result = {}, {}
    for label, entry in listed.items():
        if isinstance(data := entry.load(), ReadyMade):
            continue
        values = data.responses if isinstance(data, Trials) else np.asarray(data)
        axis = 1 if entry.layout == "nchw" else values.ndim - 1
        kept = np.flatnonzero(~np.isnan(values).any(axis=tuple(k for k in range(values.ndim) if k != axis)))
        if not len(kept):
            raise InputError(
                f"Every neuron of {label!r} has a missing value. Choose --missing mean-of-trials or "
                "drop-stimuli (missing=), or leave out the stimuli that lack the most with --drop-stimuli."
            )
        losses[label] = values.shape[axis] - len(kept), values.shape[axis]
        change = partial(_some_neurons, kept, axis)
        with captured():
            shape, rows = outline(change(data), label)
        result[label] = _then(entry, change, shape=shape, rows=rows)
    note_losses("Dropped neurons that have missing values", losses)
    return result


def _some_neurons(columns: Array, axis: int, data: Any) -> Any:
    if isinstance(data, Trials):
        return take_neurons(data, columns)
    if is_a(data, "pandas", "DataFrame"):
        return data.iloc[:, columns]
    values = np.take(np.asarray(data), columns, axis=axis)
    return with_rows(values, data.rows) if isinstance(data, Responses) else values


def _spoilt_stimuli(data: Any) -> Array:
    """The mask of the rows that have a missing value, or no trial."""
    if isinstance(data, Trials):
        return np.array([not len(repeats) or np.isnan(repeats).any() for repeats in repeats_by_stimulus(data)])
    gaps = np.isnan(np.asarray(data))
    if not isinstance(data, ReadyMade):
        return gaps.reshape(len(gaps), -1).any(axis=1)
    # A gap in a matrix lies between two stimuli, of which one is enough to drop: the one that has more gaps.
    gaps, spoilt = gaps | gaps.T, np.zeros(len(gaps), dtype=bool)
    counts = gaps.sum(axis=1)
    while counts.max() > 0:
        spoilt[worst := counts.argmax()] = True
        counts -= gaps[worst]
        counts[worst] = 0
    return spoilt
