import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics.core.representation import represent
from shapemetrics.metrics.methods.space import space_of
from tests.analysis.geometry.spaces import distances_to, draw, every_space, features, labelled, rotated

U = np.array([1.0, -1, 0])
UNALIGNED = sm.ShapeMetric(group=sm.groups.Identity())


def residuals(point, networks, metric):
    """Distances from the aligned differences, which resolve changes below the 1e-7 that `distance` promises."""
    plain = space_of(metric.on_features())
    M, *others = (plain.features(represent(F, "F")) for F in [point, *(features(metric, X) for X in networks)])
    if metric.ground == "angular":
        M, *others = (F / np.linalg.norm(F) for F in [M, *others])
    chords = np.array([plain.group(point.shape).align(M, F).residual(M, F) for F in others])
    return 2 * np.arcsin(chords / 2) if metric.ground == "angular" else chords


@every_space
def test_no_perturbation_improves_the_mean(metric, shapes):
    networks, weights = draw(shapes), np.array([1, 2, 3, 0.5, 1])
    result = sm.frechet_mean(networks, metric, weights=weights)
    assert result.converged
    assert_allclose(result.distances, distances_to(result.mean, networks, result.metric), atol=1e-7)
    rng = np.random.default_rng(1)
    for size in (1e-4, 1e-2):
        step = size * np.linalg.norm(result.mean) * rng.normal(size=result.mean.shape) / result.mean.size**0.5
        for moved in (result.mean + step, result.mean - step):
            assert np.average(residuals(moved, networks, result.metric) ** 2, weights=weights) > result.variance


def test_opposite_signs_do_not_cancel_and_inputs_stay():
    networks = [U.copy(), -3 * U]
    result = sm.frechet_mean(networks, sm.Procrustes(ground="euclidean"))
    assert_allclose(result.mean.ravel(), 2 * U, atol=1e-14)
    assert_array_equal(networks, [U, -3 * U])


def test_the_angular_mean_averages_angles_not_chords():
    angles = np.array([0, 0.1, 2.0])
    metric = sm.ShapeMetric(features=sm.features.Identity(), group=sm.groups.Identity())
    x, y = sm.frechet_mean([[np.cos(a), np.sin(a)] for a in angles], metric).mean.ravel()
    assert np.arctan2(y, x) == pytest.approx(0.7, abs=1e-7)


def test_the_mean_of_opposite_poles_is_on_the_equator():
    assert_allclose(sm.frechet_mean([U, -U], UNALIGNED).distances, np.pi / 2)


@pytest.mark.parametrize("seed", range(5))
def test_permutations_agree_with_trying_every_alignment(seed):
    networks = draw([(6, 3)] * 4, seed)
    orders = list(itertools.permutations(range(3)))
    stacks = (
        np.array([X[:, order] for X, order in zip(networks, [orders[0], *rest], strict=True)])
        for rest in itertools.product(orders, repeat=3)
    )
    least = min(stack.var(axis=0).sum() for stack in stacks)
    metric = sm.Permutation(ground="euclidean", center=False)
    assert sm.frechet_mean(networks, metric, n_restarts=12).variance == pytest.approx(least)


def test_the_mean_uses_columns_that_every_network_leaves_silent():
    lines = [np.array([[np.cos(a), 0], [np.sin(a), 0]]) for a in np.radians([0, 60, 120])]
    # The best mean of one column has variance 1 − 4/9.
    assert sm.frechet_mean(lines, sm.Procrustes(ground="euclidean", center=False)).variance == pytest.approx(0.5)


def test_copies_of_an_ill_conditioned_shape_are_their_own_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 6)) * np.logspace(0, -10, 6)
    assert sm.frechet_mean([rotated(X, rng) for _ in range(4)]).distances.max() < 1e-12


@pytest.mark.parametrize("scale", [1e-12, 1e10])
def test_stopping_does_not_depend_on_units(scale):
    networks, metric = np.array(draw([(12, 4)] * 6)), sm.Procrustes(ground="euclidean")
    plain, scaled = (sm.frechet_mean(factor * networks, metric) for factor in (1, scale))
    assert scaled.n_iterations == plain.n_iterations > 0
    assert_allclose(scaled.mean / scale, plain.mean, atol=1e-6)


