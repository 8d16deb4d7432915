"""The contents of a file as a tree that is opened only as far as it is looked at, and which of its arrays are meant."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from shapemetrics.core.labels import natural_key
from shapemetrics.core.rows import Rows
from shapemetrics.sources.files import is_pattern
from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import InputError, lacking
from shapemetrics.support.types import Array, Shape

# One position along one axis: (axis, position). None is the whole array.
Part = tuple[int, int] | None
Kind = Literal["numbers", "text", "list", "group", "other"]
# The names that lead from the root to a node, and a node with its keys.
Keys = tuple[str, ...]
Located = tuple[Keys, "Node"]

MATLAB_OBJECT = "a MATLAB object such as a table or string; convert it with table2array or cellstr"
# The most variables that a message lists.
_LISTED = 12
# As a variable, the root's path asks for a list of everything.
_ROOT = "/"
_RESPONSES = re.compile(r"resp|(?<![a-z])rates?(?![a-z])|psth|dff|beta|activ|^X$", re.IGNORECASE)


@dataclass(eq=False)
class Node:
    """An array, a list (a cell or struct array), a group (a struct or dict), or something that cannot be read."""

    kind: Kind
    # The stored type, in words.
    type_name: str
    shape: Shape = ()
    # Reads the values of an array, or of one part of it.
    get: Callable[[Part], Any] = lambda part: None
    list_children: Callable[[], dict[str, "Node"]] = dict
    # The bytes that the node holds in memory.
    nbytes: int = 0
    is_complex: bool = False
    # Reads what the file says of the positions along an axis of this array, such as their names.
    rows: Callable[[int], Rows] = lambda axis: Rows()
    # The variables that describe those positions from elsewhere in the file, by name, each with its path.
    annotations: Callable[[int], dict[str, Located]] = lambda axis: {}
    # Reads a vector that is stored in code, such as a categorical column, with None where a value is missing.
    decoded: Callable[[], Array] | None = None
    # MATLAB drops trailing axes of length 1, so the array may have had more axes than `shape` shows.
    trimmed: bool = False
    # Reads the attributes of a group in an HDF5 file.
    attributes: Callable[[], dict[str, Any]] = dict
    # Maps the whole array from its file, where it is stored as it is in memory.
    mapped: Callable[[], Array] | None = None

    @classmethod
    def of(cls, content: Array | Mapping[str, Any]) -> "Node":
        """The node of an array in memory, or the group of a mapping from names to such arrays."""
        if isinstance(content, Mapping):
            nodes = {name: cls.of(value) for name, value in content.items()}
            return cls("group", "group", list_children=nodes.copy, nbytes=sum(node.nbytes for node in nodes.values()))
        dtype, get = content.dtype, partial(copy_part, content)
        return cls(kind_of(dtype), dtype.name, content.shape, get, nbytes=content.nbytes, is_complex=dtype.kind == "c")

    @property
    def is_container(self) -> bool:
        return self.kind in ("group", "list")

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


def copy_part(array: Any, part: Part) -> Any:
    """A part of an array that is mapped or shared, as a copy of its own."""
    return np.array(array[selector(part)])


def choose(
    root: Node, variable: str | None, skip: Keys, limits: Limits, *, vectors: bool = False
) -> tuple[list[Located], bool]:
    """The arrays to read, and whether they are a collection.

    Those named in `skip` label the trials. With `vectors`, a vector is as likely to be meant as a matrix.
    """
    if not root.is_container:
        return [((), _numeric((), root))], False
    if variable == _ROOT:
        lines = "".join(f"\n  {describe([item])}" for item in _likeliest_first(_contents(list(walk(root, limits)))))
        raise InputError(f"Name one of its variables with --variable (variable=):{lines}")
    if variable is None:
        keys: Keys = ()
        node = root
        tops = [((name,), child) for name, child in root.children.items() if name not in skip]
        if root.kind == "group" and len(tops) == 1:
            keys, node = tops[0]
    elif (named := find(root, variable, limits)) is not None:
        keys, node = named
    else:
        return _matching(root, variable, skip, limits), True
    if not node.is_container:
        return [(keys, _numeric(keys, node))], False
    if node.kind == "list" and node.children and not any(c.is_container for c in node.children.values()):
        if not vectors and len(node.children) > 1 and all(_long_axes(child) == 1 for child in node.children.values()):
            raise InputError(
                f"It holds {describe([(keys, node)]) if keys else _summary(node)}: vectors, which may be the rows "
                "of one matrix. If so, stack them. If each is a recording of one neuron, pass --variable "
                f"{'/'.join((*keys, '*'))!r} (variable=)."
            )
        return [((*keys, name), _numeric((*keys, name), child)) for name, child in node.children.items()], True
    return [_only_array(root, keys, node, skip, limits)], False


def find(root: Node, name: str, limits: Limits) -> Located | None:
    """The one item with this path or, failing that, this name. None for a pattern."""
    for path in _spellings(name):
        for keys, node in walk(root, limits, lambda above, path=path: path.startswith(f"{above}/")):  # type: ignore[misc]
            if "/".join(keys) == path:
                return keys, node
    if any(map(is_pattern, _spellings(name))):
        return None
    everything = list(walk(root, limits))
    endings = tuple(f"/{path}" for path in _spellings(name))
    matches = [(keys, node) for keys, node in everything if "/".join(keys).endswith(endings)]
    if len(matches) > 1:
        raise InputError(
            f"Several variables are called {name!r}: {describe(matches)}. Give the whole path of one, or "
            f"read them all with the pattern '*/{name}'."
        )
    if not matches:
        raise InputError(f"It has no variable {name!r}. It holds {describe(_contents(everything))}.")
    return matches[0]


def walk(root: Node, limits: Limits, enter: Callable[[str], bool] = lambda path: True) -> Iterator[Located]:
    """Everything below a node, depth first and in natural order, entering only the paths that pass."""
    stack: list[Located] = [((), root)]
    count = 0
    while stack:
        keys, node = stack.pop()
        if keys:
            yield keys, node
        if node.is_container and (not keys or enter("/".join(keys))):
            limits.check_depth(len(keys))
            count += len(node.children)
            limits.check_count(count)
            names = sorted(node.children, key=natural_key, reverse=True)
            stack.extend(((*keys, name), node.children[name]) for name in names)


def describe(items: list[Located]) -> str:
    """Variables with their shapes and types, starting with those that are likeliest to be responses."""
    texts = [f"{'/'.join(keys)!r} ({_summary(node)})" for keys, node in _likeliest_first(items)[:_LISTED]]
    rest = f" and {len(items) - _LISTED:,} more (to list all, pass --variable {_ROOT} or variable={_ROOT!r})"
    return ", ".join(texts) + rest * (len(items) > _LISTED) or "nothing"


def _likeliest_first(items: list[Located]) -> list[Located]:
    """Matrices before vectors, then those named like responses, then the larger.

    Of a series such as 'cell1', 'cell2', ..., all but the first three give way to other variables.
    """

    def rank(item: Located) -> tuple[int, bool, int]:
        keys, node = item
        arrays = [node, *node.children.values()]
        size = max(math.prod(array.shape) * (array.kind == "numbers") for array in arrays)
        return -min(2, max(map(_long_axes, arrays))), not any(map(_RESPONSES.search, keys)), -size

    seen: Counter[str] = Counter()
    ranked = []
    for item in sorted(items, key=rank):
        series = re.sub(r"\d+", "#", "/".join(item[0]))
        seen[series] += 1
        ranked.append(((rank(item)[0], seen[series] > 3), item))
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def _summary(node: Node, *, inside: bool = True) -> str:
    text = f"{' × '.join(map(str, node.shape))} {node.type_name}".strip()
    first = next(iter(node.children.values()), None) if inside and node.kind == "list" else None
    return text if first is None else f"{text}, first {_summary(first, inside=False)}"


def _spellings(name: str) -> list[str]:
    """The path as written, and as it reads in MATLAB's notation: data{2}.rates is data/2/rates."""
    matlab = re.sub(r"[{(](\d+|:)[})]", r"/\1", name).replace("/:", "/*").replace(".", "/")
    return list(dict.fromkeys([name.strip("/"), name, matlab.strip("/")]))


