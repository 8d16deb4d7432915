"""From users' representations to the points of a shape space, and back.

A point is a matrix of features, φ(X), padded to the width of the others and of unit norm under the angular ground.
A shape is a point up to the metric's group. Users are handed points as features, never as responses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shapemetrics.analysis.geometry.quotient import Quotient
from shapemetrics.core.collection import Entry, InMemory, entries
from shapemetrics.core.convert import check_finite
from shapemetrics.core.matching import Item, list_items, match_rows
from shapemetrics.core.metric import check_is_metric, check_items, method_of
from shapemetrics.core.representation import Representation, represent
from shapemetrics.core.rows import MarkedArray
from shapemetrics.core.traits import Ground
from shapemetrics.engine.problem import make_problem
from shapemetrics.metrics.features.kernel import require_square
from shapemetrics.metrics.groups.base import Solver
from shapemetrics.metrics.methods.space import GeometricMetric, Space, space_of
from shapemetrics.numerics.linalg import narrow_factor, pad_columns, scaled_norm, thin_svd
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import note_all
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.threads import as_completed, check_n_jobs
from shapemetrics.support.types import Array

_AMONG_FEATURES = (
    "Pass only features, with metric.on_features(). A network's own are sm.frechet_mean([X], metric).mean."
)


class Features(MarkedArray):
    """Features that were handed to the user. Its views, copies and pickles have this type too."""


def check_has_geometry(metric: object, caller: str) -> GeometricMetric:
    """The metric, unless it has no means and geodesics, which the public function `caller` needs."""
    instead = "or work from the distances alone, with sm.pairwise and then sm.embed or sm.cluster"
    space: Space | None = method_of(check_is_metric(metric)).space
    if space is None:
        raise InputError(
            f"{caller} needs a metric that is a feature map, a group and a ground distance, which {metric!r} is not. "
            f"Use one that is, such as Procrustes, Linear, Permutation or CKA, {instead}."
        )
    if not space.has_group:
        raise InputError(
            f"{caller} needs a group, and the transport plans of {metric!r} are not one: they split neurons. "
            f"Use Permutation, which gives the same angles at equal widths, {instead}."
        )
    return space.metric


def bind_and_match(metric: GeometricMetric, networks: Any) -> tuple[GeometricMetric, list[Item]]:
    """The metric as the collection settles it, and the collection with its rows matched."""
    problem = make_problem(metric, responses_only(networks, metric))
    note_all(problem.notes)
    return space_of(problem.metric).metric, problem.rows


@dataclass(frozen=True, eq=False)
class ShapeSpace:
    """A metric's `Space` for one collection, with its order of stimuli and its group. It holds no responses."""

    metric: GeometricMetric
    # The representation whose order of stimuli the rows are in.
    reference: Item
    quotient: Quotient
    # Whether features wider than they are tall are replaced by a square factor with the same Gram matrix.
    narrow: bool
    # The width that results are padded to, or 0. Rotations compare only equal widths, so narrowed points are widened.
    outer_width: int = 0

    @classmethod
    def of(
        cls, metric: GeometricMetric, items: Sequence[Item], n_jobs: int | None, *, narrow: bool = True
    ) -> "ShapeSpace":
        check_n_jobs(n_jobs)
        first = next((item for item in items if item.rows.ids), items[0])
        space = space_of(metric)
        if space.about_pairs:
            require_square(first.shape[0], "matrix of features")
        group, outer_width = space.group(first.shape), 0
        width = declared_width(metric, items)
        # With more columns than rows, a rotation can do whatever a reflection does, so the points may be narrowed.
        if width > first.shape[0] and (simpler := group.with_spare_dimension()) is not group:
            group, outer_width = simpler, width
        reference = Item(first.label, InMemory(None), None, first.shape, first.rows)
        quotient = Quotient(group, space.ground == "angular", n_jobs)
        return cls(metric, reference, quotient, narrow and group.any_basis, outer_width)

    @cached_property
    def _space(self) -> Space:
        return space_of(self.metric)

    @property
    def group(self) -> Solver:
        return self.quotient.group

    @property
    def ground(self) -> Ground:
        return self._space.ground

    def match(self, items: Sequence[Item]) -> list[Item]:
        """Further representations, checked against the first ones and with their rows in the same order."""
        reference = replace(self.reference, label=f"{self.reference.label} (fitted)")
        matched = match_rows([reference, *items])
        check_items(method_of(self.metric), matched)
        method_of(self.metric).check({item.label: item.shape for item in matched})
        return matched[1:]

    def point(self, representation: Representation) -> Array:
        """φ(X) at its own width. Never write to it."""
        return self._from_features(self._space.features(representation), representation.label)

    def points(self, items: Sequence[Item], *, width: int = 0, progress: bool | None = False) -> Array:
        """Networks × rows × columns: their points, padded to the widest, or to `width` if that is more."""
        found = {items[0].label: self.point(items[0].read())}
        remedy = "Use fewer networks or stimuli, or n_components."
        what = f"Holding the features of {counted(len(items), 'network')}"
        require_memory(len(items) * found[items[0].label].nbytes, what, remedy)
        with progress_bar(progress, len(items), "Preparing", "networks") as advance:
            advance(1)
            threads = check_n_jobs(self.quotient.n_jobs)
            for item, point in as_completed(lambda item: self.point(item.read()), items[1:], threads):
                found[item.label] = point
                advance(1)
        narrowest, widest = (pick(found, key=lambda label: found[label].shape[1]) for pick in (min, max))
        self.group.require_comparable({repr(label): found[label].shape[1] for label in (narrowest, widest)})
        shape = (len(items), len(found[widest]), max(width, found[widest].shape[1]))
        require_memory(8 * int(np.prod(shape)) - sum(point.nbytes for point in found.values()), what, remedy)
        stack = np.empty(shape)
        for k, item in enumerate(items):
            stack[k] = pad_columns(found.pop(item.label), shape[2])
        return stack

    def point_of_features(self, features: Any, label: str, like: Array) -> Array:
        """The point for something that is features already, and must have the rows of the point `like`."""
        (item,) = list_items({label: features})
        if not self._space.about_pairs:
            # Features that we handed out are in the reference's order, so there is nothing to say of how it came about.
            reference = replace(self.reference, rows=replace(self.reference.rows, sorted_by_us=False))
            item = match_rows([reference, item])[1]
        elif item.stimuli is not None and item.stimuli != self.reference.stimuli:
            raise InputError(
                f"The features of {self.metric!r} are about pairs of stimuli, so the labels of {label!r} cannot be "
                "matched. Pass a plain array, with the stimuli in the order of .stimuli."
            )
        plain, expected = self.metric.on_features(), self.restore(like).shape
        check_items(method_of(plain), [item])
        method_of(plain).check({"the base": expected, label: item.shape})
        matrix = space_of(plain).features(item.read())
        if len(matrix) != len(like):
            raise InputError(f"{label!r} has shape {item.shape}, but features here have shape {expected}.")
        return self._from_features(matrix, label)

    def fit_width(self, point: Array, width: int, label: str) -> Array:
        """A point of the same shape with `width` columns: padded, or turned to its principal axes and cut."""
        self.group.require_comparable({"the base": width, repr(label): point.shape[1]})
        if point.shape[1] > width and self.group.any_basis:
            left, singular, _ = thin_svd(point)
            point = (left * singular)[:, singular > 1e-9 * singular[0]]
        if point[:, width:].any():
            raise InputError(
                f"{label!r} needs {point.shape[1]} columns of features, but this tangent space has {width}. Include "
                "it among the networks, or pad one of them with silent neurons to that width."
            )
        return pad_columns(point[:, :width], width)

    def restore(self, point: Array) -> Array:
        """A point or a tangent vector in the layout that `metric.on_features()` takes."""
        padded = pad_columns(point, max(point.shape[1], self.outer_width))
        return self._space.restore(padded, self.reference.shape)

    def _from_features(self, features: Array, label: str) -> Array:
        if self.quotient.angular:
            features = features / scaled_norm(features)
        else:
            check_finite(features, f"the features of {label}")
        if self.narrow and features.shape[1] > len(features):
            return pad_columns(narrow_factor(features), len(features))
        return features


