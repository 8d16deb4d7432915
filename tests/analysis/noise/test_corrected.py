from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import shapemetrics as sm
from shapemetrics.analysis.noise.calibration import denoised_map
from shapemetrics.analysis.noise.repeats import noise_ratio, split_repeats
from shapemetrics.core.representation import represent
from tests.analysis.noise.helpers import cka_cosine, record, signals, subjects, u_centred, unit
from tests.samples import rotation

both = pytest.mark.parametrize("metric", [sm.Procrustes(), sm.CKA()], ids=repr)


def numbers(found):
    return np.array([found.value, found.low, found.high])


def matrices(D):
    return np.array([D.values, D.low, D.high])


def ragged(trials, counts):
    return sm.Trials(
        np.where(np.arange(trials.shape[1])[:, None] < counts[:, None, None], trials, np.nan), nan_padded=True
    )


def test_the_noise_ratio():
    X, Y = subjects(2).values()
    centred = X - X.mean(axis=0)
    noise = centred.var(axis=1, ddof=1).sum() / 5
    # Too few stimuli have a second repeat for its offset to be fitted.
    Y, counts = Y[:5], np.array([1, 3, 1, 5, 1])
    means = np.array([Y[k, :count].mean(axis=0) for k, count in enumerate(counts)])
    variances = np.array([Y[k, : counts[k]].var(axis=0, ddof=1).sum() for k in (1, 3)])
    uneven = (1 - 1 / 5) * (variances @ [1 / 3, 1 / 5] + 3 * variances.mean())
    expected = noise / ((centred.mean(axis=1) ** 2).sum() - noise), uneven / (5 * means.var(axis=0).sum() - uneven)
    assert [noise_ratio(represent(one, "")) for one in (sm.Trials(X), ragged(Y, counts))] == pytest.approx(expected)
    assert sm.corrected_distance(X, X.mean(axis=1)).noise_ratio == pytest.approx((expected[0], 0))


@pytest.mark.parametrize(
    "design",
    [
        [[0, 1]] * 4 + [[1, 2]] + [[2, 3]] * 4,
        [[0, 1, 2]] * 5 + [[3, 4, 5]] * 5,
        [[0, 1, 2, 3]] * 4 + [[0], [1], [2], [3]],
    ],
)
def test_offsets_of_runs_that_hold_different_stimuli_are_noise(design):
    rng, stimulus = np.random.default_rng(0), np.repeat(range(len(design)), list(map(len, design)))
    signal, runs = rng.normal(size=(len(design), 2000)), np.concatenate(design)
    trials = signal[stimulus] + rng.normal(size=(len(runs), 2000)) + rng.normal(size=(6, 2000))[runs]
    recording = represent(sm.Trials(trials, stimulus, runs=runs), "")
    truth = (recording.values - signal).var(axis=0).sum() / signal.var(axis=0).sum()
    assert truth < noise_ratio(recording) < 3 * truth
    assert noise_ratio(represent(sm.Trials(trials, stimulus, runs=stimulus % 2), "")) is None


@pytest.mark.filterwarnings("ignore:The noise ratio is above 1")
def test_under_cka_a_recording_is_not_far_from_itself():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5, 1, 20)) + rng.normal(size=(5, 5, 20))
        assert sm.corrected_distance(X, X, sm.CKA(debiased=True)).value < 1e-6


@pytest.mark.parametrize("runs", [False, True])
def test_offsets_of_repeats_are_not_noise_where_trials_are_missing(runs):
    """Exactly so, whatever their size. And the noise that is left is rated without bias."""
    signal, counts = signals(1, 12, 2000)[0], np.array([6, 7, 8, 8] * 3 if runs else [2, 3, 5, 8] * 2 + [8] * 4)
    trials, kept = record(signal, 8), np.arange(8) < counts[:, None]
    offsets = 30 * np.random.default_rng(0).normal(size=(8, 2000))
    clean, shifted = (
        split_repeats(
            represent(sm.Trials(one[kept], kept.nonzero()[0], runs=kept.nonzero()[1] if runs else None), ""), ""
        )
        for one in (trials, trials + offsets)
    )
    np.testing.assert_allclose(shifted.means, clean.means, atol=1e-9)
    assert shifted.ratio == pytest.approx(clean.ratio)
    assert clean.ratio == pytest.approx(np.vdot(clean.means, signal) ** -2 - 1, rel=0.05)


