"""All pairs within one collection, or between two."""

from typing import Any

from shapemetrics.core.distances import Distances
from shapemetrics.core.metric import Metric
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.problem import make_problem
from shapemetrics.engine.reuse import with_earlier
from shapemetrics.engine.run import solve
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import PathLike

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
        fit go to a temporary file. By default, 70% of what is available.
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
    metric: Metric,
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
