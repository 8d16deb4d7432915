"""`compare` on noisy recordings: the correction, equal counts, and what it says unasked."""

import itertools

import numpy as np
import pytest
from scipy import stats

import shapemetrics as sm
from shapemetrics.analysis.inference import chance
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import make_problem
from tests.analysis.noise.helpers import record, signals, subjects

TRIALS = ("--axes", "stimulus,repeat,neuron")
SUBJECTS = subjects(3)
UNEQUAL = {"few": SUBJECTS["s0"][:, :2, :6], "many": SUBJECTS["s1"]}


@pytest.fixture
def compare(cli, tmp_path, monkeypatch):
    """Run `compare` on these arrays, and give its outcome and any result."""
    monkeypatch.chdir(tmp_path)

    def run(arrays, *flags):
        for label, array in arrays.items():
            np.save(f"{label}.npy", array)
        outcome = cli("compare", *(f"{label}.npy" for label in arrays), "--out", "out", "--no-report", *flags)
        return outcome, None if outcome.status or "--dry-run" in flags else sm.load_distances("out")

    return run


def as_trials(arrays):
    return {label: sm.Trials(array) for label, array in arrays.items()}


def test_correct_noise(compare, tmp_path):
    outcome, D = compare(SUBJECTS, *TRIALS, "--correct-noise", "--confidence", 0.9, "--random-state", 2, "--no-chance")
    expected = sm.corrected_pairwise(SUBJECTS, confidence=0.9, random_state=2)
    np.testing.assert_allclose([D.values, D.low, D.high], [expected.values, expected.low, expected.high])
    assert (outcome.err, "chance" in outcome.out, "90% intervals over trials" in outcome.out) == ("", False, True)
    assert f"{expected.details['noise_ratio']['s1']:.3f}     s1" in outcome.out
    assert (tmp_path / "out/distances_high.csv").exists()


@pytest.mark.parametrize(
    ("arrays", "flags", "warnings"),
    [
        (subjects(3, ratio=0.02), (), []),
        (SUBJECTS, (), ["Use --correct-noise to remove it"]),
        (SUBJECTS, ("--metric", "rsa"), ["Use --correct-noise (under procrustes or cka) to"]),
        (UNEQUAL, (), ["Use --correct-noise to", "from 2 to 5 repeats", "--correct-noise or --equal-counts"]),
        (UNEQUAL, ("--equal-counts",), ["Use --correct-noise to"]),
        (UNEQUAL, ("--metric", "gaussian", "--no-chance"), ["Use --equal-counts"]),
    ],
)
def test_noise_is_reported_unasked(compare, arrays, flags, warnings):
    outcome, D = compare(arrays, *TRIALS, *flags)
    ratios = sm.corrected_pairwise(arrays).details["noise_ratio"]
    if "--equal-counts" in flags:
        # They are those of the subsets, which have 2 of the 5 repeats.
        assert D.details["noise_ratio"]["many"] > 1.3 * ratios["many"]
    else:
        assert D.details["noise_ratio"] == pytest.approx(ratios)
    assert all(text in outcome.err and text in " ".join(D.warnings) for text in warnings)
    assert ("--correct-noise" in outcome.err, "Stimuli have from" in outcome.err) == (
        any("--correct-noise" in text for text in warnings),
        any("--equal-counts" in text for text in warnings),
    )


def test_equal_counts(compare):
    outcome, D = compare(UNEQUAL, *TRIALS, "--equal-counts", "--metric", "permutation")
    expected = sm.subsampled_pairwise(as_trials(UNEQUAL), sm.Permutation(), equal_trials=True)
    np.testing.assert_allclose(D.values, expected.values)
    assert (D.metric, "20 subsets of 6 neurons and 2 repeats" in outcome.out) == (sm.Permutation(width=6), True)


@pytest.mark.parametrize("flag", ["--correct-noise", "--equal-counts"])
def test_a_dry_run(compare, flag, tmp_path):
    outcome, _ = compare(SUBJECTS, *TRIALS, flag, "--dry-run")
    assert (outcome.out.startswith("Pairs   3, among 3"), (tmp_path / "out").exists()) == (True, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--correct-noise",), "needs single trials"),
        (("--correct-noise", "--metric", "rsa"), "No method has been shown"),
        (("--correct-noise", "--intervals"), "--correct-noise does not go with --intervals"),
        (("--equal-counts", "--folds", 3), "--equal-counts does not go with --folds"),
    ],
)
def test_what_is_refused(compare, flags, message):
    outcome, _ = compare(dict(zip("ab", signals(2, 12, 3), strict=True)), *flags)
    assert (outcome.status, message in outcome.err) == (1, True)


