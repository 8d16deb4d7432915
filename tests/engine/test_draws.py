"""Resampling keeps the rows of one stimulus together, however the data say which those are."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import shapemetrics as sm
from shapemetrics.engine.draws import stream, streams

MOVIES, FRAMES = 12, 3
GROUPS = np.repeat(np.arange(MOVIES), FRAMES)
TIMES = np.tile(np.arange(FRAMES), MOVIES)


def movies(rng, count=MOVIES, frames=FRAMES, neurons=4):
    return rng.normal(size=(count, 1, neurons)) + 0.3 * rng.normal(size=(count, frames, neurons))


def read(folder, array, axes="stimulus,time,neuron", **options):
    np.save(folder / "movies.npy", array)
    (found,) = sm.read(folder / "movies.npy", axes=axes, **options).values()
    return found


def long_table(folder, array, **more):
    movie, time, neuron = np.indices(array.shape).reshape(3, -1)
    table = {"stimulus": movie, "time": time, "neuron": neuron, "value": array.ravel(), **more}
    pd.DataFrame(table).to_csv(folder / "long.csv", index=False)
    (found,) = sm.read(folder / "long.csv").values()
    return found


def flat(array):
    return array.reshape(-1, array.shape[-1])


SOURCES = {
    "time axis": read,
    "changed": lambda folder, A: (read(folder, A) * 1.0)[:, :4].copy(),
    "repeats": lambda folder, A: read(folder, A[None], "repeat,stimulus,time,neuron"),
    "conditions": lambda folder, A: read(folder, A, conditions=list(range(MOVIES))),
    "means": lambda folder, A: read(folder, A, conditions=list(range(MOVIES))).means,
    "by position": lambda folder, A: read(folder, A, conditions=list(range(MOVIES)), match_rows="position"),
    "long table": long_table,
    "long trials": lambda folder, A: long_table(folder, A, repeat=0),
    "repeated labels": lambda _, A: pd.DataFrame(flat(A), GROUPS),
    "levels": lambda _, A: pd.DataFrame(flat(A), pd.MultiIndex.from_arrays([GROUPS, TIMES], names=["film", "time"])),
    "coordinates": lambda _, A: xr.DataArray(flat(A), dims=("row", "neuron"), coords={"movie_id": ("row", GROUPS)}),
}
METHODS = {
    "folds": lambda X, Y, **given: sm.cross_validate([X, Y], **given).values,
    "shuffles": lambda X, Y, **given: sm.permutation_test(X, Y, n_permutations=9, **given).null,
    "subsets": lambda X, Y, **given: sm.convergence(X, Y, n_repeats=2, **given).mean,
    "interval": lambda X, Y, **given: sm.estimate(X, Y, **given).high,
    "intervals": lambda X, Y, **given: sm.pairwise_intervals([X, Y], **given).high,
}


@pytest.mark.filterwarnings("ignore:Intervals cover the sampling", "ignore:Rows with the same label")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("method", METHODS)
def test_known_stimuli_are_the_default_groups(tmp_path, source, method):
    rng = np.random.default_rng(0)
    A, run = movies(rng), METHODS[method]
    X, Y = flat(A) + 0.1 * rng.normal(size=flat(A).shape), SOURCES[source](tmp_path, A)
    grouped, single = run(X, flat(A), groups=GROUPS), run(X, flat(A))
    assert np.shape(grouped) != np.shape(single) or not np.allclose(grouped, single)
    np.testing.assert_allclose(run(X, Y), grouped, atol=1e-9)
    np.testing.assert_allclose(run(X, Y, groups=np.arange(len(X)) + 100), single, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_too_few_known_stimuli_warn_where_stated_groups_are_refused(tmp_path, method):
    rng, run = np.random.default_rng(1), METHODS[method]
    X = read(tmp_path, rng.normal(size=(40, 3)), "time,neuron")
    Y = np.asarray(X) + 0.1 * rng.normal(size=X.shape)
    with pytest.warns(sm.ShapeWarning, match="40 rows belong to 1 stimulus, but were resampled as if"):
        found = run(X, Y)
    np.testing.assert_array_equal(found, run(np.asarray(X), Y))
    with pytest.raises(sm.InputError, match="groups of stimuli"):
        run(X, Y, groups=[0] * 40)


def test_a_method_that_takes_no_groups_says_so_in_its_result(tmp_path):
    X = read(tmp_path, movies(np.random.default_rng(2)))
    Y = X + 0.1 * np.random.default_rng(3).normal(size=X.shape)
    with pytest.warns(sm.ShapeWarning, match="too confident. CKA's interval needs independent stimuli"):
        D = sm.pairwise_intervals([X, Y], sm.CKA())
    assert "12 stimuli" in D.warnings[0]
    with pytest.warns(sm.ShapeWarning, match="too confident"):
        assert "12 stimuli" in sm.cross_validate([X, Y], folds=13).warnings[0]


def test_groups_follow_rows_that_are_reordered_or_picked(tmp_path):
    rng = np.random.default_rng(4)
    X, order = long_table(tmp_path, movies(rng)), rng.permutation(MOVIES * FRAMES)
    Y = pd.DataFrame(rng.normal(size=X.shape), X.index).iloc[order]
    expected = sm.cross_validate([Y.to_numpy(), X.to_numpy()[order]], groups=GROUPS[order]).values
    np.testing.assert_allclose(sm.cross_validate([Y, X]).values, expected)
    np.testing.assert_allclose(sm.cross_validate([Y.to_numpy(), X.iloc[order]]).values, expected)
    picked = read(tmp_path, X.to_numpy().reshape(MOVIES, FRAMES, -1))[order]
    np.testing.assert_allclose(sm.cross_validate([Y.to_numpy(), picked]).values, expected)


def test_listed_groups_of_sorted_conditions_give_their_order():
    rng = np.random.default_rng(5)
    pair = [sm.Trials(rng.normal(size=(8, 1)), list("hgfedcba")) for _ in range(2)]
    with pytest.warns(sm.ShapeWarning, match="sorted order of the stimuli: 'a', 'b'"):
        sm.cross_validate(pair, folds=2, groups=[0, 0, 0, 1, 1, 1, 2, 2])


def test_true_nulls_of_movies_are_seldom_rejected(tmp_path):
    rng, rejected = np.random.default_rng(6), np.zeros(2)
    for _ in range(40):
        X, Y = read(tmp_path, movies(rng, 20, 6)), flat(movies(rng, 20, 6))
        rejected += [sm.permutation_test(one, Y, n_permutations=19).pvalue <= 0.05 for one in (X, np.asarray(X))]
    assert rejected[0] <= 6 < 30 <= rejected[1]


def test_the_command_line_takes_the_groups_too(tmp_path, cli):
    stack = np.stack([movies(np.random.default_rng(seed)) for seed in (7, 8)])
    np.save(tmp_path / "all.npy", stack)
    flags = ("--axes", "network,stimulus,time,neuron", "--folds", 4, "--no-report", "--out", tmp_path / "out")
    assert cli("compare", tmp_path / "all.npy", *flags).status == 0
    expected = sm.cross_validate(list(map(flat, stack)), folds=4, groups=GROUPS).values
    np.testing.assert_allclose(sm.load_distances(tmp_path / "out").values, expected)


def test_labels_that_may_be_categories_are_not_grouped_silently():
    rng = np.random.default_rng(9)
    X = pd.DataFrame(rng.normal(size=(33, 3)), np.repeat(list("abcde"), [5, 5, 6, 8, 9]))
    Y = X + 0.1 * rng.normal(size=X.shape)
    with pytest.warns(sm.ShapeWarning, match="too confident. Whole stimuli can be shuffled in only 2 ways"):
        assert sm.permutation_test(X, Y, n_permutations=99).pvalue == 0.01
    with pytest.warns(sm.ShapeWarning, match=r"same label were taken to be one stimulus.*groups=range\(33\)"):
        sm.cross_validate([X, Y])


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1, 2**32, 2**63 - 1])
def test_many_streams_are_those_of_single_ones(seed):
    assert [rng.random() for rng in streams(seed, [0, 1, 999])] == [stream(seed, k).random() for k in (0, 1, 999)]
