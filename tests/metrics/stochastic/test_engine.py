import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.core.comparer import Job, stack
from shapemetrics.core.metric import method_of
from shapemetrics.core.representation import represent
from shapemetrics.core.trials import repeats_by_stimulus
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import make_problem
from shapemetrics.engine.run import solve

from .definitions import literal, noisy, padded, rotation

METRICS = [sm.Gaussian(), sm.Gaussian(shrinkage=0.2), sm.Energy(), sm.Energy(group="permutation", width=7)]
NETWORKS = {f"n{k}": noisy(k, 10, 5 + k % 3, 6 + k % 2) for k in range(5)}


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_a_value_depends_on_its_pair_alone(metric):
    D = sm.pairwise(NETWORKS, metric, n_jobs=1)
    backwards = sm.pairwise(dict(reversed(NETWORKS.items())), metric, n_jobs=3, precision="float32")
    np.testing.assert_array_equal(backwards.values[::-1, ::-1], D.values)
    np.testing.assert_array_equal(sm.cross({"query": NETWORKS["n3"]}, NETWORKS, metric).values[0], D.values[3])
    assert metric.distance(NETWORKS["n4"], NETWORKS["n1"]) == D["n1", "n4"]


@pytest.mark.parametrize(
    ("metric", "kind"),
    [
        (sm.Gaussian(mean_weight=0.5, shrinkage=0.1, n_restarts=1, random_state=3), "approximation"),
        (sm.Gaussian(mean_weight=2), "distance"),
        (sm.Energy(group="permutation"), "approximation"),
        (sm.Energy(group="identity"), "distance"),
        (sm.Energy(group="identity", debiased=True), "approximation"),
    ],
    ids=str,
)
def test_results_save_and_load(metric, kind, tmp_path):
    D = sm.pairwise(NETWORKS, metric)
    D.save(tmp_path / "result.npz")
    loaded = sm.load_distances(tmp_path / "result.npz")
    assert (loaded.kind, loaded.metric) == (kind, replace(metric, width=7 if metric.group == "permutation" else None))
    assert loaded.metric.distance(NETWORKS["n0"], NETWORKS["n2"]) == loaded["n0", "n2"]


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_held_out_distances_use_the_fitted_origin_and_map(metric):
    test = {label: noisy(9 + k, 4, 3, X.shape[-1]) for k, (label, X) in enumerate(NETWORKS.items())}
    D = sm.pairwise(NETWORKS, metric, test=test)
    assert D.kind == "held-out"
    for a, b in (("n0", "n1"), ("n1", "n0"), ("n2", "n4")):
        alignment = pickle.loads(pickle.dumps(metric.align(NETWORKS[a], NETWORKS[b])))
        new = [test[label] - NETWORKS[label].mean(axis=(0, 1)) for label in (a, b)]
        assert D[a, b] == pytest.approx(literal(metric, *new, alignment.rotation), abs=1e-9)
        assert alignment.distance(test[a], test[b]) == pytest.approx(D[a, b], abs=1e-9)
        A, B = alignment.transform(test[a], test[b])
        np.testing.assert_allclose(A, padded(new[0], A.shape[-1]), atol=1e-12)
        np.testing.assert_allclose(B, padded(new[1], B.shape[-1]) @ alignment.rotation, atol=1e-12)


@pytest.mark.parametrize("metric", METRICS[:3], ids=repr)
def test_directions_that_the_fit_never_saw_are_left_out(metric):
    X = noisy(0, 6, 3, 40)
    with pytest.warns(sm.ShapeWarning, match="left out"):
        assert sm.cross_validate([X, X @ rotation(40)], metric, folds=2)[0, 1] < 1e-7


@pytest.mark.parametrize("metric", [sm.Gaussian(center=False), sm.Energy(center=False)], ids=repr)
def test_unseen_directions_can_be_kept_as_unmatched(metric):
    X, Y, new_x, new_y = (noisy(k) for k in range(4))
    X[..., 3] = Y[..., 3] = 0
    problem = replace(make_problem(metric, [X, Y], test=[new_x, new_y]), keep_unmatched=True)
    T = np.eye(5)[[0, 1, 2, 4, 3]]
    T[:3, :3] = metric.align(X, Y).rotation[:3, :3]
    assert solve(problem, Execution())[0, 1] == pytest.approx(literal(metric, new_x, new_y, T), abs=1e-9)


def test_transform_keeps_the_form_of_its_input():
    X = noisy(0)
    trials = sm.Trials(X.reshape(-1, 4)[1:], np.repeat(list("abcdefgh"), 7)[1:])
    Y = X @ rotation(4)
    moments = sm.Moments(Y.mean(axis=1), [np.cov(one.T) for one in Y])
    A, B = sm.Gaussian().align(trials, moments).transform(trials, moments)
    assert (A.stimuli, A.counts.tolist(), B.covariances.shape) == (trials.stimuli, [6] + [7] * 7, (8, 4, 4))
    assert sm.Gaussian(group="identity").distance(A, B) == pytest.approx(sm.Gaussian().distance(trials, moments))