def test_chance_is_the_mean_over_all_orders_of_the_stimuli(compare):
    X, Y = signals(2, 6, 3)
    every = [sm.Procrustes().distance(X, Y[list(order)]) for order in itertools.permutations(range(6))]
    outcome, D = compare({"X": X, "Y": Y}, "--chance")
    found = D.details["chance"]
    assert found["distance"] == pytest.approx(np.mean(every), abs=4 * np.std(every) / found["shuffles"] ** 0.5)
    assert (found["observed"], found["pairs"]) == (pytest.approx(every[0]), 1)
    assert f"chance    {found['distance']:#.3g}" in outcome.out
    assert ("chance" in D.select(["Y", "X"]).details, "chance" in D.select(["X"]).details) == (True, False)


@pytest.mark.parametrize("flags", [("--folds", 3), ("--equal-counts",), ("--correct-noise", "--metric", "cka")])
def test_chance_uses_the_estimator_of_the_distances(compare, flags):
    """With more neurons than stimuli, the plain distance by chance is far smaller."""
    rng = np.random.default_rng(0)
    arrays = {"a": record(signals(1, 24, 60)[0], ratio=0.9), "b": record(signals(1, 24, 60, seed=1)[0], ratio=0.9)}
    if flags == ("--equal-counts",):
        arrays = {
            "a": rng.normal(size=(24, 2, 60)),
            "b": rng.normal(size=(24, 2, 60)),
            "c": rng.normal(size=(24, 2, 2)),
        }
    plain = compare(arrays, *TRIALS, "--chance", *flags[1:] * ("cka" in flags))[1].details["chance"]
    D = compare(arrays, *TRIALS, "--chance", *flags)[1]
    assert D.details["chance"]["distance"] > plain["distance"] + 0.1
    assert D.details["chance"]["distance"] == pytest.approx(D.values[0, 1], abs=0.2)


def test_white_noise_warns_and_reuse_does_not_pass_that_on(compare):
    noise = np.random.default_rng(0).normal(size=(3, 10, 200))
    arrays = dict(zip("abc", noise, strict=True))
    outcome, D = compare(arrays, "--chance")
    assert D.values.max() < 0.25
    assert "no better than chance" in outcome.err
    related = dict(zip("defgh", signals(5, 10, 200), strict=True))
    outcome, D = compare(arrays | related, "--chance", "--reuse", "out")
    assert (outcome.err, D.warnings, D.details["reused"]) == ("", (), 3)


def test_too_few_stimuli_to_shuffle_give_no_false_alarm(compare):
    X = signals(1, 3, 2)[0]
    outcome, D = compare({"a": X, "b": 2 * X})
    assert (outcome.err, D.details["chance"]["pvalue"]) == ("", None)


def test_repeats_that_are_unequal_in_the_same_way_are_not_sent_to_equal_counts(compare):
    arrays = subjects(2, ratio=0.01)
    for trials in arrays.values():
        trials[0, 1:] = np.nan
    err = compare(arrays, *TRIALS, "--nan-padded")[0].err
    assert ("--correct-noise (without the stimuli that have a single trial)" in err, "--equal" in err) == (True, False)


def test_the_p_value_is_uniform_among_unrelated_recordings():
    collections = np.random.default_rng(0).normal(size=(25, 3, 8, 2))
    problems = (make_problem(sm.Procrustes(), one) for one in collections)
    pvalues = [chance.chance_level(one, Execution(n_jobs=1), 0, hurry=False)["pvalue"] for one in problems]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.05


def test_the_time_bins_of_a_stimulus_are_shuffled_together(compare):
    course = np.random.default_rng(0).normal(size=(1, 6, 4))
    arrays = dict(zip("ab", 3 * course + np.random.default_rng(1).normal(size=(2, 10, 6, 4)), strict=True))
    outcome, D = compare(arrays, "--axes", "stimulus,time,neuron", "--chance")
    assert D.details["chance"]["distance"] < 0.7
    assert "no better than chance" in outcome.err


def test_chance_gives_way_where_one_shuffle_would_take_too_long():
    problem = make_problem(sm.Procrustes(), signals(2, 12, 3))
    slow = Execution(spent={"networks": (1.0, 2), "pairs": (60.0, 1)})
    assert chance.chance_level(problem, slow, 0, hurry=True) is None
    assert chance.chance_level(problem, slow, 0, hurry=False)["shuffles"] == 78


def test_a_small_collection_has_every_pair_shuffled(compare):
    _, D = compare(dict(zip("abcdefghi", signals(9, 12, 3), strict=True)), "--chance")
    assert D.details["chance"]["observed"] == pytest.approx(D.values.sum() / 72)


def test_compare_keeps_the_report_of_a_ranking(compare, tmp_path):
    (tmp_path / "out").mkdir()
    page = sm.write_report(sm.rank_models(SUBJECTS, signals(2, 12, 3)), tmp_path / "out/report.html").read_bytes()
    outcome, _ = compare(SUBJECTS, *TRIALS)
    assert ((tmp_path / "out/ranking.html").read_bytes() == page, "ranking.html" in outcome.err) == (True, True)
