"""The alignment of one pair under a stochastic metric."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.core.alignment import Alignment
from shapemetrics.core.representation import Representation
from shapemetrics.core.trials import Moments, Trials
from shapemetrics.metrics.stochastic.frame import Frame, pad_map
from shapemetrics.numerics.linalg import pad_columns
from shapemetrics.support.memory import require_memory
from shapemetrics.support.threads import blas_threads
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from shapemetrics.metrics.stochastic.base import Stochastic


class StochasticAlignment(Alignment):
    """`transform` gives each side in the form that it came in: an array, `Trials` or `Moments`."""

    metric: "Stochastic"

    # The number of repeats may differ.
    _neuron_axes = slice(-1, None)

    def __init__(self, metric: "Stochastic", first: Representation, second: Representation) -> None:
        super().__init__(metric, first, second)
        self._hashes = [one.content_hash() for one in (first, second)]
        # Threads change how products are rounded, and that can lead a search to another minimum.
        with blas_threads(1):
            self._frames, clouds = zip(*map(metric._fit, (first, second)), strict=True)
            swapped = clouds[0]["key"].tobytes() > clouds[1]["key"].tobytes()
            self._landscape = metric._landscape(*(clouds[::-1] if swapped else clouds))
            (best,) = metric._search([self._landscape])
        self._map, self._loss = best.map.T if swapped else best.map, best.loss
        self._width = metric.width or max(frame.dimension for frame in self._frames)

    @cached_property
    def rotation(self) -> Array:
        width = self._width
        require_memory(40 * width**2, f"The {width:,} × {width:,} rotation", "Use n_components.")
        T = pad_map(self._map, width)
        if self.metric.group != "orthogonal" or self.metric.n_components is not None:
            return T
        onto, out_of = (frame.basis(width) for frame in self._frames)
        return out_of @ T @ onto.T

    @property
    def matching(self) -> Array:
        if self.metric.group != "permutation":
            raise AttributeError("This alignment has no 'matching'. Only group='permutation' fits one.")
        return self._map.argmax(axis=0)

    @property
    def signs(self) -> Array:
        return np.ones(len(self.matching))

    def _is_fitted(self, *pair: Representation) -> bool:
        return [one.content_hash() for one in pair] == self._hashes

    def _distance(self, first: Representation, second: Representation) -> float:
        if self._is_fitted(first, second):
            return self._landscape.distance(self._loss)
        landscape = self.metric._landscape(*map(self.metric._new_cloud, self._frames, (first, second)))
        return landscape.distance(landscape.loss(self._map))

    def _transform(self, first: Representation, second: Representation) -> tuple[Any, Any]:
        fitted = self._is_fitted(first, second)
        if not fitted:
            # For the errors and warnings of new responses.
            for frame, one in zip(self._frames, (first, second), strict=True):
                self.metric._new_cloud(frame, one)
        left, right = (self._feature_map(frame, fitted) for frame in self._frames)
        origins = [frame.origin for frame in self._frames]
        return _mapped(first, origins[0], left), _mapped(second, origins[1], right @ self.rotation)

    def _feature_map(self, frame: Frame, fitted: bool) -> Array:
        """Neurons × the width. For new stimuli it drops the directions that the fit has not seen."""
        if self.metric.n_components is not None and frame.axes is not None:
            return pad_columns(frame.axes if fitted else frame.axes * frame.seen, self._width)
        if fitted:
            return np.eye(frame.dimension, self._width)
        seen = np.diag(frame.seen * 1.0) if frame.axes is None else (frame.axes * frame.seen) @ frame.axes.T
        return pad_columns(seen, self._width)


def _mapped(one: Representation, origin: Array, matrix: Array) -> Array | Trials | Moments:
    if one.covariances is not None:
        covariances = matrix.T @ one.covariances @ matrix
        # They are positive semidefinite only to the rounding of the type that they came in.
        values, vectors = np.linalg.eigh(covariances)
        moments = Moments((one.values - origin) @ matrix, (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT)
        moments._stimuli = one.stimuli
        return moments
    if one.repeats is None:
        return (one.values - origin) @ matrix
    padded = np.full((*one.shape[:2], matrix.shape[1]), np.nan)
    for trials, row in zip(one.repeats, padded, strict=True):
        row[: len(trials)] = (trials - origin) @ matrix
    return Trials(padded, one.stimuli, nan_padded=True)
