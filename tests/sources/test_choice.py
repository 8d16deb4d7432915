"""`stimuli=`, `drop_stimuli=` and `missing=`, with factorial axes and several variables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one

TRIALS = {"axes": "stimulus,repeat,neuron"}
NAMES = list("abcdefgh")


@pytest.fixture
def gappy(rng):
    """Two recordings of 6 stimuli × 4 repeats × 5 neurons. The first lacks single values, and one whole repeat."""
    a, b = rng.normal(size=(2, 6, 4, 5))
    a[1, 0, 2] = a[4, 3, 2] = a[4, 1, 0] = a[5, 2] = np.nan
    np.save("a.npy", a)
    np.save("b.npy", b)
    return a, b


def test_the_default_is_an_error_that_names_the_choices(gappy):
    pd.DataFrame(gappy[0][:, 0], NAMES[:6]).add_prefix("n").to_csv("a.csv")
    for path, options in (("a.npy", TRIALS), ("a.csv", {}), ("a.npy", {"axes": "stimulus,time,neuron"})):
        with pytest.raises(InputError, match="mean-of-trials, drop-neurons or drop-stimuli"):
            sm.pairwise(sm.read(path, **options))


def test_mean_of_trials(gappy):
    with pytest.warns(ShapeWarning, match="3 of 115 in 'a'; 0 of 120 in 'b'"):
        found = read_all(".", missing="mean-of-trials", **TRIALS)
    assert_allclose(list(found.values()), np.nanmean(gappy, axis=2))


def test_drop_neurons(gappy):
    with pytest.warns(ShapeWarning, match="2 of 5 in 'a'; 0 of 5 in 'b'"):
        found = read_all(".", missing="drop-neurons", **TRIALS)
    assert_allclose(found["a"].means, np.nanmean(gappy[0], axis=1)[:, [1, 3, 4]])
    assert (found["a"].counts.tolist(), found["b"].shape) == ([4, 4, 4, 4, 4, 3], (6, 4, 5))


def test_drop_stimuli_drops_them_from_every_recording(gappy):
    with pytest.warns(ShapeWarning, match="2 of 6 in 'a', 'b'"):
        found = read_all(".", missing="drop-stimuli", runs="repeat", **TRIALS)
    assert_allclose([one.means for one in found.values()], np.nanmean(gappy, axis=2)[:, [0, 2, 3, 5]])
    assert found["a"].runs.tolist() == list("0123" * 3 + "013")


def test_a_neuron_with_no_trial_of_a_stimulus_takes_a_second_choice(gappy):
    gappy[0][3, :, 4] = np.nan
    np.save("a.npy", gappy[0])
    with pytest.warns(ShapeWarning), pytest.raises(InputError, match=r"a\.npy.*mean-of-trials,drop-neurons"):
        read_all(".", missing="mean-of-trials", **TRIALS)
    with pytest.warns(ShapeWarning):
        found = [read_all(".", missing=["mean-of-trials", f"drop-{what}"], **TRIALS) for what in ("neurons", "stimuli")]
    assert [one["a"].shape for one in found] == [(6, 4), (5, 5)]


@pytest.mark.parametrize("form", ["wide", "long"])
def test_gaps_in_tables_go_by_label(X, form):
    frame = pd.DataFrame(X, pd.Index(NAMES, name="stimulus"), pd.Index(["n1", "n2", "n3", "n4"], name="neuron"))
    frame[::-1].to_csv("b.csv")
    frame.loc["b", "n3"] = np.nan
    (frame if form == "wide" else frame.stack().dropna().rename("value")).to_csv("a.csv")
    with pytest.warns(ShapeWarning):
        found = [read_all(".", missing=f"drop-{what}") for what in ("neurons", "stimuli")]
    assert list(found[0]["a"].columns) == ["n1", "n2", "n4"]
    assert [sorted(one.index) for one in found[1].values()] == [list("acdefgh")] * 2


def test_a_gap_in_one_time_bin_drops_the_whole_stimulus(gappy):
    with pytest.warns(ShapeWarning, match="3 of 6"):
        found = read_all(".", missing="drop-stimuli", axes="stimulus,time,neuron")
    assert_array_equal(found["b"], gappy[1][[0, 2, 3]].reshape(-1, 5))


def test_a_matrix_loses_only_the_stimuli_that_it_lacks(X):
    D = squareform(pdist(X))
    D[2] = D[:, 2] = np.nan
    np.save("a.npy", D)
    with pytest.warns(ShapeWarning, match="1 of 8"):
        found = read_one("a.npy", holds="dissimilarities", missing="drop-stimuli")
    assert_allclose(found.matrix, squareform(pdist(np.delete(X, 2, axis=0))))


def test_dropping_the_stimuli_that_have_gaps_is_enough_and_other_gaps_stay_errors(gappy):
    with pytest.warns(ShapeWarning, match="as asked: 3 of 6"):
        assert read_all(".", drop_stimuli=[1, 4, 5], **TRIALS)["a"].shape == (3, 4, 5)
    with pytest.warns(ShapeWarning), pytest.raises(InputError, match=r"a\.npy.*NaN"):
        read_all(".", drop_stimuli=[1, 4], **TRIALS)


def test_stimuli_from_a_file_that_is_no_recording(X):
    pd.DataFrame(X, NAMES).add_prefix("n").to_csv("a.csv")
    Path("keep.csv").write_text("stimulus\nh\nb\nc\n")
    with pytest.warns(ShapeWarning, match="5 of 8 in 'a'"):
        assert list(read_one(".", stimuli="keep.csv").index) == ["h", "b", "c"]


def test_infinities_are_never_missing_values(gappy):
    np.save("b.npy", gappy[1] * [1, 1, np.inf, 1, 1])
    with pytest.warns(ShapeWarning), pytest.raises(InputError, match="infinite"):
        read_all(".", missing="drop-neurons", **TRIALS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "fill"}, "missing must be one of"),
        ({"missing": "drop-neurons,drop-stimuli"}, "Choose one"),
        ({"missing": "mean-of-trials", "axes": "stimulus,time,neuron"}, "none are named"),
        ({"missing": "drop-neurons", "axes": "stimulus,time,neuron"}, "Every neuron of 'a'"),
        ({"axes": "stimulus,repeat,repeat"}, "only stimulus may occur twice"),
    ],
)
def test_refusals(gappy, options, message):
    with pytest.raises(InputError, match=message):
        sm.read(".", **options)


def test_of_several_stimulus_axes_the_last_varies_fastest(rng):
    values = rng.normal(size=(2, 5, 3, 4, 6))
    scipy.io.savemat("x.mat", {"V1": values, "V2": 2 * values[..., :1], "notes": np.eye(3)})
    found = read_all("x.mat", variable=["V1", "V2"], axes="stimulus,neuron,stimulus,repeat,stimulus", runs="repeat")
    assert list(found) == ["x/V1", "x/V2"]
    expected = [values[size, :, movie, :, frame].mean(axis=1) for size, movie, frame in np.ndindex(2, 3, 6)]
    assert_allclose(found["x/V1"].means, expected)
    assert found["x/V2"].shape == (6, 4, 5)


def test_several_sheets_and_a_file_that_has_no_variables(X):
    with pd.ExcelWriter("book.xlsx") as book:
        for name in ("V1", "V2", "V4"):
            pd.DataFrame(X).add_prefix("n").to_excel(book, sheet_name=name, index=False)
    np.save("other.npy", X)
    assert sm.read(".", variable=["V4", "V1"]).labels == ("book/V4", "book/V1", "other")
