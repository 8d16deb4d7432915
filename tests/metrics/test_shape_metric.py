import numpy as np
import pytest

import shapemetrics as sm
from tests import literal
from tests.samples import A, B, related


class SignFlips(sm.groups.Group):
    def best(self, C):
        return np.diag(np.where(np.diag(C) < 0, -1.0, 1.0))


class OneSwap(sm.groups.Group):
    """Symmetric, but not closed: two swaps are not a swap."""

    def best(self, C):
        maps = [np.eye(len(C)) for _ in range(len(C))]
        for k, T in enumerate(maps):
            T[[0, k]] = T[[k, 0]]
        return max(maps, key=lambda T: np.trace(C @ T))


class Stretch(sm.groups.Group):
    def best(self, C):
        return 2 * np.eye(len(C))


@pytest.mark.parametrize(
    ("features", "group", "preset"),
    [
        (sm.features.Center(), sm.groups.Orthogonal(), sm.Procrustes()),
        (sm.features.Identity(), sm.groups.Rotations(), sm.Procrustes(reflections=False, center=False)),
        (sm.features.Center(), sm.groups.Permutations(signed=True), sm.Permutation(signed=True)),
        ([sm.features.PCA(3), sm.features.Whiten(0.5)], sm.groups.Orthogonal(), sm.Linear(0.5, n_components=3)),
        (lambda X: X - X.mean(axis=0), sm.groups.Orthogonal(), sm.Procrustes()),
    ],
)
def test_the_presets_are_recipes(features, group, preset):
    assert sm.ShapeMetric(features=features, group=group).distance(A, B) == pytest.approx(preset.distance(A, B))


def test_a_users_map_and_group_run_through_the_engine():
    def squared_in_place(X):
        X **= 2
        return X

    networks = related([4, 4, 4])
    D = sm.pairwise(networks, sm.ShapeMetric(features=[squared_in_place, sm.features.Center()], group=SignFlips()))
    a, b = (X**2 - (X**2).mean(axis=0) for X in networks[:2])
    assert D[0, 1] == pytest.approx(literal.ground(a, b * np.sign((a * b).sum(axis=0)), "angular"))
    assert sm.check_metric(D.metric, n_trials=20)


def test_a_users_group_gets_one_width_per_collection():
    networks = related([2, 3, 4])
    assert sm.pairwise(networks, sm.ShapeMetric(group=SignFlips())).metric.width == 4
    with pytest.raises(sm.InputError, match="Unequal widths"):
        sm.pairwise(networks, sm.ShapeMetric(features=np.tanh, group=SignFlips()))


def test_a_users_code_is_saved_by_name_only(tmp_path):
    D = sm.pairwise([A, B], sm.ShapeMetric(features=np.tanh, group=SignFlips()))
    D.save(tmp_path / "d.npz")
    loaded = sm.load_distances(tmp_path / "d.npz")
    assert (loaded.values == D.values).all()
    assert "numpy.tanh" in repr(loaded.metric)
    with pytest.raises(sm.InputError, match="Build the metric again"):
        loaded.metric.distance(A, B)


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (sm.ShapeMetric(group=Stretch()), "not orthogonal"),
        (sm.ShapeMetric(features=lambda X: X.T), "one row per stimulus"),
        (sm.ShapeMetric(features=lambda X: np.where(X > 0, X, np.nan)), "features of X' has .* NaN"),
    ],
)
def test_a_broken_part_is_refused(metric, message):
    with pytest.raises(sm.InputError, match=message):
        metric.distance(A, B)


@pytest.mark.parametrize(
    ("distance", "axiom"),
    [
        (lambda X, Y: sm.Procrustes().distance(X, Y) ** 2, "triangle inequality"),
        (lambda X, Y: 1 - sm.similarity.regression_r2(X, Y), "symmetry"),
        (lambda X, Y: 1 + np.abs(X - Y).sum(), "identity"),
        (lambda X, Y: np.nan, "non-negativity"),
        (sm.ShapeMetric(group=OneSwap()), "triangle inequality"),
    ],
)
def test_check_metric_names_the_broken_axiom(distance, axiom):
    check = sm.check_metric(distance)
    assert not check
    assert check.axiom == axiom
    assert axiom in repr(check)


def test_a_counterexample_can_be_run_again():
    def squared(X, Y):
        return np.sum((X - Y) ** 2)

    X, Y, Z = sm.check_metric(squared).counterexample
    assert squared(X, Z) > squared(X, Y) + squared(Y, Z)


def test_check_metric_finds_inputs_that_the_metric_takes():
    assert sm.check_metric(sm.Convolutional(layout="nchw", spatial="shift"), n_trials=4).passed
    assert sm.check_metric(sm.Permutation(), networks=related([2, 3, 4, 5]), n_trials=4).passed


@pytest.mark.parametrize("base", [sm.groups.Orthogonal, sm.features.Center])
def test_a_built_in_cannot_be_subclassed_since_its_fast_path_would_win(base):
    with pytest.raises(sm.InputError, match=r"Subclass sm\.\w+\.(Group|FeatureMap)"):
        type("Mine", (base,), {"__module__": __name__})
