"""released.pickle holds what `released()` gave at the release 34c4a6e, before classes moved between modules."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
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
    return {"metrics": metrics, "distances": distances}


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


@pytest.mark.parametrize(("module", "name"), [("recipe", "ShapeMetric"), ("stochastic.gaussian", "Gaussian")])
def test_a_pickle_loads_before_the_package_is_imported(module, name):
    reference = f"cshapemetrics.metrics.{module}\n{name}\n.".encode()
    code = f"import pickle; found = pickle.loads({reference!r}); import shapemetrics as sm; assert found is sm.{name}"
    subprocess.run([sys.executable, "-c", code], check=True)
