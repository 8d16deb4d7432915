from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

import shapemetrics as sm
from shapemetrics.analysis.matrix import as_distances

M = squareform(pdist(np.random.default_rng(0).normal(size=(6, 3))))
NAMES = list("abcdef")
FRAME = pd.DataFrame(M, index=NAMES, columns=NAMES)
NETWORKS = np.random.default_rng(1).normal(size=(8, 30, 3))

ANALYSES = {
    "embed": lambda D: sm.embed(D, 2).coordinates,
    "curve": lambda D: sm.distortion_curve(D, [1, 2]).p95,
    "cluster": lambda D: sm.cluster(D, n_clusters=2).assignments,
    "neighbors": lambda D: sm.neighbors(D, 2)["distance"].to_numpy(),
    "predict": lambda D: sm.predict(D, np.sqrt(np.arange(len(D)))).predictions,
    "permanova": lambda D: sm.permanova(D, ["x", "y"] * (len(D) // 2)).statistic,
}


def changed(value, *cells):
    matrix = M.copy()
    for cell in cells:
        matrix[cell] = value
    return matrix


@pytest.mark.parametrize("analysis", ANALYSES.values(), ids=ANALYSES)
def test_every_form_and_kind_gives_one_result_and_is_left_unchanged(analysis):
    D = sm.cross_validate(NETWORKS)
    D.values.flags.writeable = False
    expected = analysis(D)
    approximation = replace(D, kind="approximation")
    for form in (D.values, D.values.tolist(), D.to_frame(), D.to_frame().iloc[:, ::-1], approximation):
        np.testing.assert_allclose(analysis(form), expected, atol=1e-6)


@pytest.mark.parametrize("analysis", ANALYSES.values(), ids=ANALYSES)
def test_every_analysis_checks_its_matrix(analysis):
    with pytest.raises(sm.InputError, match="not symmetric"):
        analysis(np.triu(M))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed(np.nan, (1, 2), (2, 1)), "2 distances are NaN or infinite, the first from '1' to '2'"),
        (np.ma.masked_greater(M, M.max() * 0.999), "NaN"),
        (changed(-1, (1, 2), (2, 1)), "negative"),
        (np.exp(-M), "similarities"),
        (M[:4], "square"),
        (squareform(M), "squareform"),
        (NETWORKS, "sm.pairwise"),
        ({"a": M}, "sm.pairwise"),
        ([[0]], "at least 2"),
        ("distances.npz", "load_distances"),
        (csr_array(M), "sparse"),
        (FRAME.reset_index(), "index_col=0"),
        (FRAME.rename(columns={"a": "z"}), "'a', 'z' are on one side only"),
        (FRAME.rename(index={"a": "b"}), "more than once"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(sm.InputError, match=message):
        as_distances(data)


def test_cross_between_other_networks_is_refused_though_square():
    with pytest.raises(sm.InputError, match="itself"):
        as_distances(sm.cross(NETWORKS[:4], NETWORKS[4:], sm.Procrustes()))


def test_rounding_noise_is_removed():
    noisy = M + 1e-8 * np.random.default_rng(0).normal(size=M.shape)
    values = as_distances(noisy).values
    assert np.array_equal(values, values.T)
    assert not values.diagonal().any()
    np.testing.assert_allclose(values, M, atol=1e-7)


def test_a_frame_labelled_on_one_side_takes_those_labels():
    assert as_distances(FRAME.reset_index(drop=True)).labels == tuple(NAMES)
