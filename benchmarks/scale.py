"""Large runs: files under a memory limit, checkpoints, growth, Dask and CUDA.

By default the collections are small enough to finish in a minute or so. The full run has 2,000 networks, and is
killed part-way and resumed.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shapemetrics as sm
from benchmarks import peers
from benchmarks.data import relu_networks
from benchmarks.pairs import tuned_loop
from benchmarks.timing import best_time, main, optional, print_table, verdict
from shapemetrics.engine.checkpoint import Checkpoint

# A process of its own, whose peak memory is the run's alone.
CHILD = """
import json, resource, sys, time
import shapemetrics as sm
start = time.perf_counter()
networks = sm.read(sys.argv[1] + "/data")
D = sm.pairwise(networks, memory_limit=sys.argv[2], checkpoint=sys.argv[1] + "/run", progress=False)
seconds = time.perf_counter() - start
D.save(sys.argv[1] + "/distances.npz")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
if sys.platform == "linux":  # there, the figure above includes the parent's peak
    peak = next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([seconds, peak]))
"""


def at_most(value, limit, unit="×"):
    return f"{value:,.{2 if value < 100 else 0}f} {unit} ({'meets' if value <= limit else 'MISSES'} {limit:g})"


def timed(networks, repeats=1, **options):
    return best_time(lambda: sm.pairwise(networks, progress=False, **options), repeats)


def save(networks, folder):
    folder.mkdir()
    for k, X in enumerate(networks):
        np.save(folder / f"{k}.npy", X)


def streaming_rows(networks, folder, limit):
    count, pairs = len(networks), math.comb(len(networks), 2)
    save(networks, folder / "data")
    sample = networks[:300]
    before, _ = timed(sample)
    command = [sys.executable, "-c", CHILD, folder, f"{limit}MB"]
    with subprocess.Popen(command) as first:
        time.sleep(before * pairs / math.comb(len(sample), 2) / 4 + 1)
        first.kill()
    seconds, peak = json.loads(subprocess.check_output(command))
    in_memory = (before + timed(sample)[0]) / 2 / math.comb(len(sample), 2)

    D = sm.load_distances(folder / "distances.npz")
    reused = D.details.get("reused", 0)
    chosen = np.random.default_rng(0).choice(count, 60, replace=False)
    error = peers.require_agreement(D.select(chosen), tuned_loop([networks[k] for k in chosen]), 1e-7)
    name = f"{count:,} × 1,000 × 64 from files ({count * 0.512:,.0f} MB), limit {limit} MB"
    yield [name, f"killed after {reused:,} of {pairs:,} pairs; the rest took {seconds:.0f} s"]
    yield ["its peak resident memory", at_most(peak / 1e6, limit + 300, "MB")]
    per_pair = seconds / (pairs - reused)
    yield [f"its time per pair ({per_pair * 1e6:.0f} µs) over an in-memory run's", at_most(per_pair / in_memory, 1.2)]
    yield ["its largest error, on 1,770 pairs computed directly", f"{error:.0e}"]


def checkpoint_row(networks, folder):
    """Timing two whole runs would show the machine's noise, so the checkpoint's own calls are timed."""
    spent, originals = [], {name: getattr(Checkpoint, name) for name in ("__enter__", "add", "__exit__")}

    def clocked(method):
        def wrapper(*arguments):
            seconds, result = best_time(lambda: method(*arguments), 1)
            spent.append(seconds)
            return result

        return wrapper

    try:
        for name, method in originals.items():
            setattr(Checkpoint, name, clocked(method))
        seconds, _ = timed(networks, checkpoint=folder / "timed")
    finally:
        for name, method in originals.items():
            setattr(Checkpoint, name, method)
    return [f"time in the checkpoint, {len(networks)} networks", at_most(100 * sum(spent) / seconds, 5, "%")]


def growth_row(networks):
    fewer, more = networks[:95], networks[:300]
    ratio = timed(more, 2)[0] / timed(fewer, 3)[0]
    return ["ten times the pairs (300 networks over 95)", at_most(ratio, 11)]


def dask_row(networks, folder):
    distributed = optional("distributed")
    if distributed is None:
        return ["Dask", "not installed"]
    save(networks, folder / "shared")
    files = sm.read(folder / "shared")
    threads, expected = timed(files, n_jobs=2)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        seconds, D = timed(files, client=client)
    peers.require_agreement(D, expected.values, 1e-7)
    ratio = seconds / threads
    return [
        f"Dask, 2 workers over 2 threads ({len(networks)} networks, {threads:.0f} s)",
        at_most(ratio, 1.3) if threads >= 60 else f"{ratio:.2f} × (the target is for runs of a minute or more)",
    ]


def cuda_rows(full):
    torch, count = optional("torch"), 500 if full else 100
    name = f"CUDA, {count} × 5,000 × 128 in float32"
    if torch is None or not torch.cuda.is_available():
        return [[name, "no GPU"]]
    networks = [X.astype(np.float32) for X in relu_networks(count, 5000, 128)]

    def loop(driver):
        A = torch.stack([torch.from_numpy(X) for X in networks]).cuda()
        A -= A.mean(dim=1, keepdim=True)
        A /= torch.linalg.vector_norm(A, dim=(1, 2), keepdim=True)
        cosines = torch.ones(count, count, device="cuda")
        for i in range(count - 1):
            cosines[i, i + 1 :] = torch.linalg.svdvals(A[i].T @ A[i + 1 :], driver=driver).sum(dim=1)
        return cosines.clamp(max=1).arccos().cpu().numpy()

    seconds, D = timed(networks, 2, device="cuda", precision="float32")
    on_cpu, exact = timed(networks, 1)
    default, matrix = best_time(lambda: loop(None), 1)
    peers.require_agreement(D, matrix, 1e-3)
    # cuSOLVER's approximate driver is far faster than torch's default, and loses the smallest singular values.
    approximate, matrix = best_time(lambda: loop("gesvda"), 2)
    peers.require_agreement(D, matrix, 1e-3)
    return [
        [name, f"{seconds:.2f} s, within {np.abs(D.values - exact.values).max():.0e} radians of float64"],
        ["... beside this machine's cores in float64", f"{on_cpu / seconds:.1f} ×"],
        ["... beside batched `svdvals`", verdict(default / seconds, 10)],
        ["... beside batched `svdvals` with the approximate driver", f"{approximate / seconds:.1f} ×"],
    ]


def run(full):
    networks = relu_networks(2000 if full else 300, 1000, 64)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            *streaming_rows(networks, folder, 500 if full else 75),
            checkpoint_row(networks[:200], folder),
            growth_row(networks),
            dask_row(networks[:850], folder),
            *cuda_rows(full),
        ]
    print_table("Large runs", ["Work", "Measured"], rows)


if __name__ == "__main__":
    main(run)
