import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics.sources.digits import train_classifiers
from tests.analysis.geometry.spaces import draw, every_space, labelled, rotated


def alike(count, shape=(40, 5), seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=shape)
    return [rotated(shared + 0.5 * rng.normal(size=shape), rng) for _ in range(count)]


def errors(D, exact):
    upper = np.triu_indices(len(D), 1)
    return np.abs(D.values[upper] / exact.values[upper] - 1)


@every_space
def test_values_are_upper_bounds_with_their_error_reported(metric, shapes):
    networks = draw(shapes)
    D, exact = sm.approximate_pairwise(networks, metric), sm.pairwise(networks, metric)
    assert (D.kind, D.metric, D.hashes, D.shapes) == ("approximation", exact.metric, exact.hashes, exact.shapes)
    assert_array_equal(D.values, D.values.T)
    assert not D.values.diagonal().any()
    assert (D.values >= exact.values - 1e-7).all()
    median, p95, worst = np.percentile(errors(D, exact), [50, 95, 100])
    assert D.details["error"] == pytest.approx({"median": median, "p95": p95, "worst": worst, "pairs": 10}, abs=1e-6)


@pytest.mark.parametrize("ground", ["angular", "euclidean"])
def test_values_are_those_of_aligning_each_network_to_the_mean(ground):
    networks, metric = alike(12), sm.Procrustes(ground=ground, center=False)
    mean = sm.frechet_mean(networks, metric).mean
    aligned = [metric.align(mean, X).transform(mean, X)[1] for X in networks]
    unaligned = sm.ShapeMetric(features=sm.features.Identity(), group=sm.groups.Identity(), ground=ground)
    assert_allclose(sm.approximate_pairwise(networks, metric), sm.pairwise(aligned, unaligned), rtol=1e-3)


def test_the_sampled_error_holds_for_all_pairs_of_trained_networks():
    networks = train_classifiers(np.full(40, 0.05), widths=(24,), epochs=5).layers[0]
    exact = sm.pairwise(networks)
    bounds, calibrated = (sm.approximate_pairwise(networks, calibrate=flag) for flag in (False, True))
    for D in (bounds, calibrated):
        assert D.details["error"]["pairs"] == 200
        assert D.details["error"]["median"] == pytest.approx(np.median(errors(D, exact)), rel=0.25)
    assert np.median(errors(calibrated, exact)) < np.median(errors(bounds, exact)) / 2 < 0.01
    assert_allclose(calibrated, bounds.values * calibrated.details["scale"])


@pytest.mark.parametrize("calibrate", [False, True])
def test_copies_are_no_distance_apart_and_no_error(calibrate):
    rng, (X,) = np.random.default_rng(0), draw([(20, 4)])
    D = sm.approximate_pairwise([rotated(X, rng) for _ in range(4)], calibrate=calibrate)
    assert D.values.max() < 1e-12
    assert D.details["error"]["worst"] == 0


@pytest.mark.parametrize("count", [1, 2])
def test_so_few_networks_are_exact(count):
    D = sm.approximate_pairwise(alike(count))
    assert_array_equal(D, sm.pairwise(alike(count)))
    assert D.details["method"] == "exact"


def test_features_wider_than_those_in_the_mean_lose_nothing(monkeypatch):
    networks = [X * (np.arange(6) < 2 + k // 5) for k, X in enumerate(alike(24, (400, 6)))]
    metric = sm.ShapeMetric(features=lambda X: X[:, X.any(axis=0)], ground="euclidean")
    mean = networks[0][:, :2]
    monkeypatch.setattr("shapemetrics.analysis.geometry.approximate._rough_mean", lambda *arguments: mean)
    D, exact = sm.approximate_pairwise(networks, metric, memory_limit="1MB"), sm.pairwise(networks, metric)
    assert (D.values >= exact.values - 1e-7).all()
    assert_allclose(D.values[0], exact.values[0], atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"n_jobs": 1}, {"precision": "float32"}, {"memory_limit": "300kB"}, {"device": "torch:cpu"}], ids=str
)
def test_execution_options_keep_the_values(options):
    networks = alike(20)
    assert_allclose(sm.approximate_pairwise(networks, **options), sm.approximate_pairwise(networks), atol=1e-4)


def test_labels_warnings_and_saving(tmp_path):
    networks = draw([(6, 9)] * 4)
    frames = {f"net{k}": labelled(X, k) for k, X in enumerate(networks)}
    assert_allclose(sm.approximate_pairwise(frames), sm.approximate_pairwise(networks), atol=1e-7)
    with pytest.warns(sm.ShapeWarning, match="vacuous") as caught:
        D = sm.approximate_pairwise(frames, sm.Linear(0))
    assert len(caught) == len(D.warnings) == 1
    D.save(tmp_path / "D.npz")
    loaded = sm.load_distances(tmp_path / "D.npz")
    assert (loaded.kind, loaded.details, loaded.labels) == ("approximation", D.details, tuple(frames))
    with pytest.raises(sm.InputError, match="cannot be reused"):
        sm.pairwise(frames, sm.Linear(0), reuse=D)
