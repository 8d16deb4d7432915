"""All pairs within one collection or between two, and the pairs of namesakes."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.core.collection import Collection
from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.problem import make_problem, paired_problems
from shapemetrics.engine.reuse import with_earlier
from shapemetrics.engine.run import solve
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import warns_once

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_METRIC = Procrustes()


def pairwise(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    test: Any = None,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    reuse: Distances | PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Distances:
    """The distance between every two of K representations.

    Parameters
    ----------
    networks : Collection, dict, list or stacked array
        Each representation is stimuli × neurons. They share their stimuli; their widths may differ.
    metric : metric
    test : collection, optional
        The same networks' responses to other stimuli. Alignments are then fitted on `networks`, and the held-out
        distances on `test` come back.
    n_jobs : int, optional
        The number of threads. By default, one per core.
    precision : {'float64', 'float32'}
        Angles are within 1e-7 of their definition in float64, and within 1e-4 in float32, which is faster.
    memory_limit : int or str, optional
        Bytes, or a size such as '500MB', beyond the inputs that are already in memory. Prepared features that do not
        fit go to a temporary file. By default, 70% of what is available. Where one pair has too many rows, metrics
        that need only cross-products take them a few at a time, from .npy files or from arrays on disk.
    device : {'cpu', 'cuda', 'cuda:N', 'torch:cpu'}
        Where pairs are compared. The last runs the GPU's code on the CPU.
    checkpoint : path, optional
        A file that keeps finished pairs. The same call resumes from it.
    reuse : Distances or path, optional
        An earlier result. Only the pairs of new or changed networks are computed.
    client : dask.distributed.Client, optional
        Run on this cluster, whose workers must see the same files.
    progress : bool, optional
        Show a progress bar. By default one appears after two seconds.

    Returns
    -------
    Distances
        K × K, exactly symmetric, with a zero diagonal.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> V1 = rng.normal(size=(100, 8))
    >>> D = sm.pairwise({"V1": V1, "V2": V1 + rng.normal(size=(100, 8)), "V4": rng.normal(size=(100, 5))})
    >>> D["V1", "V2"] < D["V1", "V4"]
    True
    """
    execution = Execution.from_arguments(locals())
    return solve(*with_earlier(make_problem(metric, networks, test=test), execution, metric))


def cross(
    queries: Any,
    references: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    test: tuple[Any, Any] | None = None,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    reuse: Distances | PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Distances:
    """The distance from every query to every reference.

    Parameters
    ----------
    queries, references : Collection, dict, list or stacked array
    metric : metric
        To go with an earlier result `D`, pass `D.metric`.
    test : pair of collections, optional
        The queries' and the references' responses to held-out stimuli.
    n_jobs, precision, memory_limit, device, checkpoint, reuse, client, progress
        As for `pairwise`.

    Returns
    -------
    Distances
        Queries (`.labels`) × references (`.columns`).

    Examples
    --------
    >>> networks = np.random.default_rng(0).normal(size=(5, 40, 3))
    >>> sm.cross({"new": networks[0]}, networks[1:], sm.Procrustes()).shape
    (1, 4)
    """
    execution = Execution.from_arguments(locals())
    if references is None:
        raise InputError("references must be a collection. For all pairs within one, use sm.pairwise.")
    if test is not None and not (isinstance(test, tuple) and len(test) == 2 and all(side is not None for side in test)):
        raise InputError("For cross, test must be a tuple of two collections: (test queries, test references).")
    held_out = test or (None, None)
    problem = make_problem(metric, queries, references=references, test=held_out[0], test_references=held_out[1])
    return solve(*with_earlier(problem, execution, metric))


@warns_once
def paired(
    first: Any,
    second: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    reuse: Distances | PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> "pd.Series":
    """The distance between the members of two collections that have the same label, such as a layer before and after.

    Parameters
    ----------
    first, second : Collection, dict, list or stacked array
        A label that only one has is left out, with a warning. Each pair may have stimuli of its own.
    metric : metric
    n_jobs, precision, memory_limit, device, checkpoint, reuse, client, progress
        As for `pairwise`.

    Returns
    -------
    Series
        By label, in the order of `first`.

    Examples
    --------
    >>> before = dict(zip(["h.0", "h.1"], np.random.default_rng(0).normal(size=(2, 40, 3))))
    >>> sm.paired(before, {"h.0": before["h.0"], "h.1": before["h.1"] ** 3}).round(1).to_dict()
    {'h.0': 0.0, 'h.1': 0.7}
    """
    import pandas as pd

    execution = Execution.from_arguments(locals())
    first = Collection(first)
    problems = paired_problems(metric, first, second)
    found: dict[str, float] = {}
    for problem in problems:
        own = replace(execution, part=f"{problem.rows[0].shape[0]} stimuli" * (len(problems) > 1))
        result = solve(*with_earlier(problem, own, metric), wanted=np.eye(len(problem.rows), dtype=bool))
        found |= dict(zip(result.labels, result.values.diagonal(), strict=True))
    labels = [label for label in first if label in found]
    return pd.Series([found[label] for label in labels], pd.Index(labels, name="label"), name="distance")
