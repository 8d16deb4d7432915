"""What resampling draws: groups of stimuli, folds and subsets of neurons.

Each draw has its own random stream, so none depends on the order in which they are made, or on the number of threads.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xxhash

from shapemetrics.core.labels import label_text, per_label
from shapemetrics.core.matching import Item
from shapemetrics.core.representation import Representation
from shapemetrics.support.checks import RandomState, check_random_state, is_missing
from shapemetrics.support.errors import InputError, counted, listing, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


def root_seed(random_state: RandomState) -> int:
    """The one number that all streams of a call come from."""
    return int(check_random_state(random_state).integers(2**63))


def stream(seed: int, *keys: int | str) -> np.random.Generator:
    """The generator that belongs to these keys, such as a repeat and a label."""
    numbers = [xxhash.xxh3_64_intdigest(k.encode(errors="backslashreplace")) if isinstance(k, str) else k for k in keys]
    return np.random.default_rng([seed, *numbers])


def streams(seed: int, numbers: Iterable[int]) -> Iterator[np.random.Generator]:
    """`stream(seed, number)` for each number, sooner. NumPy would turn the same integers into these 32-bit words."""
    words = np.array([*divmod(seed, 2**32)[::-1][: 1 + (seed >= 2**32)], 0], dtype=np.uint32)
    for number in numbers:
        words[-1] = number
        yield np.random.Generator(np.random.PCG64(words))


def stimulus_groups(groups: object, sides: Sequence[Item | Representation], check: Callable[[Array], object]) -> Array:
    """The group of each row of matched representations, as a number from 0. Resampling keeps a group together.

    The groups are the user's or, failing those, the stimuli that the rows are known to belong to. `check` raises an
    `InputError` for groups that the caller cannot work with. The user's are then refused, while those that came with
    the data give way to single rows, with a warning.
    """
    count, labelled = sides[0].shape[0], next((side for side in sides if side.stimuli is not None), sides[0])
    known = {side.rows.stimulus_groups for side in sides} - {None} if groups is None else set()
    if known:
        coarsest = group_codes(min(known, key=lambda names: (len(set(names or ())), names)), count, None)
        try:
            check(coarsest)
        except InputError as error:
            note(
                f"The {count:,} rows belong to {counted(int(coarsest.max()) + 1, 'stimulus', 'stimuli')}, but were "
                f"resampled as if each were independent, so the result may be too confident. {error}"
            )
        else:
            if labelled.stimuli in known and not any(side.rows.groups for side in sides):
                note(
                    "Rows with the same label were taken to be one stimulus, and resampled together. If they are "
                    f"independent, pass groups=range({count})."
                )
            return coarsest
    elif groups is None and any(side.rows.tokens and side.rows.groups is None for side in sides):
        note(
            "The rows are tokens of texts that were not recorded, and were resampled as if each were independent, so "
            "the result may be too confident. Extract them again, or pass each row's text as groups."
        )
    elif groups is not None and labelled.rows.sorted_by_us and not hasattr(groups, "items"):
        note(
            f"The groups were taken to be in the sorted order of the stimuli: {listing(labelled.stimuli or ())}. "
            "To match them by label, pass a mapping from stimulus to group."
        )
    codes = group_codes(groups, count, labelled.stimuli)
    check(codes)
    return codes


def group_codes(groups: Any, stimuli: int, labels: tuple[str, ...] | None) -> Array:
    """Each stimulus's group as a number from 0. With no groups, each stimulus is its own."""
    if groups is None:
        return np.arange(stimuli)
    rows = groups if isinstance(groups, Collection) and getattr(groups, "shape", None) != () else ()
    if isinstance(groups, Set) or any(prod(getattr(row, "shape", ())) > 1 for row in rows):
        raise option_error(
            "groups",
            "must be one label per stimulus (row), in order, not a set or a table. "
            "To group by several columns, pass a list of tuples.",
        )
    if hasattr(groups, "items") and (labels is not None or not hasattr(groups, "shape")):
        groups = per_label("groups", groups, labels or [str(row) for row in range(stimuli)])
    named = list(groups) if np.iterable(groups) and not isinstance(groups, str) else []
    if len(named) != stimuli or any(map(is_missing, named)):
        raise option_error(
            "groups",
            f"must name the group of each of the {stimuli} stimuli (rows), with none missing, "
            f"but it has {len(named)} values.",
        )
    return np.unique([label_text(name) for name in named], return_inverse=True)[1]


def unit_name(codes: Array) -> str:
    """What is drawn independently, for messages."""
    return "stimuli" if codes.max() + 1 == len(codes) else "groups of stimuli"


def require_units(codes: Array, least: int, purpose: str) -> None:
    if (found := int(codes.max()) + 1) < least:
        raise InputError(f"{purpose} needs at least {least} {unit_name(codes)}, but there are {found}. Use more.")


def require_folds(codes: Array, folds: int) -> None:
    if folds > (found := int(codes.max()) + 1):
        raise option_error("folds", f"is {folds}, but there are only {found} {unit_name(codes)}. Use fewer folds.")


def deal(codes: Array, folds: int, rng: np.random.Generator) -> Array:
    """Deal whole groups into folds of nearly equal numbers of stimuli, at random."""
    sizes = np.bincount(codes)
    shuffled = rng.permutation(len(sizes))
    fold_of, totals = np.empty(len(sizes), dtype=np.intp), np.zeros(folds, dtype=np.intp)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[group] = totals.argmin()
        totals[fold_of[group]] += sizes[group]
    return fold_of[codes]


def some_neurons(item: Item, count: int, axis: int, rng: np.random.Generator) -> Item:
    """The item for `count` neurons along this axis, drawn without replacement and left in their order."""
    shape = list(item.shape)
    chosen = np.sort(rng.choice(shape[axis], count, replace=False))
    shape[axis] = count
    return item.derived(partial(Representation.take_neurons, columns=chosen, axis=axis), tuple(shape))
