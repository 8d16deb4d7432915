"""What is predicted: a quantity or a class, and how networks are dealt into folds for it."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from shapemetrics.analysis.covariates import FEW_VALUES, Column, codes_of, finite_numbers, is_quantity, one_column
from shapemetrics.analysis.matrix import power_of_two
from shapemetrics.core.distances import Distances
from shapemetrics.support.checks import check_choice, check_integer
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

Task: TypeAlias = Literal["regression", "classification"]

_FOLDS = 10
_CHOOSE = "task='regression' or task='classification' (--task on the command line)"


@dataclass(frozen=True, eq=False)
class Target:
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
        if self.task == "regression":
            return outputs[:, 0] * power_of_two(self.values)
        return self.values[np.unique(self.codes, return_index=True)[1]][outputs.argmax(axis=1)]

    def score(self, outputs: Array) -> float:
        if self.task == "regression":
            return float(1 - np.mean((outputs - self.outputs()) ** 2) / self.outputs().var())
        return float(np.mean(outputs.argmax(axis=1) == self.codes))

    def chance(self) -> float:
        """The score of the best constant answer."""
        return 0.0 if self.task == "regression" else float(np.bincount(self.codes).max() / len(self.codes))


def read_target(given: Any, task: Task | None, distances: Distances) -> Target:
    values = one_column("target", given, distances)
    codes = codes_of(values)
    if not codes.any():
        raise InputError(f"target is {values[0]!r} for every network, so there is nothing to predict. Choose another.")
    if task is None:
        task = _infer(values, int(codes.max()) + 1)
    if check_choice("task", task, get_args(Task)) == "classification":
        uniform = len(set(map(type, values))) == 1 and np.isscalar(values[0])
        return Target(task, np.array(values) if uniform else np.fromiter(values, dtype=object), codes)
    if others := [value for value in values if not isinstance(value, int | float)]:
        raise InputError(
            f"Regression needs numbers, but target holds {listing(dict.fromkeys(others), 3)}. Convert it, or classify."
        )
    return Target(task, finite_numbers("target", values, distances), np.zeros_like(codes))


def _infer(values: Column, distinct: int) -> Task:
    if not is_quantity("target", values):
        return "classification"
    whole = all(float(value).is_integer() for value in values)
    if whole and distinct == 2:
        return "classification"
    if whole and distinct <= min(FEW_VALUES, len(values) / 2):
        note(
            f"target has only {distinct} values, all whole numbers, and was taken as a quantity. Choose with {_CHOOSE}."
        )
    return "regression"


def deal_networks(target: Target, groups: Array, folds: int | None, rng: np.random.Generator) -> Array:
    """Each network's fold. Groups stay whole, and each class is spread over the folds."""
    counts = np.zeros((groups.max() + 1, target.codes.max() + 1), dtype=np.intp)
    np.add.at(counts, (groups, target.codes), 1)
    if len(counts) < 2:
        raise InputError("All networks are in one group, so none can be held out. Pass groups that differ, or none.")
    spread = np.count_nonzero(counts, axis=0)
    if spread.max() == 1:
        within = "one network" if len(counts) == len(groups) else "one group"
        raise InputError(
            f"Each class of target occurs in {within} only, so a held-out class is never among the training ones. "
            "Choose another target or other groups; for a quantity, use task='regression'."
        )
    if lone := [target.values.tolist()[np.argmax(target.codes == code)] for code in np.flatnonzero(spread == 1)]:
        note(f"These classes are absent from training when held out, so they count as errors: {listing(lone)}.")
    folds = min(_FOLDS, int(spread.max())) if folds is None else check_integer("folds", folds, 2, len(counts))
    if folds > spread.max():
        note(
            f"With {folds} folds, some hold out no network of a class, so the held-out classes are rarer in training "
            f"and the accuracy can fall far below chance. Use at most {spread.max()} folds."
        )
    sizes, shuffled = counts.sum(axis=1), rng.permutation(len(counts))
    order = shuffled[np.lexsort((-sizes[shuffled], counts.argmax(axis=1)[shuffled]))]
    fold_of, held = np.empty(len(counts), dtype=np.intp), np.zeros((folds, counts.shape[1]), dtype=np.intp)
    for group in order:
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ counts[group]))[0]
        held[fold_of[group]] += counts[group]
    return fold_of[groups]
