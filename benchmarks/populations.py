"""Simulated recordings whose noise-free distances are known, for the benchmarks of noise correction and ranking."""

import warnings

import joblib
import numpy as np
import pandas as pd
from scipy.optimize import brentq

import shapemetrics as sm
from shapemetrics.core.rows import Rows, with_rows

# Stimuli × neurons × repeats.
SHAPES = ((10, 300, 8), (60, 100, 5), (120, 50, 20), (500, 50, 3))
NOISES = ("iid", "pois", "corr", "align", "run", "model", "unequal")
SIGNALS = {
    "rank": lambda k: 0.8**k * (k <= 6),
    "exp": lambda k: 0.7**k,
    "fast": lambda k: 1 / k,
    "slow": lambda k: k**-0.5,
}


def unit(matrix):
    centred = matrix - matrix.mean(axis=0)
    return centred / np.linalg.norm(centred)


def frame(rng, rows, columns, centred=False):
    """Random orthonormal columns."""
    matrix = rng.normal(size=(rows, columns))
    return np.linalg.qr(matrix - matrix.mean(axis=0) * centred)[0]


def signal(rng, stimuli, neurons, singular):
    """Responses of unit norm, whose k-th singular value is `singular(k)`."""
    rank = min(stimuli - 1, neurons)
    return unit(frame(rng, stimuli, rank, True) * singular(np.arange(1.0, rank + 1)) @ frame(rng, neurons, rank).T)


def rotated(rng, matrix):
    """The same shape, on other neurons."""
    left, singular, _ = np.linalg.svd(matrix, full_matrices=False)
    return left * singular @ frame(rng, matrix.shape[1], len(singular)).T


def tuned(make, reference, distance, metric):
    """`make(t)` for the t in [0, 1] at which it is this far from the reference, or None if there is none."""

    def excess(t):
        return metric.distance(reference, make(t)) - distance

    if excess(0) >= -1e-9:
        return make(0) if excess(0) < 1e-6 else None
    return make(brentq(excess, 0, 1, xtol=1e-5)) if excess(1) > 0 else None


def pair_of_signals(rng, shape, distance, slow):
    """Two signals at this Procrustes distance, or as far apart as unrelated ones are, if that is less."""
    X, other = (signal(rng, *shape[:2], lambda k: k ** (-0.25 if slow else -1)) for _ in range(2))
    Y = tuned(lambda t: (1 - t) * X + t * other, X, distance, sm.Procrustes())
    return X, unit(rotated(rng, other if Y is None else Y))


def record(rng, Z, repeats, ratio, kind):
    """Trials of a signal of unit norm, whose means hold noise of `ratio` times its power."""
    stimuli, neurons = Z.shape
    counts = rng.integers(*repeats, size=stimuli, endpoint=True) if kind == "unequal" else np.full(stimuli, repeats)
    noise = rng.normal(size=(stimuli, counts.max(), neurons))
    if kind == "pois":
        rates = 3 * np.maximum(1 + Z / Z.std() / 2, 0.1)[:, None]
        noise = (rng.poisson(rates, noise.shape) - rates) / 3**0.5
    elif kind in ("corr", "align"):
        factors = np.linalg.svd(Z, full_matrices=False)[2][:5] if kind == "align" else frame(rng, neurons, 5).T
        sizes = rng.lognormal(0, 0.4, neurons)
        shared = rng.normal(size=(*noise.shape[:2], 5)) @ factors * (0.3 * neurons / 5) ** 0.5
        noise = 0.7**0.5 * noise * sizes / np.sqrt(np.mean(sizes**2)) + shared
    elif kind == "run":
        # Within a run, the noise of neighbouring stimuli is correlated.
        for row in range(1, stimuli):
            noise[row] = 0.6 * noise[row - 1] + 0.8 * noise[row]
    elif kind == "heavy":
        sizes = rng.lognormal(0, 0.4, (stimuli, 1, 1)) * rng.lognormal(0, 0.4, neurons)
        noise = rng.standard_t(8, noise.shape) * sizes
    power = ((noise - noise.mean(axis=0)) ** 2).sum(axis=2).mean(axis=1) @ (1 / counts)
    trials = Z[:, None] + noise * (ratio / power) ** 0.5
    trials[np.arange(counts.max()) >= counts[:, None]] = np.nan
    return sm.Trials(trials, nan_padded=True, runs=range(repeats) if kind == "run" else None)


