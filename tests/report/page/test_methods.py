"""The paragraph of methods, and its references."""

import re

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.core.metric import method_of
from shapemetrics.core.spec import full_call
from shapemetrics.report.page.methods import methods
from tests.metrics.catalogue import METRICS
from tests.report.cases import noise


def own_kernel(X, Y):
    return np.exp(X @ Y.T / 400)


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_every_work_that_is_cited_is_listed(metric):
    description = method_of(metric).description
    assert set(re.findall(r"\(([^()]* \d{4})\)", description.summary)) == {work.key for work in description.citations}


@pytest.mark.parametrize(
    ("metric", "authors"),
    [
        (sm.Linear(0.25, n_components=2), ["Williams"]),
        (sm.CKA(debiased=True), ["Kornblith", "Székely", "Williams"]),
        (sm.SoftMatching(), ["Khosla", "Williams"]),
        (sm.Riemannian(), ["Shahbazi", "Williams"]),
    ],
)
def test_methods_give_the_exact_metric_the_version_and_the_citations(metric, authors):
    text, references = methods(sm.pairwise(noise(3), metric), 3)
    assert eval(full_call(metric), {name: getattr(sm, name) for name in sm.__all__}) == metric
    assert full_call(metric) in text
    assert f"shapemetrics {sm.__version__}" in text
    assert [reference.split()[0] for reference in references] == authors


@pytest.mark.parametrize(
    "metric",
    [
        sm.Procrustes(),
        sm.Procrustes(ground="euclidean"),
        sm.Linear(0.5),
        *(sm.Linear(alpha, whitening="absolute") for alpha in (0, 0.5, 1)),
        sm.Kernel("polynomial"),
        sm.Kernel(bandwidth=2),
        sm.CKA(kernel="rbf"),
        sm.CKA(kernel="rbf", bandwidth=2),
        sm.Kernel(own_kernel),
        sm.CKA(own_kernel),
        sm.RSA(),
        sm.Riemannian(),
        sm.ShapeMetric(features=np.tanh),
    ],
    ids=repr,
)
def test_methods_say_that_scale_is_ignored_only_if_it_is(metric):
    X, Y = noise(2)
    ignored = metric.distance(7 * X, Y) == pytest.approx(metric.distance(X, Y), abs=1e-9)
    assert ("ignore the overall scale" in methods(sm.pairwise([X, Y], metric), 2)[0]) == ignored


@pytest.mark.parametrize("family", [sm.Kernel, sm.CKA])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", own_kernel])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"n_components": 2}], ids=str)
def test_methods_say_what_was_centred(family, kernel, options):
    metric, (X, Y) = family(kernel, **options), noise(2)
    text, _ = methods(sm.pairwise([X, Y], metric), 2)
    assert ("Responses were centred" in text) == (metric.distance(X, X + 5) < 1e-6)
    assert bool(re.search(r"\bcentred", text)) == metric.center


def test_methods_say_whether_features_were_whitened():
    texts = [methods(sm.pairwise(noise(2), sm.Kernel(alpha=alpha)), 2)[0] for alpha in (1, 0.5)]
    assert ["whitened" in text for text in texts] == [False, True]


@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Riemannian()], ids=repr)
def test_methods_claim_single_precision_only_where_it_was_used(metric):
    single, double = (sm.pairwise(noise(3), metric, precision=precision) for precision in ("float32", "float64"))
    assert ("single precision" in methods(single, 3)[0]) == (single.values != double.values).any()


def test_methods_name_the_alignment_that_was_made():
    trials = noise(12).reshape(3, 20, 4, 3)
    assert "one-to-one matching" in methods(sm.pairwise(trials, sm.Gaussian(group="permutation")), 3)[0]
    assert "may also change sign" in methods(sm.pairwise(noise(3), sm.Permutation(signed=True)), 3)[0]
    text, _ = methods(sm.pairwise(trials + 9 * noise(3)[:, :, None], sm.Energy(group="identity", debiased=True)), 3)
    assert "no alignment" in text
    assert "search" not in text


def test_methods_say_that_test_stimuli_are_not_counted():
    text, _ = methods(sm.pairwise(noise(3)[:, :15], test=noise(3)[:, 15:]), 3)
    assert "(15 stimuli" in text
    assert "separate test stimuli" in text


def test_methods_say_whether_repeats_were_averaged():
    trials = [sm.Trials(one) for one in noise(12).reshape(3, 20, 4, 3)]
    assert "averaged over the repeats" in methods(sm.pairwise(trials), 3)[0]
    assert "averaged over the repeats" not in methods(sm.pairwise(trials, sm.Gaussian(group="identity")), 3)[0]


def test_a_loaded_result_with_users_code(report, tmp_path):
    sm.pairwise(noise(3), sm.ShapeMetric(features=np.tanh)).save(tmp_path / "d.npz")
    text, _ = report(sm.load_distances(tmp_path / "d.npz"))
    assert "with the metric ShapeMetric(features=<numpy.tanh>, " in text
