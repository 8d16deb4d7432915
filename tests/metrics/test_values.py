"""Small inputs with known answers, each standing for a way that such numbers go wrong."""

import csv
import math

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import DEFINED, near
from tests.samples import A, B, P, u, v

FLAT = [m for m in DEFINED if not isinstance(m, sm.Convolutional)]


@pytest.mark.parametrize(
    ("column", "metric"),
    [
        ("procrustes", sm.Procrustes()),
        ("procrustes_euclidean", sm.Procrustes(ground="euclidean")),
        ("permutation", sm.Permutation()),
        ("cka", sm.CKA()),
    ],
)
def test_olfactory_bulbs_match_the_reference(shared, column, metric):
    D = sm.pairwise(sm.read(f"{shared}/data/olfactory-bulb/**/*_responses.mat"), metric)
    with (shared / "reference/olfactory-bulb.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 325
    assert [D[r["first"][:-4], r["second"][:-4]] for r in rows] == near([float(r[column]) for r in rows])


@pytest.mark.parametrize(
    ("metric", "X", "Y", "expected"),
    [
        (sm.Linear(0, whitening="absolute"), A, B, 0.6809407),
        (sm.Linear(0.5, whitening="absolute"), A, B, 0.6587338),
        (sm.Linear(1, whitening="absolute"), A, B, 0.6625277),
        (sm.Linear(0.5), A, B, 0.6566122),
        (sm.Linear(0.5), A * 1e-6, B * 1e6, 0.6566122),
        (sm.Linear(0.5), A.repeat(10, axis=0), B.repeat(10, axis=0), 0.6566122),
        (sm.Procrustes(), u, 5 * u + 7, 0),
        (sm.Procrustes(ground="euclidean"), u, 3 * u, 2.8284271),
        (sm.Procrustes(ground="euclidean"), 0 * u, u, 1.4142136),
        (sm.Linear(0), u, np.hstack([u, v]), math.pi / 4),
        (sm.Linear(0), np.hstack([u, v]), u, math.pi / 4),
        (sm.Procrustes(), P, P * [1, -1], 0),
        (sm.Procrustes(reflections=False), P, P * [1, -1], math.acos(0.6)),
        (sm.CKA(), P, 3 * P, 0),
        (sm.CKA(debiased=True), P, 3 * P, 0),
        (sm.Permutation(), A[:, 0], -A[:, 0], math.pi),
    ],
)
@pytest.mark.filterwarnings("ignore:At alpha=0")
def test_known_value(metric, X, Y, expected):
    assert metric.distance(X, Y) == near(expected)


@pytest.mark.parametrize("dtype", [np.uint8, bool])
@pytest.mark.parametrize("metric", [sm.Procrustes, sm.Permutation, sm.CKA])
def test_small_integers_do_not_overflow(metric, dtype):
    counts = (np.random.default_rng(0).integers(256, size=(300, 6)) * (A.repeat(8, 0)[:300, :1] > 0)).astype(dtype)
    assert metric(center=False).distance(counts, counts[:, ::-1]) == near(0, 1e-12)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_gives_the_value_of_its_numbers(dtype):
    X, Y = A.astype(dtype), B.astype(dtype)
    for metric in (sm.Procrustes(), sm.Linear(0), sm.CKA()):
        assert metric.distance(X, Y) == near(literal.distance(metric, X, Y), 1e-12)


def test_a_tensor_may_require_grad():
    torch = pytest.importorskip("torch")
    with pytest.warns(sm.ShapeWarning, match=r"sm\.loss"):
        assert sm.Linear(0.5).distance(torch.tensor(A, requires_grad=True), B) == near(0.6566122)


@pytest.mark.parametrize("scale", [1e-12, 1e10])
@pytest.mark.parametrize(
    "metric",
    [
        m
        for m in FLAT
        if getattr(m, "ground", None) == "angular"
        and getattr(m, "whitening", "relative") == "relative"
        and getattr(m, "bandwidth", None) is None
        and not callable(getattr(m, "kernel", None))
        # This one whitens a feature of A that is 4e-5 of the largest, so its definition itself moves with the rounding.
        and m != sm.Kernel("polynomial", degree=3, alpha=0.2, n_components=3)
    ],
    ids=repr,
)
def test_angles_ignore_extreme_units(metric, scale):
    X, Y = (np.float32(side * scale) for side in (A, B))
    assert metric.distance(X, Y) == near(metric.distance(A, B), 1e-6)
    assert sm.pairwise([X, Y], metric, precision="float32")[0, 1] == near(metric.distance(A, B), 1e-4)


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Linear(0.5), sm.CKA(), sm.CKA("rbf"), sm.RSA()], ids=repr)
@pytest.mark.parametrize("scale", [1e-95, 1e95])
def test_angles_survive_the_ends_of_the_range(metric, scale):
    assert metric.distance(A * scale, B * scale) == near(metric.distance(A, B))


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Linear(0.5), sm.Permutation(), sm.CKA()], ids=repr)
@pytest.mark.parametrize("X", [A, A.T], ids=["tall", "wide"])
def test_a_tiny_distance_is_resolved(metric, X):
    Y = X * (1 + 1e-9 * np.random.default_rng(0).normal(size=X.shape))
    assert metric.distance(X, Y) == pytest.approx(literal.distance(metric, X, Y), rel=1e-3)
    assert 0 < metric.distance(X, Y) < 3e-9


def test_soft_matching_is_permutation_at_equal_widths():
    assert sm.SoftMatching().distance(A, B) == near(sm.Permutation().distance(A, B), 1e-12)
    assert sm.SoftMatching().distance(A, np.hstack([B, B])) == near(sm.Permutation().distance(A, B), 1e-12)


def test_rows_are_matched_by_label():
    X, Y = (pd.DataFrame(side, index=[f"odour{k}" for k in range(40)]) for side in (A, B))
    assert sm.Linear(0.5).distance(X, Y.sample(frac=1, random_state=0)) == near(0.6566122)
    assert sm.pairwise([X[::-1], Y], sm.Linear(0.5))[0, 1] == near(0.6566122)
    with pytest.raises(sm.InputError, match=r"only 'Y' has 'other'; only 'X' has 'odour0'"):
        sm.Procrustes().distance(X, Y.rename({"odour0": "other"}))
    with pytest.warns(sm.ShapeWarning, match="rows without labels"):
        D = sm.pairwise([X, Y[::-1], B])
    assert [D[0, 1], D[0, 2]] == near([literal.distance(sm.Procrustes(), A, B)] * 2)
    assert ["rows without labels" in warning for warning in D.warnings] == [True]


@pytest.mark.parametrize("device", ["cpu", "torch:cpu"])
@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.CKA(), sm.Procrustes(center=False)], ids=repr)
@pytest.mark.parametrize(("stimuli", "neurons"), [(2000, 1), (4000, 3), (16_000, 1), (16_000, 40)])
def test_float32_keeps_its_accuracy_where_every_term_rounds_one_way(metric, device, stimuli, neurons):
    signs = np.sign(np.random.default_rng(0).normal(size=(stimuli, 1))).repeat(neurons, axis=1)
    flipped = [round(share * stimuli) for share in (0, 0.001, 0.0013, 0.003, 0.006, 0.007, 0.01)]
    networks = [signs * np.where(np.arange(stimuli) < count, -1, 1)[:, None] for count in flipped]
    found = sm.pairwise(networks, metric, precision="float32", device=device)
    assert found.values == near(sm.pairwise(networks, metric).values, 1e-4)
