"""released.pickle holds what `released()` gave at the release 34c4a6e, before classes moved between modules."""

import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests.samples import A, B

FILE = Path(__file__).with_name("released.pickle")
NETWORKS = {"a": A, "b": B, "c": A * B, "d": A + B}


def released():
    features, groups = sm.features, sm.groups
    metrics = [
        sm.Procrustes(ground="euclidean"),
        sm.Linear(0.5),
        sm.Permutation(),
        sm.SoftMatching(),
        sm.Kernel("rbf"),
        sm.Convolutional(layout="nchw"),
        sm.CKA(debiased=True),
        sm.RSA(),
        sm.Riemannian(),
        sm.Gaussian(mean_weight=0.5),
        sm.Energy(),
        sm.ShapeMetric(features=[features.Center(), features.PCA(3), features.Whiten(0.5)], group=groups.Rotations()),
        sm.ShapeMetric(features=features.KernelPCA("rbf"), group=groups.Orthogonal()),
        sm.ShapeMetric(features=features.Identity(), group=groups.Permutations()),
        sm.ShapeMetric(features=features.Center(), group=groups.Identity()),
    ]
    distances = [
        sm.pairwise(NETWORKS, sm.SoftMatching()).with_metadata({"depth": [1, 2, 3, 4]}),
        sm.cross({"a": A}, NETWORKS, metrics[11]),
        sm.cross_validate(NETWORKS, folds=2),
    ]
    D, labels = distances[0], ["x", "y", "x", "y"]
    rng = np.random.default_rng(0)
    trials = sm.Trials(A[:, None] + rng.normal(size=(len(A), 4, A.shape[1])))
    X, Y = rng.normal(size=(2, 40, 2))
    with warnings.catch_warnings(action="ignore", category=sm.ShapeWarning):
        results = [
            sm.embed(D, 3, method="classical"),
            sm.distortion_curve(D, [1, 2], method="classical"),
            sm.cluster(D, n_clusters=2),
            sm.permanova(D, labels),
            sm.predict(D, labels),
            sm.estimate(X, Y),
            sm.permutation_test(X, Y, n_permutations=9),
            sm.convergence(X, Y, sizes=[10, 20], n_repeats=2),
            sm.noise_floor({"a": trials}),
            sm.check_metric(sm.CKA(), n_trials=2),
        ]
    maps = rng.normal(size=(2, 3, 2, 2, 2))
    fitted = [
        (sm.Linear(0.5).align(A, B), (A, B)),
        (sm.CKA().align(A, B), (A, B)),
        (sm.Convolutional(layout="nhwc", spatial="shift").align(*maps), maps),
        (sm.ShapeAligner().fit(A, B), (A, B)),
        (sm.ShapeDistances().fit([A, B]), ([A * B],)),
        (sm.ShapeEmbedding(n_components=1, method="classical").fit([A, B, A + B]), ([A * B],)),
    ]
    return {"metrics": metrics, "distances": distances, "results": results, "fitted": fitted}


@pytest.fixture(scope="module")
def pairs():
    stored = pickle.loads(FILE.read_bytes())
    return {kind: list(zip(stored[kind], fresh, strict=True)) for kind, fresh in released().items()}


def test_released_metrics_load(pairs):
    for stored, fresh in pairs["metrics"]:
        assert (stored, vars(stored)) == (fresh, vars(fresh))


def test_released_distances_load_and_can_be_reused(pairs):
    for stored, fresh in pairs["distances"]:
        np.testing.assert_allclose(stored, fresh, rtol=0, atol=1e-12)
        for name in ("labels", "columns", "metric", "kind", "details", "hashes", "warnings"):
            assert getattr(stored, name) == getattr(fresh, name)
    stored, fresh = pairs["distances"][0]
    assert stored.metadata.equals(fresh.metadata)
    assert sm.pairwise(NETWORKS, stored.metric, reuse=stored).details["reused"] == 6


def test_released_results_load(pairs):
    for stored, fresh in pairs["results"]:
        assert (type(stored), vars(stored).keys()) == (type(fresh), vars(fresh).keys())
        if hasattr(fresh, "to_frame"):
            pd.testing.assert_frame_equal(stored.to_frame(), fresh.to_frame(), rtol=0, atol=1e-7)


def test_released_alignments_and_estimators_still_transform(pairs):
    for (stored, inputs), (fresh, _) in pairs["fitted"]:
        np.testing.assert_allclose(np.hstack(stored.transform(*inputs)), np.hstack(fresh.transform(*inputs)), atol=1e-7)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("metrics.recipe", "ShapeMetric"),
        ("metrics.stochastic.gaussian", "Gaussian"),
        ("analysis.uncertainty.floor", "NoiseFloor"),
    ],
)
def test_a_pickle_loads_before_the_package_is_imported(module, name):
    reference = f"cshapemetrics.{module}\n{name}\n.".encode()
    code = f"import pickle; assert pickle.loads({reference!r}).__name__ == {name!r}"
    subprocess.run([sys.executable, "-c", code], check=True)
