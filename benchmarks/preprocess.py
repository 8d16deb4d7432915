"""Intervals and tests under `preprocess="zscore"`, whose scales are learned from the data."""

from itertools import product

import numpy as np

import shapemetrics as sm
from benchmarks import coverage
from benchmarks import populations as sim
from benchmarks.populations import judged, simulate
from benchmarks.timing import main, print_table

SEED = 2300
METRICS = {
    "Procrustes": sm.Procrustes(preprocess="zscore"),
    "CKA": sm.CKA(debiased=True, preprocess="zscore"),
    "Linear(0.5)": sm.Linear(0.5, preprocess="zscore"),
    "Permutation": sm.Permutation(preprocess="zscore"),
    "SoftMatching": sm.SoftMatching(preprocess="zscore"),
    "RSA": sm.RSA(preprocess="zscore"),
}


def over_stimuli(rng, name, kind, size, angle):
    metric, model = METRICS[name], kind(size[1], 2.0, angle, rng)
    if coverage.accepts(metric, *size):
        truth = (sm.CKA(preprocess="zscore") if name == "CKA" else metric).distance(*model.population())
        for _ in range(10):
            found = sm.estimate(*model.sample(size[0])[:2], metric, random_state=rng)
            yield {"metric": name, "stimuli": size[0], "covered": found.low <= truth <= found.high}


def recording(rng, Z, ratio):
    """Trials of neurons that are all as noisy, and whose signals differ by gains of about a factor of 2."""
    return sim.record(rng, sim.unit(Z), 6, ratio, "white")


def gains(rng, Z):
    return Z * rng.lognormal(0, 0.7, Z.shape[1])


def over_trials(rng, name, shape, ratio):
    """The truth is the distance between the signals under the recorded means' scales, and then under their own."""
    metric = {"Procrustes": sm.Procrustes, "CKA": sm.CKA}[name]
    Z, other = (sim.signal(rng, *shape, sim.SIGNALS["fast"]) for _ in range(2))
    signals = [sim.unit(gains(rng, sim.rotated(rng, one))) for one in (Z, Z + rng.choice([0, 0.7]) * other)]
    trials = [recording(rng, one, ratio) for one in signals]
    found = sm.corrected_distance(*trials, metric(preprocess="zscore"), random_state=rng)
    truth = metric().distance(*(one / seen.means.std(axis=0) for one, seen in zip(signals, trials, strict=True)))
    own = metric(preprocess="zscore").distance(*signals)
    yield {"metric": name, "covered": found.low <= truth <= found.high, "own": found.low <= own <= found.high}


def nulls(rng, name, shape, ratio):
    """Models that are equally good once they and the noise-free responses are z-scored."""
    metric, Z = METRICS[name], gains(rng, sim.signal(rng, *shape, sim.SIGNALS["fast"]))
    distance, scored = rng.uniform(0.6, 0.9), sim.unit((Z - Z.mean(axis=0)) / Z.std(axis=0))
    left, singular, _ = np.linalg.svd(scored, full_matrices=False)
    core = left * singular @ sim.frame(rng, 30, min(30, len(singular))).T if len(singular) <= 30 else scored
    models = {}
    for width in (4, 200):
        extra = sim.unit(rng.normal(size=(len(Z), width))) @ rng.normal(size=(width, core.shape[1]))
        models[width] = sim.tuned(lambda t, extra=extra: (1 - t) * core + t * sim.unit(extra), Z, distance, metric)
    if all(model is not None for model in models.values()):
        ranking = sm.rank_models([recording(rng, Z, ratio) for _ in range(8)], models, metric, random_state=rng)
        yield {"metric": name, "nu": ratio, "rejects": ranking.difference(4, 200).pvalue <= 0.05}


def run(full):
    times = 3 if full else 1
    sizes, kinds = ((10, 100), (30, 5), (40, 100), (100, 20)), (coverage.Gaussians, coverage.HeavyTails)
    cases = list(product(list(METRICS)[:5], kinds, sizes, coverage.ANGLES)) * times
    rows = [
        [
            name,
            len(part),
            judged(part.covered.mean(), 0.93, most=False, percent=True),
            f"{part.groupby('stimuli').covered.mean().min():.1%}",
        ]
        for name, part in simulate(over_stimuli, cases, SEED).groupby("metric", sort=False)
    ]
    print_table("Intervals over stimuli", ["Metric", "Samples", "Covered", "At the worst size"], rows)
    cases = list(product(("Procrustes", "CKA"), ((12, 100), (40, 60), (120, 30)), (0.1, 0.7))) * 10 * times
    rows = [
        [name, len(part), judged(part.covered.mean(), 0.93, most=False, percent=True), f"{part.own.mean():.1%}"]
        for name, part in simulate(over_trials, cases, SEED + 1).groupby("metric", sort=False)
    ]
    print_table(
        "Corrected distances", ["Metric", "Samples", "Covered, at the recorded scales", "At the signal's"], rows
    )
    cases = list(product(("Procrustes", "CKA", "RSA"), ((12, 100), (40, 60)), (0.1, 0.7))) * 10 * times
    rows = [
        [name, ratio, len(part), f"{part.rejects.mean():.1%}"]
        for (name, ratio), part in simulate(nulls, cases, SEED + 2).groupby(["metric", "nu"], sort=False)
    ]
    print_table(
        "Equally good models, over subjects, where the ranking warns of its scales",
        ["Metric", "ν", "Samples", "Rejected"],
        rows,
    )


if __name__ == "__main__":
    main(run)
