import itertools

import numpy as np
import pytest
from scipy import stats

import shapemetrics as sm
from shapemetrics.analysis.noise.influence import FOLDS, HEAD, CrossFitted
from shapemetrics.core.representation import represent
from tests.analysis.noise.helpers import cka_cosine, cross_repeat, record, signals, squared_distances, subjects, unit

SUBJECTS = subjects(5)
MEANS = {label: trials.mean(axis=1) for label, trials in SUBJECTS.items()}
COMMON = unit(np.mean(signals(5, 12, 8), axis=0))
_errors = np.random.default_rng(9).normal(size=(3, 12, 8))
MODELS = {name: COMMON + size * unit(error) for name, size, error in zip("cab", (1.5, 0.3, 0.4), _errors, strict=True)}


def test_over_subjects_it_is_a_paired_t_test_of_corrected_distances():
    ranking = sm.rank_models(SUBJECTS, MODELS, sm.CKA(), confidence=0.9)
    angles = {name: np.arccos([cka_cosine(X, Y) for X in SUBJECTS.values()]) for name, Y in MODELS.items()}
    assert ranking.models == tuple(sorted(angles, key=lambda name: angles[name].mean()))
    np.testing.assert_allclose(ranking.distances.values.T, list(angles.values()))
    np.testing.assert_allclose(ranking.to_frame().distance, [angles[name].mean() for name in ranking.models])
    for a, b in itertools.permutations(MODELS, 2):
        test, found = stats.ttest_rel(angles[a], angles[b]), ranking.difference(a, b)
        assert found[:3] == pytest.approx((np.mean(angles[a] - angles[b]), *test.confidence_interval(0.9)), abs=1e-6)
        assert found.pvalue == pytest.approx(test.pvalue, rel=1e-4)
    table = ranking.differences().sort_values("pvalue")
    np.testing.assert_allclose(table.adjusted_pvalue, np.maximum.accumulate(table.pvalue * [3, 2, 1]).clip(0, 1))
    between = np.cos(sm.corrected_pairwise(SUBJECTS, sm.CKA()).values[np.triu_indices(5, 1)]).mean()
    assert ranking.ceiling.low < ranking.ceiling.value == pytest.approx(np.arccos(between**0.5))
    assert ranking.ceiling.value < ranking.ceiling.high


def test_procrustes_distances_are_those_of_corrected_distance():
    ranking = sm.rank_models(SUBJECTS, MODELS, random_state=3)
    for subject, model in (("s0", "a"), ("s4", "c")):
        alone = sm.corrected_distance(SUBJECTS[subject], MODELS[model], random_state=3)
        assert ranking.distances[subject, model] == alone.value


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_rsa_compares_cross_validated_distances(method):
    def cosine(X, Y):
        squares = cross_repeat(X, squared_distances)[0]
        centred, power = cross_repeat(X, lambda gram: squared_distances(gram) - squared_distances(gram).mean())
        pair = (np.sign(vector) * np.abs(vector) ** 0.5 for vector in (squares, cross_repeat(Y, squared_distances)[0]))
        return getattr(stats, f"{method}r")(*pair).statistic * np.linalg.norm(centred) / power**0.5

    ranking = sm.rank_models(SUBJECTS, MODELS, sm.RSA(method=method))
    expected = np.arccos([[cosine(X, Y) for Y in MODELS.values()] for X in SUBJECTS.values()])
    np.testing.assert_allclose(ranking.distances.values, expected)


@pytest.mark.parametrize("metric", [sm.CKA(debiased=True), sm.RSA(method="pearson")], ids=repr)
def test_over_stimuli_it_is_a_jackknife(metric):
    def influences(model):
        """On the mean angle, by the chain rule from each subject's cosine."""
        total = 0
        for X in MEANS.values():
            without = np.cos([metric.distance(np.delete(X, k, 0), np.delete(model, k, 0)) for k in range(12)])
            total += (without - without.mean()) / np.sin(metric.distance(X, model)) / len(MEANS)
        return total

    with pytest.warns(sm.ShapeWarning, match="no repeats, so trial noise is ignored"):
        ranking = sm.rank_models(MEANS, MODELS, metric, over="stimuli")
    found, error = ranking.difference("a", "c"), (11 * np.var(influences(MODELS["a"]) - influences(MODELS["c"]))) ** 0.5
    assert found.high - found.value == pytest.approx(stats.t.ppf(0.975, 11) * error, abs=1e-6)
    assert (ranking.distances.kind, "trial noise is ignored" in ranking.scope) == ("distance", True)
    np.testing.assert_allclose(ranking.distances.values, sm.cross(MEANS, MODELS, metric).values, atol=1e-7)


def test_procrustes_over_stimuli_tests_the_midpoint_of_two_cosines():
    trials, Y, fold_of = record(signals(1, 20, 3)[0]), signals(2, 20, 3)[1], np.arange(20) % FOLDS
    trials -= trials.mean(axis=0)
    X, products = trials.mean(axis=1), np.empty((2, 20))

    def aligned(x, y):
        left, _, right = np.linalg.svd(x.T @ y)
        return left @ right

    products[0] = (X @ aligned(X, Y) * Y).sum(axis=1)
    for held in fold_of == np.arange(FOLDS)[:, None]:
        x, y = X - X[~held].mean(axis=0), Y - Y[~held].mean(axis=0)
        products[1, held] = (x[held] @ aligned(x[~held], y[~held]) * y[held]).sum(axis=1) * 16 / 17 * 19 / 20
    powers = (X**2).sum(axis=1) - trials.var(axis=1, ddof=1).sum(axis=1) / 5
    shares = products.mean(axis=0) / powers.sum() ** 0.5
    comparer = CrossFitted(np.arange(20), fold_of)
    found = comparer.outputs(*(comparer.arrays(represent(one, "")) for one in (trials, Y)))
    assert found[0] == pytest.approx(shares.sum())
    np.testing.assert_allclose(found[HEAD:], shares - shares.sum() / 2 * (powers / powers.sum() + (Y**2).sum(axis=1)))