def _long_axes(node: Node) -> int:
    """The number of axes that are longer than one; 0 for anything that holds no numbers."""
    return sum(size > 1 for size in node.shape) if node.kind == "numbers" and 0 not in node.shape else 0


def _contents(everything: list[Located]) -> list[Located]:
    """The items that a message lists: the leaves, but a cell array of leaves as one item."""
    flat = {
        keys
        for keys, node in everything
        if node.kind == "list" and not any(child.is_container for child in node.children.values())
    }
    return [(k, n) for k, n in everything if k in flat or (k[:-1] not in flat and not n.is_container)]


def _numeric(keys: Keys, node: Node) -> Node:
    """The node, which must be an array of numbers that is not empty."""
    name = repr("/".join(keys)) if keys else "It"
    if node.kind != "numbers":
        found = "text" if node.kind == "text" else node.type_name
        raise InputError(f"{name} holds {found}. Responses must be an array of real numbers.")
    if not node.shape or 0 in node.shape:
        raise InputError(f"{name} has shape {node.shape}, so it holds no responses. Save stimuli × neurons.")
    return node


def _candidates(items: list[Located], skip: Keys) -> list[Located]:
    """The matrices among the items, or the vectors if there is no matrix."""
    items = [(keys, node) for keys, node in items if not set(keys) & set(skip)]
    return [item for item in items if _long_axes(item[1]) > 1] or [item for item in items if _long_axes(item[1])]


