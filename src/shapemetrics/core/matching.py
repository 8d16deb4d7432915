"""Representations about to be compared: their shapes found, and their rows matched."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shapemetrics.core.collection import Entry, InMemory, entries
from shapemetrics.core.ordering import find_order, note_doubt, require_equal_counts, require_same_inputs
from shapemetrics.core.representation import Representation, outline, represent
from shapemetrics.core.rows import Labels, Rows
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
    # In the order in which `read` gives them.
    rows: Rows
    # Which of the loaded rows to use, in which order.
    order: Array | None = None
    # The same neurons' responses to held-out stimuli.
    test: "Item | None" = None
    # False for an item that is derived from another, whose shape and labels are checked when that one is read.
    whole: bool = True
    layout: str | None = None
    # The name of the ids by which its rows were matched to another item's. None for by position.
    matched_by: str | None = None

    @property
    def stimuli(self) -> Labels | None:
        return self.rows.labels

    @classmethod
    def of(cls, representation: Representation) -> "Item":
        """The item of a representation that has been read."""
        return cls(representation.label, InMemory(representation), None, representation.shape, representation.rows)

    def derived(self, change: Callable[[Representation], Representation], shape: Shape) -> "Item":
        """The item for what a picklable function makes of this one, which has this shape. Nothing is loaded."""
        return Item(self.label, partial(self._read_changed, change), self.source, shape, Rows(), whole=False)

    def take(self, rows: Array) -> "Item":
        """The item for the stimuli at these positions of the common order."""
        return self.derived(partial(Representation.take, rows=rows), (len(rows), *self.shape[1:]))

    def split(self, fitting: Array, held_out: Array) -> "Item":
        """The item for the stimuli at the first positions, with those at the second as its `test`."""
        return replace(self.take(fitting), test=self.take(held_out))

    def _read_changed(self, change: Callable[[Representation], Representation]) -> Representation:
        return change(self.read())

    def reordered(self, order: Array) -> "Item":
        return replace(self, rows=self.rows.take(order), order=order if self.order is None else self.order[order])

    def read(self) -> Representation:
        representation = represent(self.load(), self.label)
        if self.order is not None and representation.shape == self.shape:
            representation = representation.take(self.order)
        if self.whole and (representation.shape, representation.rows.ids) != (self.shape, self.rows.ids):
            raise InputError(
                f"{self.label!r} has changed since it was first read: its shape was {self.shape} and is "
                f"{representation.shape}, or its stimulus labels differ. Read it again."
            )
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
    """Put rows in one order by their ids, and refuse rows that cannot correspond.

    Each item is matched to an earlier one that names the same stimuli. One that has no such partner keeps its order,
    and so is matched by position to the rest.
    """
    matched = list(items)
    # Items already in the common order: by each set of stimuli that they name, and the first with each kind of ids.
    by_stimuli: dict[frozenset[str], int] = {}
    by_kind: dict[str, int] = {}
    # The items with ids that keep their order. Unless all rows are matched by ids, there are others or several.
    leaders = []
    # The layers of one extraction share one `Rows`, which may be long. It is matched once, for the first of them.
    first_with: dict[tuple[int, int], int] = {}
    for place, item in enumerate(items):
        if not item.rows.ids or item.rows.picked:
            continue
        if (first := first_with.setdefault((id(item.rows), id(item.order)), place)) != place:
            twin = matched[first] = replace(
                matched[first], matched_by=matched[first].matched_by or item.rows.ids[0].name
            )
            matched[place] = replace(item, rows=twin.rows, order=twin.order, matched_by=twin.matched_by)
            continue
        sets = [frozenset(ids.values) for ids in item.rows.ids]
        for other in dict.fromkeys([*(by_stimuli[one] for one in sets if one in by_stimuli), *by_kind.values()]):
            if match := find_order(item, matched[other]):
                matched[other] = replace(matched[other], matched_by=matched[other].matched_by or match.by)
                moved = item if match.order is None else item.reordered(match.order)
                matched[place] = replace(moved, matched_by=match.by)
                break
        else:
            leaders.append(place)
            for other in dict.fromkeys(by_kind.values()):
                note_doubt(item, matched[other])
        for one, ids in zip(sets, item.rows.ids, strict=True):
            by_stimuli.setdefault(one, place)
            by_kind.setdefault(ids.kind, place)

    reference = matched[leaders[0] if leaders else 0]
    if unplaced := next((item for item in matched if item.rows.inputs), None):
        for item in matched:
            require_same_inputs(unplaced, item)
    for item in matched:
        require_equal_counts(item, reference)
    _note_picked_rows(matched)
    by_position = [k for k, item in enumerate(items) if not item.rows.ids or item.rows.picked]
    if leaders and (by_position or len(leaders) > 1):
        reordered = any(new.order is not old.order for new, old in zip(matched, items, strict=True))
        _note_order([matched[k] for k in leaders], [matched[k] for k in by_position], reordered)
    return matched


def describe_matching(items: Sequence[Item]) -> str:
    """How the rows of these matched items were matched, as a sentence."""
    alone = items[0].rows.ids[0].name if len(items) == 1 and items[0].rows.ids else None
    ways = Counter(item.matched_by or alone or "position" for item in items)
    text = " and ".join(f"by {way}" + f" ({count:,})" * (len(ways) > 1) for way, count in ways.items())
    used = (ids for item in items for ids in item.rows.ids if item.matched_by in (ids.name, None))
    if shown := next((ids.values for ids in used if ids.kind not in ("text", "content")), None):
        text += f", in the order {listing(shown, 4)}"
    if moved := sum(item.order is not None for item in items):
        text += f"; {counted(moved, 'representation was', 'representations were')} reordered"
    if groups := next(filter(None, (item.rows.stimulus_groups for item in items)), None):
        text += f". The {len(groups):,} rows belong to {counted(len(set(groups)), 'stimulus', 'stimuli')}"
    return f"Rows are matched {text}."


def _item(label: str, entry: Entry) -> Item:
    shape, rows = outline(entry.load(), label) if entry.shape is None else (entry.shape, entry.rows)
    return Item(label, entry.load, entry.source, shape, rows, layout=entry.layout)


def _note_order(leaders: list[Item], unnamed: list[Item], reordered: bool) -> None:
    """Give the order in use, if we chose it for some rows and others were matched to those by position."""
    leader = next((item for item in leaders if item.rows.sorted_by_us), leaders[0])
    order = listing(leader.rows.ids[0].values)
    if leader.rows.sorted_by_us:
        message = (
            f"The stimuli of {leader.label!r} were sorted into the order {order}, which is not that in which they "
            "first occur. Rows without these labels were taken to be in the sorted order: if they are not, label them."
        )
    elif reordered:
        message = (
            "The labelled representations list their stimuli in different orders, so rows without labels were taken "
            f"to be in the order of {leader.label!r}: {order}."
        )
    else:
        return
    for item in (*leaders, *unnamed):
        if item is not leader:
            note(message, item.label)


def _note_picked_rows(items: list[Item]) -> None:
    """Warn of arrays whose rows the user picked, and which now stand against other stimuli."""
    first: dict[str, tuple[Item, Labels]] = {}
    for item in sorted(items, key=lambda item: item.rows.picked):
        for ids in item.rows.ids[:1]:
            other, values = first.setdefault(ids.name, (item, ids.values))
            comparable = ids.kind != "content" or not set(values).isdisjoint(ids.values)
            if item.rows.picked and values != ids.values and comparable:
                note(
                    f"Rows that were picked from an array are matched by position, but by {ids.name} they are not "
                    f"the stimuli of {other.label!r} in its order. If that is meant, pass np.asarray of them.",
                    item.label,
                )
