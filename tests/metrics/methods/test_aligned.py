import math
import pickle

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near
from tests.samples import A, B, related, rotation, u, v


@pytest.mark.parametrize("shape", [(200, 60), (60, 200)])
@pytest.mark.parametrize("decades", [3, 6, 12])
def test_steep_spectra_keep_the_accuracy(shape, decades):
    rng, rank = np.random.default_rng(0), min(shape)
    X = rng.normal(size=(shape[0], rank)) * np.logspace(0, -decades, rank) @ rotation(shape[1])[:rank]
    networks = [X @ (np.eye(shape[1]) + size * rng.normal(size=(shape[1],) * 2)) for size in (0, 1e-3, 1e-2, 1)]
    expected = literal.matrix(sm.Procrustes(), networks)
    assert sm.pairwise(networks).values == near(expected)
    assert sm.Procrustes().distance(X, X @ rotation(shape[1], 1)) < 1e-10


def test_dead_and_repeated_neurons_keep_the_accuracy():
    networks = [np.maximum(X - 2, 0) for X in related([30] * 8, 80)]
    for k, X in enumerate(networks):
        X[:, :k] = 0
        X[:, -1 - 2 * k :] = X[:, -1:]
    networks.append(networks[3] + 0.01 * networks[4])
    expected = literal.matrix(sm.Procrustes(), networks)
    assert sm.pairwise(networks).values == near(expected)


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-7), ("float32", 1e-4)])
def test_many_stimuli_and_more_neurons(center, precision, tolerance):
    networks, metric = related([230, 260, 230, 150], 200), sm.Procrustes(center=center)
    networks.append(networks[0] + 1e-7 * networks[2])
    assert sm.pairwise(networks, metric, precision=precision).values == near(
        literal.matrix(metric, networks), tolerance
    )


@pytest.mark.filterwarnings("ignore:Over 10%")
@pytest.mark.parametrize("metric", [sm.Linear(0.5), sm.Procrustes(), sm.Permutation()], ids=repr)
def test_a_neuron_that_wakes_on_held_out_stimuli_is_left_out(metric):
    train, test = A[:30] * [1, 1, 1, 1, 0], A[30:]
    assert metric.align(train, train).distance(test, test) == near(0, 1e-12)
    assert sm.pairwise([train, 2 * train], metric, test=[test, 2 * test])[0, 1] == near(0, 1e-12)


def test_a_wide_recording_is_0_from_itself_held_out_with_a_warning():
    train, test = np.random.default_rng(0).normal(size=(2, 20, 50))
    with pytest.warns(sm.ShapeWarning, match="held-out stimuli lies in directions"):
        assert sm.Procrustes().align(train, train).distance(test, test) == near(0, 1e-12)
    with pytest.warns(sm.ShapeWarning, match="held-out stimuli lies in directions") as warned:
        assert sm.pairwise([train, -train], test=[test, -test])[0, 1] == near(0, 1e-12)
    assert len(warned) == 1


def test_held_out_neurons_are_matched_by_label():
    X, Y = (pd.DataFrame(side, columns=list("abcde")) for side in (A, B))
    train, expected = [X[:30], Y[:30]], sm.Procrustes().align(A[:30], B[:30]).distance(A[30:], B[30:])
    alignment, shuffled = sm.Procrustes().align(*train), Y[30:][list("cedba")]
    assert alignment.distance(X[30:], shuffled) == near(expected)
    assert sm.pairwise(train, test=[X[30:], shuffled])[0, 1] == near(expected)
    with pytest.raises(sm.InputError, match="same neurons"):
        alignment.distance(X[30:], shuffled.rename(columns={"a": "z"}))


def test_a_collection_is_padded_to_one_width():
    D = sm.pairwise([u, -u, np.hstack([u, 0 * u])], sm.Permutation())
    assert [D[0, 1], D[0, 2], D[1, 2]] == near([math.pi / 2, 0, math.pi / 2])
    assert D.metric == sm.Permutation(width=2)
    with pytest.raises(sm.InputError, match="never grows"):
        sm.cross([np.hstack([u, u, v])], [u], D.metric)


@pytest.mark.parametrize("X", [A, A.T], ids=["tall", "wide"])
def test_an_alignment_shows_its_rotation(X):
    Q = rotation(X.shape[1])
    alignment = pickle.loads(pickle.dumps(sm.Procrustes().align(X, X @ Q)))
    T, centered = alignment.rotation, X - X.mean(axis=0)
    assert near(np.eye(len(T)), 1e-12) == T.T @ T
    assert centered @ Q @ T == near(centered, 1e-12)
    assert not hasattr(alignment, "matching")


def test_an_alignment_shows_its_matching_and_its_plan():
    signs = np.array([1, -1, 1, 1, -1])
    Y = (A * signs)[:, [2, 0, 1, 4, 3]]
    alignment = sm.Permutation(signed=True).align(A, Y)
    assert (Y[:, alignment.matching] * alignment.signs == A).all()
    plan = sm.SoftMatching().align(A[:, :2], A[:, [1, 0, 0, 1]]).plan
    assert plan.tolist() == [[0, 0.25, 0.25, 0], [0.25, 0, 0, 0.25]]


@pytest.mark.parametrize("ground", ["angular", "euclidean"])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: X + 1e9,
        lambda X: X * 1e-90,
        lambda X: np.hstack([X, 0 * X]),
        lambda X: (X + 3000).astype(np.float16),
        lambda X: X[:, :1] * 0 + 0.1,
        lambda X: X * np.nan,
        lambda X: X[[0, *range(23)]],
        lambda X: X * np.logspace(0, -12, X.shape[1]),
        lambda X: X * 1e120,
    ],
)
@pytest.mark.parametrize("widths", [[4, 5, 3, 4], [30, 25, 40] * 4])
def test_the_routes_for_small_arrays_agree_with_the_general_one(widths, change, ground, monkeypatch):
    def outcomes():
        for call in (lambda: metric.distance(*networks[:2]), lambda: sm.pairwise(networks, metric).values):
            try:
                yield pytest.approx(call(), rel=1e-10)
            except sm.InputError as error:
                yield str(error)

    metric, (first, *others) = sm.Procrustes(ground=ground), related(widths)
    networks = [change(first), *others]
    quick = list(outcomes())
    monkeypatch.setattr("shapemetrics.metrics.methods.aligned._SMALL", 0)
    assert quick == [getattr(one, "expected", one) for one in outcomes()]