@pytest.mark.parametrize(("neurons", "runs"), [(4, False), (8, False), (30, False), (4, True), (30, True)])
def test_the_denoised_map(neurons, runs):
    trials = record(signals(1, 12, neurons)[0], sizes=np.linspace(0.5, 2, 12))
    trials[1::2] += runs * (trials[::2] - trials[::2].mean(axis=1, keepdims=True))
    trials -= trials.mean(axis=0)
    means, centring = trials.mean(axis=1), np.eye(12) - 1 / 12
    residuals = (trials - means[:, None]).reshape(12, -1) / 20**0.5
    noise, uneven = residuals @ residuals.T, 0
    if runs:
        diagonal = centring @ np.diag(np.diag(noise)) @ centring * 12 / 11
        doubt = np.trace(noise) ** 2 * 10 / 11 / (4 * neurons) / ((noise - diagonal) ** 2).sum()
        uneven = noise + doubt * (diagonal - noise)
    elif neurons > 4:
        uneven = centring @ np.diag(np.diag(noise) - np.diag(noise).mean()) @ centring * 12 / 11
    # Taking 9 off the constant vector puts it last.
    values, vectors = np.linalg.eigh(means @ means.T - uneven - 9 / 12)
    values, vectors = values[::-1][: min(11, neurons)], vectors[:, ::-1][:, : min(11, neurons)]
    power = (means**2).sum() - np.trace(noise)
    level = max((values[:k].sum() - power) / k for k in range(1, len(values) + 1))
    found = denoised_map(split_repeats(represent(sm.Trials(trials, runs=range(5) if runs else None), "X"), ""))
    np.testing.assert_allclose(found @ found.T, vectors * (values - level).clip(0) @ vectors.T / power, atol=1e-12)


@pytest.mark.parametrize("debiased", [False, True])
@pytest.mark.parametrize("model", [False, True])
def test_cka_and_its_jackknife(debiased, model):
    first, second = signals(2, 12, 8, apart=1)
    X, Y = record(first, 6, 0.2), second if model else record(second, 5, 0.2, seed=1)
    view = u_centred if debiased else lambda gram: gram
    cosine = cka_cosine(X, Y, view)
    left_out = [[cka_cosine(np.delete(X, r, axis=1), Y, view) for r in range(6)]]
    left_out += [] if model else [[cka_cosine(X, np.delete(Y, r, axis=1), view) for r in range(5)]]
    freedoms = np.array([len(side) - 1 for side in left_out])
    variances = freedoms * [np.var(side) for side in left_out]
    margin = stats.t.ppf(0.95, variances.sum() ** 2 / (variances**2 / freedoms).sum()) * variances.sum() ** 0.5
    found = sm.corrected_distance(X, Y, sm.CKA(debiased=debiased), confidence=0.9)
    np.testing.assert_allclose(numbers(found), np.arccos([cosine, cosine + margin, cosine - margin]))


def simulated(metric, make, samples=12):
    """The root mean square error, as a share of the plain distance's, and the share of intervals that cover."""
    errors, covered = [], []
    for seed in range(samples):
        X, Y, truth = make(seed)
        found = sm.corrected_distance(X, Y, metric, random_state=seed)
        errors.append(np.array([found.value, found.plain]) - metric.distance(*truth))
        covered.append(found.low <= metric.distance(*truth) <= found.high)
    corrected, plain = np.linalg.norm(errors, axis=0)
    return corrected / plain, np.mean(covered)


@both
@pytest.mark.parametrize(
    ("shape", "apart", "design"),
    [((60, 10), 0.3, "equal"), ((10, 200), 3, "equal"), ((60, 10), 0.3, "unequal"), ((60, 10), 0.3, "model")],
)
def test_noise_is_removed_whichever_way_it_biases(metric, shape, apart, design):
    def make(seed):
        truth = signals(2, *shape, apart, seed)
        X, Y = (record(one, 8, 0.4, seed=2 * seed + k) for k, one in enumerate(truth))
        if design == "unequal":
            X = ragged(X, np.arange(shape[0]) % 5 + 4)
        return X, truth[1] if design == "model" else Y, truth

    share, covered = simulated(metric, make)
    assert share < 0.65
    assert covered > 0.8


def test_runs_remove_the_noise_that_they_share():
    def make(seed, runs):
        truth, rng = signals(2, 10, 100, 0.3, seed), np.random.default_rng(seed)
        # Within a run, half of the stimuli share an offset, which looks like signal.
        shared = 0.06 * (np.arange(10) < 5)[:, None, None] * rng.normal(size=(2, 1, 6, 100))
        shared[1] = shared[1, np.arange(10) * 3 % 10]
        pair = (record(one, 6, 0.1, seed=2 * seed + k) + shared[k] for k, one in enumerate(truth))
        return *(sm.Trials(one, runs=runs) for one in pair), truth

    shares = [simulated(sm.Procrustes(), lambda seed: make(seed, runs))[0] for runs in (range(6), None)]  # noqa: B023
    assert shares[0] < 0.5 < shares[1]


