"""A million rows from two files within a memory limit, beside their bare products. It needs 6.2 GB of disk."""

import functools
import tempfile
import threading
from pathlib import Path

import numpy as np
import psutil

import shapemetrics as sm
from benchmarks.timing import best_time, main, print_table

ROWS, WIDTH, LIMIT, TARGET = 1_000_000, 768, 500e6, 1.5
# Each metric, and whether it needs XᵀX and YᵀY as well as XᵀY.
METRICS = {sm.Procrustes(): False, sm.SoftMatching(): False, sm.CKA(): True, sm.Linear(0.5): True, sm.GULP(): True}


def pair(rng, rows, width):
    """Related responses in float32, whose variances fall as those of a model's layers do."""
    X, noise = rng.standard_normal((2, rows, width), dtype=np.float32) / np.arange(1, width + 1, dtype="f4") ** 0.5
    return X + 3, (X + noise)[:, ::-1]


def write(folder):
    rng, paths = np.random.default_rng(0), [Path(folder, name) for name in ("X.npy", "Y.npy")]
    files = [np.lib.format.open_memmap(path, "w+", np.float32, (ROWS, WIDTH)) for path in paths]
    for start in range(0, ROWS, 10_000):
        files[0][start : start + 10_000], files[1][start : start + 10_000] = pair(rng, 10_000, WIDTH)
    for file in files:
        file.flush()
    return paths


def bare(paths, grams):
    """The products in float64, with no centring, checks or hashes, and no distance from them."""
    X, Y = (np.load(path, mmap_mode="r") for path in paths)
    (x, y), products = np.empty((2, 4000, WIDTH)), np.zeros((3, WIDTH, WIDTH))
    for start in range(0, ROWS, 4000):
        x[:], y[:] = X[start : start + 4000], Y[start : start + 4000]
        for total, (left, right) in zip(products, [(x, y), (x, x), (y, y)] if grams else [(x, y)], strict=False):
            total += left.T @ right
    return products


def private_memory():
    """Resident bytes, apart from pages of files."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def with_peak(function):
    """The seconds that it takes, and the most private memory that the process has meanwhile."""
    samples, done = [private_memory()], threading.Event()

    def watch():
        while not done.wait(0.01):
            samples.append(private_memory())

    threading.Thread(target=watch, daemon=True).start()
    seconds, result = best_time(function, 2)
    done.set()
    assert result.details["streamed"]
    return seconds, max(samples)


def speed(full):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = write(folder)
        floors = {grams: best_time(functools.partial(bare, paths, grams), 2)[0] for grams in (False, True)}
        for metric, grams in list(METRICS.items())[:: 1 if full else 3]:
            seconds, peak = with_peak(
                functools.partial(sm.pairwise, sm.read(folder), metric, memory_limit=LIMIT, progress=False)
            )
            ratio = seconds / floors[grams]
            verdict = "meets" if ratio <= TARGET and peak <= LIMIT else "MISSES"
            rows.append(
                [metric, f"{seconds:.1f} s", f"{floors[grams]:.1f} s", f"{ratio:.2f}", f"{peak / 1e6:.0f} MB", verdict]
            )
    header = ["Metric", "Time", "Bare products", "Ratio", "The process's peak", f"{TARGET} × and {LIMIT / 1e6:.0f} MB"]
    print_table(f"Two files of {ROWS:,} × {WIDTH}", header, rows)


def accuracy():
    X, Y = (side.astype(float) + 1e6 for side in pair(np.random.default_rng(1), 20_000, 48))
    networks, rows = {"X": X, "Y": Y, "nearly X": X[:, ::-1] + 1e-6 * Y}, []
    for metric in METRICS:
        found = [sm.pairwise(networks, metric, memory_limit="2MB", progress=False)]
        for size in (1, 37, 20_000):
            running = sm.Accumulator(metric)
            for start in range(0, len(X), size):
                running.update({label: values[start : start + size] for label, values in networks.items()})
            found.append(running.distances())
        expected = sm.pairwise(networks, metric).values
        rows.append([metric, *(f"{np.abs(one.values - expected).max():.0e}" for one in found)])
    header = ["Metric", "Under a limit", "Batches of 1", "Of 37", "Of 20,000"]
    print_table("The largest difference from the distances in memory, at an offset of 1e6 (target 1e-7)", header, rows)


def run(full):
    speed(full)
    accuracy()


if __name__ == "__main__":
    main(run)
