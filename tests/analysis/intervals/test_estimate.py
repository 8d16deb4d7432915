"""Intervals: against literal definitions, their coverage, their warnings, and what they refuse."""

import math

import numpy as np
import pytest

import shapemetrics as sm
from benchmarks.coverage import Gaussians, Grouped, simulate
from shapemetrics.analysis.intervals.bounds import inner_products
from shapemetrics.analysis.intervals.jackknife import standard_error
from shapemetrics.engine.draws import deal
from tests.analysis.intervals.definitions import (
    METRICS,
    cross_fitted,
    jackknife_margin,
    procrustes_interval,
    related,
    wide_is_fine,
)


@wide_is_fine
@pytest.mark.parametrize("widths", [(4, 4), (3, 7), (50, 60), (5, 60)])
@pytest.mark.parametrize("groups", [None, np.arange(30) // 2])
def test_held_out_is_the_literal_cross_fit_with_unseen_variance_kept(widths, groups):
    X, Y = related(30, widths)
    X[:, 0] = np.arange(30) == 4  # silent on one fold's fitting stimuli
    fold_of = deal(np.arange(30) if groups is None else groups, 5, np.random.default_rng(3))
    first, second, inner = cross_fitted(X, Y, fold_of).sum(axis=1)
    angular, euclidean = (
        sm.estimate(X, Y, sm.Procrustes(ground=ground), groups=groups, random_state=3)
        for ground in ("angular", "euclidean")
    )
    assert angular.held_out == pytest.approx(math.acos(inner / math.sqrt(first * second)), abs=1e-7)
    assert euclidean.held_out == pytest.approx(math.sqrt(first + second - 2 * inner), rel=1e-7)


@wide_is_fine
@pytest.mark.parametrize("confidence", [0.8, 0.95])
@pytest.mark.parametrize(("stimuli", "widths"), [(60, (4, 4)), (30, (3, 7)), (12, (20, 30))])
def test_both_ends_are_those_of_the_literal_jackknife(stimuli, widths, confidence):
    X, Y = related(stimuli, widths)
    found = sm.estimate(X, Y, confidence=confidence)
    assert (found.low, found.high) == pytest.approx(procrustes_interval(X, Y, confidence), abs=1e-7)


def test_the_lower_end_agrees_with_a_jackknife_that_refits():
    X, Y = related(300, (3, 3))
    z = [math.atanh(math.cos(sm.Procrustes().distance(np.delete(X, k, 0), np.delete(Y, k, 0)))) for k in range(300)]
    found = sm.estimate(X, Y)
    margin = math.atanh(math.cos(found.low)) - math.atanh(math.cos(found.in_sample))
    assert margin == pytest.approx(math.prod(standard_error(np.array(z), 0.95)), rel=0.02)


def test_the_jackknife_of_a_mean_is_its_standard_error_and_outliers_raise_the_critical_value():
    values = np.tile([-1.0, 1.0], 50)
    error, critical = standard_error((values.sum() - values) / 99, 0.95)
    assert (error, critical) == pytest.approx((values.std(ddof=1) / 10, 1.98422), abs=1e-5)
    skewed = np.append(values, 30)
    error, critical = standard_error(skewed, 0.95)
    assert error * critical == pytest.approx(jackknife_margin(skewed))
    assert critical > 4


@pytest.mark.parametrize("widths", [(2, 3), (20, 30)])
def test_left_out_gram_products_are_those_of_literal_u_centring(widths):
    def u_centred(Z):
        K = Z @ Z.T * (1 - np.eye(m := len(Z)))
        return (K - (K.sum(0) + K.sum(1)[:, None]) / (m - 2) + K.sum() / (m - 1) / (m - 2)) * (1 - np.eye(m))

    A, B = (Z - Z.mean(axis=0) for Z in related(12, widths))
    subsets = [np.arange(12), *(np.delete(np.arange(12), k) for k in range(12))]
    literal = [np.sum(u_centred(A[rows]) * u_centred(B[rows])) for rows in subsets]
    np.testing.assert_allclose(inner_products(A, B), literal, rtol=1e-9)


@wide_is_fine
@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_a_copy_is_at_zero_and_units_do_not_matter(metric):
    X, Y = related(60, (5, 5))
    copy = sm.estimate(X, X[:, ::-1], metric)
    assert 0 <= copy.low <= copy.high < (2e-4 if isinstance(metric, sm.CKA) else 1e-9)
    plain, scaled = sm.estimate(X, Y, metric), sm.estimate(1e-12 * X, 1e-12 * Y, metric)
    factor = 1e-12 ** getattr(metric, "alpha", 1) if metric.ground == "euclidean" else 1
    assert (scaled.low / factor, scaled.high / factor) == pytest.approx((plain.low, plain.high), rel=1e-7)


def test_small_distances_keep_their_digits():
    X, noise = np.random.default_rng(0).normal(size=(2, 200, 5))
    found = sm.estimate(X, X + 1e-9 * noise)
    assert 0.8e-9 < found.low < 1e-9 < found.high < 1.2e-9


@wide_is_fine
@pytest.mark.parametrize("metric", METRICS[:-1], ids=repr)
def test_one_stimulus_with_all_the_variance_says_nothing(metric):
    X, (Y,) = np.zeros((20, 3)), related(20, (3,))
    X[4] = 1
    found = sm.estimate(X, Y, metric)
    assert 0 <= found.low <= found.in_sample <= found.high < math.inf
    if metric.ground == "angular":
        assert found.high == max(math.pi / 2, found.in_sample)
    else:
        # On stimuli of their own, the two sides have nothing in common.
        apart = metric.distance(np.vstack([X - X.mean(axis=0), 0 * X]), np.vstack([0 * Y, Y - Y.mean(axis=0)]))
        assert found.high > apart


@wide_is_fine
@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Linear(0), sm.Permutation(), sm.CKA(debiased=True)], ids=repr)
def test_intervals_cover_and_shrink(metric):
    models = [Gaussians(6, 1, angle, np.random.default_rng(7)) for angle in (0.05, 0.9, math.pi / 2)]
    cells = [simulate(model, metric, 50, 60) for model in models]
    assert sum(cell.covered for cell in cells) >= 0.9 * 180
    assert simulate(models[1], metric, 800, 3).width < cells[1].width / 3