def test_runs_do_no_harm_where_stimuli_outnumber_what_their_covariance_is_found_from():
    def make(seed):
        truth = signals(2, 60, 6, 0.3, seed)
        return *(sm.Trials(record(one, 3, seed=2 * seed + k), runs=range(3)) for k, one in enumerate(truth)), truth

    share, covered = simulated(sm.Procrustes(), make)
    assert share < 0.5
    assert covered > 0.8


@both
def test_noise_that_two_areas_share_is_not_taken_for_signal(metric):
    def make(seed):
        truth, rng = signals(2, 40, 20, 3, seed), np.random.default_rng(seed)
        shared = 0.03 * rng.normal(size=(40, 6, 2)) @ rng.normal(size=(2, 1, 2, 20))
        return *(record(one, 6, 0.1, seed=2 * seed + k) + shared[k] for k, one in enumerate(truth)), truth

    share, covered = simulated(metric, make)
    assert share < 0.65
    assert covered > 0.8


def test_a_low_rank_signal_is_not_drawn_to_a_wide_model_by_uneven_noise():
    rng, errors = np.random.default_rng(0), []
    for seed in range(20):
        signal = unit(rng.normal(size=(30, 4)) @ rng.normal(size=(4, 60)))
        model = np.hstack([signal, unit(rng.normal(size=(30, 60)))])
        trials = record(signal, seed=seed, sizes=rng.lognormal(0, 0.4, 30))
        errors.append(
            sm.corrected_distance(trials, model, random_state=seed).value - sm.Procrustes().distance(signal, model)
        )
    assert abs(np.mean(errors)) < 0.06


@both
def test_without_noise_nothing_is_corrected(metric):
    X, Y = signals(2, 12, 8)
    found = sm.corrected_distance(X[:, None].repeat(4, axis=1), Y, metric)
    np.testing.assert_allclose([*numbers(found), found.plain], metric.distance(X, Y), atol=1e-7)
    with pytest.warns(sm.ShapeWarning, match="No recording has trials"):
        assert sm.corrected_distance(X, Y, metric).value == pytest.approx(metric.distance(X, Y))


@both
@pytest.mark.parametrize(("neurons", "runs"), [(4, None), (30, None), (4, range(5)), (30, range(5))])
def test_order_units_offsets_and_the_neurons_basis_change_nothing(metric, neurons, runs):
    X, Y = subjects(2, neurons=neurons).values()
    forward = numbers(sm.corrected_distance(sm.Trials(X, runs=runs), Y, metric))
    assert (forward == numbers(sm.corrected_distance(Y, sm.Trials(X, runs=runs), metric))).all()
    changed = sm.Trials(1e-90 * (X @ rotation(neurons) + 100), runs=runs)
    np.testing.assert_allclose(numbers(sm.corrected_distance(changed, 1e90 * Y, metric)), forward, atol=1e-6)


def test_labelled_stimuli_may_come_in_any_order():
    X, Y = (one.reshape(60, 8) for one in subjects(2).values())
    labels, order = np.repeat(list("abcdefghijkl"), 5), np.arange(60).reshape(12, 5)[::-1].ravel()
    first, second, reversed_ = sm.Trials(X, labels), sm.Trials(Y, labels), sm.Trials(Y[order], labels[order])
    assert (numbers(sm.corrected_distance(first, second)) == numbers(sm.corrected_distance(reversed_, first))).all()


@both
def test_a_pair_does_not_depend_on_the_collection_threads_or_tiles(metric, monkeypatch):
    recordings = subjects(4) | {"wide": record(signals(1, 12, 40)[0]), "model": signals(1, 12, 3)[0]}
    D = sm.corrected_pairwise(recordings, metric, n_jobs=1)
    assert (D.kind, set(D.details["noise_ratio"])) == ("corrected", set(recordings) - {"model"})
    assert (D.low <= D.values).all()
    assert (D.values <= D.high).all()
    assert not np.diag(D.high).any()
    for a, b in (("s3", "s0"), ("wide", "s1"), ("s2", "model")):
        alone = sm.corrected_distance(recordings[a], recordings[b], metric)
        assert (numbers(alone) == matrices(D.select([a, b]))[:, 0, 1]).all()
    backwards = sm.corrected_pairwise(dict(reversed(recordings.items())), metric, n_jobs=3, memory_limit="2MB")
    assert (matrices(backwards.select(D.labels)) == matrices(D)).all()


def test_only_procrustes_is_random():
    pair = subjects(2).values()
    for metric, count in ((sm.Procrustes(), 2), (sm.CKA(), 1)):
        assert len({sm.corrected_distance(*pair, metric, random_state=seed).high for seed in (0, 1)}) == count