def model(rng, Z, kind, distance, metric):
    """A model at this distance from the signal, or None if that kind cannot be."""
    left, singular, _ = np.linalg.svd(Z, full_matrices=False)
    live = singular > 1e-9
    left, singular = left[:, live], singular[live]
    if kind in ("narrow", "wide"):
        extra = unit(rng.normal(size=(len(Z), 2 if kind == "narrow" else 60)))
        return tuned(lambda t: np.hstack([(1 - t) * left * singular, t * extra]), Z, distance, metric)
    base = unit(left[:, :5] * singular[:5] if kind == "top" else left * singular**0.5)
    noise = unit(rng.normal(size=base.shape))
    return tuned(lambda t: (1 - t) * base + t * noise, Z, distance, metric)


def categories(rng, stimuli, neurons):
    """Two areas' firing rates. Stimuli fall in categories, and most neurons hardly fire."""
    category = rng.integers(6, size=stimuli)
    shared = rng.normal(size=(6, 8))[category] + 0.4 * rng.normal(size=(stimuli, 8))
    apart = rng.choice([0, 0.4, 1])
    codes = (shared + apart * rng.normal(size=shared.shape) for _ in range(2))
    return [np.exp(0.25 * code @ rng.normal(size=(8, neurons)) + rng.normal(-0.5, 1, neurons)) for code in codes]


def spike(rng, rates, repeats, kind):
    """Poisson counts for both areas, with a gain that changes from trial to trial.

    Under 'gain' each area has its own, under 'together' they share it, and under 'drift' it also falls over time.
    """
    gains = rng.gamma(16, 1 / 16, (2, len(rates[0]), repeats, 1))
    if kind == "together":
        gains[1] = gains[0]
    elif kind == "drift":
        gains *= np.linspace(1.25, 0.75, repeats)[:, None]
    return [sm.Trials(rng.poisson(rate[:, None] * gain)) for rate, gain in zip(rates, gains, strict=True)]


def in_time_bins(rng, Z, repeats, ratio, bins=5):
    """Trials whose rows are the time bins of fewer stimuli, with most of the noise lasting through a trial."""
    rows, neurons = Z.shape
    lasting = rng.normal(size=(rows // bins, repeats, neurons)).repeat(bins, axis=0)
    noise = 0.7**0.5 * lasting + 0.3**0.5 * rng.normal(size=lasting.shape)
    trials = Z[:, None] + noise * (ratio * repeats / Z.size) ** 0.5
    return sm.Trials(with_rows(trials, Rows(groups=tuple(str(row // bins) for row in range(rows)))))


def simulate(sample, cases, seed):
    """A table of the rows that `sample(rng, *case)` yields for each case, on all cores."""
    tasks = (joblib.delayed(_quietly)(sample, [seed, number], case) for number, case in enumerate(cases))
    return pd.DataFrame([row for rows in joblib.Parallel(n_jobs=-1)(tasks) for row in rows])


def _quietly(sample, seed, case):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sm.ShapeWarning)
        return list(sample(np.random.default_rng(seed), *case))


def judged(value, limit, *, most, percent=False):
    """A figure beside its target, which is the most or the least that it should be."""
    shown = (lambda x: f"{100 * x:.3g}%") if percent else (lambda x: f"{x:.3f}".rstrip("0").rstrip("."))
    return f"{shown(value)} ({'meets' if (value <= limit if most else value >= limit) else 'MISSES'} {shown(limit)})"
