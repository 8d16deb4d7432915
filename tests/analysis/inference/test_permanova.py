import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import f_oneway

import shapemetrics as sm
from shapemetrics.analysis.inference.permutations import Relabellings


def matrix(count, seed=0):
    return squareform(pdist(np.random.default_rng(seed).normal(size=(count, 3)), "cityblock"))


def literal_f(D, factor):
    factor, levels = np.asarray(factor), set(factor)
    total = (D**2).sum() / 2 / len(D)
    within = sum((D[np.ix_(factor == k, factor == k)] ** 2).sum() / 2 / (factor == k).sum() for k in levels)
    return (total - within) / (len(levels) - 1) / (within / (len(D) - len(levels)))


def literal_p(D, levels, blocks, sizes):
    """Over every permutation of the units that keeps each in its block."""
    levels, blocks = np.array(levels), np.array(blocks)
    orders = (list(order) for order in itertools.permutations(range(len(levels))))
    null = np.array([literal_f(D, levels[order].repeat(sizes)) for order in orders if (blocks[order] == blocks).all()])
    return np.mean(null >= null[0] * (1 - 1e-9))


@pytest.mark.parametrize("levels", [2, 3, 12])
def test_on_a_line_it_is_the_analysis_of_variance(levels):
    rng = np.random.default_rng(0)
    factor = rng.permutation(np.arange(50) % levels)
    values = rng.normal(size=50) + 0.4 * (factor == 0)
    expected = f_oneway(*(values[factor == level] for level in range(levels)))
    result = sm.permanova(squareform(pdist(values[:, None])), factor)
    means = np.array([values[factor == level].mean() for level in factor])
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.r_squared == pytest.approx(means.var() / values.var())
    assert result.pvalue == pytest.approx(expected.pvalue, abs=0.03)
    assert (result.exact, result.n_permutations, result.smallest_pvalue) == (False, 9999, 1e-4)


@pytest.mark.filterwarnings("ignore:This design has only")
@pytest.mark.parametrize(
    ("levels", "blocks", "sizes"),
    [
        ([0, 0, 0, 1, 1, 1], [0] * 6, 1),
        ([0, 1, 1, 2, 2, 0], [0] * 6, [1, 3, 2, 1, 4, 2]),
        ([0, 1, 1, 1, 2, 3], [0] * 6, 1),
        ([0, 1, 2, 2, 0, 1, 1], [0, 1, 0, 1, 1, 0, 1], [2, 1, 1, 3, 1, 1, 2]),
        ([0, 0, 1, 1, 2, 2, 3], [0, 0, 0, 0, 1, 1, 1], 2),
    ],
)
def test_exact_p_values_equal_brute_force(levels, blocks, sizes):
    units = np.arange(len(levels)).repeat(sizes)
    D, order = matrix(len(units)), np.random.default_rng(0).permutation(len(units))
    units = units[order]
    result = sm.permanova(D[np.ix_(order, order)], np.take(levels, units), blocks=np.take(blocks, units), units=units)
    assert result.exact
    assert result.statistic == pytest.approx(literal_f(D, np.repeat(levels, sizes)))
    assert result.pvalue == pytest.approx(literal_p(D, levels, blocks, sizes))


def test_many_levels_with_units_of_unequal_size():
    units = np.arange(24).repeat(np.arange(24) % 3 + 1)
    D = matrix(len(units))
    assert sm.permanova(D, units % 10, units=units).statistic == pytest.approx(literal_f(D, units % 10))


def test_relabellings_keep_to_their_blocks_and_are_uniform():
    levels, blocks = np.array([0, 1, 1, 0, 2, 1, 0]), np.array([1, 0, 1, 0, 1, 0, 1])
    relabellings = Relabellings(levels, blocks)
    drawn = np.vstack(list(relabellings.sample(18_000, 1000, np.random.default_rng(0))))
    distinct, counts = np.unique(drawn, axis=0, return_counts=True)
    assert len(distinct) == relabellings.count() == 3 * 12
    np.testing.assert_array_equal(distinct, np.unique(relabellings.every(), axis=0))
    assert np.abs(counts - 500).max() < 100


def test_units_keep_false_positives_at_their_rate():
    rng, animal, rates = np.random.default_rng(0), np.arange(40) // 4, []
    for _ in range(200):
        D = squareform(pdist(rng.normal(size=(10, 3))[animal] + 0.3 * rng.normal(size=(40, 3))))
        rates.append([sm.permanova(D, animal % 2, units=u, n_permutations=199).pvalue <= 0.05 for u in (animal, None)])
    with_units, without = np.mean(rates, axis=0)
    assert with_units < 0.09
    assert without > 0.5


def test_blocks_reveal_an_effect_that_differences_between_animals_hide():
    rng, animal, state = np.random.default_rng(0), np.arange(16) // 2, np.arange(16) % 2
    D = squareform(pdist(5 * rng.normal(size=(8, 3))[animal] + state[:, None] + 0.1 * rng.normal(size=(16, 3))))
    assert sm.permanova(D, state).pvalue > 0.3
    assert sm.permanova(D, state, blocks=animal).to_frame()["pvalue"].item() == 1 / 128


def test_a_design_too_small_for_significance_says_so():
    side = np.arange(6) % 2
    with pytest.warns(sm.ShapeWarning, match="cannot fall below 0.1,"):
        result = sm.permanova(np.abs(np.subtract.outer(side, side)), side)
    assert (result.statistic, result.r_squared, result.pvalue) == (np.inf, 1, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": "aaaaaa"}, "one level"),
        ({"factor": "abcdef"}, "sm.predict"),
        ({"factor": "ababab", "units": "xxyyzz"}, "'0' and '1' are in one unit.*as blocks"),
        ({"factor": "aabbaa", "units": "xxyyzz", "blocks": "lrlrlr"}, "different blocks"),
        ({"factor": "aabbaa", "blocks": "xxyyzz"}, "as units instead"),
        ({"factor": "aaabbb", "units": "xxxyyy"}, "more than one unit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.permanova(matrix(6), **{name: list(letters) for name, letters in options.items()})


@pytest.mark.parametrize("measured", [np.arange(20) / 7, np.arange(20) * 31])
def test_measurements_with_a_tie_warn(measured):
    with pytest.warns(sm.ShapeWarning, match="each of its 19 values is a level"):
        sm.permanova(matrix(20), np.maximum(measured, measured[1]))
    few = np.repeat(measured[:4], 5)
    result = sm.permanova(matrix(20), few, n_permutations=99)
    assert result.r_squared < 0.5
    assert result.statistic == pytest.approx(literal_f(matrix(20), few))
