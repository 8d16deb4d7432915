"""How often the 95% interval of `sm.estimate` holds a known population distance, and whether p-values are uniform."""

import itertools
import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

import shapemetrics as sm
from benchmarks.timing import main, print_table
from shapemetrics.sources.digits import train_classifiers
from shapemetrics.support.threads import blas_threads

TARGET = 0.93
# The method was developed on other seeds.
SEED = 2021
# The variance of direction k falls as k to the minus this.
DECAYS = {"slow": 0.5, "fast": 2.0}
# About the Procrustes angle of the population.
ANGLES = (0.02, 0.4, 0.9, 1.4, math.pi / 2)
# Stimuli and neurons, and the samples per cell in a full run.
SIZES = {(10, 100): 60, (40, 200): 60, (100, 10): 120, (100, 50): 60, (500, 50): 40, (2000, 100): 15}


@dataclass
class Gaussians:
    """Two sides that share directions, each with its own correlation, and differ in their spectra."""

    neurons: int
    decay: float
    angle: float
    rng: np.random.Generator
    # The share of its neurons that the second side keeps.
    kept: float = 1.0

    def __post_init__(self):
        n, rng = self.neurons, self.rng
        self.correlations = math.cos(self.angle) ** rng.uniform(0.5, 1.5, n) * (self.angle < math.pi / 2)
        axes, amplitudes = np.linalg.qr(rng.normal(size=(n, n))).Q, np.arange(1, n + 1) ** (-self.decay / 2)
        gains = np.exp(0.3 * math.sin(self.angle) * rng.normal(size=n))
        self.maps = amplitudes[:, None] * axes, (amplitudes * gains)[:, None] * axes[:, : round(self.kept * n)]

    def respond(self, latents):
        shared, own = latents
        return shared @ self.maps[0], (
            self.correlations * shared + np.sqrt(1 - self.correlations**2) * own
        ) @ self.maps[1]

    def sample(self, stimuli):
        return *self.respond(self.rng.normal(size=(2, stimuli, self.neurons))), None

    def population(self):
        """A finite set of stimuli with exactly the population's means and covariances."""
        axes = np.eye(2 * self.neurons) * math.sqrt(2 * self.neurons)
        return self.respond(np.hsplit(np.vstack([axes, -axes]), 2))


class HeavyTails(Gaussians):
    """Some stimuli drive both sides far more than others: a multivariate t with 5 degrees of freedom."""

    def sample(self, stimuli):
        X, Y, _ = super().sample(stimuli)
        gains = np.sqrt(3 / self.rng.chisquare(5, size=(stimuli, 1)))
        return gains * X, gains * Y, None


class Grouped(Gaussians):
    """Rows come in groups of 5, which share 80% of their variance."""

    def sample(self, stimuli):
        groups = np.arange(stimuli) // 5
        common, own = (self.rng.normal(size=(2, stimuli, self.neurons)) for _ in range(2))
        return *self.respond(math.sqrt(0.8) * common[:, groups] + math.sqrt(0.2) * own), groups


class Spiked(Gaussians):
    """Three strong shared directions, above a flat floor of noise that is each side's own."""

    def __post_init__(self):
        super().__post_init__()
        weak = np.arange(self.neurons) >= 3
        self.correlations[weak] = 0
        axes = np.linalg.qr(self.rng.normal(size=(self.neurons, self.neurons))).Q
        self.maps = (np.where(weak, 0.03, 1)[:, None] * axes,) * 2


@dataclass
class Finite:
    """The population is a table of responses, and stimuli are drawn from it with replacement."""

    X: np.ndarray
    Y: np.ndarray
    rng: np.random.Generator

    def sample(self, stimuli):
        rows = self.rng.integers(len(self.X), size=stimuli)
        return self.X[rows], self.Y[rows], None

    def population(self):
        return self.X, self.Y


class Cell(NamedTuple):
    covered: int
    samples: int
    # The mean width; for a Euclidean ground, relative to the distance of unrelated sides.
    width: float


def simulate(model, metric, stimuli, samples):
    X, Y = model.population()
    # Debiasing is for samples: of a whole population, the plain value is the truth.
    truth, unit = (sm.CKA() if isinstance(metric, sm.CKA) else metric).distance(X, Y), 1.0
    if metric.ground == "euclidean":
        # The norm of features grows as the number of stimuli to the power alpha/2.
        growth = (stimuli / len(X)) ** (getattr(metric, "alpha", 1) / 2)
        truth, unit = growth * truth, growth * math.hypot(metric.distance(X, 0 * Y), metric.distance(0 * X, Y))
    covered, width = 0, 0.0
    for sample in range(samples):
        X, Y, groups = model.sample(stimuli)
        found = sm.estimate(X, Y, metric, groups=groups, random_state=sample)
        covered += found.low - 1e-9 <= truth <= found.high + 1e-9
        width += (found.high - found.low) / unit / samples
    return Cell(covered, samples, width)


def summarize(cells):
    """Pooled coverage, the worst cell, the mean width, and whether any cell is short beyond the simulation's error."""
    worst = min(cells, key=lambda cell: cell.covered / cell.samples)
    short = sum(stats.binom.cdf(cell.covered, cell.samples, TARGET) < 0.025 for cell in cells)
    verdict = "meets" if min(cell.samples for cell in cells) >= 5 else "too few samples to tell; use --full"
    return (
        f"{sum(cell.covered for cell in cells) / sum(cell.samples for cell in cells):.1%}",
        f"{worst.covered}/{worst.samples}",
        f"{np.mean([cell.width for cell in cells]):.3f}",
        f"MISSES in {short} of {len(cells)}" if short else verdict,
    )