def _only_array(root: Node, keys: Keys, node: Node, skip: Keys, limits: Limits) -> Located:
    """The one matrix below a node. If there are several or none, the error lists what there is."""
    everything = [((*keys, *below), child) for below, child in walk(node, limits)]
    candidates = _candidates(everything, skip)
    if len(candidates) == 1 and (_long_axes(candidates[0][1]) > 1 or len(_contents(everything)) == 1):
        return candidates[0]
    subject = repr("/".join(keys)) if keys else "It"
    if not candidates or _long_axes(candidates[0][1]) < 2:
        raise InputError(
            f"{subject} holds no matrix of stimuli × neurons, only {describe(_contents(everything))}. Save the "
            "responses as one numeric array, or name a vector with --variable (variable=) to read it as one neuron."
        )
    first, last = candidates[0][0], candidates[-1][0]
    alike = len(first) == len(last)
    pattern = "/".join(a if a == b else "*" for a, b in zip(first, last, strict=True)) if alike else "*"
    raise lacking(
        f"Several of its arrays could be the responses. {subject} holds {describe(_contents(everything))}. "
        "If one is stimuli × neurons, or a cell array of such, name it with --variable (variable=); a pattern "
        f"such as {pattern!r} reads several as a collection. If none is, the file lacks a response matrix.",
        variable="NAME",
    )


def _matching(root: Node, pattern: str, skip: Keys, limits: Limits) -> list[Located]:
    """The arrays whose paths match a pattern. Only groups that fit the part before its first wildcard are opened."""
    for spelling in _spellings(pattern):
        fixed = re.split(r"[*?\[]", spelling)[0]

        def on_the_way(path: str, fixed: str = fixed) -> bool:
            return fixed.startswith(f"{path}/") or path.startswith(fixed)

        matches = [item for item in walk(root, limits, on_the_way) if fnmatchcase("/".join(item[0]), spelling)]
        if chosen := _candidates(matches, skip):
            # A vector as long as the matrices is a recording of one neuron, if the pattern ends in its name.
            rows = {node.shape[0] for _, node in chosen}
            ends_in_name = not spelling.endswith("*")
            keep = {keys for keys, _ in chosen}
            return [
                (keys, node)
                for keys, node in matches
                if keys in keep or (ends_in_name and _long_axes(node) == 1 and node.shape[0] in rows)
            ]
    raise InputError(f"No array matches {pattern!r}. It holds {describe(_contents(list(walk(root, limits))))}.")
