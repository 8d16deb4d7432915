"""The flags that ask for held-out distances or for intervals."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from shapemetrics.analysis.intervals.pairwise import solve_intervals
from shapemetrics.core.distances import Distances
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.folds import deal_stimuli, hold_out, solve_folds
from shapemetrics.engine.forecast import Forecast, forecast
from shapemetrics.engine.problem import Problem
from shapemetrics.engine.run import solve
from shapemetrics.sources.options import Options
from shapemetrics.sources.read import labels_in_file
from shapemetrics.support.errors import InputError


@Parameter(name="*", group="Uncertainty")
@dataclass(frozen=True, kw_only=True)
class UncertaintyFlags:
    """
    Parameters
    ----------
    folds
        Give held-out distances, averaged over this many folds of the stimuli.
    intervals
        Also write bounds on every distance, as distances_low.csv and distances_high.csv. For trials, print the
        noise floor too.
    confidence
        Of the intervals (default 0.95).
    stimulus_groups
        For --folds or --intervals, where rows are not independent: a file that names each row's group, in order.
        By default, the time bins or tokens of one stimulus are a group.
    """

    folds: int | None = None
    intervals: bool = False
    confidence: float | None = None
    stimulus_groups: Path | None = None

    def solve(self, problem: Problem, execution: Execution, random_state: int) -> Distances:
        groups = self._groups()
        if self.intervals:
            confidence = 0.95 if self.confidence is None else self.confidence
            return solve_intervals(problem, execution, confidence=confidence, groups=groups, random_state=random_state)
        if self.folds is not None:
            return solve_folds(problem, execution, self.folds, groups, random_state)
        return solve(problem, execution)

    def forecast(self, problem: Problem, execution: Execution) -> Forecast:
        groups = self._groups()
        if self.intervals:
            raise InputError("--dry-run cannot time --intervals. Time them on a few of the recordings instead.")
        if self.folds is None:
            return forecast(problem, execution)
        if execution.reuse is not None:
            raise InputError("--dry-run with --folds times a whole run, and cannot count --reuse in. Drop one.")
        first = hold_out(problem, deal_stimuli(problem, self.folds, groups, 0) == 0)
        one = forecast(first, replace(execution, checkpoint=None))
        return replace(one, seconds=one.seconds * self.folds, checkpoint=one.checkpoint * self.folds)

    def _groups(self) -> Any:
        """Check the flags against each other, and read any groups."""
        if self.intervals and self.folds is not None:
            raise InputError("--intervals holds out stimuli by itself, so it does not go with --folds. Drop one.")
        if self.confidence is not None and not self.intervals:
            raise InputError("--confidence applies to --intervals. Add that flag, or drop this one.")
        if self.stimulus_groups is None:
            return None
        if not self.intervals and self.folds is None:
            raise InputError("--stimulus-groups applies to --folds or --intervals. Add one, or drop it.")
        return labels_in_file(self.stimulus_groups.expanduser(), Options())
