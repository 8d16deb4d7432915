"""Ready-made matrices, against the responses that they were computed from."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr, spearmanr

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.metric import traits_of
from tests.metrics.catalogue import METRICS, near
from tests.samples import related

X, Y, Z = related([5, 30, 4], 16)
LABELS = [f"s{k}" for k in range(16)]
FORMS = {
    "condensed": lambda A: sm.Dissimilarities(pdist(A)),
    "squared": lambda A: sm.Dissimilarities(squareform(pdist(A)) ** 2, squared=True),
    "gram": lambda A: sm.Gram(A @ A.T),
}
OWN = [sm.ShapeMetric(), sm.ShapeMetric(features=sm.features.Identity()), sm.ShapeMetric(features=np.abs)]


@pytest.mark.filterwarnings("ignore:At (alpha|ridge)=0")
@pytest.mark.parametrize("metric", [*METRICS, *OWN, sm.RSA(preprocess="range")], ids=repr)
def test_a_metric_gives_the_responses_own_distance_or_refuses(metric):
    for name, form in FORMS.items():
        if ("gram" if name == "gram" else "dissimilarities") not in traits_of(metric).matrices:
            with pytest.raises(InputError, match="depends on more than that"):
                metric.distance(form(X), form(Y))
            with pytest.raises(InputError, match="depends on more than that"):
                sm.pairwise([X, form(X)], metric)
        elif getattr(metric, "dissimilarity", "") != "correlation":
            expected = pytest.approx(metric.distance(X, Y), rel=1e-7, abs=1e-7)
            assert metric.distance(form(X), Y) == expected
            assert sm.pairwise([form(X), form(Y), Z], metric)[0, 1] == expected


def test_the_metrics_that_ignore_rotations_take_both_kinds():
    for metric in (sm.Procrustes(), sm.Linear(0.5), sm.Kernel(), sm.CKA(), sm.RSA(), sm.Riemannian(), OWN[0]):
        assert traits_of(metric).matrices == ("dissimilarities", "gram")


@pytest.mark.parametrize(("method", "literal"), [("spearman", spearmanr), ("pearson", pearsonr)])
def test_rsa_takes_dissimilarities_as_they_are(method, literal):
    first, second = pdist(X, "cityblock").round(0) - 3, pdist(Y, "correlation")
    expected = near(math.acos(literal(first, second).statistic))
    assert sm.RSA(method=method).distance(sm.Dissimilarities(first), sm.Dissimilarities(second)) == expected
    assert sm.RSA(method=method, dissimilarity="correlation").distance(sm.Dissimilarities(first), Y) == expected
    signed = sm.Dissimilarities(first * np.abs(first), squared=True)
    assert sm.RSA(method=method).distance(signed, sm.Dissimilarities(second)) == expected


def test_negative_eigenvalues_are_dropped_with_their_share():
    D = squareform(pdist(X, "chebyshev") ** 2)
    centring = np.eye(16) - 1 / 16
    values, vectors = np.linalg.eigh(-0.5 * centring @ D**2 @ centring)
    share = -values[values < 0].sum() / np.abs(values).sum()
    with pytest.warns(ShapeWarning, match=f"negative eigenvalues were dropped: about {round(100 * share, -1):g}%"):
        found = sm.Procrustes().distance(sm.Dissimilarities(D), Y)
    assert found == near(sm.Procrustes().distance(vectors * np.sqrt(np.maximum(values, 0)), Y))
    with pytest.raises(InputError, match="negative dissimilarities"):
        sm.Procrustes().distance(sm.Dissimilarities(pdist(X) - 2), Y)


def test_rounding_in_a_coarse_matrix_adds_no_dimensions():
    coarse = sm.Dissimilarities(pdist(X).astype(np.float32))
    assert sm.Linear(0).distance(coarse, X) < 1e-4


def test_labels_reorder_rows_and_columns():
    order = np.random.default_rng(0).permutation(16)
    frame = pd.DataFrame(squareform(pdist(X)), LABELS, LABELS).iloc[order, ::-1]
    responses = pd.DataFrame(Y, LABELS)
    for metric in (sm.RSA(), sm.Procrustes()):
        assert metric.distance(responses, sm.Dissimilarities(frame)) == near(metric.distance(X, Y))
        gram = sm.Gram(X[order] @ X[order].T, np.array(LABELS)[order])
        assert metric.distance(responses, gram) == near(metric.distance(X, Y))


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("side", [np.triu, np.tril])
def test_one_triangle_is_enough(side, blank):
    whole = squareform(pdist(X))
    given = np.where(side(whole) > 0, whole, blank)
    before = given.copy()
    assert_array_equal(sm.Dissimilarities(given).matrix, whole)
    assert_array_equal(given, before)


@pytest.mark.filterwarnings("ignore::shapemetrics.ShapeWarning")
def test_analyses_agree_with_those_of_the_responses():
    D = sm.Dissimilarities(pdist(X))
    assert_allclose(sm.cross_validate([D, Y, Z]), sm.cross_validate([X, Y, Z]), atol=1e-7)
    assert_allclose(sm.estimate(D, Y).to_frame(), sm.estimate(X, Y).to_frame(), atol=1e-7)
    for metric in (sm.RSA(), sm.Procrustes()):
        assert_allclose(*(sm.permutation_test(Y, one, metric, n_permutations=9).null for one in (D, X)))
        assert_allclose(*(sm.contributions(one, Y, metric).stimuli for one in (D, X)))
        rankings = (sm.rank_models([one, Y], [one, Z], metric, over="both").to_frame() for one in (D, X))
        assert_allclose(*rankings, atol=1e-6)
    means = (sm.frechet_mean([one, Z]).mean for one in (D, X))
    assert sm.Procrustes(center=False).distance(*means) == near(0, 1e-6)
    assert sm.similarity.mean_cca(D, Z) == near(sm.similarity.mean_cca(X, Z))


def test_a_result_knows_no_count_of_neurons_and_says_how_matrices_were_used(tmp_path):
    result = sm.pairwise([FORMS["condensed"](X), Y, Z])
    assert result.shapes["0"] == (16,)
    page = sm.write_report(result, tmp_path / "r.html").read_text(encoding="utf-8")
    assert "3 representations (16 stimuli)" in page
    assert "classical scaling" in page


def test_what_a_matrix_holds_is_part_of_its_hash():
    D = squareform(pdist(X))
    assert (
        sm.pairwise([sm.Dissimilarities(D), sm.Dissimilarities(D, squared=True)], sm.RSA(method="pearson"))[0, 1] > 0.01
    )


D, E = sm.Dissimilarities(pdist(X)), sm.Dissimilarities(pdist(Y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.Dissimilarities(X), "must be stimuli × stimuli"),
        (lambda: sm.Dissimilarities(np.ones(7)), "or a vector of the"),
        (lambda: sm.Gram(np.ones(6)), "must be stimuli × stimuli. "),
        (lambda: sm.Dissimilarities(Y[:, :16]), "not symmetric"),
        (lambda: sm.Dissimilarities(np.corrcoef(X)), "use sm.Gram"),
        (lambda: sm.Gram(D.matrix), "Use sm.Dissimilarities"),
        (lambda: sm.Dissimilarities([1, np.nan, 2]), "NaN"),
        (lambda: sm.Dissimilarities([1, 2, 3], "abc"), "1 label, but the matrix has 3"),
        (lambda: sm.Dissimilarities([1, 2, 3], [1, 1, 2]), "distinct"),
        (lambda: sm.pairwise([D, E], test=[E, D]), "sm.cross_validate"),
        (lambda: sm.Procrustes().align(D, Y).distance(E, Y), "sm.cross_validate"),
        (lambda: sm.Procrustes().align(D, Y).to_x(Y), "needs neurons"),
        (lambda: sm.subsampled_pairwise([D, Y], n_neurons=3), "needs neurons"),
        (lambda: sm.convergence(D, Y, sm.Permutation()), "depends on more"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_plain_matrix_of_dissimilarities_gets_a_warning_that_names_the_class():
    with pytest.warns(ShapeWarning, match=r"sm\.Dissimilarities"):
        sm.Procrustes().distance(D.matrix, Y)


def test_rsatoolbox_objects_and_files(tmp_path):
    rsatoolbox = pytest.importorskip("rsatoolbox")
    datasets = [
        rsatoolbox.data.Dataset(A, descriptors={"subject": name}, obs_descriptors={"conds": LABELS})
        for name, A in (("ann", X), ("bo", Y))
    ]
    rdms = rsatoolbox.rdm.calc_rdm(datasets, method="euclidean", descriptor="conds")
    rdms.save(str(tmp_path / "rdms.hdf5"))
    models, metric = {"Z": pd.DataFrame(Z, LABELS)}, sm.RSA(method="pearson")
    expected = sm.cross([X, Y], [Z], metric).values
    for networks, prefix in ((rdms, ""), (sm.read(tmp_path), "rdms/")):
        found = sm.cross(networks, models, metric)
        assert found.labels == (f"{prefix}ann", f"{prefix}bo")
        assert_allclose(found.values, expected)
    model = rsatoolbox.model.ModelFixed("first", rdms[0])
    assert sm.Procrustes().distance(model, models["Z"]) == near(sm.Procrustes().distance(X, Z))
    with pytest.raises(InputError, match="holds 2 RDMs"):
        metric.distance(rdms, Z)
    rsatoolbox.rdm.sqrt_transform(rdms).save(str(tmp_path / "rdms.hdf5"), overwrite=True)
    with pytest.warns(ShapeWarning, match="taken to be squared"):
        sm.read(tmp_path)
    assert_allclose(sm.cross(sm.read(tmp_path, holds="dissimilarities"), models, metric).values, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_ties_survive_the_rounding_of_a_matrix(dtype):
    classes = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 3))).Q.T[np.arange(16) % 3]
    stored, expected = classes.astype(dtype), sm.RSA().distance(classes, X)
    assert sm.RSA().distance(sm.Gram(stored @ stored.T), X) == pytest.approx(expected, abs=1e-7)
    differences = np.linalg.norm(stored[:, None] - stored, axis=2)
    assert sm.RSA().distance(sm.Dissimilarities(differences), X) == pytest.approx(expected, abs=1e-7)


def test_a_matrix_is_no_trials():
    with pytest.raises(InputError, match="has no trials"):
        sm.Trials(sm.Dissimilarities(pdist(X)), LABELS)


def test_a_numeric_descriptor_of_rsatoolbox_labels_the_stimuli():
    rsatoolbox, angles = pytest.importorskip("rsatoolbox"), 15 * np.arange(16)
    rdm = rsatoolbox.rdm.calc_rdm(rsatoolbox.data.Dataset(X, obs_descriptors={"angle": angles}), descriptor="angle")
    assert sm.RSA().distance(rdm, pd.DataFrame(X, angles)[::-1]) < 1e-7
