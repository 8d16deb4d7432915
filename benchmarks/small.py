"""Many small pairs, at the sizes of recordings, beside plain loops that prepare each representation once."""

import itertools
import warnings
from functools import partial
from unittest import mock

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import shapemetrics as sm
from benchmarks import peers
from benchmarks.data import relu_networks
from benchmarks.timing import best_time, main, print_table, verdict

# Networks × stimuli × neurons, and the least lead on the loop.
CASES = {
    (600, 10, 300): 12,
    (300, 57, 100): 4,
    (300, 118, 48): 4,
    (100, 200, 100): 2.5,
    (200, 1000, 32): 2.2,
    (48, 1600, 100): 1.4,
}
ONE = {"n_jobs": 1, "progress": False}


def name_of(size):
    return " × ".join(f"{n:,}" for n in size)


def unit(X):
    centred = X - X.mean(axis=-2, keepdims=True)
    return centred / np.linalg.norm(centred, axis=(-2, -1), keepdims=True)


def narrow(X):
    return np.linalg.qr(unit(X).T, mode="r").T if X.shape[1] > len(X) else unit(X)


def nuclear(C):
    return np.linalg.svdvals(C).sum()


def assigned(C):
    return C[linear_sum_assignment(C, maximize=True)].sum()


def loop(networks, prepare=narrow, score=nuclear):
    prepared, cosines = [prepare(X) for X in networks], np.ones((len(networks),) * 2)
    for i, j in itertools.combinations(range(len(networks)), 2):
        cosines[i, j] = score(prepared[i].T @ prepared[j])
    return np.arccos(np.minimum(cosines, 1))


def side_by_side(theirs, ours, rounds=3):
    """Both times and results, on one core. The two take turns, so that a slow spell of the machine hits both."""
    with threadpool_limits(1):
        runs = [(best_time(theirs, 1), best_time(ours, 2)) for _ in range(rounds)]
    return [min(side, key=lambda run: run[0]) for side in zip(*runs, strict=True)]


def require_close(ours, theirs):
    if not np.abs(np.asarray(ours) - theirs).max() <= 1e-7:
        raise SystemExit("The answers differ by more than 1e-7.")


def all_pairs():
    peak = peers.peak_rate(1)
    for size, target in CASES.items():
        networks, (count, stimuli, neurons) = relu_networks(*size), size
        (theirs, expected), (ours, D) = side_by_side(lambda: loop(networks), lambda: sm.pairwise(networks, **ONE), 2)  # noqa: B023
        floor = count * (count - 1) * stimuli * min(stimuli, neurons) ** 2 / peak
        yield [
            *(name_of(size), f"{theirs:.2f} s", f"{ours:.3f} s", verdict(theirs / ours, target)),
            *(f"{ours / floor:.1f} ×", f"{peers.require_agreement(D, expected, 1e-7):.0e}"),
        ]


def two_cores():
    for size in ((2400, 10, 300), (500, 57, 100), (500, 118, 48), (200, 200, 100)):
        networks = relu_networks(*size)
        runs = [partial(sm.pairwise, networks, n_jobs=n, progress=False) for n in (1, 2)]
        one, two = np.min([[best_time(run, 1)[0] for run in runs] for _ in range(3)], axis=0)
        yield [f"Two cores beside one, {name_of(size)}", f"{one:.2f} s", f"{two:.2f} s", verdict(one / two, 1.6)]
    yield prediction()
    if peers.netrep:
        networks = relu_networks(300, 57, 100)
        ours, D = best_time(lambda: sm.pairwise(networks, progress=False))
        theirs, matrix = peers.netrep_pairwise(peers.netrep.LinearMetric(), networks)
        peers.require_agreement(D, matrix, 1e-6)
        yield [
            "Beside netrep on two cores, 300 × 57 × 100",
            f"{theirs:.1f} s",
            f"{ours:.2f} s",
            verdict(theirs / ours, 70),
        ]


def folds():
    networks, fold_of = relu_networks(100, 118, 48), np.arange(118) % 5

    def plain():
        angles = np.zeros((100, 100))
        for held in fold_of == np.arange(5)[:, None]:
            centred = [X - X[~held].mean(axis=0) for X in networks]
            fitting, tests = [X[~held] for X in centred], [X[held] / np.linalg.norm(X[held]) for X in centred]
            for i, j in itertools.combinations(range(100), 2):
                left, _, right = np.linalg.svd(fitting[i].T @ fitting[j])
                angles[i, j] += np.arccos(np.vdot(tests[i] @ left, tests[j] @ right.T)) / 5
        return angles

    (theirs, expected), (ours, D) = side_by_side(plain, lambda: sm.cross_validate(networks, groups=fold_of, **ONE), 1)
    peers.require_agreement(D, expected, 1e-7)
    return "`cross_validate`, 100 × 118 × 48", theirs, ours, 3