@dataclass(frozen=True, eq=False, repr=False)
class InShapeSpace:
    """A result that holds features. It keeps their points too, since users may write to what they were handed."""

    _shape_space: ShapeSpace
    # The mean, the base, the start of a geodesic, or the stack of centroids.
    _point: Array

    @property
    def metric(self) -> GeometricMetric:
        return self._shape_space.metric

    @property
    def stimuli(self) -> tuple[str, ...] | None:
        return self._shape_space.reference.stimuli


def locate(result: InShapeSpace) -> tuple[ShapeSpace, Array]:
    """The shape space and the point behind a result, for an analysis that builds on it."""
    return result._shape_space, result._point  # noqa: SLF001 (the one door to what results hide from users)


def declared_width(metric: GeometricMetric, items: Sequence[Item]) -> int:
    """The most columns that features of these representations can have, or 0 if their shapes do not say."""
    space = space_of(metric)
    return max([space.width or 0, *space.widths({item.label: item.shape for item in items}).values()])


def hand_out(features: Array) -> Array:
    """A copy for the user, which `check_not_features` recognises if it is passed back as responses."""
    return np.array(features, order="C").view(Features)


def responses_only(networks: Any, metric: GeometricMetric) -> dict[str, Entry]:
    """The collection, unless it holds features that the metric would map again."""
    members = entries(networks)
    for label, entry in members.items():
        if isinstance(entry.load, InMemory):
            check_not_features(entry.load.data, metric, repr(label), _AMONG_FEATURES)
    return members


def check_not_features(data: Any, metric: GeometricMetric, name: str, remedy: str) -> None:
    """Refuse one of our own results in place of responses, unless the feature map leaves it as it is."""
    if not isinstance(data, Features):
        return
    if not (space := space_of(metric)).about_pairs:
        representation = represent(data, name)
        once, twice = space.on_features().features(representation), space.features(representation)
        if once.shape == twice.shape and scaled_norm(once - twice) <= 1e-9 * scaled_norm(once):
            return
    raise InputError(
        f"Responses are expected, but {name} is features already, and {metric!r} would apply its feature map "
        f"a second time. {remedy}"
    )
