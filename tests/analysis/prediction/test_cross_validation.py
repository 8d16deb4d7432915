from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import shapemetrics as sm
from shapemetrics.analysis.matrix import as_distances
from shapemetrics.analysis.prediction import ridge

POINTS = np.random.default_rng(0).normal(size=(60, 3))
M = squareform(pdist(POINTS))
X = POINTS[:, 0]
SIDE = np.where(X > 0, "right", "left")


def literal_fit(training, new, targets, groups):
    """Embed the training points, then refit scikit-learn's ridge for every left-out group and setting."""
    candidates, centring = [], np.eye(len(training)) - 1 / len(training)
    for power in (2.0, 1.5, 1.0):
        values, vectors = np.linalg.eigh(-centring @ training**power @ centring)
        keep = values > 1e-10 * values.max()
        features = vectors[:, keep] * np.sqrt(values[keep])
        placed = ((training**power).mean(axis=0) - new**power) @ (features / values[keep])
        for penalty in np.logspace(4, -5, 19) * values[keep].sum() / len(values):
            guesses = cross_val_predict(Ridge(penalty), features, targets, groups=groups, cv=LeaveOneGroupOut())
            candidates.append(
                (np.square(guesses - targets).sum(), Ridge(penalty).fit(features, targets).predict(placed))
            )
    return min(candidates, key=lambda candidate: candidate[0])[1]


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_closed_form_tuning_equals_refitting(metric):
    D, groups = squareform(pdist(POINTS[:24], metric)), np.repeat(range(5), [1, 3, 3, 6, 7])
    targets = np.column_stack([X, X**2])[:20] + 0.3 * np.random.default_rng(1).normal(size=(20, 2))
    arguments = D[:20, :20], D[20:, :20], targets, groups
    np.testing.assert_allclose(ridge.fit_and_predict(*arguments), literal_fit(*arguments), atol=1e-8)


def test_linear_and_curved_quantities_and_classes_are_learned():
    assert sm.predict(M, 1e6 + X).score > 0.999
    radius = np.linalg.norm(POINTS, axis=1)
    curved = sm.predict(M, radius)
    assert curved.score == pytest.approx(r2_score(radius, curved.predictions))
    assert curved.score > 0.8
    classes = sm.predict(M, SIDE)
    assert classes.score == np.mean(classes.predictions == SIDE) > 0.9
    assert classes.chance == max(np.mean(X > 0), np.mean(X < 0))
    assert list(classes.to_frame()) == ["target", "prediction", "fold"]
    assert classes.to_frame().to_numpy().T.tolist() == [list(SIDE), list(classes.predictions), list(classes.folds)]


@pytest.mark.parametrize("target", [X, np.array(["a", "b", "c"] * 20)], ids=["regression", "classification"])
def test_shuffled_targets_are_predicted_at_chance(target):
    rng = np.random.default_rng(0)
    results = [sm.predict(M, rng.permutation(target), folds=5) for _ in range(30)]
    # A model fitted to noise does slightly worse than the best constant, which knows the held-out mean.
    assert -0.12 < np.mean([result.score for result in results]) - results[0].chance < 0.04


def test_nothing_about_a_held_out_network_reaches_the_model():
    groups, covariate = np.arange(60) // 3, POINTS[:, 1].copy()
    before = sm.predict(M, X**2, groups=groups, baseline=covariate)
    watched, *others = np.flatnonzero(before.folds == 0)
    points, target = POINTS.copy(), X**2
    points[others] *= 50
    covariate[others] *= 50
    target[before.folds == 0] += 100
    after = sm.predict(squareform(pdist(points)), target, groups=groups, baseline=covariate)
    assert after.predictions[watched] == pytest.approx(before.predictions[watched], rel=1e-9)
    assert after.baseline_predictions[watched] == pytest.approx(before.baseline_predictions[watched], rel=1e-9)
    assert not np.allclose(after.predictions, before.predictions)


def test_groups_stop_an_animal_from_giving_itself_away():
    rng, animal = np.random.default_rng(0), np.arange(80) // 4
    D = squareform(pdist(rng.normal(size=(20, 10))[animal] + 0.01 * rng.normal(size=(80, 10))))
    target = rng.normal(size=20)[animal]
    grouped = sm.predict(D, target, groups=animal)
    assert sm.predict(D, target).score > 0.9
    assert grouped.score < 0.2
    assert (grouped.folds.reshape(20, 4) == grouped.folds[::4, None]).all()


