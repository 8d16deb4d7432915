import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr, rankdata, spearmanr

import shapemetrics as sm
from tests.analysis.inference.helpers import normal

NAMES = list("abcdef")
A, B = (squareform(pdist(normal(6, 2) + normal(6, 2, seed=seed))) for seed in (1, 2))


def frame(values, names=NAMES):
    return pd.DataFrame(values, index=list(names), columns=list(names))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("blocks", [[0] * 6, [0, 1, 0, 1, 0, 0]])
def test_exact_p_values_equal_brute_force(method, blocks):
    tied, blocks = np.ceil(B), np.array(blocks)
    first, second = (squareform(rankdata(squareform(M))) if method == "spearman" else M for M in (A, tied))
    orders = [order for order in map(list, itertools.permutations(range(6))) if (blocks[order] == blocks).all()]
    null = np.corrcoef([squareform(second)] + [squareform(first[order][:, order]) for order in orders])[0, 1:]
    expected = (pearsonr if method == "pearson" else spearmanr)(squareform(A), squareform(tied))[0]
    for alternative, scores in {"greater": null, "less": -null, "two-sided": abs(null)}.items():
        result = sm.mantel(A, tied, method=method, alternative=alternative, blocks=blocks)
        assert (result.exact, result.n_permutations) == (True, len(orders))
        assert result.statistic == pytest.approx(expected)
        assert result.pvalue == pytest.approx(np.mean(scores >= scores[0] - 1e-9))


def test_sampled_p_values_are_seeded_and_near_the_exact_one():
    first, second = (squareform(pdist(normal(8, 2, seed=seed))) for seed in (0, 1))
    result = sm.mantel(first, second)
    assert result == sm.mantel(first, second)
    assert result.pvalue == pytest.approx(sm.mantel(first, second, n_permutations=40320).pvalue, abs=0.02)
    assert sm.mantel(first * 1e200, first, n_permutations=99).to_frame()["pvalue"].item() == 0.01


def test_labels_are_matched_and_a_matrix_without_them_is_taken_by_position():
    D = sm.pairwise(dict(zip(NAMES, normal(6, 9, 2), strict=True)))
    expected = sm.mantel(D.values, B)
    for other in (B, frame(B).iloc[::-1], pd.DataFrame(B)):
        assert sm.mantel(replace(D, kind="held-out"), other) == expected
    assert sm.mantel(frame(D.values, range(5, -1, -1)), B) == expected
    with pytest.warns(sm.ShapeWarning, match="matched by label"):
        assert sm.mantel(D.values, B) == sm.mantel(pd.DataFrame(D.values), pd.DataFrame(B).iloc[::-1])


def test_blocks_come_from_either_matrix():
    blocks = list("xyxyxx")
    D = sm.pairwise(dict(zip(NAMES, normal(6, 9, 2), strict=True))).with_metadata({"mouse": blocks})
    expected = sm.mantel(A, D.values, blocks=blocks)
    assert sm.mantel(A, D, blocks="mouse") == sm.mantel(A, D, blocks=D.metadata["mouse"][::-1]) == expected
    assert sm.mantel(frame(A), D.select(NAMES[::-1]), blocks="mouse") == expected


def test_a_design_too_small_for_significance_says_so():
    side = np.arange(6) % 2
    design = np.abs(np.subtract.outer(side, side))
    with pytest.warns(sm.ShapeWarning, match="cannot fall below 0.1,"):
        result = sm.mantel(design + 0.01 * A, design)
    assert result.pvalue == result.smallest_pvalue == 0.1


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (frame(A), frame(B, "abcdez"), {}, "only D1 has 'f', and only D2 has 'z'"),
        (pd.DataFrame(A), frame(B, range(1, 7)), {}, "only D1 has '0'"),
        (A, B[:5, :5], {}, "D1 has 6 networks, but D2 has 5"),
        (A[:2, :2], B[:2, :2], {}, "at least 3"),
        (A, 1 - np.eye(6), {}, "D2 is 1 for every pair"),
        (A, np.triu(B), {}, "D2: The matrix is not symmetric"),
        (A, B, {"blocks": range(6)}, "none can move"),
        (A, B, {"method": "kendall"}, "'pearson', 'spearman'"),
    ],
)
def test_refusals(first, second, options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.mantel(first, second, **options)
