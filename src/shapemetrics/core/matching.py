"""Representations about to be compared: their shapes found, and their rows matched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapemetrics.core.collection import Entry, InMemory, entries
from shapemetrics.core.representation import Representation, outline, represent
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, eq=False)
class Item:
    """A representation whose shape is known, and which `read` loads with its rows in the common order."""

    label: str
    load: Callable[[], Any]
    source: str | None
    shape: Shape
    stimuli: tuple[str, ...] | None
    # Which of the loaded rows to use, in which order.
    rows: Array | None = None
    # The same neurons' responses to held-out stimuli.
    test: "Item | None" = None
    # False for an item that is derived from another, whose shape and labels are checked when that one is read.
    whole: bool = True
    layout: str | None = None

    @classmethod
    def of(cls, representation: Representation) -> "Item":
        """The item of a representation that has been read."""
        return cls(representation.label, InMemory(representation), None, representation.shape, representation.stimuli)

    def derived(self, change: Callable[[Representation], Representation], shape: Shape) -> "Item":
        """The item for what a picklable function makes of this one, which has this shape. Nothing is loaded."""
        return Item(self.label, partial(self._read_changed, change), self.source, shape, None, whole=False)

    def take(self, rows: Array) -> "Item":
        """The item for the stimuli at these positions of the common order."""
        return self.derived(partial(Representation.take, rows=rows), (len(rows), *self.shape[1:]))

    def split(self, fitting: Array, held_out: Array) -> "Item":
        """The item for the stimuli at the first positions, with those at the second as its `test`."""
        return replace(self.take(fitting), test=self.take(held_out))

    def _read_changed(self, change: Callable[[Representation], Representation]) -> Representation:
        return change(self.read())

    def read(self) -> Representation:
        representation = represent(self.load(), self.label)
        if self.whole and (representation.shape, representation.stimuli) != (self.shape, self.stimuli):
            raise InputError(
                f"{self.label!r} has changed since it was first read: its shape was {self.shape} and is "
                f"{representation.shape}, or its stimulus labels differ. Read it again."
            )
        if self.rows is not None:
            representation = representation.take(self.rows)
        if self.test is None:
            return representation
        return replace(representation, test=self.test.read().in_order_of(representation.neurons))


def list_items(networks: Any) -> list[Item]:
    """The representations of a collection, with their rows not yet matched."""
    items = [_item(label, entry) for label, entry in entries(networks).items()]
    if not items:
        raise InputError("The collection is empty. Pass at least one representation.")
    return items


def matched_items(networks: Any) -> list[Item]:
    """The representations of a collection, ready to be read with matching rows."""
    return match_rows(list_items(networks))


def read_pair(X: Any, Y: Any) -> tuple[Representation, Representation]:
    """Two representations with matching rows, labelled 'X' and 'Y'."""
    first, second = matched_items({"X": X, "Y": Y})
    return first.read(), second.read()


def match_rows(items: Sequence[Item]) -> list[Item]:
    """Put labelled rows in the order of the first labelled item, and refuse rows that cannot correspond."""
    reference = next((item for item in items if item.stimuli is not None), items[0])
    matched = [replace(item, rows=_row_order(item, reference)) for item in items]
    if any(item.rows is not None for item in matched):
        for item in items:
            if item.stimuli is None:
                note(
                    "The labelled representations list their stimuli in different orders, so rows without "
                    f"labels were taken to be in the order of {reference.label!r}.",
                    item.label,
                )
    return matched


def _item(label: str, entry: Entry) -> Item:
    shape, stimuli = outline(entry.load(), label) if entry.shape is None else (entry.shape, entry.stimuli)
    return Item(label, entry.load, entry.source, shape, stimuli, layout=entry.layout)


def _row_order(item: Item, reference: Item) -> Array | None:
    """The item's rows in the reference's order of stimuli, or None if they are in it already."""
    if item.stimuli is None or reference.stimuli is None or item.stimuli == reference.stimuli:
        if item.shape[0] != reference.shape[0]:
            raise InputError(
                f"{item.label!r} has {counted(item.shape[0], 'stimulus (row)', 'stimuli (rows)')}, but "
                f"{reference.label!r} has {reference.shape[0]:,}. Rows must be the same stimuli in the same "
                f"order. {_shapes(item, reference)}"
            )
        return None
    ours, theirs = set(item.stimuli), set(reference.stimuli)
    if ours != theirs:
        only = [
            f"only {owner.label!r} has {listing(sorted(extra), 4)}"
            for owner, extra in ((item, ours - theirs), (reference, theirs - ours))
            if extra
        ]
        raise InputError(
            f"Rows are matched by label, and the stimuli differ: {'; '.join(only)}. Keep the stimuli that "
            f"they share, or pass plain arrays to match rows by position. {_shapes(item, reference)}"
        )
    if len(ours) < max(len(item.stimuli), len(reference.stimuli)):
        raise InputError(
            f"{item.label!r} and {reference.label!r} list their stimuli differently, and some labels repeat, so "
            "their rows cannot be matched. If the rows are trials, use sm.Trials(responses, conditions)."
        )
    index = {label: row for row, label in enumerate(item.stimuli)}
    return np.array([index[label] for label in reference.stimuli])


def _shapes(item: Item, reference: Item) -> str:
    """The end of an error about rows that differ: both shapes, and the remedies that they suggest."""
    text = f"Their shapes are {item.shape} and {reference.shape}"
    # A pattern often catches files that lie beside the responses.
    stray = " If a file is not a recording, leave it out with exclude= (--exclude)." * (item.source is not None)
    if len(item.shape) == len(reference.shape) == 2 and item.shape[0] != reference.shape[0]:
        for who, fits in (
            (repr(item.label), item.shape[1] == reference.shape[0]),
            (repr(reference.label), reference.shape[1] == item.shape[0]),
            ("both", item.shape[1] == reference.shape[1]),
        ):
            if fits:
                return (
                    f"{text}: if the neurons of {who} are in rows, pass transpose=True to sm.read "
                    f"(--transpose on the command line), or use .T.{stray}"
                )
    return f"{text}.{stray}"