def test_a_search_that_is_cut_short_says_so():
    with pytest.warns(sm.ShapeWarning, match="max_iter"):
        result = sm.frechet_mean(draw([(12, 4)] * 6), max_iter=1)
    assert (result.converged, result.n_iterations) == (False, 1)
    assert "not converged" in repr(result)


def test_weights_count_as_repeats_and_match_by_label():
    a, b, c = draw([(12, 3)] * 3)
    weighted = sm.frechet_mean({"a": a, "b": b, "c": c}, weights=pd.Series({"c": 0, "b": 2, "a": 1}))
    assert_allclose(weighted.mean, sm.frechet_mean([a, b, b]).mean, atol=1e-6)
    assert weighted.to_frame().loc["b"].tolist() == pytest.approx([sm.Procrustes().distance(a, b) / 3, 2 / 3], abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1]}, "weight of '1'"),
        ({"weights": [1, "a"]}, "weight of '1'"),
        ({"weights": [1, np.inf]}, "weight of '1'"),
        ({"weights": [0, 0]}, "All weights are 0"),
        ({"weights": [1]}, "2 networks"),
        ({"weights": {"0": 1}}, "no value for '1'"),
        ({"tolerance": 0}, "tolerance"),
        ({"n_restarts": 0}, "n_restarts"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.frechet_mean([U, U], **options)


@pytest.mark.parametrize(
    "analysis",
    [
        sm.frechet_mean,
        sm.tangent_space,
        sm.approximate_pairwise,
        lambda networks, metric: sm.geodesic(*networks[:2], metric),
        lambda networks, metric: sm.kmeans(networks, metric, 2),
    ],
)
@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (sm.Riemannian(), "a feature map, a group and a ground"),
        (sm.Gaussian(), "a feature map, a group and a ground"),
        (sm.SoftMatching(), "Use Permutation"),
        (sm.Procrustes(reflections=False), "Unequal widths"),
        (sm.ShapeMetric(features=np.tanh, group=sm.groups.Permutations()), "width=4"),
        ("procrustes", "must be a metric"),
    ],
)
def test_what_has_no_geometry_is_refused(analysis, metric, message):
    with pytest.raises(sm.InputError, match=message):
        analysis(draw([(8, 3), (8, 4), (8, 3)]), metric)


def test_rows_are_matched_by_label():
    networks = draw([(12, 3)] * 3)
    result = sm.frechet_mean([labelled(X, seed) for X, seed in zip(networks, (None, 1, 2), strict=True)])
    assert result.stimuli[:2] == ("s0", "s1")
    assert_allclose(result.mean, sm.frechet_mean(networks).mean, atol=1e-6)


def test_threads_and_batches_change_nothing():
    rng = np.random.default_rng(0)
    networks = rng.normal(size=(4000, 8)) + rng.normal(size=(20, 4000, 8))
    one, two = (sm.frechet_mean(networks, n_jobs=n_jobs, n_restarts=1) for n_jobs in (1, 2))
    assert_allclose(one.mean, two.mean, atol=1e-12)
    assert_allclose(pickle.loads(pickle.dumps(two)).distances, distances_to(two.mean, networks, two.metric))


@pytest.mark.parametrize(
    "twin",
    [lambda A: A, lambda A: A.copy(), copy.deepcopy, np.copy, lambda A: pickle.loads(pickle.dumps(A)), lambda A: A[:]],
)
def test_a_copy_of_a_mean_or_centroid_is_refused_as_responses(twin):
    networks, metric = np.random.default_rng(0).normal(size=(4, 12, 3)) * [1, 2, 5], sm.Linear(0.5)
    for found in (sm.frechet_mean(networks, metric).mean, sm.kmeans(networks, metric, 2).centroids[0]):
        with pytest.raises(sm.InputError, match="is features already"):
            sm.frechet_mean([twin(found), networks[0]], metric)
        assert type(found + networks[0]) is type(np.zeros_like(found)) is np.ndarray