@wide_is_fine
def test_dependent_rows_are_covered_only_with_their_groups():
    class Ungrouped(Grouped):
        def sample(self, stimuli):
            return *super().sample(stimuli)[:2], None

    grouped, ungrouped = (
        simulate(model(4, 1, 0.9, np.random.default_rng(7)), sm.Procrustes(), 100, 80) for model in (Grouped, Ungrouped)
    )
    assert ungrouped.covered < 64 < 72 <= grouped.covered


def test_confidence_widens_and_the_result_prints():
    X, Y = related(200, (4, 4))
    narrow, wide = (sm.estimate(X, Y, confidence=level) for level in (0.5, 0.99))
    assert wide.low < narrow.low < narrow.high < wide.high
    assert "99% from" in repr(wide)
    row = {"in_sample": wide.in_sample, "held_out": wide.held_out, "low": wide.low, "high": wide.high}
    assert wide.to_frame().to_dict("records") == [row | {"confidence": 0.99}]


@pytest.mark.parametrize("ground", ["angular", "euclidean"])
def test_a_wide_interval_warns_once(ground):
    networks = [1e-3 * X for X in related(20, (80, 80, 80))]
    with pytest.warns(sm.ShapeWarning, match="too wide") as caught:
        sm.estimate(*networks[:2], sm.Procrustes(ground=ground))
    with pytest.warns(sm.ShapeWarning, match="3 of 3 intervals span"):
        D = sm.pairwise_intervals(networks, sm.Procrustes(ground=ground))
    assert len(caught) == len(D.warnings) == 1


def test_silent_neurons_warn_under_whitening_alone():
    X, Y = related(200, (4, 4))
    Y[:, 1] = 0.1
    with pytest.warns(sm.ShapeWarning, match="do not vary.*concerns 'Y'"):
        sm.estimate(X, Y, sm.Linear(0.5))
    with pytest.warns(sm.ShapeWarning, match="do not vary.*concerns '1'"):
        sm.pairwise_intervals([X, Y], sm.Linear(0))
    assert not sm.pairwise_intervals([X, Y], sm.Linear(1)).warnings


def test_trials_come_with_their_noise_floor(tmp_path):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(80, 1, 3))
    trials = {name: sm.Trials(signal + rng.normal(size=(80, n, 3))) for name, n in [("X", 4), ("Y", 6), ("once", 1)]}
    floors = dict(sm.noise_floor({name: trials[name] for name in "XY"}))
    with pytest.warns(sm.ShapeWarning, match="Trial noise is part of the distance.*noise floor"):
        one = sm.estimate(trials["X"], trials["Y"])
    with pytest.warns(sm.ShapeWarning, match="Trial noise is part of the distance"):
        D = sm.pairwise_intervals(trials)
    assert one.noise_floor == D.details["noise_floor"] == pytest.approx(floors)
    D.save(tmp_path / "d.npz")
    loaded = sm.load_distances(tmp_path / "d.npz")
    assert loaded.details == D.details
    np.testing.assert_array_equal(loaded.high, D.high)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": sm.RSA()}, "no interval for RSA.*Procrustes, Linear"),
        ({"metric": sm.Kernel()}, "no interval for Kernel"),
        ({"metric": sm.CKA("rbf")}, "only the linear"),
        ({"metric": sm.Procrustes(n_components=2)}, "drop n_components"),
        ({"metric": sm.Linear(0, rank_tolerance=0.1)}, "drop rank_tolerance"),
        ({"metric": sm.Linear(0.5, whitening="absolute")}, "whitening='relative'"),
        ({"metric": sm.CKA(), "groups": np.arange(40) // 2}, "takes no groups"),
        ({"metric": sm.Linear(0.5), "groups": np.arange(40) // 4}, "8 neurons.*needs 12 groups of stimuli"),
        ({"metric": "procrustes"}, "metric must be a metric"),
        ({"confidence": 95}, "strictly between 0 and 1"),
        ({"groups": np.arange(40) // 5}, "at least 10 groups of stimuli, but there are 8"),
        ({"groups": [1, 2]}, "each of the 40 stimuli"),
        ({"groups": np.zeros((40, 2))}, "not a set or a table"),
        ({"groups": set(range(40))}, "not a set or a table"),
    ],
)
def test_refusals(options, message):
    X, Y = related(40, (4, 8))
    with pytest.raises(sm.InputError, match=message):
        sm.estimate(X, Y, **options)
    with pytest.raises(sm.InputError, match=message):
        sm.pairwise_intervals([X, Y], **options)