SUMMARY = ["Coverage", "Worst cell", "Mean width", f"{TARGET:.0%} in every cell"]


def accepts(metric, stimuli, neurons, groups=None):
    try:
        sm.estimate(*np.random.default_rng(0).normal(size=(2, stimuli, neurons)), metric, groups=groups)
    except sm.InputError:
        return False
    return True


def gaussian_tables(share, seed):
    metrics = [
        (sm.Procrustes(), 2.5),
        (sm.Procrustes(ground="euclidean"), 1),
        (sm.Linear(0.5), 0.7),
        (sm.Linear(0), 0.7),
        (sm.Permutation(), 0.7),
        (sm.SoftMatching(), 0.3),
        (sm.CKA(debiased=True), 2.5),
    ]
    rows, by_angle = [], defaultdict(list)
    for number, ((metric, effort), (size, samples)) in enumerate(itertools.product(metrics, SIZES.items())):
        if not accepts(metric, *size):
            rows.append([repr(metric), *size, "refused", "", "", ""])
            continue
        cells = []
        for cell, (decay, angle) in enumerate(itertools.product(DECAYS, ANGLES)):
            # At equal widths, soft matching is the permutation distance.
            kept = 0.8 if isinstance(metric, sm.SoftMatching) else 1.0
            model = Gaussians(size[1], DECAYS[decay], angle, np.random.default_rng([seed, number, cell]), kept)
            cells.append(simulate(model, metric, size[0], math.ceil(share * effort * samples)))
            if metric == sm.Procrustes():
                by_angle[*size, decay].append(f"{cells[-1].covered / cells[-1].samples:.0%} ({cells[-1].width:.2g})")
        rows.append([repr(metric), *size, *summarize(cells)])
    header = ["Stimuli", "Neurons", "Decay", *(f"≈ {angle:.2f}" for angle in ANGLES)]
    print_table("Procrustes: coverage (and width) by distance", header, [[*key, *by_angle[key]] for key in by_angle])
    print_table("Gaussian responses, 10 cells a row", ["Metric", "Stimuli", "Neurons", *SUMMARY], rows)


def harder_table(share, seed):
    metrics = [
        sm.Procrustes(),
        sm.Procrustes(ground="euclidean", center=False),
        sm.Procrustes(reflections=False),
        sm.Linear(0.5, ground="euclidean"),
        sm.Linear(0),
        sm.Permutation(signed=True, ground="euclidean"),
        sm.SoftMatching(),
        sm.CKA(),
    ]
    rng = np.random.default_rng(seed)
    layer = train_classifiers(np.full(6, 0.05), widths=(16,), random_state=seed).layers[0]
    cases = [
        ("2 neurons", 200, [Gaussians(2, 1, angle, rng) for angle in ANGLES]),
        ("heavy tails", 100, [HeavyTails(10, 1, angle, rng) for angle in ANGLES]),
        ("20 groups of 5", 100, [Grouped(4, 1, angle, rng) for angle in ANGLES]),
        ("3 shared directions of 25", 40, [Spiked(25, 1, angle, rng) for angle in ANGLES[::2]]),
        ("3 shared directions of 80", 40, [Spiked(80, 1, angle, rng) for angle in ANGLES[::2]]),
        ("trained ReLU layers", 200, [Finite(X, Y, rng) for X, Y in zip(layer[:3], layer[3:], strict=True)]),
    ]
    rows = []
    for (name, stimuli, models), metric in itertools.product(cases, metrics):
        X, _, groups = models[0].sample(stimuli)
        if accepts(metric, *X.shape, groups):
            cells = [simulate(model, metric, stimuli, math.ceil(100 * share)) for model in models]
            rows.append([name, repr(metric), *summarize(cells)])
    print_table("Harder responses, and other options", ["Responses", "Metric", *SUMMARY], rows)


def null_table(share, seed):
    """With 19 shuffles, a uniform p takes each of 20 values equally often."""
    rng, tests, rows = np.random.default_rng(seed), max(round(1000 * share), 100), []
    for name, model, stimuli, metric in [
        ("Gaussian", Gaussians(10, 1, math.pi / 2, rng), 30, sm.Procrustes()),
        ("more neurons than stimuli", Gaussians(50, 1, math.pi / 2, rng), 15, sm.Linear(0.5)),
        ("Gaussian", Gaussians(10, 1, math.pi / 2, rng), 30, sm.Permutation()),
        ("Gaussian", Gaussians(10, 1, math.pi / 2, rng), 30, sm.CKA()),
        ("10 groups of 5", Grouped(5, 1, math.pi / 2, rng), 50, sm.Procrustes()),
    ]:
        samples = (model.sample(stimuli) for _ in range(tests))
        pvalues = [
            sm.permutation_test(X, Y, metric, n_permutations=19, groups=groups, random_state=rng, n_jobs=1).pvalue
            for X, Y, groups in samples
        ]
        counts = np.bincount(np.rint(20 * np.array(pvalues)).astype(int), minlength=21)[1:]
        uniform = stats.chisquare(counts).pvalue
        rows.append([name, repr(metric), tests, f"{counts[0] / tests:.1%}", f"{uniform:.2f}"])
    header = ["Responses", "Metric", "Tests", "p ≤ 0.05", "χ² test of uniformity, p"]
    print_table("Permutation p-values of unrelated sides", header, rows)


def run(full: bool) -> None:
    with warnings.catch_warnings(), blas_threads(1):
        warnings.simplefilter("ignore", sm.ShapeWarning)
        for table in (gaussian_tables, harder_table, null_table):
            table(1.0 if full else 0.04, SEED)


if __name__ == "__main__":
    main(run)
