"""Choosing stimuli, and renaming."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.collection import Entry
from shapemetrics.core.rows import Rows
from tests.samples import related

X, Y = related([4, 5], 8)
NAMES = list("abcdefgh")
ORDER = [5, 2, 7, 0, 1, 6, 3, 4]


def every_form():
    shuffled = np.array(NAMES)[ORDER]
    return {
        "frame": pd.DataFrame(X, NAMES),
        "shuffled": pd.DataFrame(X[ORDER], shuffled),
        "xarray": xr.DataArray(X[ORDER].T, dims=("neuron", "stimulus"), coords={"image_id": ("stimulus", shuffled)}),
        "trials": sm.Trials(np.vstack([X - 1, X + 1]), NAMES * 2, runs=[0] * 8 + [1] * 8),
        "moments": sm.Moments(pd.DataFrame(X, NAMES), np.tile(np.eye(4), (8, 1, 1))),
        "matrix": sm.Dissimilarities(pdist(X[ORDER]), shuffled),
        "array": X,
        "list": X.tolist(),
        "sparse": scipy.sparse.coo_array(X),
    }


@pytest.mark.filterwarnings("ignore:The labelled representations list")
@pytest.mark.parametrize(
    ("keep", "rows"),
    [
        (["g", "a", "c", "d"], [6, 0, 2, 3]),
        ("g,a,c,d", [6, 0, 2, 3]),
        (np.array([6, 0, 2, -1]), [6, 0, 2, 7]),
        (slice(1, None, 2), [1, 3, 5, 7]),
        ("2:6", [2, 3, 4, 5]),
        (np.arange(8) > 2, [3, 4, 5, 6, 7]),
        (pd.Series(np.array(ORDER) > 3, np.array(NAMES)[ORDER]), [4, 5, 6, 7]),
    ],
    ids=str,
)
def test_every_form_keeps_the_same_stimuli(keep, rows):
    networks = sm.Collection({**every_form(), "other": Y}).select_stimuli(keep)
    found = sm.pairwise(pickle.loads(pickle.dumps(networks)))
    assert_allclose(found.values[-1, :-1], sm.Procrustes().distance(X[rows], Y[rows]), atol=1e-7)
    assert all(type(networks[name]) is type(data) for name, data in every_form().items() if name != "sparse")


def test_integers_are_labels_where_rows_are_labelled_with_integers():
    networks = sm.Collection([pd.DataFrame(X, [10, 3, 1, 0, 7, 2, 5, 4])])
    assert_array_equal(networks.select_stimuli([0, 1, 10])["0"], X[[3, 2, 0]])
    assert_array_equal(networks.select_stimuli(slice(2))["0"], X[:2])


def test_labels_may_hold_commas():
    networks = sm.Collection([pd.DataFrame(X[:3], ["2,3-butanedione", "mint", "1,8-cineole"])])
    assert list(networks.select_stimuli("1,8-cineole, mint")["0"].index) == ["1,8-cineole", "mint"]


def test_time_bins_go_with_their_stimulus(tmp_path):
    np.save(tmp_path / "x.npy", values := np.arange(24.0).reshape(4, 3, 2))
    plain = sm.read(tmp_path, axes="stimulus,time,neuron")
    assert_array_equal(plain.select_stimuli([3, 1])["x"], values[[3, 1]].reshape(6, 2))
    trials = sm.read(tmp_path, axes="trial,time,neuron", conditions=["l", "r", "l", "up"])
    assert trials.select_stimuli(["up"])["x"].stimuli == ("up/0", "up/1", "up/2")


def test_two_panels_share_thirty_odours():
    odours, (first, second) = [f"odour {k}" for k in range(58)], related([4, 5], 58)
    panels = {"a": pd.DataFrame(first, odours)[:33], "b": pd.DataFrame(second, odours)[:2:-1]}
    with pytest.warns(ShapeWarning, match="25 of 55 in 'b'; 3 of 33 in 'a'"):
        shared = sm.Collection(panels).shared_stimuli()
    assert sm.pairwise(shared).values[0, 1] == pytest.approx(sm.Procrustes().distance(first[3:33], second[3:33]))
    with pytest.raises(InputError, match=r"--stimuli shared"):
        sm.pairwise(panels)


def test_nothing_is_loaded_until_it_is_used():
    def fail():
        raise AssertionError("loaded")

    networks = sm.Collection({"a": Entry(fail, None, (8, 4), Rows.labelled(NAMES))})
    assert networks.select_stimuli(["a", "b"]).shared_stimuli().rename(str.upper).labels == ("A",)


def test_rename():
    networks = sm.Collection({"a": X, "b": Y})
    assert networks.rename({"a": "b", "b": 1, "c": "unused"}).labels == ("b", "1")
    assert networks.rename(pd.Series({"b": "V2"}))["V2"] is Y


FRAMES = sm.Collection({"a": pd.DataFrame(X, NAMES), "b": pd.DataFrame(Y[:6], NAMES[:6])})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FRAMES.select_stimuli(["a", "z"]), "no stimulus 'z'"),
        (lambda: FRAMES.select_stimuli(["a", "h"]), "'b' has no stimulus 'h'"),
        (lambda: FRAMES.select_stimuli(["a", "a"]), "distinct"),
        (lambda: FRAMES.select_stimuli(slice(3)), "the stimuli differ"),
        (lambda: FRAMES.select(["a"]).select_stimuli([]), "No stimulus is left"),
        (lambda: sm.Collection([X]).select_stimuli(["a"]), "no labels"),
        (lambda: sm.Collection([X]).select_stimuli([8]), "from 0 to 7"),
        (lambda: sm.Collection([X]).select_stimuli([7, -1]), "same stimulus"),
        (lambda: sm.Collection([X]).select_stimuli([True, False]), "a mask has 8"),
        (lambda: sm.Collection([X, Y[:6]]).select_stimuli([0, 1]), "has 6 stimuli"),
        (lambda: sm.Collection([X, Y]).shared_stimuli(), "have none"),
        (lambda: sm.Collection([pd.DataFrame(X, NAMES), pd.DataFrame(X)]).shared_stimuli(), "No stimulus is in all"),
        (lambda: FRAMES.rename(lambda label: "same"), "distinct"),
        (lambda: FRAMES.rename({"A": "x"}), "There is no 'A'"),
        (lambda: FRAMES.rename(lambda label: None), "no new label"),
        (lambda: FRAMES.rename(["x", "y"]), "takes a mapping"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_numeric_coordinate_serves_to_choose_and_to_match():
    values, angles = np.random.default_rng(0).normal(size=(6, 3)), np.arange(2, 8)
    array = xr.DataArray(values, {"angle": ("presentation", angles)}, ("presentation", "neuroid"))
    networks = sm.Collection({"a": array, "b": pd.DataFrame(values, angles)[:0:-1]})
    for choice in ([3, 4], "3.0,4.0"):
        assert_array_equal(networks.select(["a"]).select_stimuli(choice)["a"], values[1:3])
    with pytest.warns(ShapeWarning, match="not all recordings have|put in order by 'angle'"):
        assert sm.pairwise(networks.shared_stimuli())["a", "b"] == 0
