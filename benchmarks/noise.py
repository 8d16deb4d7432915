"""The error, coverage and speed of noise-corrected distances, on simulated recordings."""

import runpy
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import shapemetrics as sm
from benchmarks import populations as sim
from benchmarks.populations import judged, simulate
from benchmarks.timing import best_time, main, print_table, verdict

SEED = 1300
HARD_SHAPES = ((12, 200), (30, 25), (30, 200), (80, 50))
PROTOTYPE = Path(__file__).parents[2] / "shared" / "prototypes" / "noise.py"


def score(rng, X, Y, signals, metric):
    truth, found = metric.distance(*signals), sm.corrected_distance(X, Y, metric, random_state=rng)
    return {
        "metric": type(metric).__name__,
        "error": found.value - truth,
        "plain": found.plain - truth,
        "covers": found.low - 1e-6 <= truth <= found.high,
        "width": found.high - found.low,
        "ratio": max(found.noise_ratio),
    }


def rms(errors):
    return float(np.sqrt(np.mean(errors**2)))


def ordinary(rng, shape, ratio, kind, distance, slow):
    signals = sim.pair_of_signals(rng, shape, distance, slow)
    for metric, least in ((sm.Procrustes(), 2), (sm.CKA(), 4))[: 1 + (ratio > 0.5)]:
        repeats = (least, 10) if kind == "unequal" else max(shape[2], least)
        X, Y = (sim.record(rng, Z, repeats, ratio, "corr" if kind == "model" else kind) for Z in signals)
        found = score(rng, X, signals[1] if kind == "model" else Y, signals, metric)
        yield {"shape": " × ".join(map(str, shape)), "nu": ratio, "kind": kind, **found}


def accuracy(times):
    # Runs make the work that of a wide recording, which takes seconds a pair at 500 stimuli.
    grid = product(sim.SHAPES, (0.1, 0.7), sim.NOISES, (0, 0.3, 0.3, 0.8, 1.3), (False, True), range(times))
    table = simulate(ordinary, [case[:5] for case in grid if (case[0][0], case[2]) != (500, "run")], SEED)
    rows = []
    for (metric, ratio, shape), cell in table.groupby(["metric", "nu", "shape"], sort=False):
        error, covered, width = (0.035, 0.95, 0.18) if ratio < 0.5 else (0.14, 0.95, 0.6)
        error, covered = (0.12, 0.93) if metric == "CKA" else (error, covered)
        share, targeted = rms(cell.error) / rms(cell.plain), metric == "Procrustes"
        rows.append(
            [
                *(metric, ratio, shape, len(cell), f"{rms(cell.plain):.3f}", judged(rms(cell.error), error, most=True)),
                judged(share, 0.65, most=True) if targeted and ratio > 0.5 else f"{share:.2f}",
                judged(cell.covers.mean(), covered, most=False, percent=True),
                judged(cell.width.mean(), width, most=True) if targeted else f"{cell.width.mean():.3f}",
            ]
        )
    header = ["Metric", "ν", "Shape", "Samples", "Plain RMSE", "RMSE", "Share of plain", "Coverage", "Width"]
    print_table("Corrected distances", header, sorted(rows, key=lambda row: row[:2]))
    summarize("At ν = 0.7, by the kind of noise", table[table.nu > 0.5], ["metric", "kind"])


def summarize(title, table, by):
    rows = [
        [
            *(*key, len(cell), f"{cell.ratio.median():.2f}", f"{rms(cell.plain):.3f}", f"{rms(cell.error):.3f}"),
            *(f"{cell.error.mean():+.3f}", f"{cell.covers.mean():.1%}", f"{cell.width.mean():.2f}"),
        ]
        for key, cell in table.groupby(by)
    ]
    print_table(title, [*by, "Samples", "ν", "Plain RMSE", "RMSE", "Bias", "Coverage", "Width"], rows)


def hard(rng, shape, spectrum, ratio, kind):
    Z = sim.signal(rng, *shape, sim.SIGNALS[spectrum])
    recording = kind == "recording"
    other = sim.model(
        rng, Z, rng.choice(["wide", "flat", "narrow"]) if recording else kind, rng.uniform(0.6, 0.9), sm.Procrustes()
    )
    if other is None:
        return
    X, Y = sim.record(rng, Z, 5, ratio, "heavy"), other
    if recording:
        other = sim.unit(other) @ sim.frame(rng, max(shape[1], other.shape[1]), other.shape[1]).T
        Y = sim.record(rng, other, 5, ratio, "heavy")
    for metric in (sm.Procrustes(), sm.CKA()):
        against = "a recording" if recording else "a model"
        yield {
            "shape": shape,
            "signal": spectrum,
            "nu": ratio,
            "against": against,
            "kind": kind,
            **score(rng, X, Y, (Z, other), metric),
        }


