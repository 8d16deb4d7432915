"""Other libraries' ways of doing the same work, where they are installed."""

import contextlib
import functools
import io
import math

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, optional

netrep = optional("netrep.metrics")
netrep_layers = optional("netrep.conv_layers")
rsatoolbox = optional("rsatoolbox.rdm")


def at_best_threads(function, repeats=2):
    """The time and result at the better of 1 and 2 BLAS threads."""
    runs = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            runs.append(best_time(function, repeats))
    return min(runs, key=lambda run: run[0])


@functools.cache
def peak_rate(threads):
    """Operations per second in one large product, on this many threads."""
    A, B = np.random.default_rng(0).normal(size=(2, 3000, 3000))
    with threadpool_limits(threads):
        return 2 * 3000**3 / best_time(lambda: A @ B, 4)[0]


def netrep_pairwise(metric, networks, test=None):
    """The time and matrix of `pairwise_distances`, at the better of 1 process (2 threads) and 2 (1 thread each)."""

    def timed(processes, count):
        data = networks[:count], test and test[:count]
        with threadpool_limits(2 // processes), contextlib.redirect_stdout(io.StringIO()):
            return best_time(lambda: metric.pairwise_distances(*data, processes=processes, verbose=False), 1)

    # A third of the networks is enough to tell which is better.
    trial = len(networks) // 3
    best = min((1, 2), key=lambda processes: timed(processes, trial)[0]) if trial >= 8 else None
    seconds, matrices = min((timed(p, len(networks)) for p in ([best] if best else [1, 2])), key=lambda run: run[0])
    return seconds, matrices[0 if test is None else 1]


def scaled(seconds, timed, count):
    """A time for all pairs of `timed` networks, scaled to all pairs of `count`."""
    return seconds * math.comb(count, 2) / math.comb(timed, 2)


def require_agreement(ours, theirs, tolerance):
    """The largest difference off the diagonal. A benchmark of wrong answers is void."""
    ours = np.asarray(ours)[: len(theirs), : len(theirs)]
    difference = np.abs(ours - theirs)[np.triu_indices(len(theirs), 1)].max()
    if not difference <= tolerance:
        raise SystemExit(f"The answers differ by {difference:.2g}, more than {tolerance:g}.")
    return difference
