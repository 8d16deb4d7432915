"""Dissimilarity matrices that their file declares: MATLAB structs with the field `RDM`, and rsatoolbox's HDF5 files."""

from typing import Any, NamedTuple

import numpy as np

from shapemetrics.core.matrices import Holds, rsatoolbox_holds, rsatoolbox_names, rsatoolbox_rows
from shapemetrics.core.rows import Rows
from shapemetrics.sources.arrays.tree import Keys, Located, Node, Part, find
from shapemetrics.sources.files import is_pattern
from shapemetrics.sources.options import Options
from shapemetrics.support.types import Shape

_FIELD, _RSATOOLBOX = "RDM", {"dissimilarities", "rdm_descriptors", "pattern_descriptors"}


class Declared(NamedTuple):
    # What is added to the file's label.
    name: Keys
    keys: Keys
    part: Part
    shape: Shape
    holds: Holds
    rows: Rows


def declared_rdms(label: str, root: Node, options: Options) -> list[Declared]:
    """The matrices of the variable that is meant, or none if it does not say that it holds any."""
    if options.holds == "responses" or options.axes or root.kind != "group":
        return []
    if root.children.keys() >= _RSATOOLBOX and options.variable in (None, "dissimilarities"):
        return _of_rsatoolbox(label, root, options)
    if options.variable is None:
        tops: list[Located] = [((name,), node) for name, node in root.children.items() if _records(node)]
        # Beside other variables, structs are meant only if the user has said that matrices are.
        named = tops[0] if len(tops) == 1 and (len(root.children) == 1 or options.of_matrices) else None
    else:
        named = (
            None
            if is_pattern(options.variable) or options.variable == "/"
            else find(root, options.variable, options.limits)
        )
    if named is None or not (records := _records(named[1])):
        return []
    names = [_name(record) for record in records.values()]
    if len(set(names)) < len(names) or (len(names) > 1 and "" in names):
        names = ["/".join(filter(None, (name, *key))) for key, name in zip(records, names, strict=True)]
    above = named[0] if len(options.variables) > 1 else ()
    holds = options.holds or "dissimilarities"
    return [
        Declared(
            (*above, *filter(None, [name])),
            (*named[0], *key, _FIELD),
            None,
            record.children[_FIELD].shape,
            holds,
            Rows(),
        )
        for (key, record), name in zip(records.items(), names, strict=True)
    ]


def _records(node: Node) -> dict[Keys, Node]:
    """The structs of a struct array, or a single one, by their keys below it. Empty unless each has an RDM."""
    records: dict[Keys, Node] = {(): node}
    if node.kind == "list":
        records = {(key,): child for key, child in node.children.items()}
    fits = all(
        one.type_name == "struct" and getattr(one.children.get(_FIELD), "kind", "") == "numbers"
        for one in records.values()
    )
    return records if fits else {}


def _name(record: Node) -> str:
    name = record.children.get("name")
    return " ".join(name.get(None)).strip() if name and name.kind == "text" else ""


def _of_rsatoolbox(label: str, root: Node, options: Options) -> list[Declared]:
    def descriptors(name: str) -> dict[str, Any]:
        group = root.children[name]
        stored = {
            key: node.get(None) for key, node in group.children.items() if len(node.shape) == 1 and node.kind != "other"
        }
        return stored | {key: values for key, values in group.attributes().items() if np.ndim(values) == 1}

    count, *shape = root.children["dissimilarities"].shape
    options.limits.check_count(count)
    holds = options.holds or rsatoolbox_holds(root.attributes().get("dissimilarity_measure"), label)
    rows, names = (
        rsatoolbox_rows(descriptors("pattern_descriptors")),
        rsatoolbox_names(descriptors("rdm_descriptors"), count),
    )
    return [
        Declared((name,) * (count > 1), ("dissimilarities",), (0, k), tuple(shape), holds, rows)
        for k, name in enumerate(names)
    ]
