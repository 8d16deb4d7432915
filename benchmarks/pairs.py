"""The main job: all pairs of a collection, beside a tuned loop and beside other libraries."""

import itertools
import subprocess
import sys
import tracemalloc

import numpy as np

import shapemetrics as sm
from benchmarks import peers
from benchmarks.data import relu_networks
from benchmarks.timing import best_time, main, print_table, verdict

# The size, then the least ratios to the loop in float64 and float32, and to netrep.
CASES = [((48, 1600, 100), 1.7, 2.7, 8), ((200, 1000, 32), 1.9, 2.7, 20), ((24, 4000, 256), 1.3, 2.2, 4.5)]
WIDE = (12, 500, 2048)
ABSENT = "not installed"


def unit_features(networks):
    centered = (X - X.mean(axis=0) for X in networks)
    return [A / np.linalg.norm(A) for A in centered]


def tuned_loop(networks):
    prepared = unit_features(networks)
    angles = np.zeros((len(networks), len(networks)))
    for i, j in itertools.combinations(range(len(networks)), 2):
        angles[i, j] = np.arccos(min(np.linalg.svdvals(prepared[i].T @ prepared[j]).sum(), 1))
    return angles


def floor(networks):
    """The operations of the cross-products alone, at the rate of one large product on two cores."""
    count, (stimuli, neurons) = len(networks), networks[0].shape
    return count * (count - 1) * stimuli * neurons**2 / peers.peak_rate(2)


def against_netrep(metric, networks, ours, seconds, target):
    """Our lead on netrep, given our result for these networks or more, and our time."""
    theirs, matrix = peers.netrep_pairwise(metric, networks)
    peers.require_agreement(ours, matrix, 1e-6)
    mark = "" if len(networks) == len(ours) else f", scaled from {len(networks)} networks"
    return verdict(peers.scaled(theirs, len(networks), len(ours)) / seconds, target) + mark


def narrow_rows():
    for size, double_target, single_target, netrep_target in CASES:
        networks = relu_networks(*size)
        loop, expected = peers.at_best_threads(lambda n=networks: tuned_loop(n))
        double, D = best_time(lambda n=networks: sm.pairwise(n, progress=False))
        single, S = best_time(lambda n=networks: sm.pairwise(n, precision="float32", progress=False))
        errors = peers.require_agreement(D, expected, 1e-7), peers.require_agreement(S, expected, 1e-4)
        yield [
            " × ".join(f"{n:,}" for n in size),
            f"{loop:.2f} s",
            f"{double:.2f} s",
            verdict(loop / double, double_target),
            verdict(loop / single, single_target),
            against_netrep(peers.netrep.LinearMetric(), networks, D, double, netrep_target) if peers.netrep else ABSENT,
            f"{double / floor(networks):.2f} ×",
            "{:.0e}, {:.0e}".format(*errors),
        ]


def bures(networks):
    """rsatoolbox's squared Bures metric, on dissimilarity matrices of unit trace, as angles."""
    grams = [A @ A.T for A in unit_features(networks)]
    rdms = peers.rsatoolbox.RDMs(np.array([np.diag(K)[:, None] + np.diag(K) - 2 * K for K in grams]))
    # A row at a time, so that it too skips the pairs below the diagonal.
    squares = np.zeros((len(grams), len(grams)))
    for i in range(len(grams) - 1):
        squares[i, i + 1 :] = peers.rsatoolbox.compare(rdms[i], rdms[list(range(i + 1, len(grams)))], "bures_metric")
    return 2 * np.arcsin(np.sqrt(squares) / 2)


def other_rows(full):
    networks = relu_networks(*WIDE)
    name = "`Procrustes`, 12 × 500 × 2,048"
    seconds, D = best_time(lambda: sm.pairwise(networks, progress=False))
    peers.require_agreement(D, tuned_loop(networks[:2]), 1e-7)
    lead = ABSENT
    if peers.rsatoolbox:
        theirs, matrix = peers.at_best_threads(lambda: bures(networks), repeats=1)
        peers.require_agreement(D, matrix, 1e-6)
        lead = verdict(theirs / seconds, 4)
    yield [name, f"{seconds:.2f} s", "rsatoolbox's Bures metric", lead]
    some = networks[: 4 if full else 3]
    lead = against_netrep(peers.netrep.LinearMetric(), some, D, seconds, 100) if peers.netrep else ABSENT
    yield [name, f"{seconds:.2f} s", "netrep", lead]

    networks = relu_networks(*CASES[0][0])
    for metric, target in ((sm.Linear(0.5), 9), (sm.Permutation(), 5), (sm.CKA(), 30)):
        seconds, D = best_time(lambda m=metric: sm.pairwise(networks, m, progress=False))
        if not peers.netrep:
            lead = ABSENT
        elif isinstance(metric, sm.Linear):
            # netrep has the absolute form only, which takes us the same work.
            D = sm.pairwise(networks, sm.Linear(0.5, whitening="absolute"), progress=False)
            lead = against_netrep(peers.netrep.LinearMetric(alpha=0.5), networks, D, seconds, target)
        elif isinstance(metric, sm.Permutation):
            lead = against_netrep(peers.netrep.PermutationMetric(), networks, D, seconds, target)
        else:
            lead = against_netrep_cka(networks[: 16 if full else 8], D, seconds, target)
        yield [f"`{metric}`, 48 × 1,600 × 100", f"{seconds:.2f} s", "netrep", lead]


def against_netrep_cka(networks, ours, seconds, target):
    """netrep's CKA has no `pairwise_distances`, so it gets a loop."""

    def loop():
        matrix = np.zeros((len(networks), len(networks)))
        for i, j in itertools.combinations(range(len(networks)), 2):
            matrix[i, j] = peers.netrep.LinearCKA().score(networks[i], networks[j])
        return matrix

    theirs, matrix = peers.at_best_threads(loop, repeats=1)
    peers.require_agreement(ours, matrix, 1e-6)
    lead = verdict(peers.scaled(theirs, len(networks), len(ours)) / seconds, target)
    return f"{lead}, scaled from {len(networks)} networks"


def footprint_rows():
    for size in [*(case[0] for case in CASES), WIDE]:
        networks = relu_networks(*size)
        tracemalloc.start()
        sm.pairwise(networks, progress=False)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        allowed = sum(X.nbytes for X in networks) / 1e6 + 300
        name = " × ".join(f"{n:,}" for n in size)
        yield [f"Peak allocation beyond the inputs, {name}", f"{peak:.0f} MB", f"{allowed:.0f} MB"]
    script = (
        "import time; t = time.perf_counter(); import shapemetrics as sm; sm.pairwise; print(time.perf_counter() - t)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
    yield ["`import shapemetrics`, and loading `sm.pairwise`", f"{seconds:.2f} s", "0.5 s"]


def run(full):
    header = ["K × stimuli × neurons", "Loop", "Ours", "Lead", "Lead in float32", "Lead on netrep"]
    print_table("Procrustes, all pairs", [*header, "Time over the floor", "Errors"], list(narrow_rows()))
    print_table("Other cases", ["Work", "Ours", "Beside", "Lead"], list(other_rows(full)))
    print_table("Footprint", ["What", "Measured", "At most"], list(footprint_rows()))


if __name__ == "__main__":
    main(run)
