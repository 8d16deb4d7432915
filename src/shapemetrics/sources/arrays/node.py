"""The contents of a file as a tree that is opened only as far as it is looked at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shapemetrics.support.types import Shape

# One position along one axis: (axis, position). None is the whole array.
Part = tuple[int, int] | None
Kind = Literal["numbers", "text", "list", "group", "other"]


@dataclass(eq=False)
class Node:
    """An array, a list (a cell or struct array), a group (a struct or dict), or something that cannot be read."""

    kind: Kind
    # The stored type, in words.
    what: str
    shape: Shape = ()
    get: Callable[[Part], Any] = lambda part: None
    list_children: Callable[[], dict[str, "Node"]] = dict
    # The bytes that the node holds in memory.
    held: int = 0

    @cached_property
    def children(self) -> dict[str, "Node"]:
        return self.list_children()


def kind_of(dtype: np.dtype[Any]) -> Kind:
    if dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes":
        return "numbers"
    return "text" if dtype.kind in "SU" else "other"


def selector(part: Part) -> tuple[slice | int, ...]:
    """The index that picks a part."""
    return () if part is None else (*[slice(None)] * part[0], part[1])


def cut(array: Any, part: Part) -> Any:
    """A part of an array that is mapped or shared, as a copy of its own."""
    return np.array(array[selector(part)])
