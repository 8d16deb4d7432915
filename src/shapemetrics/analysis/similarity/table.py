"""A score as two steps, prepare and compare, and any score over a whole collection."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from shapemetrics.core.collection import Collection
from shapemetrics.core.matching import Item, list_items, match_rows, matched_items
from shapemetrics.core.metric import Metric, pair_within_memory
from shapemetrics.core.representation import Representation
from shapemetrics.core.result import ResultTable
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.problem import make_problem
from shapemetrics.engine.run import solve
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.threads import as_completed, map_threads
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    import pandas as pd

F = TypeVar("F", bound=Callable[..., float])


@dataclass(frozen=True)
class Steps:
    """How a score is computed. Both functions may run on several threads at once."""

    # All that can be found from one side alone.
    prepare: Callable[[Representation], Any]
    # The score. Where the reverse score is another, but comes at little more cost, it gives both.
    compare: Callable[[Any, Any], float | tuple[float, float]]
    # An upper estimate of the bytes that are kept of a representation, from its stimuli and its neurons.
    size: Callable[[int, int], int] = lambda stimuli, neurons: 16 * stimuli * neurons
    # One call of `compare` settles a pair in both directions.
    both_ways: bool = True


# Takes the matched members, and the score's options by name. A score that is the cosine of a metric gives that metric.
Recipe = Callable[..., Steps | Metric]
_RECIPES: dict[Callable[..., float], Recipe] = {}


def computed_by(recipe: Recipe) -> Callable[[F], F]:
    """Let `table` compute a public score by this recipe."""

    def register(score: F) -> F:
        _RECIPES[score] = recipe
        return score

    return register


@warns_once
@pair_within_memory
def score_pair(recipe: Callable[..., Steps], X: Any, Y: Any, **options: Any) -> float:
    pair = matched_items({"X": X, "Y": Y})
    steps = recipe(pair, **options)
    _require_room(steps, pair)
    return float(np.ravel(steps.compare(*(steps.prepare(item.read()) for item in pair)))[0])


@warns_once
def table(
    networks: Any,
    score: Callable[..., float] | str,
    references: Any = None,
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """A score between every two representations. Each is read and prepared once.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
    score : function or str
        One of `sm.similarity`'s, or its name, or your own function of two arrays, which is called for every cell.
    references : collection, optional
        The columns. By default, the networks themselves.
    n_jobs, progress
        As for `sm.pairwise`. Your own function runs on one thread, unless you give `n_jobs`.
    **options
        Those of the score, such as `k=5`.

    Returns
    -------
    DataFrame
        Each cell is `score(row, column)`.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 4))
    >>> sm.similarity.table({"a": X, "b": Y}, sm.similarity.mutual_knn, k=5).round(1).values.tolist()
    [[1.0, 0.1], [0.1, 1.0]]
    """
    execution = Execution(n_jobs=n_jobs, progress=progress)
    recipe, options = _recipe(score, options)
    networks, references = Collection(networks), None if references is None else Collection(references)
    columns = [] if references is None else list_items(references)
    # The rows' order of stimuli counts, as X's does for a pair. Folds, groups and ties go by it.
    items = match_rows(list_items(networks) + columns)
    if isinstance(steps := recipe(items, **options), Metric):
        values = np.cos(solve(make_problem(steps, networks, references=references), execution).values)
    else:
        threads = execution.threads if n_jobs or recipe in _RECIPES.values() else 1
        values = _fill(steps, items, len(networks) * bool(columns), threads, progress)
    return ResultTable(values, networks.labels, None, (references or networks).labels).frame()


def _recipe(score: Any, options: dict[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    """The score's recipe, and all of its options."""
    if isinstance(score, partial) and not score.args:
        score, options = score.func, score.keywords | options
    by_name = {known.__name__: known for known in _RECIPES}
    score = by_name.get(score, score) if isinstance(score, str) else score
    if not callable(score) or isinstance(score, type):
        raise option_error(
            "score",
            f"must be a function of two arrays, or one of {listing(sorted(by_name), 20)}, but it is {score!r:.60}. "
            "For a metric, use sm.pairwise.",
        )
    if not any(score is known for known in _RECIPES):
        own = partial(score, **options)
        return lambda items: Steps(lambda one: one, partial(_call, own), both_ways=False), {}
    defaults = {name: one.default for name, one in inspect.signature(score).parameters.items() if name not in "XY"}
    if unknown := options.keys() - defaults.keys():
        takes = listing(defaults) or "none"
        raise InputError(f"{score.__name__} has no option {listing(sorted(unknown))}. It takes {takes}.")
    return _RECIPES[score], defaults | options


def _call(score: Callable[..., float], first: Representation, second: Representation) -> float:
    """A user's function, on copies, since it may write to them."""
    return float(score(*((one.matrix() if one.points else one.values).copy() for one in (first, second))))


def _fill(steps: Steps, items: Sequence[Item], start: int, threads: int, progress: bool | None) -> Array:
    """The matrix of scores. The columns are the items from `start` on, and the rows those before, or else the same."""
    _require_room(steps, items)
    prepared = map_threads(lambda item: steps.prepare(item.read()), items, threads)
    values, mirrored = np.empty((start or len(items), len(items) - start)), steps.both_ways and not start
    cells = [(i, j) for i, j in np.ndindex(values.shape) if i <= j or not mirrored]

    def compare(cell: tuple[int, int]) -> Array:
        return np.ravel(steps.compare(prepared[cell[0]], prepared[start + cell[1]]))

    with progress_bar(progress, len(cells), "Scoring", "pairs") as advance:
        for (i, j), found in as_completed(compare, cells, threads):
            if mirrored:
                values[j, i] = found[-1]
            values[i, j] = found[0]
            advance(1)
    return values


def _require_room(steps: Steps, items: Sequence[Item]) -> None:
    size = sum(steps.size(item.shape[0], item.shape[-1]) for item in items)
    require_memory(size, "Preparing for this score", "Use fewer stimuli, neurons or representations.")
