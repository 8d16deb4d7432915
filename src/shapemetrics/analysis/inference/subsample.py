"""Distances at equal numbers of neurons."""

from dataclasses import replace
from typing import Any

import numpy as np
import xxhash

from shapemetrics.core.distances import Distances
from shapemetrics.core.matching import Item, matched_items
from shapemetrics.core.metric import Metric, check_is_metric, traits_of
from shapemetrics.core.result import Details
from shapemetrics.engine.draws import root_seed, some_neurons, stream
from shapemetrics.engine.execution import Execution, Precision
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, bind_and_check, check_layouts
from shapemetrics.engine.resampling import Draw, Progress, resample
from shapemetrics.support.checks import RandomState, check_integer
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import collected, note


def subsampled_pairwise(
    networks: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    n_neurons: int | None = None,
    n_repeats: int = 20,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    precision: Precision = "float64",
    memory_limit: int | str | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Distances:
    """The mean distance between every two recordings, over random subsets of equally many neurons.

    Recordings differ in yield, and yield alone moves a distance. Each repeat draws one subset per recording and uses
    it for all of that recording's pairs, so each repeat is a metric, and so is their mean.

    Parameters
    ----------
    networks, metric
        As for `pairwise`.
    n_neurons : int, optional
        The size of every subset (for feature maps, in channels). By default, that of the smallest recording.
    n_repeats : int
    random_state : int or Generator
        With its label, this settles a recording's subsets, whichever other recordings there are.
    n_jobs, precision, memory_limit, device, checkpoint, client, progress
        As for `pairwise`.

    Returns
    -------
    Distances
        `.details` has 'n_neurons', 'n_repeats' and, with several repeats, 'standard_error': the largest of any
        pair's mean, which more repeats reduce. `.shapes` are those of the subsets.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> neurons = rng.normal(size=(60, 30)) @ rng.normal(size=(30, 405))
    >>> areas = {"a": neurons[:, :200], "b": neurons[:, 200:400], "few": neurons[:, 400:]}
    >>> D = sm.pairwise(areas)
    >>> round(D["a", "b"], 1), round(D["a", "few"], 1)
    (0.2, 1.1)
    >>> D = sm.subsampled_pairwise(areas)
    >>> round(D["a", "b"], 1), round(D["a", "few"], 1)
    (1.2, 1.1)
    """
    metric, repeats, seed = check_is_metric(metric), check_integer("n_repeats", n_repeats), root_seed(random_state)
    execution = Execution.from_arguments(locals())
    with collected() as notes:
        items, axis = matched_items(networks), traits_of(metric).neuron_axis
        check_layouts(metric, items)
        count = _check_count(n_neurons, {item.label: item.shape[axis] for item in items})

        def subsets(repeat: int) -> list[Item]:
            return [some_neurons(item, count, axis, stream(seed, repeat, item.label)) for item in items]

        problem = Problem(bind_and_check(metric, {item.label: item.shape for item in subsets(0)}), subsets(0))
        if count == 1:
            note("With one neuron per recording, these distances say little. Leave out the smallest recordings.")

        mean, spread = np.zeros((2, len(items), len(items)))
        digests = [xxhash.xxh3_128() for _ in items]
        draws = (
            Draw(k, replace(problem, rows=subsets(k)), f"subset {k + 1} of {counted(count, 'neuron')}")
            for k in range(repeats)
        )
        for repeat, (values, hashes) in resample(draws, execution, Progress(repeats, "Subsampling", "repeats")):
            # Welford's running mean and sum of squared deviations.
            step = values - mean
            mean += step / (repeat + 1)
            spread += step * (values - mean)
            for digest, subset_hash in zip(digests, hashes, strict=True):
                digest.update(subset_hash.encode())
    details = Details(precision=precision, n_neurons=count, n_repeats=repeats)
    if repeats > 1:
        details["standard_error"] = float(np.sqrt(spread.max() / (repeats - 1) / repeats))
    # The hashes are those of the subsets, so that these values are never taken for the whole recordings'.
    return problem.result(mean, [digest.hexdigest() for digest in digests], notes, details)


def _check_count(n_neurons: int | None, counts: dict[str, int]) -> int:
    if n_neurons is None:
        return min(counts.values())
    count = check_integer("n_neurons", n_neurons)
    if short := [label for label in counts if counts[label] < count]:
        raise InputError(
            f"n_neurons is {count:,}, but {counted(len(short), 'recording has', 'recordings have')} fewer: "
            f"{listing(short, 4)}. Use n_neurons={min(counts.values())} or fewer, or leave them out with .select."
        )
    return count