def test_folds_balance_the_classes_and_follow_the_seed():
    target = ["a"] * 40 + ["b"] * 20
    table = sm.predict(M, target).to_frame()
    assert pd.crosstab(table["fold"], table["target"]).to_numpy().tolist() == [[4, 2]] * 10
    assert np.array_equal(sm.predict(M, target).folds, table["fold"])
    assert not np.array_equal(sm.predict(M, target, random_state=1).folds, table["fold"])


def test_two_groups_are_enough():
    assert sm.predict(M, X, groups=np.arange(60) % 2).score > 0.99


def test_the_baseline_extrapolates():
    counts = [30, 34, 36, 44, 51, 59, 64, 71, 90, 95, 105, 106, 113, 113, 118, 400]
    result = sm.predict(M[:16, :16], ["few"] * 8 + ["many"] * 8, baseline=counts)
    assert result.baseline_predictions[-1] == "many"


def test_every_form_of_covariates_agrees():
    table = pd.DataFrame({"x": X, "y": POINTS[:, 1], "side": SIDE, "animal": np.arange(60) // 5})
    D, backwards = as_distances(M).with_metadata(table), table[::-1].rename(index=str)
    expected = sm.predict(M, X, groups=list(table["animal"]), baseline={"y": POINTS[:, 1], "side": SIDE})
    assert 0.4 < expected.baseline_score < 0.8
    rows = list(zip(table["y"], SIDE.tolist(), strict=True))
    for target, groups, baseline in [
        ("x", "animal", ["y", "side"]),
        (backwards["x"], backwards["animal"].to_dict(), backwards[["y", "side"]]),
        (X[:, None], table[["animal"]], rows),
        (list(X), "animal", dict(enumerate(rows))),
    ]:
        result = sm.predict(D, target, groups=groups, baseline=baseline)
        pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (X, "regression"),
        (np.arange(60), "regression"),
        (X > 0, "classification"),
        ((X > 0) * 1.0, "classification"),
        (pd.Series(np.arange(60) % 3, dtype="category"), "classification"),
        (["1", "2", "3"] * 20, "classification"),
    ],
)
def test_the_task_is_inferred(target, task):
    assert sm.predict(M, target, folds=2).task == task


def test_a_few_whole_numbers_warn_unless_the_task_is_given():
    depth = np.arange(60) % 4
    with pytest.warns(sm.ShapeWarning, match="task="):
        assert sm.predict(M, depth).task == "regression"
    assert sm.predict(M, depth, task="regression").chance == 0
    classes = sm.predict(M, depth, task="classification")
    assert set(classes.predictions) <= {0, 1, 2, 3}
    assert classes.chance == 0.25
    assert classes.predictions.astype(str).tolist() == sm.predict(M, depth.astype(str)).predictions.tolist()