@both
def test_checkpoints_and_reuse_keep_the_intervals(metric, tmp_path):
    recordings = subjects(4)
    whole, some = sm.corrected_pairwise(recordings, metric), {label: recordings[label] for label in ("s2", "s0", "s1")}
    sm.corrected_pairwise(some, metric).save(tmp_path / "some.npz")
    reused = sm.corrected_pairwise(recordings, metric, reuse=tmp_path / "some.npz")
    _, resumed = (sm.corrected_pairwise(recordings, metric, checkpoint=tmp_path / "c.sqlite") for _ in range(2))
    assert (reused.details["reused"], resumed.details["reused"]) == (3, 6)
    assert (matrices(reused) == matrices(whole)).all()
    assert (matrices(resumed) == matrices(whole)).all()
    other = sm.corrected_pairwise(recordings, metric, confidence=0.5, checkpoint=tmp_path / "c.sqlite")
    assert "reused" not in other.details
    assert other.high.sum() < whole.high.sum()
    with pytest.raises(sm.InputError, match="its correction is '95% intervals"):
        sm.corrected_pairwise(recordings, metric, confidence=0.9, reuse=whole)
    with pytest.raises(sm.InputError, match="its kind is 'corrected'"):
        sm.pairwise({label: sm.Trials(one) for label, one in recordings.items()}, metric, reuse=whole)


def test_format_version_2_is_only_for_corrected_distances_and_opens_whole(tmp_path):
    trials = {
        name: np.arange(8 * 5 * 3).reshape(8, 5, 3) ** k % 7 + 9 * np.arange(24).reshape(8, 1, 3) ** k % 23
        for k, name in enumerate("abc", 1)
    }
    fresh = sm.corrected_pairwise(trials, sm.CKA())
    for version, D in enumerate((sm.pairwise(signals(2, 5, 2)), fresh), start=1):
        D.save(tmp_path / "d.npz")
        with np.load(tmp_path / "d.npz") as file:
            assert file["format_version"] == version
    D = sm.load_distances(Path(__file__).parents[2] / "engine/formats/distances-v2.npz")
    assert (D.kind, D.metric, D.hashes, D.details["confidence"]) == ("corrected", sm.CKA(), fresh.hashes, 0.95)
    assert (D["a", "b"], D.low[0, 1], D["c", "b"]) == pytest.approx((1.16221898, 1.02998469, 1.23039505))
    assert D.high[0, 1] > D["a", "b"]
    assert D.details["noise_ratio"] == pytest.approx(fresh.details["noise_ratio"])


@pytest.mark.parametrize(
    "analysis",
    [
        lambda D: sm.embed(D, 2),
        sm.cluster,
        lambda D: sm.distortion_curve(D, [1, 2]),
        lambda D: sm.predict(D, np.arange(8.0)),
        lambda D: sm.permanova(D, list("aaaabbbb")),
    ],
)
def test_analyses_that_assume_a_metric_warn(analysis):
    D = sm.corrected_pairwise(subjects(8), sm.CKA())
    with pytest.warns(sm.ShapeWarning, match="not a metric") as caught:
        analysis(D)
    assert len(caught) == 1


@both
def test_more_noise_than_signal_warns(metric):
    X, Y = signals(2, 20, 20)
    with pytest.warns(sm.ShapeWarning, match="noise ratio is above 1.*concerns 'Y'"):
        found = sm.corrected_distance(record(X), record(0 * Y, seed=1), metric)
    assert found.high > 1.2


X, Y = subjects(2).values()


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        *(
            (X, Y, {"metric": metric}, "No method has been shown")
            for metric in (sm.Linear(0.5), sm.RSA(), sm.Procrustes(ground="euclidean"), sm.Gaussian())
        ),
        (X[:, :1], Y, {}, "'X' has as few as 1 repeat of every stimulus, but .* needs 2"),
        (X, Y[:, :3], {"metric": sm.CKA()}, "'Y' has as few as 3 repeats .* needs 4"),
        (sm.Trials(X, runs=[0] * 5), Y, {}, "as few as 1 run"),
        (ragged(X, 1 + (np.arange(12) > 0)), Y, {}, "of the stimuli 0, but"),
        (sm.Trials(X.reshape(60, 8), np.arange(60) // 5, runs=np.arange(60) % 7), Y, {}, "a quarter lack the stimuli"),
        (X[:4], Y[:4], {}, "needs 5 stimuli, but there are 4"),
        (X, Y[..., None], {}, "Reshape it"),
        (0 * X, Y, {}, "'X'"),
        (X, Y, {"confidence": 95}, "confidence"),
    ],
)
def test_what_is_refused(first, second, options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.corrected_distance(first, second, **options)


def test_the_finger_recordings(shared):
    hands = sm.read(shared / "data/finger-fmri", variable="Data", conditions="condVec", runs="partVec")
    with pytest.warns(sm.ShapeWarning, match="above 1"):
        D = sm.corrected_pairwise(hands)
    assert D.high.max() < 0.8
    ratios = D.details["noise_ratio"].values()
    assert (min(ratios), max(ratios)) == pytest.approx((0.47, 1.14), abs=0.005)