def test_the_true_model_wins_where_the_plain_distance_prefers_a_wide_one():
    rng = np.random.default_rng(0)
    truth = unit(rng.normal(size=(60, 4)))
    models = {"true": truth, "wide": np.hstack([truth, 0.5 * unit(rng.normal(size=(60, 50)))])}
    people = [sm.Trials(record(unit(truth @ np.linalg.qr(rng.normal(size=(40, 4))).Q.T), seed=k)) for k in range(8)]
    assert sm.cross(people, models, sm.Procrustes()).to_frame().mean().idxmin() == "wide"
    ranking = sm.rank_models(people, models)
    assert (ranking.best, ranking.difference("true", "wide").pvalue < 0.05) == ("true", True)
    assert ranking.low[0] == ranking.ceiling.low == 0


@pytest.mark.parametrize("over", ["subjects", "both"])
def test_equally_good_models_of_different_widths_are_not_told_apart(over):
    rng, ours, plain = np.random.default_rng(1), [], []
    for sample in range(6):
        signal = signals(1, 30, 10, seed=sample)[0]
        # Columns that are orthogonal to the signal, with half of the power, put a model π/4 from it.
        others = np.linalg.qr(np.hstack([np.ones((30, 1)), signal, rng.normal(size=(30, 19))])).Q[:, 11:]
        models = [np.hstack([signal, unit(others[:, :width])]) for width in (1, 19)]
        people = [sm.Trials(record(signal, seed=6 * sample + k)) for k in range(6)]
        ours.append(sm.rank_models(people, models, over=over).difference(0, 1).pvalue)
        plain.append(stats.ttest_rel(*sm.cross(people, models, sm.Procrustes()).values.T).pvalue)
    assert max(plain) < 0.05 < sorted(ours)[1]


@pytest.mark.parametrize("over", ["subjects", "stimuli", "both"])
@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.CKA(debiased=True), sm.RSA()], ids=repr)
def test_order_threads_and_checkpoints_change_nothing(metric, over, tmp_path):
    first = sm.rank_models(SUBJECTS, MODELS, metric, over=over, n_jobs=1)
    backwards = (dict(reversed(side.items())) for side in (SUBJECTS, MODELS))
    arguments = (*backwards, metric)
    for _ in range(2):
        second = sm.rank_models(*arguments, over=over, n_jobs=2, checkpoint=tmp_path)
        np.testing.assert_allclose(second.to_frame(), first.to_frame(), atol=1e-12)
        np.testing.assert_allclose(second.differences().iloc[:, 2:], first.differences().iloc[:, 2:], atol=1e-9)
        assert second.ceiling == pytest.approx(first.ceiling)
    table = first.differences()
    assert ((table.high < 0) == (table.pvalue < 0.05)).all()
    assert (table.low <= table.value).all()
    assert (first.low < first.values).all()
    assert (first.values < first.high).all()


def test_copies_of_a_model_do_not_differ():
    ranking = sm.rank_models(SUBJECTS, {"a": MODELS["a"], "b": 3 * MODELS["a"][:, ::-1]}, sm.CKA())
    assert ranking.difference("a", "b").pvalue == 1


def test_groups_of_stimuli_count_once():
    def width(copies, **options):
        people, models = ({label: one.repeat(copies, 0) for label, one in side.items()} for side in (MEANS, MODELS))
        with pytest.warns(sm.ShapeWarning, match="no repeats"):
            found = sm.rank_models(people, models, sm.RSA(method="pearson"), over="stimuli", **options).difference(
                "a", "c"
            )
        return found.high - found.low

    assert width(6, groups=np.arange(72) // 6) > 2 * width(6)


@pytest.mark.parametrize(
    ("recordings", "models", "options", "message"),
    [
        (MEANS, MODELS, {"metric": sm.CKA()}, r"favours wide models under noise, so CKA\(debiased=True\)|no repeats"),
        (SUBJECTS | {"again": SUBJECTS["s0"]}, MODELS, {}, "copies, but count as separate subjects"),
        (SUBJECTS, {"noisy": SUBJECTS["s0"]}, {}, "only their means over trials"),
        (subjects(3, repeats=3), MODELS, {"metric": sm.CKA()}, "With fewer than 4 repeats"),
    ],
)
def test_warnings(recordings, models, options, message):
    with pytest.warns(sm.ShapeWarning, match=message) as caught:
        ranking = sm.rank_models(recordings, models, **options)
    assert ranking.warnings == tuple(str(one.message) for one in caught)


@pytest.mark.parametrize(
    ("recordings", "options", "message"),
    [
        ({"s0": SUBJECTS["s0"]}, {}, "needs at least 2 recordings"),
        (SUBJECTS | {"means": MEANS["s0"]}, {}, "have repeats, but 'means' do not"),
        (SUBJECTS, {"over": "both", "groups": np.arange(12) // 2}, "at least 10 groups of stimuli, but there are 6"),
        (SUBJECTS, {"groups": range(12)}, "need a test over 'stimuli'"),
        (SUBJECTS, {"over": "trials"}, "over"),
        (SUBJECTS, {"metric": sm.Linear(0)}, "No test between models"),
    ],
)
def test_what_is_refused(recordings, options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.rank_models(recordings, MODELS, **options)