@pytest.mark.parametrize("metric", [sm.Gaussian(), sm.Gaussian(shrinkage=0.1), sm.Energy()], ids=repr)
@pytest.mark.parametrize("shape", [(50, 30, 20), (6, 5, 300), (3, 300, 4), (400, 3, 3)], ids=str)
def test_cost_bounds_the_memory_in_use(metric, shape):
    X = noisy(0, *shape)
    pair = [represent(one, "X") for one in (X, X + noisy(1, *shape) / 3)]
    comparer, first = method_of(metric).comparer(Job((shape, shape))), np.zeros(1, dtype=int)
    cost = comparer.cost(shape)
    metric.distance(noisy(0), noisy(1))  # imports are not a cost of the run

    def measured(function):
        tracemalloc.start()
        try:
            return function(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    prepared, peak = measured(lambda: comparer.prepare(pair[0]))
    assert peak <= cost.preparing
    assert sum(array.nbytes for array in prepared.values()) <= cost.prepared
    blocks = stack([prepared]), stack([comparer.prepare(pair[1])])
    _, peak = measured(lambda: comparer.compare(*blocks, first, first))
    assert (cost.pair + cost.tile) / 30 <= peak <= cost.pair + cost.tile


X = noisy(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.Gaussian().distance(X[:, 0], X), "stimuli × repeats × neurons"),
        (lambda: sm.pairwise([X[:, 0], X[:, 1]], sm.Energy()), "--conditions"),
        (lambda: sm.pairwise([X[..., None], X], sm.Energy()), "stimuli × repeats × neurons"),
        (lambda: sm.Gaussian().distance(X[:, :1], X), "single repeat"),
        (lambda: sm.Energy(debiased=True).distance(X, X[:, :1]), "'Y' has a single repeat"),
        (lambda: sm.Energy().distance(X, sm.Moments(X[:, 0], np.zeros((8, 4, 4)))), "use Gaussian"),
        (lambda: sm.Gaussian(group="permutation").distance(X, X[..., :2]), "pass width"),
        (lambda: sm.pairwise([X, X], sm.Energy(group="permutation", width=3)), "never grows"),
        (lambda: sm.Gaussian().align(X, X).distance(X, X[..., :2]), "same neurons"),
        (lambda: sm.Gaussian(group="identity", n_components=2), "PCA discards"),
        (lambda: sm.Gaussian(width=5), "takes no width"),
        (lambda: sm.Gaussian(mean_weight=3), "from 0 to 2"),
        (lambda: sm.Gaussian(shrinkage=-1), "from 0 to 1"),
        (lambda: sm.Energy(group="orth"), "'orthogonal'"),
        (lambda: sm.Energy(random_state=None), "whole number"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sm.InputError, match=message):
        call()


@pytest.mark.parametrize("name", ["gaussian", "energy"])
def test_the_command_line(name, cli, tmp_path):
    (tmp_path / "in").mkdir()
    for label in ("n0", "n1", "n2"):
        np.save(tmp_path / "in" / f"{label}.npy", NETWORKS[label])
    flags = ("--axes", "stimulus,repeat,neuron", "--metric", name, "--n-restarts", 2)
    outcome = cli("compare", tmp_path / "in", *flags, "--out", tmp_path / "out")
    assert outcome.status == 0, outcome.err
    D = sm.load_distances(tmp_path / "out")
    assert D.metric == getattr(sm, name.title())(n_restarts=2)
    assert D["n0", "n1"] == D.metric.distance(NETWORKS["n0"], NETWORKS["n1"])


@pytest.mark.parametrize("metric", [sm.Gaussian(n_restarts=0), sm.Energy(n_restarts=0)], ids=repr)
def test_finger_recordings(metric, shared):
    recordings = sm.read(shared / "data/finger-fmri/data_recipe_correlation.mat", variable="Data", conditions="condVec")
    X, Y = (recordings[label] for label in list(recordings)[:2])
    alignment = metric.align(X, Y)
    sides = [[one - side.means.mean(axis=0) for one in repeats_by_stimulus(side)] for side in (X, Y)]
    assert alignment.distance(X, Y) == pytest.approx(literal(metric, *sides, alignment.rotation), rel=1e-8)


def test_spare_threads_do_not_change_the_rounding():
    pair = [noisy(k, 10, 8, 200) for k in range(2)]
    metric = sm.Energy(n_restarts=0)
    assert sm.pairwise(pair, metric, n_jobs=2)[0, 1] == metric.distance(*pair)
