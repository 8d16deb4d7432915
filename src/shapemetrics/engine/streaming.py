"""Distances between representations with more rows than fit in memory, from a slab of rows at a time.

Preparing is one pass over a member, for its hash, its means and any products of its own columns. Comparing is one pass
over a pair, for their cross-product. Where such products would keep too few digits, the pair is passed over once
more for a QR factor.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Cost, Job, Prepared, stack
from shapemetrics.core.convert import check_finite, stimuli_first, to_numpy
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Method, method_of, split_preprocess
from shapemetrics.core.preprocess import Preprocess
from shapemetrics.core.representation import Representation, outline, represent, start_digest
from shapemetrics.core.traits import Streams
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.plan import OverLimitError
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.stand_in import STREAMING_METRICS, Summary
from shapemetrics.metrics.methods.ground import is_resolved
from shapemetrics.numerics.joint import gram_factor, pair_with_product, triangle, with_rows_added
from shapemetrics.numerics.linalg import EPS, norm, scaled_norm
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError
from shapemetrics.support.memory import mapping_files
from shapemetrics.support.types import Array, Shape

# The most bytes in a slab of one member, and the least rows, below which products of slabs are slow.
_SLAB_BYTES, _LEAST_ROWS = 8_000_000, 64
# Bytes for what does not grow with the data, such as the buffers in which NumPy converts types.
_SMALL_ARRAYS = 70_000
# The rows whose median is subtracted before anything is summed, so that a large offset cancels no digits.
_SAMPLE = 65
_NO_GAPS = "Later rows may have more. Remove those rows from every representation, or fill the entries in."
_PER_NEURON = ("mean", "squares", "low", "high")


def streamed(problem: Problem, execution: Execution, refusal: OverLimitError) -> Problem:
    """The problem as one that streams its rows, or else the refusal of the usual plan, with any remedy."""
    items = problem.items
    plain = type(problem) is Problem and all(one.whole and not one.test and len(one.shape) == 2 for one in items)
    if not plain or items[0].shape[0] <= 2 * max(one.shape[1] for one in items) + 2:
        raise refusal
    if not (streams := method_of(problem.metric).traits.streams):
        raise InputError(
            f"{refusal} Or choose a metric that can take the rows a few at a time, which {problem.metric!r} cannot: "
            f"{STREAMING_METRICS}."
        ) from refusal
    if str(execution.device) != "cpu" or (execution.client is not None and not all(one.source for one in items)):
        raise InputError(
            f"{refusal} Or let the rows be taken a few at a time, which needs device='cpu' and, on Dask, files."
        ) from refusal
    memory, widest = execution.memory(), max(one.shape[1] for one in items)
    rows = max(min(_SLAB_BYTES, memory // 32) // (8 * widest), _LEAST_ROWS)
    stage, room = split_preprocess(problem.metric)[0], memory // (4 * execution.threads)
    in_slabs = partial(SlabItem, stage=stage, streams=streams, slab_rows=rows, room=room)
    return StreamedProblem(**vars(problem.with_items([in_slabs(**vars(one), place=k) for k, one in enumerate(items)])))


@dataclass(frozen=True, eq=False)
class Surveyed(Representation):
    """What one pass over a member found. It has no values."""

    digest: str = ""
    prepared: Prepared = field(default_factory=dict)

    def content_hash(self) -> str:
        return self.digest


@dataclass(frozen=True, eq=False, kw_only=True)
class SlabItem(Item):
    """An item that is never read whole."""

    # Among the problem's items.
    place: int
    stage: Preprocess
    streams: Streams
    slab_rows: int
    # The most bytes of a file that may be loaded, where it cannot be mapped.
    room: int

    def open(self) -> Any:
        """The responses, as something whose rows can be sliced."""
        with mapping_files(self.room):
            data = self.load()
        if outline(data, self.label)[0] != self.shape:
            raise InputError(f"{self.label!r} has changed since it was first read. Read it again.")
        if is_a(data, "scipy.sparse", "sparray", "spmatrix"):
            return data.tocsr()
        if not hasattr(data, "__getitem__"):
            return represent(data, self.label).values
        if isinstance(data, np.ndarray) and not np.ma.isMaskedArray(data):
            return np.asarray(data)
        return getattr(data := stimuli_first(data), "iloc", data)

    def take_rows(self, data: Any, rows: slice) -> tuple[Array, float]:
        """These rows of the common order in float64, and the machine epsilon of their own type."""
        if self.order is None:
            values, eps = to_numpy(data[rows], self.label)
            return values.reshape(len(values), -1), eps
        # Arrays on disk, such as h5py's, want their rows asked for in order.
        ascending, places = np.unique(self.order[rows], return_inverse=True)
        values, eps = to_numpy(data[ascending], self.label)
        return values.reshape(len(values), -1)[places], eps

    def spans(self) -> Iterator[slice]:
        count = self.shape[0]
        return (slice(start, min(start + self.slab_rows, count)) for start in range(0, count, self.slab_rows))

    def slabs(self, mean: Array) -> Iterator[Array]:
        """The rows less this mean. Each slab overwrites the last."""
        data, buffer = self.open(), np.empty((self.slab_rows, self.shape[1]))
        direct = type(data) is np.ndarray and data.ndim == 2 and self.order is None and data.dtype.kind in "fiu"
        for span in self.spans():
            values = data[span] if direct and not self.stage.roots else self.take_rows(data, span)[0]
            yield np.subtract(self.stage.rooted(values, self.label), mean, out=buffer[: len(values)], dtype=float)

    def read(self) -> Surveyed:
        data, (count, width) = self.open(), self.shape
        sample, eps = self.take_rows(data, slice(0, count, max(count // _SAMPLE, 1)))
        with np.errstate(invalid="ignore"):
            origin = np.median(self.stage.rooted(sample, self.label), axis=0)
        digest, buffer = start_digest(eps, self.shape), np.empty((self.slab_rows, width))
        own_products = self.streams != "cross-products"
        sums, squares, gram = np.zeros(width), np.zeros(width), np.zeros((width * own_products,) * 2)
        low, high = origin.copy(), origin.copy()
        for span in self.spans():
            values = np.ascontiguousarray(self.take_rows(data, span)[0], dtype="<f8")
            check_finite(values, self.label, remedy=_NO_GAPS, start=span.start)
            digest.update(values.data)
            values = self.stage.rooted(values, self.label)
            if self.stage.fits_scales:
                low, high = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
            moved = np.subtract(values, origin, out=buffer[: len(values)])
            sums += np.ones(len(moved)) @ moved
            if own_products:
                gram += moved.T @ moved
            else:
                squares += np.einsum("ij,ij->j", moved, moved)
        if own_products:
            gram -= np.outer(sums, sums / count)
        squares = np.maximum(gram.diagonal() if own_products else squares - sums**2 / count, 0)
        found = dict(zip(_PER_NEURON, (origin + sums / count, squares, low, high), strict=True))
        prepared = found | {"place": self.place, "eps": eps, "gram": gram}
        return Surveyed(self.label, np.empty((0, width)), eps, digest=digest.hexdigest(), prepared=prepared)


class StreamedProblem(Problem):
    def comparer(self, precision: str) -> Comparer:
        items = [item for item in self.items if isinstance(item, SlabItem)]
        return StreamComparer(method_of(split_preprocess(self.metric)[1]), items)


@dataclass(eq=False)
class _Member:
    """One side of a pair."""

    item: SlabItem
    block: Block
    position: int

    def __post_init__(self) -> None:
        own = {name: self.block[name][self.position, : self.item.shape[1]] for name in _PER_NEURON}
        self.mean = own["mean"]
        raw = Summary(self.item.label, self.item.shape[0], float(self.block["eps"][self.position]), **own)
        self.summary, self.gain = raw.scaled(self.item.stage)

    @cached_property
    def gram(self) -> Array:
        width = len(self.gain)
        return self.block["gram"][self.position, :width, :width] * self.gain * self.gain[:, None]

    def slabs(self) -> Iterator[Array]:
        return self.item.slabs(self.mean)


@dataclass
class StreamComparer(Comparer):
    # Of the metric without its preprocess, which the items apply.
    method: Method
    items: list[SlabItem]

    def prepare(self, representation: Representation) -> Prepared:
        assert isinstance(representation, Surveyed)
        return representation.prepared

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        def member(block: Block, position: int) -> _Member:
            return _Member(self.items[block["place"][position]], block, position)

        return np.array([self._distance(member(left, i), member(right, j)) for i, j in zip(rows, columns, strict=True)])

    def _distance(self, one: _Member, other: _Member) -> float:
        factors = _from_products(one, other) or _from_rows(one, other)
        pair = [side.summary.stand_in(factor) for side, factor in zip((one, other), factors, strict=True)]
        del factors
        comparer, first = self.method.comparer(Job(tuple(side.shape for side in pair))), np.zeros(1, dtype=np.intp)
        left, right = (stack([comparer.prepare(side)]) for side in pair)
        return float(comparer.compare(left, right, first, first)[0])

    def cost(self, shape: Shape) -> Cost:
        (count, width), slab = shape, 8 * self.items[0].slab_rows * (shape[1] + 1)
        short = (2 * width + 2, width)
        inner, square = self.method.comparer(Job((short, short))).cost(short), 8 * width**2
        # Two stand-ins and their comparison, or else slabs and a few copies of the pair's joint factor.
        comparing = 8 * square + 2 * inner.prepared + max(inner.preparing, inner.pair + inner.tile)
        return Cost(
            prepared=square * (self.method.traits.streams != "cross-products") + 48 * width,
            preparing=5 * slab + 3 * square,
            pair=8,
            operations=2 * count * width * (width + 50) + inner.operations,
            tile=max(comparing, 10 * slab + 10 * square, 24 * square) + _SMALL_ARRAYS,
        )


def _from_products(one: _Member, other: _Member) -> tuple[Array, Array] | None:
    """Each side's factor, or None where products cannot resolve the distance to the usual accuracy."""
    if not (one.summary.varies and other.summary.varies):
        return None
    product = np.zeros((len(one.gain), len(other.gain)))
    for X, Y in zip(one.slabs(), other.slabs(), strict=True):
        product += X.T @ Y
    product *= np.outer(one.gain, other.gain)
    if one.item.streams == "cross-products":
        # No group of maps brings two sides closer than the orthogonal one does.
        A, B, cosine = pair_with_product(product, one.summary.spread, other.summary.spread)
        return (A, B) if cosine < 1 and is_resolved(cosine) else None
    factor, sure = gram_factor(np.block([[one.gram, product], [product.T, other.gram]]))
    if one.item.streams == "grams":
        cosine = norm(product / scaled_norm(one.gram) ** 0.5 / scaled_norm(other.gram) ** 0.5) ** 2
        sure = cosine < 1 - EPS and is_resolved(cosine)
    return (factor[:, : len(product)], factor[:, len(product) :]) if sure else None


def _from_rows(one: _Member, other: _Member) -> tuple[Array, Array]:
    """The same by QR. The first column is of ones, so that the other columns' later rows are those of centred ones."""
    panels: list[Array] = []
    for X, Y in zip(one.slabs(), other.slabs(), strict=True):
        panels = with_rows_added(panels, np.hstack([np.ones((len(X), 1)), X, Y]))
    A, B = np.hsplit(triangle(panels)[1:, 1:], [len(one.gain)])
    return A * one.gain, B * other.gain
