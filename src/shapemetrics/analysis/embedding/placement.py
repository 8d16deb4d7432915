"""Placing new networks among embedded ones, which stay where they are."""

from typing import Any

import numpy as np

from shapemetrics.analysis.embedding.scaling import LOSSES, TINY, Loss, ScalingMethod, raw_loss
from shapemetrics.analysis.matrix import NEGLIGIBLE, as_rectangle, is_numbered
from shapemetrics.core.distances import Distances, provenance
from shapemetrics.core.labels import positions
from shapemetrics.core.spec import describe, rebuild
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

_REMEDY = "Pass sm.cross(new, networks, D.metric), with the networks and the D that were embedded."
# The coarse search starts on both sides of this many of the nearest references, and takes this many steps.
_COARSE_REFERENCES, _COARSE_STEPS = 24, 15


def match_references(data: Any, fitted: Distances) -> Array:
    """The distances as new × embedded networks, with the columns in the order of `fitted`.

    Distances under another metric, or to other networks, are refused.
    """
    cross = as_rectangle(data)
    if cross.metric is not None and fitted.metric is not None and not _same_metric(cross.metric, fitted.metric):
        raise InputError(
            f"These distances are under {cross.metric!r}, but the embedding under {fitted.metric!r}. {_REMEDY}"
        )
    if len(cross.columns) != len(fitted):
        raise InputError(
            f"These are distances to {counted(len(cross.columns), 'reference')} (columns), but {len(fitted)} "
            f"networks were embedded. {_REMEDY}"
        )
    order = list(range(len(fitted)))
    labelled = isinstance(data, Distances) or is_a(data, "pandas", "DataFrame")
    if labelled and set(cross.columns) == set(fitted.labels):
        order = positions(fitted.labels, cross.columns)
    elif not (is_numbered(cross.columns) or is_numbered(fitted.labels)):
        others = sorted(set(cross.columns) - set(fitted.labels))
        raise InputError(f"The references {listing(others, 3)} are not among the embedded networks. {_REMEDY}")
    if isinstance(data, Distances):
        _check_contents(cross, order, fitted)
    return cross.values[:, order]


def _same_metric(first: Any, second: Any) -> bool:
    if first == second:
        return True
    # A saved result records a user's own function or class by name only, so once loaded its metric is not equal to
    # the live one. They match if saving and loading the live one would give the other.
    return describe(first) == describe(second) and rebuild(describe(first)) in (first, second)


def _check_contents(cross: Distances, order: list[int], fitted: Distances) -> None:
    """Refuse, or warn of, distances that were computed in another way or from other data than the embedded ones."""
    if "n_neurons" in fitted.details and cross.details.get("n_neurons") != fitted.details["n_neurons"]:
        raise InputError(
            f"The embedded distances are between subsamples of {fitted.details['n_neurons']} neurons, and these are "
            "not. Run sm.subsampled_pairwise on the old and new networks together, and embed that."
        )
    if fitted.details.get("method") == "aligned to the mean" and cross.kind == "distance":
        note(
            f"These distances are exact, but the embedded ones are off by {fitted.details['error']['median']:.1%} "
            "(median), which biases the placement. To avoid that, approximate the old and new networks together."
        )
    if fitted.metric is not None and (cross.kind == "held-out") != (fitted.kind == "held-out"):
        note("Held-out and in-sample distances are mixed here. Held-out ones are larger, which biases the placement.")
        # Without folds, the held-out side had a test set. Its hashes include that, so they cannot match the others.
        if "folds" not in fitted.details:
            return
    references = provenance(cross).columns or provenance(cross).rows
    changed = [
        record.label
        for record, k in zip(provenance(fitted).rows, order, strict=True)
        if record.hash and references[k].hash and record.hash != references[k].hash
    ]
    if changed:
        raise InputError(f"The references {listing(changed, 3)} hold other data than those embedded. {_REMEDY}")


def place(cross: Array, distances: Array, coordinates: Array, method: ScalingMethod) -> Array:
    """New × dimensions coordinates that minimise the method's loss, within the span of the references.

    `cross` is new × K, and the K references have these `distances` (K × K) and `coordinates` (K × dimensions).
    """
    if not (unit := distances.max()):
        return np.zeros((len(cross), coordinates.shape[1]))
    cross, points = cross / unit, coordinates / unit
    # Gower's formula: exact where the distances are Euclidean. The axes are principal, hence orthogonal.
    spreads = np.square(points).sum(axis=0)
    offsets = np.square(distances / unit).mean(axis=0) - cross**2
    offsets -= offsets.mean(axis=1, keepdims=True)
    placed = offsets @ points / np.where(spreads > 0, 2 * spreads, np.inf)
    nearest = cross.argmin(axis=1)
    copies = cross.min(axis=1) <= NEGLIGIBLE
    if method != "classical":
        for row in np.flatnonzero(~copies):
            placed[row] = _best_position(cross[row], points, placed[row], LOSSES[method])
    placed *= unit
    placed[copies] = coordinates[nearest[copies]]
    return placed


def _best_position(distances: Array, points: Array, guess: Array, loss: Loss) -> Array:
    """The position of one new point at these distances from `points`: the best of L-BFGS from four starts."""
    from scipy.optimize import minimize

    true, nearest = distances**2, distances.argmin()

    def evaluate(position: Array) -> tuple[float, Array]:
        offsets = position - points
        residuals, slopes = loss(np.einsum("ij,ij->i", offsets, offsets) + TINY, true)
        return float(residuals @ residuals), 2 * slopes @ offsets

    # The loss has local minima, so the starts are the guess, both sides of the nearest reference, and a coarse search.
    away = guess - points[nearest]
    if np.linalg.norm(away) <= NEGLIGIBLE:
        away = np.eye(len(guess))[0]
    away *= distances[nearest] / np.linalg.norm(away)
    options = {"ftol": 1e-13, "gtol": 1e-10}
    fits = [
        minimize(evaluate, start, jac=True, method="L-BFGS-B", options=options)
        for start in (guess, points[nearest] + away, points[nearest] - away, _coarse_search(distances, points, loss))
    ]
    return min(fits, key=lambda fit: fit.fun).x


def _coarse_search(distances: Array, points: Array, loss: Loss) -> Array:
    """A start for L-BFGS: the best end point of many short descents, which run together as rows of one array.

    Each begins at the true distance from one of the nearest references, along a coordinate axis.
    """
    near = distances.argsort(kind="stable")[:_COARSE_REFERENCES]
    axes = np.eye(points.shape[1])[points.any(axis=0)]
    reach = distances[near, None] * axes[np.arange(len(near)) % len(axes)]
    positions = np.concatenate([points[near] + reach, points[near] - reach])
    norms, true = np.square(points).sum(axis=1), distances**2
    for _ in range(_COARSE_STEPS):
        tried = positions
        embedded = np.maximum(np.square(tried).sum(axis=1)[:, None] + norms - 2 * tried @ points.T, NEGLIGIBLE**2)
        residuals, slopes = loss(embedded, true)
        # A gradient step, divided by the trace of the Gauss-Newton Hessian, which bounds its largest eigenvalue.
        curvature = len(points) if loss is raw_loss else (1 / embedded).sum(axis=1, keepdims=True)
        positions = tried - (slopes.sum(axis=1, keepdims=True) * tried - slopes @ points) / curvature
    return tried[np.square(residuals).sum(axis=1).argmin()]