def hard_family(times):
    kinds = ("narrow", "wide", "top", "flat", *["recording"] * 4) * times
    table = simulate(hard, list(product(HARD_SHAPES, sim.SIGNALS, (0.1, 0.5, 1), kinds)), SEED + 1)
    rows = []
    for key, part in table.groupby(["metric", "against"]):
        cells = part.groupby(["shape", "signal", "nu"]).covers.agg(["mean", "sum", "size"])
        worst = cells["mean"].idxmin()
        lowest = judged(cells["mean"].min(), 0.88, most=False, percent=True)
        counts = "{} of {} at {} × {}, {}, ν = {}".format(
            cells["sum"][worst], cells["size"][worst], *worst[0], *worst[1:]
        )
        rows.append([*key, len(part), f"{part.covers.mean():.1%}", lowest, counts, int((cells["mean"] < 0.88).sum())])
    header = ["Metric", "Against", "Samples", "Coverage", "Lowest of 48 cells", "Which", "Cells under 88%"]
    print_table("The hard family", header, rows)
    wide = table[(table.kind == "wide") & (table.metric == "Procrustes")]
    summarize("Procrustes against the wide model", wide, ["signal", "nu"])


def spiking(rng, kind, shape):
    if kind == "time bins":
        signals = sim.pair_of_signals(rng, shape, rng.choice([0, 0.3, 0.8]), slow=False)
        X, Y = (sim.in_time_bins(rng, Z, shape[2], 0.5) for Z in signals)
    else:
        signals = sim.categories(rng, *shape[:2])
        X, Y = sim.spike(rng, signals, shape[2], kind)
    for metric in (sm.Procrustes(), sm.CKA())[: 1 + (shape[2] > 3)]:
        yield {"kind": kind, "shape": " × ".join(map(str, shape)), **score(rng, X, Y, signals, metric)}


def spiking_family(times):
    shapes = ((20, 100, 8), (80, 40, 5), (40, 60, 2))
    cases = list(product(("gain", "together", "drift", "time bins"), shapes)) * 25 * times
    summarize(
        "Spike counts with a varying gain, and time bins",
        simulate(spiking, cases, SEED + 2),
        ["metric", "kind", "shape"],
    )


def awkward(rng, kind, shape):
    """Designs that each broke an earlier form of the methods."""
    stimuli, neurons, repeats = shape
    signals = sim.pair_of_signals(rng, shape, rng.choice([0, 0.4, 0.9, 1.3]), slow=False)
    pair = [
        sim.record(rng, Z, repeats, 0.5, "run" if "correlated" in kind else "corr").responses.reshape(
            -1, repeats, neurons
        )
        for Z in signals
    ]
    size = (repeats / stimuli / neurons) ** 0.5
    if kind == "shared factors":
        factors = rng.normal(size=(stimuli, repeats, 5))
        pair = [one + 0.25 * size * factors @ rng.normal(size=(5, neurons)) for one in pair]
    if "missing" in kind:
        pair = [one + size * rng.normal(size=(repeats, neurons)) for one in pair]
    kept = [rng.permutation(stimuli * repeats) >= ("missing" in kind) for _ in pair]
    stimulus, run = np.divmod(np.arange(stimuli * repeats), repeats)
    X, Y = (
        sm.Trials(one.reshape(-1, neurons)[own], stimulus[own], runs=run[own] if "runs" in kind else None)
        for one, own in zip(pair, kept, strict=True)
    )
    for metric in (sm.Procrustes(), sm.CKA()):
        yield {"kind": kind, "shape": " × ".join(map(str, shape)), **score(rng, X, Y, signals, metric)}


def awkward_designs(times):
    kinds = ("runs", "runs, correlated", "one trial missing", "runs, correlated, one trial missing", "shared factors")
    cases = list(product(kinds, ((12, 100, 6), (40, 40, 5), (120, 12, 5)))) * 15 * times
    summarize("Runs, missing trials and shared noise", simulate(awkward, cases, SEED + 3), ["metric", "kind", "shape"])


def speed():
    """Beside a plain implementation, which does all of a pair's work for that pair."""
    plain = runpy.run_path(str(PROTOTYPE)) if PROTOTYPE.exists() else None
    rng, rows = np.random.default_rng(SEED), []
    for shape, (metric, name) in product(sim.SHAPES, ((sm.Procrustes(), "procrustes"), (sm.CKA(), "cka"))):
        Z, repeats = sim.signal(rng, *shape[:2], sim.SIGNALS["slow"]), max(shape[2], 5 * (name == "cka"))
        signals = [sim.unit(Z + 0.5 * sim.signal(rng, *shape[:2], sim.SIGNALS["slow"])) for _ in range(12)]
        trials = [sim.record(rng, one, repeats, 0.7, "iid") for one in signals]
        arrays = [one.responses.reshape(one.shape) for one in trials]
        with threadpool_limits(1):
            ours, _ = best_time(lambda: sm.corrected_pairwise(trials, metric, n_jobs=1))  # noqa: B023
            row = [type(metric).__name__, " × ".join(map(str, (*shape[:2], repeats))), f"{1000 * ours / 66:.1f} ms"]
            if plain:
                function = plain[f"corrected_{name}"]
                theirs, _ = best_time(lambda: [function(*pair) for pair in combinations(arrays[:6], 2)])  # noqa: B023
                row += [f"{1000 * theirs / 15:.1f} ms", verdict(theirs / 15 / (ours / 66), 2)]
        rows.append(row)
    print_table(
        "Per pair, in a collection of 12, on one core",
        ["Metric", "Shape", "Ours", *["Prototype", "Lead"] * bool(plain)],
        rows,
    )


def run(full):
    warnings.simplefilter("ignore", sm.ShapeWarning)
    accuracy(4 if full else 1)
    hard_family(12 if full else 2)
    spiking_family(4 if full else 1)
    awkward_designs(4 if full else 1)
    speed()


if __name__ == "__main__":
    main(run)
