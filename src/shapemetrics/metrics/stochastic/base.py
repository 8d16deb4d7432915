"""What `Gaussian` and `Energy` share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import xxhash

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.comparer import Comparer, Job
from shapemetrics.core.metric import Metric
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.methods.options import check_optional_count
from shapemetrics.metrics.stochastic.comparer import StochasticComparer
from shapemetrics.metrics.stochastic.fitted import StochasticAlignment
from shapemetrics.metrics.stochastic.frame import Frame, Spread, note_dropped
from shapemetrics.metrics.stochastic.landscape import Cloud, Effort, Landscape
from shapemetrics.metrics.stochastic.search import Found, search
from shapemetrics.numerics.linalg import norm, pad_columns
from shapemetrics.support.checks import check_choice, check_flag, check_integer
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape


@dataclass(frozen=True, repr=False, kw_only=True)
class Stochastic(Metric):
    """A distance between the distributions of responses to each stimulus, under the best map of a group."""

    group: Literal["orthogonal", "permutation", "identity"] = "orthogonal"
    center: bool = True
    n_components: int | None = None
    width: int | None = None
    n_restarts: int = 4
    random_state: int = 0

    def __post_init__(self) -> None:
        self._set(
            group=check_choice("group", self.group, ("orthogonal", "permutation", "identity")),
            center=check_flag("center", self.center),
            n_components=check_optional_count("n_components", self.n_components),
            width=check_optional_count("width", self.width),
            n_restarts=check_integer("n_restarts", self.n_restarts, 0),
            random_state=check_integer("random_state", self.random_state, 0),
        )
        if self.n_components is not None and self.group != "orthogonal":
            raise InputError(
                f"group={self.group!r} compares the neurons' own axes, which PCA discards, so it takes no "
                "n_components. Drop n_components, or use group='orthogonal'."
            )
        if self.width is not None and self.group != "permutation":
            raise InputError(
                f"Padding changes no distance under group={self.group!r}, so it takes no width. "
                "Drop width, or use group='permutation'."
            )

    @property
    def _mean_weight(self) -> float:
        return 1.0

    @abstractmethod
    def _spread(self, representation: Representation) -> Spread:
        """The responses' means and factors, or an error if they are not of a kind that this metric takes."""

    @abstractmethod
    def _cloud(self, rows: Array, unmatched: Array, counts: Array | None, dimension: int) -> Cloud:
        """From `Spread.rows` in a frame's coordinates, and any part of them that must stay unmatched."""

    @abstractmethod
    def _landscape(self, first: Cloud, second: Cloud) -> Landscape: ...

    @abstractmethod
    def _effort(self, shape: Shape, width: int) -> Effort:
        """What a landscape takes, for representations of this shape in frames of this width."""

    def _fit(self, representation: Representation) -> tuple[Frame, Cloud]:
        spread = self._spread(representation)
        frame = Frame.fit(
            spread,
            representation.eps,
            mean_weight=self._mean_weight,
            center=self.center,
            mixes=self.group == "orthogonal",
            n_components=self.n_components,
        )
        rows = frame.coordinates(spread.shifted(frame.origin).rows(self._mean_weight))
        cloud = self._cloud(self._padded(rows), np.zeros_like(rows[..., :1]), spread.counts, frame.dimension)
        means = self._padded(frame.coordinates(spread.means - frame.origin))
        return frame, cloud | {"means": means, "key": _key(rows)}

    def _new_cloud(self, frame: Frame, representation: Representation, *, keep_unmatched: bool = False) -> Cloud:
        spread = self._spread(representation)
        kept, dropped = frame.split(spread.shifted(frame.origin).rows(self._mean_weight))
        if not keep_unmatched:
            note_dropped(kept, dropped, representation.label)
            dropped = np.zeros_like(kept[..., :1])
        return self._cloud(self._padded(kept), dropped, spread.counts, frame.dimension)

    def _padded(self, values: Array) -> Array:
        return pad_columns(values, self.width or values.shape[-1])

    def _search(self, landscapes: Sequence[Landscape]) -> list[Found]:
        return search(landscapes, self.group, self.n_restarts, self.random_state)

    def _bind(self, shapes: Mapping[str, Shape]) -> Self:
        if self.group == "permutation" and self.width is None:
            return replace(self, width=max(shape[-1] for shape in shapes.values()))
        return self

    def _check_shapes(self, shapes: Mapping[str, Shape]) -> None:
        first = next(iter(shapes))
        for label, shape in shapes.items():
            if len(shape) > 3:
                raise self._needs_trials(label, shape)
            if self.width is not None and shape[-1] > self.width:
                raise InputError(
                    f"{label!r} has {shape[-1]} neurons, but the metric's width is {self.width}. Distances depend on "
                    f"the width, so it never grows: compute all of them again with width={shape[-1]} or more."
                )
            if self.group == "permutation" and self.width is None and shape[-1] != shapes[first][-1]:
                raise InputError(
                    f"{first!r} has {shapes[first][-1]} neurons and {label!r} has {shape[-1]}. Under permutations the "
                    "distance depends on the width that both are padded to: pass width, the same for every pair "
                    "that you will compare, or use sm.pairwise, which takes the widest."
                )

    def _needs_trials(self, label: str, shape: Shape) -> InputError:
        return InputError(
            f"{label!r} has shape {shape}, but {type(self).__name__} takes repeated responses. Pass an array of "
            "stimuli × repeats × neurons, or sm.Trials(responses, conditions); on the command line, name each "
            "trial's condition with --conditions. For one response per stimulus, use Procrustes."
        )

    def _trial_spread(self, representation: Representation, ddof: int, remedy: str | None) -> Spread:
        """With a remedy, a stimulus that has a single repeat is refused."""
        if representation.repeats is None and representation.values.ndim != 3:
            raise self._needs_trials(representation.label, representation.shape)
        repeats = representation.repeats or tuple(representation.values)
        counts = np.array([len(trials) for trials in repeats])
        if remedy and counts.min() < 2:
            k = int(counts.argmin())
            first = repr(representation.stimuli[k]) if representation.stimuli else f"{k} (counting from 0)"
            raise InputError(
                f"{representation.label!r} has a single repeat of {(counts < 2).sum()} of its stimuli, first of "
                f"stimulus {first}, but {self!r} needs 2. Drop those stimuli from every recording, or {remedy}."
            )
        means = np.stack([trials.mean(axis=0) for trials in repeats])
        factors = np.zeros((len(counts), counts.max(), means.shape[1]))
        for trials, mean, factor in zip(repeats, means, factors, strict=True):
            factor[: len(trials)] = (trials - mean) / max(len(trials) - ddof, 1) ** 0.5
        return Spread(means, factors, counts)

    def _comparer(self, job: Job) -> Comparer:
        return StochasticComparer(self, job)

    def _align(self, first: Representation, second: Representation) -> Alignment:
        return StochasticAlignment(self, first, second)


def _key(rows: Array) -> Array:
    """A search depends on which side it moves, so a pair is always taken in the order of these bytes.

    The size comes first because rotating a side does not change it.
    """
    key = np.array(norm(rows), dtype=">f8").tobytes() + xxhash.xxh3_128_digest(rows.tobytes())
    return np.frombuffer(key, dtype=np.uint8)
