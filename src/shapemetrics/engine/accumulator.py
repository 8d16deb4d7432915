"""`sm.Accumulator`: distances from batches of activations, none of which is kept."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shapemetrics.core.convert import check_finite, to_numpy
from shapemetrics.core.distances import Distances, Record
from shapemetrics.core.labels import unique_labels
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric, check_is_metric, method_of, split_preprocess
from shapemetrics.core.rows import Rows
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, bind_and_check
from shapemetrics.engine.run import solve
from shapemetrics.engine.stand_in import STREAMING_METRICS, Summary
from shapemetrics.numerics.joint import at_most_rows, triangle, with_rows_added
from shapemetrics.numerics.products import to_host
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Tensor

# The rows of a large batch that are copied to float64 at a time.
_SLAB = 4096


@dataclass(frozen=True, eq=False)
class _State:
    """The arrays are NumPy's, or torch's on one device. Their columns are those of all members, side by side."""

    count: int
    widths: dict[str, int]
    eps: dict[str, float]
    # Subtracted from every row, so that a large offset cancels no digits.
    origin: Tensor
    low: Tensor
    high: Tensor
    # The QR factor of a column of ones and the rows less the origin.
    panels: list[Tensor]


class Accumulator:
    """The distances between representations whose rows come in batches, as in a training or evaluation loop.

    It keeps one triangular matrix, whose side is the total number of neurons, in float64 on the device of the first
    batch. The distances are those of `sm.pairwise` on all the rows together, within 1e-7, whatever the batches' sizes.

    Parameters
    ----------
    metric : metric
        Procrustes, Linear, Permutation, SoftMatching, GULP, or linear CKA without debiasing.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 1000, 8))
    >>> running = sm.Accumulator(sm.CKA())
    >>> for start in range(0, 1000, 100):
    ...     running.update({"teacher": X[start : start + 100], "student": Y[start : start + 100]})
    >>> abs(running.distances()["teacher", "student"] - sm.CKA().distance(X, Y)) < 1e-7
    True
    """

    def __init__(self, metric: Metric = DEFAULT_METRIC) -> None:
        self._metric = check_is_metric(metric)
        if not method_of(metric).traits.streams:
            raise InputError(
                f"{metric!r} needs all rows at once, so it cannot be accumulated. Keep the activations and call "
                f"sm.pairwise, or use one of {STREAMING_METRICS}."
            )
        self._state: _State | None = None

    @warns_once
    def update(self, batches: Mapping[Any, Any]) -> None:
        """Add one batch of stimuli. If it is refused, nothing has changed.

        Parameters
        ----------
        batches : mapping
            From each representation's label to its rows × neurons, as tensors or arrays. Rows are matched by position.
        """
        if not isinstance(batches, Mapping) or not batches:
            raise InputError("update takes a dict from each label to its batch, such as {'layer1': X, 'layer2': Y}.")
        given = dict(zip(unique_labels(batches), batches.values(), strict=True))
        state, stage = self._state, split_preprocess(self._metric)[0]
        if state and (others := sorted(given.keys() ^ state.widths.keys())):
            raise InputError(f"Every batch needs the same labels, but only some have {listing(others)}. Pass them all.")
        members = {label: _checked(given[label], label) for label in (state.widths if state else given)}
        _check_shapes({label: tuple(values.shape) for label, (values, _) in members.items()}, state)
        arrays = {label: values for label, (values, _) in members.items()}
        xp, device = _home([state.origin] if state else list(arrays.values()))
        eps = {label: max(own, state.eps[label] if state else 0) for label, (_, own) in members.items()}
        widths = {label: values.shape[1] for label, values in arrays.items()}
        if state is None and str(device) == "cpu":
            remedy = "Use several accumulators, each for the representations that are to be compared."
            require_memory(16 * sum(widths.values()) ** 2, f"Accumulating {sum(widths.values()):,} neurons", remedy)
        for start in range(0, max(map(len, arrays.values())), _SLAB):
            slabs = {label: _moved(values[start : start + _SLAB], xp, device) for label, values in arrays.items()}
            rows = xp.concat([stage.rooted(slab, label) for label, slab in slabs.items()], axis=1)
            state = _added(state, rows, xp, widths, eps)
        self._state = state

    @warns_once
    def distances(self) -> Distances:
        """The distances on all rows so far. More batches may follow."""
        if (state := self._state) is None:
            raise InputError("There are no rows yet. Call .update with at least one batch.")
        stage, plain = split_preprocess(self._metric)
        shapes = {label: (state.count, width) for label, width in state.widths.items()}
        R = triangle([to_host(panel) for panel in state.panels])
        origin, low, high = map(to_host, (state.origin, state.low, state.high))
        mean, factor = origin + R[0, 1:] / R[0, 0], at_most_rows(R[1:, 1:], state.count - 1)
        items, start = [], 0
        for label, width in state.widths.items():
            own, start = slice(start, start + width), start + width
            check_finite(np.stack([low[own], high[own]]), label)
            squares = np.einsum("ij,ij->j", factor[:, own], factor[:, own])
            found = Summary(label, state.count, state.eps[label], mean[own], squares, low[own], high[own])
            summary, gain = found.scaled(stage)
            load = partial(lambda summary, own, gain: summary.stand_in(factor[:, own] * gain), summary, own, gain)
            items.append(Item(label, load, None, (min(len(factor) + 2, state.count), width), Rows(), whole=False))
        result = solve(Problem(bind_and_check(plain, shapes), items), Execution())
        records = tuple(Record(label, None, shape) for label, shape in shapes.items())
        return replace(result, metric=bind_and_check(self._metric, shapes), _rows=records)

    def __repr__(self) -> str:
        count, labels = (self._state.count, f" of {listing(self._state.widths, 4)}") if self._state else (0, "")
        return f"<Accumulator: {self._metric!r}, {counted(count, 'row')}{labels}>"


def _checked(batch: Any, label: str) -> tuple[Tensor, float]:
    """Finite numbers, and the machine epsilon of their type. A dense tensor stays where it is."""
    dense = is_a(batch, "torch", "Tensor") and batch.layout == sys.modules["torch"].strided
    if dense and batch.ndim and not batch.is_meta:
        values, eps = batch.detach(), to_numpy(batch[:0], label)[1]
        suspect = not values.isfinite().all()
    else:
        (values, eps), suspect = to_numpy(batch, label), True
    if suspect:
        check_finite(to_numpy(values, label)[0], label, remedy="Leave out those rows of every member, or this batch.")
    return values[:, None] if values.ndim == 1 else values, eps


def _check_shapes(shapes: Mapping[str, tuple[int, ...]], state: _State | None) -> None:
    first = next(iter(shapes))
    for label, shape in shapes.items():
        if len(shape) != 2 or 0 in shape:
            remedy = "For tokens, pass batch[mask.bool()], which leaves out the padding; or pool them."
            raise InputError(
                f"The batch of {label!r} has shape {shape}, but must be rows × neurons, with at least one of each. "
                + (remedy if len(shape) > 2 else "Skip batches that are empty.")
            )
        if shape[0] != shapes[first][0]:
            raise InputError(
                f"The batch of {label!r} has {counted(shape[0], 'row')}, but that of {first!r} has "
                f"{shapes[first][0]:,}. Pass every member's responses to the same stimuli."
            )
        if state and shape[1] != state.widths[label]:
            raise InputError(
                f"The batch of {label!r} has {counted(shape[1], 'neuron')}, but earlier ones had "
                f"{state.widths[label]:,}. Pool it to one width, or start another accumulator."
            )


def _home(arrays: list[Tensor]) -> tuple[Any, Any]:
    """The library and the device of the first tensor. Apple's GPUs have no float64, so theirs is the CPU."""
    tensor = next((array for array in arrays if is_a(array, "torch", "Tensor")), None)
    if tensor is None:
        return np, "cpu"
    return sys.modules["torch"], "cpu" if tensor.device.type == "mps" else tensor.device


def _moved(values: Tensor, xp: Any, device: Any) -> Tensor:
    if xp is np:
        return to_numpy(values, "")[0]
    return xp.as_tensor(values if xp.is_tensor(values) else np.array(values), device=device).double()


def _added(state: _State | None, rows: Tensor, xp: Any, widths: dict[str, int], eps: dict[str, float]) -> _State:
    low, high = xp.amin(rows, 0), xp.amax(rows, 0)
    if state is None:
        state = _State(0, widths, eps, rows[0] + 0, low, high, [])
    panels = with_rows_added(state.panels, xp.concat([xp.ones_like(rows[:, :1]), rows - state.origin], axis=1), xp)
    low, high = xp.minimum(low, state.low), xp.maximum(high, state.high)
    return _State(state.count + len(rows), widths, eps, state.origin, low, high, panels)
