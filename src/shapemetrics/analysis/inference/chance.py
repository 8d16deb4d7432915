"""The distance to expect by chance in a collection: that of a sample of its pairs, with the stimuli shuffled."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from shapemetrics.analysis.inference.shuffle import FEW_ORDERS, TIE, count_orders, exchangeable, shuffled
from shapemetrics.core.matching import Item
from shapemetrics.core.result import Chance
from shapemetrics.engine.draws import root_seed, stimulus_groups, stream
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.resampling import Draw, Series, resample
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import captured
from shapemetrics.support.types import Array

# What a run does to a problem before it compares, such as holding out a fold. It must pickle.
Variant = Callable[[Problem, np.random.Generator], Problem]

_MOST_PAIRS = 40
# In all, and the least for each pair.
_SHUFFLES, _PER_PAIR = 78, 2
# Fewer shuffles than this, in all, give no p-value. Nor do stimuli so few that shuffles often restore their order.
_FOR_PVALUE, _ORDERS_FOR_PVALUE = 19, 200
_RESAMPLES = 9999
# The time allowed: this share of the run's, or this many seconds if that is more.
_SHARE, _LEAST_SECONDS = 0.08, 0.8
# No core does more operations in a second. This bounds a pair's time where the run reused it, or had a GPU or cluster.
_FASTEST = 1e11
# A pair of fewer operations is mostly Python's work, over which threads only compete.
_WORTH_THREADS = 2e7


def chance_level(
    problem: Problem, execution: Execution, seed: int, *, hurry: bool, variant: Variant | None = None
) -> Chance | None:
    """The chance level of a problem that `execution` has just solved.

    In a `hurry` it stops when its time is up, and gives None if not one shuffle would fit.
    """
    allowed = max(_SHARE * sum(seconds for seconds, _ in execution.spent.values()), _LEAST_SECONDS)
    deadline = time.perf_counter() + (allowed if hurry else math.inf)
    pairs, blocks = _sample_of_pairs(problem, stream(seed, "pairs")), _blocks(problem.items)
    shuffles = max(_PER_PAIR, _SHUFFLES // len(pairs))
    threads, expected = _needs(problem, execution)

    def tasks() -> Iterator[Series[tuple[int, int]]]:
        for number, pair in enumerate(pairs):
            if (left := deadline - time.perf_counter()) < 2 * expected:
                return
            single = replace(problem, rows=[problem.items[pair[0]]], columns=[problem.items[pair[1]]])
            own_seed = root_seed(stream(seed, number))
            yield Series(partial(_draws, single, variant, blocks, number, shuffles, own_seed, left))

    found: dict[int, dict[int, float]] = defaultdict(dict)
    quiet = replace(execution, n_jobs=threads, progress=False)
    with captured():
        for (number, shuffle), outcome in resample(tasks(), quiet, refused=lambda key, error: None):
            found[number][shuffle] = float(outcome.values[0, 0])
    rows = [np.array([row[k] for k in sorted(row)]) for _, row in sorted(found.items()) if 0 in row and len(row) > 1]
    orders = math.prod(math.factorial(min(len(block), 6)) for block in blocks) ** len(rows)
    return _summarize(rows, orders, stream(seed, "resamples")) if rows else None


def is_no_better(chance: Chance) -> bool:
    """Whether the distances fail to beat chance. Without a p-value it goes by their size."""
    if chance["pvalue"] is None:
        return chance["observed"] >= 0.98 * chance["distance"]
    return chance["pvalue"] > 0.05


def _sample_of_pairs(problem: Problem, rng: np.random.Generator) -> list[tuple[int, int]]:
    """By their places among the items."""
    numbers = rng.choice(problem.pairs, min(problem.pairs, _MOST_PAIRS), replace=False).tolist()
    if problem.columns:
        return [(number % problem.offset, problem.offset + number // problem.offset) for number in numbers]
    # Pairs are numbered along the rows of the lower triangle.
    rows = [(1 + math.isqrt(1 + 8 * number)) // 2 for number in numbers]
    return [(number - math.comb(row, 2), row) for number, row in zip(numbers, rows, strict=True)]


def _blocks(items: list[Item]) -> list[Array]:
    """The rows that change places together: a stimulus's time bins or tokens, if that moves nearly all of them."""

    def check(codes: Array) -> None:
        # Groups swap only with others of their size, and a shuffle leaves one of each size in place, on average.
        sizes = len(np.unique(np.bincount(codes)))
        if count_orders(codes) < FEW_ORDERS or sizes > max(1, (codes.max() + 1) // 10):
            raise InputError("Too many groups would stay in place.")

    with captured():
        try:
            return exchangeable(stimulus_groups(None, items, check))
        except InputError:
            return exchangeable(np.arange(items[0].shape[0]))


def _needs(problem: Problem, execution: Execution) -> tuple[int, float]:
    """How many pairs to take at once, and the seconds that one shuffle should take on one thread."""
    cost = problem.comparer("float64").cost(max((item.shape for item in problem.items), key=math.prod))
    fitting = execution.memory() // (2 * (cost.preparing + cost.prepared) + cost.tile + cost.pair)
    each = {unit: seconds * execution.threads / count for unit, (seconds, count) in execution.spent.items() if count}
    measured = 2 * each.get("networks", 0) + each.get("pairs", 0)
    threads = int(np.clip(fitting, 1, execution.threads)) if cost.operations > _WORTH_THREADS else 1
    return threads, max(measured, cost.operations / _FASTEST)


def _draws(
    pair: Problem, variant: Variant | None, blocks: list[Array], number: int, shuffles: int, seed: int, seconds: float
) -> Iterator[Draw[tuple[int, int]]]:
    """The pair in its true order, which is shuffle 0, and then as many shuffles as the time allows."""
    start = time.perf_counter()
    X, Y = (Item.of(item.read()) for item in pair.items)
    for shuffle in range(shuffles + 1):
        if shuffle > 1 and (time.perf_counter() - start) * (shuffle + 1) / shuffle > seconds:
            return
        moved = Y.derived(partial(shuffled, blocks=blocks, seed=seed, number=shuffle), Y.shape)
        problem = replace(pair, rows=[X], columns=[moved])
        yield Draw((number, shuffle), variant(problem, stream(seed, "variant")) if variant else problem)


def _summarize(rows: list[Array], orders: int, rng: np.random.Generator) -> Chance:
    """From each pair's distances, the true one first. Between unrelated recordings any could have been the true one."""
    observed, shuffles = float(np.mean([row[0] for row in rows])), sum(len(row) - 1 for row in rows)
    pvalue = None
    if shuffles >= _FOR_PVALUE and orders >= _ORDERS_FOR_PVALUE:
        null = rows[0][1:] if len(rows) == 1 else np.mean([rng.choice(row, _RESAMPLES) for row in rows], axis=0)
        pvalue = (1 + int(np.count_nonzero(null <= observed + TIE * null.max()))) / (1 + len(null))
    distance = float(np.mean([row[1:].mean() for row in rows]))
    return Chance(distance=distance, observed=observed, pairs=len(rows), shuffles=shuffles, pvalue=pvalue)