def test_a_class_that_cannot_be_learned_is_named():
    with pytest.warns(sm.ShapeWarning, match="count as errors: 'odd'"):
        assert sm.predict(M, ["odd", *SIDE[1:].tolist()]).predictions[0] != "odd"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": X[1:]}, "59 values"),
        ({"target": [np.nan, *X[1:]]}, "no value for '0'"),
        ({"target": np.ma.masked_equal(X, X[0])}, "no value for '0'"),
        ({"target": pd.Series(X)[1:]}, "no value for '0'"),
        ({"target": [np.inf, *X[1:]]}, "infinite for '0'"),
        ({"target": ["failed", *X[1:]]}, "text such as 'failed'"),
        ({"target": POINTS}, "3 columns"),
        ({"target": np.ones(60)}, "nothing to predict"),
        ({"target": "state"}, "with_metadata"),
        ({"target": SIDE, "task": "regression"}, "needs numbers"),
        ({"target": X, "task": "classification"}, "one network only"),
        ({"target": X, "task": "regress"}, "'regression', 'classification'"),
        ({"target": SIDE, "groups": SIDE}, "one group only"),
        ({"target": X, "groups": np.zeros(60)}, "in one group"),
        ({"target": X, "groups": SIDE, "folds": 3}, "from 2 to 2"),
        ({"target": X, "baseline": "neurons"}, "do not record"),
        ({"target": X, "baseline": ["n/a", *X[1:]]}, "text such as 'n/a'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.predict(M, **options)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_target_and_baseline_do_not_matter(unit):
    plain, scaled = (sm.predict(M, X * k, baseline=POINTS.sum(axis=1) * k) for k in (1, unit))
    assert (scaled.score, scaled.baseline_score) == pytest.approx((plain.score, plain.baseline_score))
    assert scaled.predictions / unit == pytest.approx(plain.predictions)


def test_categoricals_are_classes_in_every_form():
    codes = np.digitize(X, [-0.5, 0.5])
    middle, categories = 1.0 * (codes == 1) + POINTS[:, 1], pd.Categorical(np.array([1, 2, 100])[codes])
    as_text = sm.predict(M, middle, baseline=codes.astype(str))
    for given in (categories, pd.Series(categories), pd.DataFrame({"area": categories})):
        assert sm.predict(M, given).task == "classification"
        assert sm.predict(M, middle, baseline=given).baseline_predictions == pytest.approx(as_text.baseline_predictions)


@pytest.mark.parametrize("number", [Decimal, Fraction, np.longdouble])
def test_every_real_number_is_a_quantity(number):
    assert sm.predict(M, [number(x) for x in X]).score == sm.predict(M, X).score


def test_columns_may_be_listed_in_full_beside_names():
    D = as_distances(M).with_metadata({"y": POINTS[:, 1]})
    expected = sm.predict(D, X, baseline=POINTS[:, 1:]).baseline_score
    for baseline in ([POINTS[:, 1], list(POINTS[:, 2])], ["y", pd.Series(POINTS[:, 2])]):
        assert sm.predict(D, X, baseline=baseline).baseline_score == expected
    with pytest.raises(sm.InputError, match="different shapes"):
        sm.predict(D, [np.zeros((2, 2)), np.zeros((2, 3))] * 30)


@pytest.mark.parametrize("baseline", [pd.date_range("2020", periods=60), (np.arange(60) // 6).astype(str)])
def test_a_baseline_that_cannot_predict_warns(baseline):
    with pytest.warns(sm.ShapeWarning, match="one fold only"):
        sm.predict(M, X, groups=np.arange(60) // 6, baseline=baseline)


def test_leaving_one_out_of_balanced_classes_warns_of_its_bias():
    with pytest.warns(sm.ShapeWarning, match="at most 6 folds"):
        assert sm.predict(1 - np.eye(12), ["a", "b"] * 6, folds=12).score == 0


def test_the_row_numbers_of_a_sorted_table_warn():
    table = pd.DataFrame({"x": X, "side": SIDE}).sort_values("x")
    networks = np.random.default_rng(0).normal(size=(60, 4, 1))
    for call in (
        lambda: sm.predict(M, table["x"]),
        lambda: sm.predict(M, X, baseline=table),
        lambda: sm.permanova(M, table["side"], n_permutations=99),
        lambda: sm.frechet_mean(networks, weights=table["x"].abs()),
    ):
        with pytest.warns(sm.ShapeWarning, match="by its index"):
            call()
    assert sm.predict(M, table["x"].sort_index()).target.tolist() == X.tolist()


def test_a_sample_chooses_the_power_of_a_large_collection(monkeypatch, capsys):
    points = np.random.default_rng(0).normal(size=(150, 2))
    D, scores = np.linalg.norm(points[:, None] - points, axis=2), {}
    monkeypatch.setattr("shapemetrics.analysis.prediction.ridge._ENOUGH", 40)
    # Only the power 2 fits a plane exactly, and it cannot fit a cone at all.
    for name, target in (("plane", points[:, 0]), ("cone", np.linalg.norm(points, axis=1))):
        scores[name] = sm.predict(D, target, groups=np.arange(150) // 3, progress=True).score
    assert scores == {"plane": pytest.approx(1, abs=1e-8), "cone": pytest.approx(1, abs=0.02)}
    assert "Predicting" in capsys.readouterr().err
