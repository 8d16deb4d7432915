"""False positives and power of `sm.rank_models`, its noise ceiling, the chance level, and equal counts."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from itertools import product

import numpy as np

import shapemetrics as sm
from benchmarks import populations as sim
from benchmarks.populations import judged, simulate
from benchmarks.timing import main, print_table
from shapemetrics.cli.main import main as cli

SEED = 2200
METRICS = {
    "Procrustes": sm.Procrustes(),
    "CKA": sm.CKA(),
    "RSA, Spearman": sm.RSA(),
    "RSA, Pearson": sm.RSA(method="pearson"),
}
KINDS = ("narrow", "wide", "top", "flat")
RATIOS = (0.1, 0.5, 1)
# For a test over stimuli, models are equally good on a population of this many, from which the stimuli are drawn.
POPULATION = {"Procrustes": 4000, "CKA": 4000, "RSA": 500}


def samples(rng, metric, spectrum, shape, distances, over):
    """A signal and models of each kind at these distances from it, and a function that draws stimuli from them."""
    stimuli, neurons = shape
    size = stimuli if over == "subjects" else POPULATION[type(metric).__name__]
    Z = sim.signal(rng, size, neurons, sim.SIGNALS[spectrum])
    models = {name: sim.model(rng, Z, name.split()[0], distance, metric) for name, distance in distances.items()}
    models = {name: model for name, model in models.items() if model is not None}

    def draw():
        rows = rng.choice(size, stimuli, replace=False) if size > stimuli else np.arange(size)
        return sim.unit(Z[rows]), {name: model[rows] for name, model in models.items()}

    return draw


def nulls(rng, name, over, shape, spectrum):
    """All pairs among models that are equally good, at each noise ratio."""
    distance = rng.uniform(0.6, 0.9)
    draw = samples(rng, METRICS[name], spectrum, shape, dict.fromkeys(KINDS, distance), over)
    for ratio in RATIOS:
        Z, models = draw()
        if len(models) < 2:
            return
        subjects = [sim.record(rng, Z, 5, ratio, "heavy") for _ in range(rng.choice([6, 8]))]
        ranking = sm.rank_models(subjects, models, METRICS[name], over=over, random_state=rng)
        covered = np.mean((ranking.low <= distance) & (distance <= ranking.high))
        for pvalue in ranking.differences().pvalue:
            yield {
                "metric": name,
                "over": over,
                "signal": spectrum,
                "nu": ratio,
                "stimuli": shape[0],
                "rejects": pvalue <= 0.05,
                "covered": covered,
                "bias": ranking.values.mean() - distance,
            }


def false_positives(times, names=METRICS):
    shapes = {
        "subjects": ((12, 200), (30, 25), (30, 200), (80, 50)),
        "both": ((12, 30), (30, 30), (30, 200), (100, 30)),
    }
    cases = [
        (name, over, shape, spectrum)
        for name, over, spectrum in product(names, shapes, sim.SIGNALS)
        for shape in shapes[over]
    ]
    rows = []
    for (name, over), part in simulate(nulls, cases * times, SEED).groupby(["metric", "over"], sort=False):
        pooled, each = (0.05, 0.07) if name == "Procrustes" else (0.07, 0.1)
        worst = part.groupby(["signal", "nu"]).rejects.mean().max()
        rates = [
            judged(rate, most, most=True, percent=True) for rate, most in ((part.rejects.mean(), pooled), (worst, each))
        ]
        bias = " / ".join(f"{value:+.2f}" for value in part.groupby("nu").bias.mean())
        rows.append([name, over, len(part), *rates, f"{part.covered.mean():.1%}", bias])
    header = ["Metric", "Over", "Pairs", "Rejected", "In the worst signal and ν", "Own intervals cover", "Bias by ν"]
    print_table("Equally good models, on the hard family", header, rows)


def alternatives(rng, over, shape, spectrum):
    near = rng.uniform(0.6, 0.75)
    distances = {f"{kind} {place}": near + 0.15 * place for kind in ("wide", "narrow") for place in (0, 1)}
    Z, models = samples(rng, sm.Procrustes(), spectrum, shape, distances, over)()
    subjects = [sim.record(rng, Z, 5, 0.5, "heavy") for _ in range(6 if over != "subjects" else rng.choice([6, 8, 16]))]
    ranking = sm.rank_models(subjects, models, over=over, random_state=rng)
    for a, b in (("wide", "wide"), ("wide", "narrow"), ("narrow", "wide")):
        if {f"{a} 0", f"{b} 1"} <= models.keys():
            found = ranking.difference(f"{a} 0", f"{b} 1")
            yield {"over": over, "nearer": a, "farther": b, "found": found.value < 0 and found.pvalue <= 0.05}


def power(times):
    cases = [("stimuli", (400, 30), spectrum) for spectrum in sim.SIGNALS] * 2
    cases += [("subjects", *case) for case in product(((12, 200), (30, 25), (30, 200), (80, 50)), sim.SIGNALS)]
    rows = [
        [
            over,
            a,
            b,
            len(cell),
            judged(cell.found.mean(), 0.9 if a == b or over != "subjects" else 0.55, most=False, percent=True),
        ]
        for (over, a, b), cell in simulate(alternatives, cases * times, SEED + 1).groupby(["over", "nearer", "farther"])
    ]
    print_table("A model nearer by 0.15, at ν = 0.5", ["Over", "Nearer", "Farther", "Samples", "Found"], rows)


def ceilings(rng, stimuli, where, ratio):
    """Subjects differ from a common signal throughout its spectrum, or only in a faint tail."""
    Z = sim.signal(rng, stimuli, 40, sim.SIGNALS["fast" if where == "throughout" else "rank"])

    def subject():
        own = sim.signal(rng, stimuli, 40, sim.SIGNALS["fast"] if where == "throughout" else lambda k: 1.0 * (k > 6))
        return sim.unit(Z + (0.4 if where == "throughout" else 0.2) * own)

    centre = sm.frechet_mean([subject() for _ in range(40)], progress=False).mean
    signals = [subject() for _ in range(8)]
    truth = np.mean([sm.Procrustes().distance(subject(), centre) for _ in range(20)])
    ceiling = sm.rank_models(
        [sim.record(rng, one, 5, ratio, "heavy") for one in signals], [Z], random_state=rng
    ).ceiling
    covers = ceiling.low <= truth <= ceiling.high
    yield {"where": where, "nu": ratio, "truth": truth, **ceiling._asdict(), "covers": covers}


def ceiling(times):
    cases = list(product((12, 40, 100), ("throughout", "tail"), RATIOS)) * times
    rows = []
    for (where, ratio), cell in simulate(ceilings, cases, SEED + 2).groupby(["where", "nu"]):
        worst = (cell.value - cell.truth).abs().max()
        error = judged(worst, 0.07, most=True) if ratio == 0.1 else f"{worst:.3f}"
        means = (f"{value:.2f}" for value in (cell.truth.mean(), cell.value.mean(), (cell.high - cell.low).mean()))
        rows.append(
            [where, ratio, len(cell), *means, error, judged(cell.covers.mean(), 0.95, most=False, percent=True)]
        )
    header = ["Subjects differ", "ν", "Samples", "Truth", "Ours", "Width", "Largest error", "Band covers"]
    print_table("The noise ceiling", header, rows)


def command(rng, recordings):
    """The result of `shapemetrics compare` on these arrays."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        for number, one in enumerate(recordings):
            np.save(f"{folder}/{number}.npy", one)
        options = ["--out", f"{folder}/out", "--no-report", "--n-jobs", "1", "--random-state", str(rng.integers(2**31))]
        assert not cli(["compare", f"{folder}/*.npy", *options])
        return sm.load_distances(f"{folder}/out")


