import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, Moments, Trials
from shapemetrics.core.matching import read_pair
from shapemetrics.core.representation import represent

X = np.random.default_rng(0).normal(size=(6, 2))


def test_unequal_repeats():
    trials = Trials(X, [10, -1.5, 10.0, 2, 10, 2])
    assert (trials.stimuli, trials.counts.tolist(), trials.shape) == (("-1.5", "2", "10"), [1, 2, 3], (3, 3, 2))
    assert_allclose(trials.means, [X[1], X[[3, 5]].mean(axis=0), X[[0, 2, 4]].mean(axis=0)])


def test_several_factors_make_one_condition():
    factors = pd.DataFrame({"side": list("LLRRLL"), "level": [1, 2, 1, 1, 1, 2]})
    assert Trials(X, factors).stimuli == Trials(X, factors.to_numpy()).stimuli == ("L/1", "L/2", "R/1")


def test_conditions_match_whatever_their_type():
    levels = [0.1, 0.2, 0.3] * 2
    first, second = read_pair(Trials(X, np.array(levels, "f4")), Trials(X[::-1], levels[::-1]))
    assert_allclose(first.values, second.values)


def test_padding_is_dropped_on_request():
    padded = np.stack([X[:3], [X[3], X[4], [np.nan] * 2]])
    assert_array_equal(Trials(padded, nan_padded=True).responses, X[:5])
    with pytest.raises(InputError, match="nan_padded=True"):
        Trials(padded)
    padded[0, 0, 0] = np.nan
    with pytest.raises(InputError, match="1 entry"):
        Trials(padded, nan_padded=True)


def test_named_axes_are_put_in_order():
    data = np.arange(24.0).reshape(2, 3, 4)
    array = pytest.importorskip("xarray").DataArray(data, dims=("stimulus", "repeat", "neuron"))
    assert_array_equal(Trials(array.transpose("neuron", "repeat", "stimulus")).means, data.mean(axis=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "need conditions"),
        ((X, [1, 2]), "2 condition labels"),
        ((X, [1, 2, None, 1, 2, np.nan]), "missing in 2 rows"),
        ((pd.DataFrame(X), pd.Series(range(6))[::-1]), "different row labels"),
        ((X[0], [1, 2]), "trials × neurons"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        Trials(*arguments)


def test_moments_need_covariances():
    with pytest.raises(InputError, match="positive semidefinite"):
        Moments(X, np.tile(-np.eye(2), (6, 1, 1)))


def test_labels_are_the_same_in_any_container():
    torch = pytest.importorskip("torch")
    tones = np.float32([0.1, 2] * 3)
    for conditions in (
        list(torch.tensor(tones)),
        pd.DataFrame({"tone": tones}),
        tones[:, None].astype(str).astype(float).tolist(),
    ):
        assert Trials(X, conditions).stimuli == ("0.1", "2")
    assert Trials(X, [[0, 1.0], [1, 1]] * 3).stimuli == ("0/1", "1/1")


@pytest.mark.parametrize("conditions", [dict(enumerate("ababab")), set("abcdef")])
def test_conditions_need_an_order(conditions):
    with pytest.raises(InputError, match="Pass a list"):
        Trials(X, conditions)


def test_a_table_of_factors_is_not_flattened_to_fit():
    with pytest.raises(InputError, match="3 condition labels"):
        Trials(X, np.ones((3, 2)))


def test_runs_follow_their_trials():
    trials = Trials(X, list("bababc"), runs=["r10", "r2", "r2", "r10", "r1", "r2"])
    assert repr(trials) == "<Trials: 6 trials of 3 stimuli in 3 runs, 2 neurons>"
    one = represent(trials, "one")
    assert [runs.tolist() for runs in one.copy().runs] == [[1, 2], [2, 1, 0], [1]]
    assert [runs.tolist() for runs in one.take(np.array([2, 0])).take_neurons(np.array([1])).runs] == [[1], [1, 2]]


@pytest.mark.parametrize("runs", [range(1, 4), [[1, 2, 3], [1, None, 3]], np.array([[1, 2, 3], [1, np.nan, 3]])])
def test_padding_is_dropped_from_runs(runs):
    padded = X.reshape(2, 3, 2).copy()
    padded[1, 1] = np.nan
    assert Trials(padded, nan_padded=True, runs=runs).runs.tolist() == list("12313")


def test_runs_are_hashed_and_old_pickles_have_none():
    plain, *others = (Trials(X.reshape(2, 3, 2), runs=runs) for runs in (None, [0, 1, 2], [0, 1, 1]))
    assert len({represent(trials, "one").content_hash() for trials in (plain, *others)}) == 3
    del plain.runs
    assert pickle.loads(pickle.dumps(plain)).runs is None


@pytest.mark.parametrize(
    ("shape", "runs", "message"),
    [
        ((6, 2), [1, 2], "2 run labels"),
        ((6, 2), [1, 1, None, 2, 2, 2], "run is missing in 1 row, first in row 2"),
        ((6, 2), {1, 2}, "Runs are one label per trial"),
        ((2, 3, 2), [1, 2], "one label per repeat"),
        ((2, 3, 2), "abc", "one label per repeat"),
        ((2, 3, 2), [[1, 2, 3], [1, np.nan, 3]], "first in row 1"),
    ],
)
def test_bad_runs(shape, runs, message):
    with pytest.raises(InputError, match=message):
        Trials(X.reshape(shape), list("ababab")[: shape[0]], runs=runs)
