import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import shapemetrics as sm
from tests.analysis.inference.helpers import normal

FACTOR, AGE = np.arange(12) % 2, normal(12, seed=1)
M = squareform(pdist(normal(12, 3)))


def dummies(codes):
    return np.equal.outer(codes, np.unique(codes)).astype(float)


def literal(D, factor, covariate, blocks):
    """F for every permutation within blocks of the reduced model's residuals, the observed one first."""
    reduced = np.column_stack([dummies(blocks), covariate])
    small, full = (X @ np.linalg.pinv(X, 1e-10) for X in (reduced, np.hstack([reduced, dummies(factor)])))
    identity = np.eye(len(D))
    residuals = (identity - small) @ (-0.5 * D**2) @ (identity - small)
    orders = [order for order in map(list, itertools.permutations(range(len(D)))) if (blocks[order] == blocks).all()]
    moved = np.array([residuals[order][:, order] for order in orders])
    between, residual = ((H * moved).sum(axis=(1, 2)) / np.trace(H) for H in (full - small, identity - full))
    return between / residual


def test_on_a_line_it_is_the_partial_f_of_least_squares():
    age, sex, factor = normal(30, seed=1), np.arange(30) % 4 == 0, np.arange(30) % 3
    y = normal(30) + age + (factor == 1)
    reduced = np.column_stack([np.ones(30), age, sex])
    without, within = (
        np.linalg.lstsq(X, y, rcond=None)[1][0] for X in (reduced, np.c_[reduced, dummies(factor)[:, 1:]])
    )
    result = sm.permanova(squareform(pdist(y[:, None])), factor, adjust={"age": 1e9 + 1e3 * age, "sex": sex})
    assert (result.df, result.residual_df, result.adjusted_for) == (2, 25, ("age (covariate)", "sex (factor)"))
    assert result.statistic == pytest.approx((without - within) / 2 / (within / 25))
    assert result.partial_r_squared == pytest.approx(1 - within / without)
    assert result.r_squared == pytest.approx((without - within) / (30 * y.var()))


@pytest.mark.parametrize(
    ("factor", "blocks"), [([0, 1, 1, 0, 2, 2], [0] * 6), ([0, 1, 1, 0, 1, 0, 0], [0, 1, 0, 1, 1, 0, 1])]
)
def test_p_values_equal_brute_force_on_distances_that_are_not_euclidean(factor, blocks):
    D, age = squareform(pdist(normal(len(factor), 9), "cityblock")), AGE[: len(factor)]
    null = literal(D, np.array(factor), age, np.array(blocks))
    result = sm.permanova(D, factor, adjust=age, blocks=blocks)
    assert (result.exact, result.n_permutations) == (True, len(null))
    assert result.statistic == pytest.approx(null[0])
    assert result.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-9))


def test_a_unit_counts_once_as_the_mean_of_its_members():
    units, points = np.array([0, 1, 2, 3, 4, 5, 5, 0, 0, 2, 0, 3]), normal(12, 3)
    means = (dummies(units) / np.bincount(units)).T
    null = literal(squareform(pdist(means @ points)), np.arange(6) % 2, means @ AGE, np.zeros(6))
    result = sm.permanova(M, units % 2, adjust=AGE, units=units)
    assert (result.statistic, result.residual_df) == (pytest.approx(null[0]), 3)
    assert result.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-9))


def test_a_constant_changes_nothing():
    plain, adjusted = (sm.permanova(M, FACTOR, adjust=adjust) for adjust in (None, np.full(12, 0.1)))
    assert (adjusted.statistic, adjusted.r_squared) == pytest.approx((plain.statistic, plain.r_squared))
    assert adjusted.pvalue == pytest.approx(plain.pvalue, abs=0.02)


@pytest.mark.filterwarnings("ignore:.*hard to tell apart")
def test_a_confound_gives_no_false_positives_and_an_effect_is_found():
    rng, factor, found = np.random.default_rng(0), np.arange(20) % 2, []
    for _ in range(100):
        age = factor + 0.7 * rng.normal(size=20)
        points = age[:, None] + rng.normal(size=(20, 5))
        cases = ((points, None), (points, age), (points + np.outer(factor, [3, 0, 0, 0, 0]), age))
        tests = [sm.permanova(squareform(pdist(Y)), factor, adjust=adjust, n_permutations=99) for Y, adjust in cases]
        found.append([test.pvalue <= 0.05 for test in tests])
    confounded, adjusted, power = np.mean(found, axis=0)
    assert adjusted <= 0.1 < 0.5 < confounded
    assert power > 0.85


def test_every_form_of_adjust_gives_one_result():
    counts = [2, 9, 4, 3, 7, 5, 5, 2, 8, 3, 6, 4]
    D = sm.pairwise({f"n{k}": normal(10, count, seed=k) for k, count in enumerate(counts)})
    table = pd.DataFrame({"size": np.log(counts), "rig": pd.Categorical(np.arange(12) // 4)}, index=D.labels)
    D = D.with_metadata(table)
    forms = [table[::-1], ["size", "rig"], [table["size"], "rig"], ["neurons", "rig"]]
    results = [sm.permanova(D, FACTOR, adjust=form, n_permutations=99) for form in forms]
    assert [result.statistic for result in results] == pytest.approx([results[0].statistic] * 4)
    assert {result.adjusted_for for result in results[:3]} == {("size (covariate)", "rig (factor)")}
    assert results[3].to_frame()["adjusted_for"].item() == "neurons (log covariate), rig (factor)"
    own = sm.permanova(D.with_metadata({"neurons": AGE}), FACTOR, adjust="neurons", n_permutations=99)
    assert own.adjusted_for == ("neurons (covariate)",)
    by_label = dict(zip(D.labels, AGE, strict=True))
    assert own.statistic == sm.permanova(D, FACTOR, adjust=by_label, n_permutations=99).statistic


@pytest.mark.parametrize(
    ("factor", "options", "message"),
    [
        (FACTOR, {"adjust": FACTOR + 0.1 * AGE}, "hard to tell apart"),
        (np.arange(12) % 3, {"adjust": np.arange(12) % 3 == 0}, "leaves out 1 degree of freedom"),
        (FACTOR, {"adjust": {"mouse": np.arange(12) // 2}}, "'mouse' holds the whole numbers from 0 to 5"),
        (FACTOR, {"adjust": AGE, "blocks": np.arange(12) // 4, "units": np.arange(12) // 4 * 2 + FACTOR}, "below 0.25"),
    ],
)
def test_warnings(factor, options, message):
    with pytest.warns(sm.ShapeWarning, match=message):
        sm.permanova(M, factor, n_permutations=99, **options)


@pytest.mark.parametrize(
    ("D", "adjust", "message"),
    [
        (M, {"dose": 0.1 + 0.3 * FACTOR}, "wholly confounded with 'dose'"),
        (M, list("abcdefabcdef"), "as units instead"),
        (M, normal(12, 10), "at least 13 networks"),
        (M, [*AGE[1:], np.nan], "no value for '11'"),
        (M, [*AGE[1:], "n/a"], "looks like a quantity"),
        (M, "neurons", "do not record"),
        (squareform(pdist(AGE[:, None])), AGE, "leaves no variation"),
        (squareform(pdist(AGE[:, None])) ** 2, AGE, "far from Euclidean"),
    ],
)
def test_refusals(D, adjust, message):
    with pytest.raises(sm.InputError, match=message):
        sm.permanova(D, FACTOR, adjust=adjust)
