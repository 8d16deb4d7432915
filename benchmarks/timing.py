"""What the benchmarks share: timing, tables, and peers that may be absent."""

import argparse
import importlib
import itertools
import math
import time


def best_time(function, repeats=3):
    """The shortest of several runs in seconds, and the result."""
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def verdict(ratio, target):
    """A ratio beside the least that it should be."""
    return f"{ratio:,.{2 if ratio < 10 else 0}f} × ({'meets' if ratio >= target else 'MISSES'} {target:g})"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def optional(module_name):
    try:
        return importlib.import_module(module_name)
    except ImportError:
        return None


def main(run):
    parser = argparse.ArgumentParser()
    parser.add_argument("--full", action="store_true", help="include the long cases")
    run(parser.parse_args().full)
