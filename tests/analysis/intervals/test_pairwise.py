"""Intervals for all pairs: against single pairs, and under every way of running and reusing."""

import itertools
import warnings

import numpy as np
import pytest

import shapemetrics as sm
from tests.analysis.intervals.definitions import (
    METRICS,
    procrustes_interval,
    related,
    wide_is_fine,
)


@wide_is_fine
@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_all_pairs_give_what_single_pairs_give(metric):
    networks = related(40, (7, 4, 6))
    networks[1][:, 0] = np.arange(40) == 9
    before = [X.copy() for X in networks]
    D = sm.pairwise_intervals(networks, metric, confidence=0.9, random_state=2)
    np.testing.assert_array_equal(D.values, sm.pairwise(networks, metric).values)
    for bound in (D.low, D.high):
        assert (bound == bound.T).all()
        assert not bound.diagonal().any()
    for i, j in [(0, 1), (2, 0), (1, 2)]:
        one = sm.estimate(networks[i], networks[j], metric, confidence=0.9, random_state=2)
        assert (one.in_sample, one.low, one.high) == pytest.approx((D[i, j], D.low[i, j], D.high[i, j]), abs=1e-7)
        assert one.low < one.in_sample < one.high
    assert D.details["confidence"] == 0.9
    assert all((copy == X).all() for X, copy in zip(networks, before, strict=True))


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.CKA()], ids=repr)
def test_execution_options_change_nothing(metric, tmp_path):
    networks = dict(enumerate(related(150, (4, 5, 6, 3))))
    fresh = sm.pairwise_intervals(networks, metric)
    some = {k: networks[k] for k in (2, 0, 1)}
    earlier = [
        sm.pairwise(some, metric),
        *(sm.pairwise_intervals(some, metric, **options) for options in ({}, {"confidence": 0.5}, {"random_state": 1})),
    ]
    sm.pairwise_intervals(networks, metric, confidence=0.5, checkpoint=tmp_path)
    for options in [
        {"n_jobs": 1},
        {"precision": "float32"},
        {"checkpoint": tmp_path},
        {"checkpoint": tmp_path},
        *({"reuse": D} for D in earlier),
    ]:
        again = sm.pairwise_intervals(networks, metric, **options)
        np.testing.assert_allclose([again.low, again.high], [fresh.low, fresh.high], atol=1e-9)


def test_earlier_bounds_are_taken_over():
    networks = related(150, (4, 5, 6))
    earlier = sm.pairwise_intervals(networks[:2])
    earlier.high[0, 1] = earlier.high[1, 0] = earlier.high[0, 1] + 0.01
    assert sm.pairwise_intervals(networks, reuse=earlier).high[0, 1] == earlier.high[0, 1]


@wide_is_fine
def test_a_copy_does_not_take_its_bounds_from_the_earlier_diagonal():
    X, Y = related(20, (50, 50))
    fresh = sm.pairwise_intervals([X, Y, X])
    assert fresh.high[0, 2] == pytest.approx(procrustes_interval(X, X)[1], abs=1e-7)
    assert fresh.high[0, 2] > 1
    for earlier in (fresh, fresh.select([0, 1]), fresh.select([0])):
        np.testing.assert_allclose(sm.pairwise_intervals([X, Y, X], reuse=earlier).high, fresh.high)


def test_plain_distances_reuse_those_of_intervals_without_their_bounds_or_warnings():
    trials = [sm.Trials(X) for X in np.random.default_rng(0).normal(size=(3, 12, 4, 30))]
    with pytest.warns(sm.ShapeWarning, match="too wide|Trial noise") as caught:
        earlier = sm.pairwise_intervals(trials[:2])
    assert len(caught) == 2
    D = sm.pairwise(trials, reuse=earlier)
    assert (D.details, D.warnings, D.high) == ({"precision": "float64", "reused": 1}, (), None)
    np.testing.assert_allclose(D, sm.pairwise(trials))


def test_the_finger_recordings_have_intervals_and_floors(shared):
    recordings = sm.read(shared / "data/finger-fmri/data_recipe_correlation.mat", variable="Data", conditions="condVec")
    with warnings.catch_warnings(action="ignore", category=sm.ShapeWarning):
        D = sm.pairwise_intervals(recordings)
    means = [recordings[label].means for label in D.labels]
    for i, j in itertools.combinations(range(12), 2):
        assert (D.low[i, j], D.high[i, j]) == pytest.approx(procrustes_interval(means[i], means[j]), abs=1e-7)
    assert D.details["noise_floor"] == pytest.approx(dict(sm.noise_floor(recordings)))
    assert "66 of 66 intervals" in D.warnings[0]