def shuffles():
    X, Y = relu_networks(2, 57, 100)

    def plain():
        A, B, rng = narrow(X), narrow(Y), np.random.default_rng(0)
        return np.arccos([nuclear(A.T @ B), *(nuclear(A.T @ B[rng.permutation(57)]) for _ in range(999))])

    (theirs, expected), (ours, test) = side_by_side(plain, lambda: sm.permutation_test(X, Y, **ONE), 5)
    require_close(test.distance, expected[0])
    # The two sides draw their own shuffles.
    if abs(test.null.mean() - expected[1:].mean()) > 6 * test.null.std() / 999**0.5:
        raise SystemExit("The shuffled distances differ.")
    return "`permutation_test`, 57 × 100, 999 shuffles", theirs, ours, 3


def many_against_one(stimuli, neurons):
    one, *many = relu_networks(20_001, stimuli, neurons)
    stacked = np.array(many)
    (theirs, expected), (ours, D) = side_by_side(
        lambda: np.arccos(np.linalg.svdvals(unit(stacked).mT @ unit(one)).sum(axis=1)),
        lambda: sm.cross(stacked, [one], sm.Procrustes(), **ONE),
    )
    require_close(D.values[:, 0], expected)
    return f"`cross`, 20,000 × {stimuli} × {neurons} against one, beside batched NumPy", theirs, ours, 1


def permutations(size):
    networks = relu_networks(*size)
    (theirs, expected), (ours, D) = side_by_side(
        lambda: loop(networks, unit, assigned), lambda: sm.pairwise(networks, sm.Permutation(), **ONE), 2
    )
    peers.require_agreement(D, expected, 1e-7)
    return f"`Permutation`, {name_of(size)}", theirs, ours, 1


def layers(stimuli, decay):
    """As from a transformer: a spectrum that falls by a power law, and rows that layer normalisation has centred."""
    rng = np.random.default_rng(0)
    shared, *own = rng.normal(size=(9, stimuli, 768)) * np.arange(1, 769) ** -decay
    networks = [(shared + one / 2) @ np.linalg.qr(rng.normal(size=(768, 768))).Q for one in own]
    networks = [X - X.mean(axis=1, keepdims=True) for X in networks]
    (theirs, expected), (ours, D) = side_by_side(lambda: loop(networks), lambda: sm.pairwise(networks, **ONE), 2)
    peers.require_agreement(D, expected, 1e-7)
    return f"`Procrustes`, 8 × {stimuli:,} × 768, singular values falling as 1/k^{decay:g}", theirs, ours, 1


def one_distance():
    (X, Y), metric = relu_networks(2, 57, 30), sm.Procrustes()

    def formula():
        A, B = X - X.mean(axis=0), Y - Y.mean(axis=0)
        return np.arccos(nuclear(A.T @ B) / np.linalg.norm(A) / np.linalg.norm(B))

    (theirs, expected), (ours, found) = side_by_side(
        lambda: [formula() for _ in range(1000)], lambda: [metric.distance(X, Y) for _ in range(1000)], 5
    )
    require_close(found, expected)
    return "1,000 calls of `.distance`, 57 × 30, beside the formula", theirs, ours, 1 / 2.5


def prediction():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 12))
    D, target = cdist(points, points, "cityblock"), np.sin(points[:, 0]) + points[:, 1] + 0.3 * rng.normal(size=2000)
    ours, found = best_time(lambda: sm.predict(D, target, progress=False), 2)
    with mock.patch("shapemetrics.analysis.prediction.ridge._ENOUGH", 2000):
        theirs, exact = best_time(lambda: sm.predict(D, target, progress=False), 1)
    if abs(found.score - exact.score) > 0.01:
        raise SystemExit("The scores differ by more than 0.01.")
    return [
        "`predict` on 2,000 networks, beside choosing β on all",
        f"{theirs:.1f} s",
        f"{ours:.1f} s",
        verdict(theirs / ours, 5),
    ]


def other_work():
    cases = (
        *((folds,), (shuffles,), (many_against_one, 57, 30), (many_against_one, 40, 20)),
        *((permutations, size) for size in ((300, 118, 48), (100, 57, 100), (500, 30, 12))),
        *((layers, 2000, 0.5), (layers, 2000, 1.5), (layers, 300, 1.5), (one_distance,)),
    )
    for function, *arguments in cases:
        name, theirs, ours, target = function(*arguments)
        yield [name, f"{theirs:.3g} s", f"{ours:.3g} s", verdict(theirs / ours, target)]


def run(full):
    warnings.simplefilter("ignore", sm.ShapeWarning)
    header = ["K × stimuli × neurons", "Loop", "Ours", "Lead", "Time over the floor", "Largest error"]
    print_table("Procrustes, all pairs, on one core", header, all_pairs())
    print_table("Other work, on one core", ["Work", "Plain", "Ours", "Lead"], other_work())
    print_table("Two cores", ["Work", "Baseline", "Ours", "Lead"], two_cores())


if __name__ == "__main__":
    main(run)
