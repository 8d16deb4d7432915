"""Predicting a property of the networks from their distances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from shapemetrics.analysis.covariates import (
    FEW_VALUES,
    Column,
    codes_of,
    columns,
    finite_numbers,
    is_quantity,
    level_codes,
    one_column,
)
from shapemetrics.analysis.matrix import as_metric, power_of_two
from shapemetrics.analysis.prediction.ridge import fit_and_predict
from shapemetrics.core.distances import Distances
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.checks import RandomState, check_choice, check_flag, check_integer, check_random_state
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.progress import progress_bar
from shapemetrics.support.threads import as_completed, check_n_jobs
from shapemetrics.support.types import Array

Task: TypeAlias = Literal["regression", "classification"]

_MIN_NETWORKS = 4
_DEFAULT_FOLDS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """What `sm.predict` returns.

    `.to_frame()` has each network's 'target', 'prediction', any 'baseline' prediction and 'fold', indexed by label.

    Attributes
    ----------
    labels : tuple of str
    task : {'regression', 'classification'}
    target, predictions : array
        Each network's true value, and its prediction by a model that never saw its fold.
    score : float
        R² or accuracy, over all the predictions.
    chance : float
        The score of the best constant answer: 0, or the share of the largest class.
    baseline_predictions, baseline_score : array and float, or None
        The same, from the baseline covariates alone.
    folds : array
        The fold in which each network was held out.
    """

    labels: tuple[str, ...]
    task: Task
    target: Array
    predictions: Array
    score: float
    chance: float
    baseline_predictions: Array | None
    baseline_score: float | None
    folds: Array

    def _table(self) -> ResultTable:
        baseline = {} if self.baseline_predictions is None else {"baseline": self.baseline_predictions}
        columns = {"target": self.target, "prediction": self.predictions, **baseline, "fold": self.folds}
        return ResultTable(columns, self.labels)

    def __repr__(self) -> str:
        measure = "R²" if self.task == "regression" else "accuracy"
        baseline = "" if self.baseline_score is None else f", baseline {self.baseline_score:.3f}"
        return f"<Prediction of {len(self.labels):,}: {measure} {self.score:.3f}, chance {self.chance:.3f}{baseline}>"


@warns_once
def predict(
    D: Any,
    target: Any,
    *,
    groups: Any = None,
    baseline: Any = None,
    task: Task | None = None,
    folds: int | None = None,
    random_state: RandomState = 0,
    progress: bool | None = None,
) -> Prediction:
    """Predict a property of each network from its distances to networks in other folds.

    The model is kernel ridge regression, on the target or on an indicator for each class. Its kernel is −d^β,
    centred; β = 2 is linear in the classical embedding. In each fold, β (2, 1.5 or 1) and the penalty are chosen by
    leaving out each training group in turn. Of over 1,000 training networks, 500 choose β. Nothing that is fitted
    sees a held-out network.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind.
    target : sequence, mapping, Series or str
        One value per network, matched by label where it has labels, or the name of a column of `D.metadata`.
    groups : as target, optional
        Networks of one group, such as one animal, are held out together.
    baseline : as target, a table, or a list of names, optional
        Covariates from which the same model predicts in the same folds. 'neurons' is the number of neurons.
    task : {'regression', 'classification'}, optional
        By default text, booleans, categoricals and two distinct whole numbers are classes, and all else a quantity.
    folds : int, optional
        By default 10, or the number of groups (for classes: of the most widespread class) if that is less.
    random_state : int or Generator
        Deals the folds.
    progress : bool, optional
        As for `pairwise`.

    Returns
    -------
    Prediction
        With `.predictions`, `.score` (R² or accuracy), `.chance`, `.baseline_score` and `.to_frame()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> networks = rng.normal(size=(2, 40, 3))[[0, 1] * 6] + 0.5 * rng.normal(size=(12, 40, 3))
    >>> sm.predict(sm.pairwise(networks), ["V1", "V4"] * 6, groups=np.arange(12) // 2)
    <Prediction of 12: accuracy 1.000, chance 0.500>
    """
    if progress is not None:
        check_flag("progress", progress)
    distances = as_metric(D, "So the score may be lower than the data allow.")
    if len(distances) < _MIN_NETWORKS:
        raise InputError(f"There are {len(distances)} networks, but cross-validation needs at least {_MIN_NETWORKS}.")
    wanted = _read_target(target, task, distances)
    group_of = np.arange(len(distances)) if groups is None else level_codes("groups", groups, distances)
    fold_of = _assign_folds(wanted, group_of, folds, check_random_state(random_state))
    covariates = None if baseline is None else _covariate_distances(baseline, distances, fold_of)
    outputs = wanted.outputs()

    def cross_validated(to_training: Callable[[Array], Array], title: str) -> tuple[Array, float]:
        def one_fold(held_out: Array) -> Array:
            rows = to_training(~held_out)
            return fit_and_predict(rows[~held_out], rows[held_out], outputs[~held_out], group_of[~held_out])

        masks = [fold_of == fold for fold in np.unique(fold_of)]
        predicted = np.empty_like(outputs)
        with progress_bar(progress, len(masks), title, "folds") as advance:
            for mask, part in as_completed(one_fold, masks, check_n_jobs(None)):
                predicted[mask] = part
                advance(1)
        return wanted.decode(predicted), wanted.score(predicted)

    predictions, score = cross_validated(lambda training: distances.values[:, training], "Predicting")
    baseline_predictions, baseline_score = (
        (None, None) if covariates is None else cross_validated(covariates, "Baseline")
    )
    return Prediction(
        distances.labels,
        wanted.task,
        wanted.values,
        predictions,
        score,
        wanted.chance(),
        baseline_predictions,
        baseline_score,
        fold_of,
    )


@dataclass(frozen=True, eq=False)
class _Target:
    """What is predicted, and its conversion to and from the networks × outputs matrix that the ridge model fits."""

    task: Task
    values: Array
    # Each network's class. For a quantity, all 0.
    codes: Array

    def outputs(self) -> Array:
        """What is regressed: the quantity, or an indicator for each class."""
        if self.task == "regression":
            return self.values[:, None] / power_of_two(self.values)
        return np.eye(self.codes.max() + 1)[self.codes]

    def decode(self, outputs: Array) -> Array:
        """The quantity in its own unit, or the class with the largest output."""
        if self.task == "regression":
            return outputs[:, 0] * power_of_two(self.values)
        return self.values[np.unique(self.codes, return_index=True)[1]][outputs.argmax(axis=1)]

    def score(self, outputs: Array) -> float:
        """R² or accuracy."""
        if self.task == "regression":
            return float(1 - np.mean((outputs - self.outputs()) ** 2) / self.outputs().var())
        return float(np.mean(outputs.argmax(axis=1) == self.codes))

    def chance(self) -> float:
        """The score of the best constant answer."""
        return 0.0 if self.task == "regression" else float(np.bincount(self.codes).max() / len(self.codes))


def _read_target(given: Any, task: Task | None, distances: Distances) -> _Target:
    values = one_column("target", given, distances)
    codes = codes_of(values)
    if not codes.any():
        raise option_error(
            "target", f"is {values[0]!r} for every network, so there is nothing to predict. Choose another."
        )
    if task is None:
        task = _infer_task(values, int(codes.max()) + 1)
    if check_choice("task", task, get_args(Task)) == "classification":
        uniform = len(set(map(type, values))) == 1 and np.isscalar(values[0])
        return _Target(task, np.array(values) if uniform else np.fromiter(values, dtype=object), codes)
    if others := [value for value in values if not isinstance(value, int | float)]:
        raise InputError(
            f"Regression needs numbers, but target holds {listing(dict.fromkeys(others), 3)}. Convert it, or classify."
        )
    return _Target(task, finite_numbers("target", values, distances), np.zeros_like(codes))


def _infer_task(values: Column, distinct: int) -> Task:
    if not is_quantity("target", values):
        return "classification"
    whole = all(float(value).is_integer() for value in values)
    if whole and distinct == 2:
        return "classification"
    if whole and distinct <= min(FEW_VALUES, len(values) / 2):
        note(
            f"target has only {distinct} values, all whole numbers, and was taken as a quantity. Choose with "
            "task='regression' or task='classification' (--task on the command line)."
        )
    return "regression"


def _assign_folds(target: _Target, groups: Array, folds: int | None, rng: np.random.Generator) -> Array:
    """Each network's fold, by stratified group k-fold: groups stay whole, and each class is spread over the folds."""
    # Groups × classes: the number of networks.
    counts = np.zeros((groups.max() + 1, target.codes.max() + 1), dtype=np.intp)
    np.add.at(counts, (groups, target.codes), 1)
    if len(counts) < 2:
        raise InputError("All networks are in one group, so none can be held out. Pass groups that differ, or none.")
    # For each class, the number of groups in which it occurs.
    spread = np.count_nonzero(counts, axis=0)
    if spread.max() == 1:
        within = "one network" if len(counts) == len(groups) else "one group"
        raise InputError(
            f"Each class of target occurs in {within} only, so a held-out class is never among the training ones. "
            "Choose another target or other groups; for a quantity, use task='regression'."
        )
    if lone := [target.values.tolist()[np.argmax(target.codes == code)] for code in np.flatnonzero(spread == 1)]:
        note(f"These classes are absent from training when held out, so they count as errors: {listing(lone)}.")
    folds = min(_DEFAULT_FOLDS, int(spread.max())) if folds is None else check_integer("folds", folds, 2, len(counts))
    if folds > spread.max():
        note(
            f"With {folds} folds, some hold out no network of a class, so the held-out classes are rarer in training "
            f"and the accuracy can fall far below chance. Use at most {spread.max()} folds."
        )
    # Take the groups class by class, largest first. Each joins the fold that has the fewest networks of its classes,
    # and of several such folds the smallest.
    sizes, shuffled = counts.sum(axis=1), rng.permutation(len(counts))
    order = shuffled[np.lexsort((-sizes[shuffled], counts.argmax(axis=1)[shuffled]))]
    fold_of, held = np.empty(len(counts), dtype=np.intp), np.zeros((folds, counts.shape[1]), dtype=np.intp)
    for group in order:
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ counts[group]))[0]
        held[fold_of[group]] += counts[group]
    return fold_of[groups]


def _covariate_distances(baseline: Any, distances: Distances, fold_of: Array) -> Callable[[Array], Array]:
    """The baseline's stand-in for the distances: Euclidean distances between standardised covariates.

    The function returned takes a mask of the training networks and gives K × training distances. It standardises on
    the training networks alone, so that nothing leaks from the held-out ones.
    """
    numbers, classes = [], []
    for column in columns("baseline", baseline, distances):
        if is_quantity("baseline", column):
            values = finite_numbers("baseline", column, distances)
            numbers.append(values / power_of_two(values))
            continue
        classes.append(codes := codes_of(column))
        if len(set(zip(codes, fold_of, strict=True))) == codes.max() + 1:
            note(
                f"The baseline's values {listing(dict.fromkeys(map(str, column)), 3)} are classes that each occur in "
                "one fold only, so they can predict nothing. Give a quantity, such as a date, as a number."
            )

    def to_training(training: Array) -> Array:
        squares = np.zeros((len(training), training.sum()))
        for values in numbers:
            if np.ptp(values[training]):
                squares += (np.subtract.outer(values, values[training]) / values[training].std()) ** 2
        for codes in classes:
            # As far apart as two equally common classes are, once standardised.
            squares += 4 * np.not_equal.outer(codes, codes[training])
        return np.sqrt(squares)

    return to_training
