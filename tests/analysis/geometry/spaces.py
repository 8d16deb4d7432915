"""One metric of each kind that has a geometry, and collections for them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from shapemetrics.core.representation import represent
from shapemetrics.metrics.methods.space import space_of


class SignFlips(sm.groups.Group):
    def best(self, C):
        return np.diag(np.where(np.diag(C) < 0, -1.0, 1.0))


EQUAL, UNEQUAL, WIDE = [(12, 4)] * 5, [(12, n) for n in (3, 5, 2, 4, 5)], [(6, n) for n in (15, 4, 9, 15, 7)]
SPACES = {
    "orthogonal": (sm.Procrustes(), EQUAL),
    "orthogonal-unequal": (sm.Procrustes(), UNEQUAL),
    "orthogonal-wide": (sm.Procrustes(), WIDE),
    "whitened": (sm.Linear(0.5), UNEQUAL),
    "whitened-wide": (sm.Linear(0.5), WIDE),
    "components": (sm.Procrustes(n_components=3), UNEQUAL),
    "kernel": (sm.Kernel(), UNEQUAL),
    "rotations": (sm.Procrustes(reflections=False), EQUAL),
    "rotations-square": (sm.Procrustes(reflections=False, center=False), [(4, 4)] * 5),
    "rotations-wide": (sm.Procrustes(reflections=False, center=False), [(5, 9)] * 5),
    "permutations": (sm.Permutation(), UNEQUAL),
    "permutations-wide": (sm.Permutation(), WIDE),
    "signed": (sm.Permutation(signed=True), UNEQUAL),
    "shifts": (sm.Convolutional(layout="nchw", spatial="shift"), [(3, c, 3, 4) for c in (2, 3, 2, 1, 3)]),
    "shifts-wide": (sm.Convolutional(layout="nhwc", spatial="shift"), [(2, 2, 2, c) for c in (11, 3, 9, 11, 4)]),
    "fixed": (sm.Convolutional(layout="nhwc", alpha=0.5), [(3, 3, 2, c) for c in (2, 3, 2, 1, 3)]),
    "flatten": (sm.Convolutional(layout="nhwc", spatial="flatten"), [(8, h, 2, 2) for h in (1, 3, 2, 1, 3)]),
    "identity": (sm.ShapeMetric(group=sm.groups.Identity()), UNEQUAL),
    "cka": (sm.CKA(), UNEQUAL),
    "cka-debiased": (sm.CKA(debiased=True), WIDE),
    "rsa": (sm.RSA(), UNEQUAL),
    "own-group": (sm.ShapeMetric(group=SignFlips()), UNEQUAL),
    "own-features": (sm.ShapeMetric(features=np.tanh), UNEQUAL),
}

every_space = pytest.mark.parametrize(
    ("metric", "shapes"),
    [
        pytest.param(replace(metric, ground=ground), shapes, id=f"{name}-{ground}")
        for name, (metric, shapes) in SPACES.items()
        for ground in ("angular", "euclidean")
    ],
)


def draw(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape) for shape in shapes]


def features(metric, X):
    """φ(X) in the layout of `on_features()`, by way of the metric alone."""
    representation = represent(X, "X")
    space = space_of(metric)
    return space.restore(space.features(representation), representation.shape)


def distances_to(point, networks, metric):
    return np.array([metric.on_features().distance(point, features(metric, X)) for X in networks])


def labelled(X, seed=None):
    """A data frame with labelled rows, which a seed shuffles."""
    frame = pd.DataFrame(X, index=[f"s{k}" for k in range(len(X))])
    return frame if seed is None else frame.sample(frac=1, random_state=seed)


def rotated(X, rng):
    return X @ np.linalg.qr(rng.normal(size=(X.shape[1],) * 2)).Q
