import itertools

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import make_problem
from shapemetrics.engine.resampling import Draw, Progress, resample
from shapemetrics.support.errors import TooFewStimuliError
from tests.samples import related

METRIC = sm.Procrustes()
# The driver has one schedule for draws of a single pair, and one for draws of many.
both_schedules = pytest.mark.parametrize("references", [1, 3])


def sides(seed, references):
    query, *others = related([3] * (1 + references), seed=seed)
    return [query], others


def draw(seed, references, flat=False):
    queries, others = sides(seed, references)
    return Draw(seed, make_problem(METRIC, [np.ones((24, 3))] if flat else queries, references=others))


@both_schedules
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_each_key_gets_its_own_distances(references, n_jobs):
    found = dict(resample((draw(seed, references) for seed in range(9)), Execution(n_jobs=n_jobs)))
    assert sorted(found) == list(range(9))
    for seed, outcome in found.items():
        (query,), others = sides(seed, references)
        np.testing.assert_allclose(outcome.values, [[METRIC.distance(query, Y) for Y in others]], atol=1e-12)


@both_schedules
def test_a_draw_with_no_distance_is_an_error_unless_the_caller_passes_over_it(references):
    draws = [draw(seed, references, flat=seed == 2) for seed in range(4)]
    with pytest.raises(TooFewStimuliError):
        list(resample(draws, Execution()))
    refusals = {}
    assert sorted(dict(resample(draws, Execution(), refused=refusals.__setitem__))) == [0, 1, 3]
    assert list(refusals) == [2]


@both_schedules
def test_draws_are_made_only_as_they_are_needed(references):
    seeds = itertools.count()
    next(resample((draw(seed, references) for seed in seeds), Execution(n_jobs=2)))
    # Each thread has at most two draws waiting.
    assert next(seeds) <= 4


@both_schedules
def test_one_bar_counts_all_draws(references, capsys):
    draws = [draw(seed, references) for seed in range(5)]
    list(resample(draws, Execution(progress=True), Progress(5, "Shuffling", "shuffles")))
    shown = capsys.readouterr().err
    assert "5/5" in shown
    assert "Comparing" not in shown