def by_chance(rng, count, shape, share):
    """Recordings of white noise, to which this share of a common signal is added."""
    common = rng.normal(size=shape)
    D = command(rng, [(1 - share) ** 0.5 * rng.normal(size=shape) + share**0.5 * common for _ in range(count)])
    yield {"count": count, "share": share, "warns": any("no better than chance" in text for text in D.warnings)}


def chance(times):
    cases = list(product((2, 4, 12), ((10, 300), (60, 100), (200, 20)), (0, 0.5))) * 20 * times
    rows = [
        [count, share, len(cell), f"{warns:.1%}" if share else judged(warns, 0.9, most=False, percent=True)]
        for (share, count), cell in simulate(by_chance, cases, SEED + 3).groupby(["share", "count"])
        for warns in [cell.warns.mean()]
    ]
    print_table("The warning of chance", ["Recordings", "Shared signal", "Samples", "Warns"], rows)


def unequal_repeats(rng, shape):
    """Twelve animals, alike but for their repeats."""
    Z, repeats = sim.signal(rng, *shape, sim.SIGNALS["fast"]), [4, 20] * 6
    signals = [sim.unit(Z + 0.4 * sim.signal(rng, *shape, sim.SIGNALS["fast"])) for _ in repeats]
    trials = [sim.record(rng, one, count, 2 / count, "corr") for one, count in zip(signals, repeats, strict=True)]
    results = {
        "Plain": sm.pairwise(trials, n_jobs=1),
        "Equal counts": sm.subsampled_pairwise(trials, equal_trials=True, random_state=rng, n_jobs=1),
        "Corrected": sm.corrected_pairwise(trials, random_state=rng, n_jobs=1),
    }
    for name, D in results.items():
        yield {"name": name, "rejects": sm.permanova(D, repeats, n_permutations=499, random_state=rng).pvalue <= 0.05}


def equal_counts(times):
    table = simulate(unequal_repeats, [(shape,) for shape in ((10, 100), (30, 25), (60, 20))] * 20 * times, SEED + 4)
    rows = [
        [name, len(cell), judged(rate, 0.08, most=True, percent=True) if name == "Equal counts" else f"{rate:.1%}"]
        for name, cell in table.groupby("name", sort=False)
        for rate in [cell.rejects.mean()]
    ]
    print_table("PERMANOVA between 4 and 20 repeats", ["Distances", "Samples", "Rejects"], rows)


def run(full):
    false_positives(16 if full else 1)
    power(10 if full else 2)
    ceiling(8 if full else 2)
    chance(4 if full else 1)
    equal_counts(5 if full else 1)


if __name__ == "__main__":
    main(run)
