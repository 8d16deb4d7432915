"""Which model is closest to the recordings, and whether the difference is real. docs/noise.md has the methods."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shapemetrics.analysis.noise.corrected import NoiseProblem, noise_problem
from shapemetrics.analysis.noise.estimator import Cosine, Estimator, satterthwaite, t_quantile
from shapemetrics.analysis.noise.influence import FOLDS, HEAD, CrossFitted, Jackknifed
from shapemetrics.analysis.noise.products import FOR_NORM, ProductEstimator
from shapemetrics.analysis.noise.ranking import Ceiling, Over, Ranking
from shapemetrics.analysis.noise.repeats import as_trials
from shapemetrics.analysis.noise.survey import Survey, survey
from shapemetrics.core.matching import Item
from shapemetrics.core.metric import Metric, check_is_metric, split_preprocess, traits_of
from shapemetrics.core.representation import Representation
from shapemetrics.core.result import Details
from shapemetrics.engine.draws import deal, require_units, root_seed, stimulus_groups, stream
from shapemetrics.engine.execution import Execution
from shapemetrics.engine.pairwise import DEFAULT_METRIC
from shapemetrics.engine.problem import Problem, make_problem
from shapemetrics.engine.run import solve_outputs
from shapemetrics.metrics.cka import CKA
from shapemetrics.support.checks import RandomState, check_choice
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import collected, note, summarize
from shapemetrics.support.types import Array

_LEAST_STIMULI = 10
# What a test over subjects allows for under Procrustes, set by simulation: these shares of the correction and of the
# `likely_tail`, as far as they differ between two models, and these radians times the noise's share of the power.
_OF_CORRECTION, _OF_TAIL, _OF_NOISE = 0.6, 0.5, 0.05
# Over stimuli, the share of an allowance that is taken not to cancel.
_OF_ALLOWANCE = 0.3
# Distances are known to this many radians, so a smaller difference is none.
_ROUNDING = 1e-7
_SCOPES: dict[Over, str] = {
    "subjects": "Intervals and tests generalise to new subjects, on these stimuli. They say nothing of other stimuli.",
    "stimuli": "Intervals and tests generalise to new stimuli, for these subjects. They say nothing of other subjects.",
    "both": "Intervals and tests generalise to new subjects and new stimuli.",
}


def rank_models(
    recordings: Any,
    models: Any,
    metric: Metric = DEFAULT_METRIC,
    *,
    over: Over = "subjects",
    confidence: float = 0.95,
    groups: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
    checkpoint: PathLike | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Ranking:
    """Order models by their mean distance from recordings, with trial noise removed, and test their differences.

    A t test on plain distances finds differences between equally good models, because noise favours the wider one.
    Here each distance is corrected as in `sm.corrected_distance`, and each test allows for the bias that is left.
    Without trials, noise cannot be removed: `.scope` and a warning say what the test then ignores.

    Parameters
    ----------
    recordings : Collection, dict, list or stacked array
        One for each subject: all with trials, as for `corrected_distance`, or none.
    models : Collection, dict, list or stacked array
        Stimuli × features. They are taken as fixed and free of noise, so of trials only the means are used.
    metric : metric
        `Procrustes()`, linear `CKA()` or `RSA()`. CKA is debiased, unless there are trials and `over` is 'subjects'.
    over : {'subjects', 'stimuli', 'both'}
        What the intervals and tests generalise to. It takes 2 subjects, or 10 stimuli, or both.
    confidence : float
    groups : sequence or mapping, optional
        Over stimuli, one label per row for rows that are not independent. By default, as for `cross_validate`.
    random_state : int or Generator
    n_jobs, memory_limit, checkpoint, client, progress
        As for `pairwise`.

    Returns
    -------
    Ranking
        With `.best`, `.ceiling`, `.to_frame()`, `.difference(a, b)` and `.differences()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth, other = rng.normal(size=(2, 40, 5))
    >>> subjects = [sm.Trials(truth[:, None] + rng.normal(size=(40, 4, 5))) for _ in range(6)]
    >>> ranking = sm.rank_models(subjects, {"near": truth + other / 3, "far": truth + other})
    >>> ranking.best, ranking.difference("near", "far").pvalue < 0.01
    ('near', True)
    """
    execution = Execution.from_arguments(locals())
    if models is None:
        raise InputError("models must be a collection, such as {'a': features, 'b': others}.")
    problem = make_problem(check_rankable(metric), recordings, references=models)
    return solve_ranking(problem, execution, over, confidence, groups, random_state)


def check_rankable(metric: object) -> Metric:
    if traits_of(checked := check_is_metric(metric)).angle_between is None:
        raise InputError(
            f"No test between models has been shown to hold under {metric!r}, where noise and width can favour one of "
            "two equally good models. Use Procrustes(), linear CKA() or RSA(), all angular. For the plain distances "
            "alone, use sm.cross."
        )
    return checked


def solve_ranking(
    problem: Problem, execution: Execution, over: Over, confidence: float, groups: Any, random_state: RandomState
) -> Ranking:
    """The ranking of a problem's columns, by their distances from its rows."""
    over, seed = check_choice("over", over, tuple(_SCOPES)), root_seed(random_state)
    if over != "stimuli" and len(problem.rows) < 2:
        raise option_error(
            "over", f"is {over!r}, which needs at least 2 recordings, but there is 1. Add more, or go over 'stimuli'."
        )
    if over == "subjects" and groups is not None:
        raise option_error("groups", "are groups of stimuli, so they need a test over 'stimuli' or 'both'. Drop them.")
    with collected() as notes:
        codes = None if over == "subjects" else stimulus_groups(groups, problem.items, _require_stimuli)
        problem = problem.preprocessed()
        found = survey(problem.rows, execution.n_jobs)
        problem, trials, ignored = _settle(problem, over, found)
        corrected = noise_problem(
            problem, execution, confidence, random_state, ranking=True, found=found if trials else {}
        )
        estimator = corrected.estimator
        assert isinstance(estimator, Estimator)
        distances, outputs = solve_outputs(corrected, replace(execution, part=f"models, {corrected.correction}"))
        _note_copies(distances.hashes)
        cosines = Cosine(*outputs[3:])
        if codes is None:
            sample = _over_subjects(corrected, cosines, estimator)
        else:
            sample = _over_stimuli(corrected, execution, codes[corrected.order], over, seed)
        ceiling = _ceiling(corrected, execution, trials=trials) if len(problem.rows) > 1 else None

    values = outputs[0].mean(axis=0)
    low, high = _intervals(sample, cosines, estimator)
    order = np.argsort(values, kind="stable")
    details = Details(precision="float64")
    if trials:
        details |= Details(confidence=estimator.confidence, noise_ratio=dict(corrected.ratios))
        distances = replace(distances, details=distances.details | details)
    else:
        distances = replace(distances, kind="distance", details=details)
    return Ranking(
        values=values[order],
        low=np.minimum(low, values)[order],
        high=np.maximum(high, values)[order],
        ceiling=ceiling,
        distances=distances,
        metric=problem.metric,
        over=over,
        confidence=estimator.confidence,
        scope=" ".join([_SCOPES[over], *ignored]),
        models=tuple(distances.columns[k] for k in order),
        warnings=summarize(notes),
        _differences=_differences(sample, values, estimator)[:, order][:, :, order],
    )


def _require_stimuli(codes: Array) -> None:
    require_units(codes, _LEAST_STIMULI, "A test over stimuli")


def _settle(problem: Problem, over: Over, found: dict[str, Survey]) -> tuple[Problem, bool, list[str]]:
    """The problem that can be tested, whether it uses trials, and sentences on what it ignores, which also warn."""
    metric = problem.metric
    compared, repeated = traits_of(metric).angle_between, [label for label, one in found.items() if one.most > 1]
    trials = bool(repeated) and compared != "dissimilarities"
    if trials and len(repeated) < len(found):
        raise InputError(
            f"{listing(repeated, 3)} have repeats, but {listing(sorted(found.keys() - set(repeated)), 3)} do not, and "
            "corrected and plain distances cannot be averaged. Pass trials for all recordings, or means for all."
        )
    if compared == "grams" and not (trials and over == "subjects"):
        metric = CKA(debiased=True, preprocess=metric.preprocess)
        note(f"Plain CKA favours wide models {'on few stimuli' if trials else 'under noise'}, so {metric!r} was used.")
    ignored = []
    if not trials:
        why = f"{metric!r} has no correction for noise" if repeated else "The recordings have no repeats"
        risk = {
            "shapes": "It can favour one of two equally good models, mostly the wider, so that a small p may be due "
            "to noise alone.",
            "grams": "Noise that neighbouring stimuli share can still favour one model.",
        }.get(
            str(compared).removeprefix("u-centred "), "It can favour one model, if the same stimuli are noisy in all."
        )
        ignored.append(f"{why}, so trial noise is ignored: it stays in the distances and the ceiling. {risk}")
    elif compared != "shapes" and min(one.runs or one.fewest for one in found.values()) < FOR_NORM:
        ignored.append(
            f"With fewer than {FOR_NORM} repeats or runs, noise favours no model, but the distances and the ceiling "
            "still err high."
        )
    if trials and split_preprocess(metric)[0].fits_scales:
        ignored.append(
            "The scales of preprocess were fitted on noisy means, and taken as fixed. They give noisy neurons less "
            "weight than noise-free scales would, which can favour one model. Check that the order holds without them."
        )
    for sentence in ignored:
        note(sentence)
    for model in problem.columns or ():
        if len(model.shape) == 3:
            note("Models are taken to be free of noise, so only their means over trials were used.", model.label)
    rows = problem.rows if trials else [_means(item) for item in problem.rows]
    return replace(problem, metric=metric, rows=rows, columns=list(map(_means, problem.columns or ()))), trials, ignored


def _means(item: Item) -> Item:
    """The item without its trials or covariances."""
    return item.changed(_only_means, (item.shape[0], item.shape[-1]) if len(item.shape) == 3 else item.shape)


def _only_means(one: Representation) -> Representation:
    return replace(as_trials(one), repeats=None, runs=None, covariances=None)


def _note_copies(hashes: dict[str, str | None]) -> None:
    digests = list(hashes.values())
    for label, digest in hashes.items():
        if digests.count(digest) > 1:
            note("Some recordings are copies, but count as separate subjects. Keep one of each.", label)


@dataclass(frozen=True, eq=False)
class _Sample:
    """What intervals and tests are made from. Arrays start with subjects × models."""

    over: Over
    # The angles that are tested, and the same with noise handled in a simpler way.
    angles: Array
    simpler: Array
    # Radians by which each may be biased. Between like models they cancel.
    allowances: Array
    # Radians that do not cancel, since unlike models can have equal allowances by chance. Two models take their mean.
    floors: Array
    # Over stimuli: each group's influence on the cosine, the factor for their variance, and the lowest cosines.
    influences: Array | None = None
    inflation: float = 1.0
    lowest: Array | None = None

    @property
    def angle_influences(self) -> Array | None:
        """Near 0 the angle is infinitely steep in the cosine, so its slope is capped."""
        slopes = -1 / np.maximum(np.sin(self.angles), 0.1)
        return None if self.influences is None else self.influences * slopes[..., None]

    def error(self, values: Array, influences: Array | None, trials: Array | float = 0.0) -> tuple[Array, Array]:
        """The standard error of the mean over subjects of each column, and its degrees of freedom.

        `trials` is a variance that the influences miss. The spread of subjects holds it already.
        """
        subjects = len(values)
        among = values.var(axis=0, ddof=1) / subjects if self.over != "stimuli" else np.zeros(values.shape[1])
        if influences is None:
            return satterthwaite([among], [subjects - 1])
        groups, mean = influences.shape[2], influences.mean(axis=0)
        stimuli = self.inflation * (mean**2).sum(axis=1) * groups / (groups - 1)
        if self.over == "stimuli":
            return satterthwaite([stimuli + trials], [groups - 1])
        # Subjects also differ because each has its own response to these stimuli, which is counted above.
        among = np.maximum(among - ((influences - mean) ** 2).sum(axis=(0, 2)) / (subjects * (subjects - 1)), 0)
        return satterthwaite([stimuli, among], [groups - 1, subjects - 1])


def _over_subjects(problem: NoiseProblem, cosines: Cosine, estimator: Estimator) -> _Sample:
    angles = estimator.angle(cosines.value)
    simpler = angles + _OF_CORRECTION * (estimator.angle(cosines.simpler) - angles)
    tails = estimator.angle(np.minimum(cosines.value, 1) - cosines.likely_tail) - angles
    noise = sum(ratio / (1 + ratio) for ratio in problem.ratios.values()) / len(angles)
    floor = 0.0 if isinstance(estimator, ProductEstimator) else _OF_NOISE * noise
    return _Sample("subjects", angles, simpler, _OF_TAIL * tails, np.full(angles.shape, floor))


def _over_stimuli(problem: NoiseProblem, execution: Execution, codes: Array, over: Over, seed: int) -> _Sample:
    # Groups are numbered by their first rows, so that the folds do not depend on what the groups are called.
    codes = np.argsort(np.argsort(np.unique(codes, return_index=True)[1]))[codes]
    comparer: CrossFitted | Jackknifed
    if isinstance(problem.estimator, ProductEstimator):
        comparer = Jackknifed(codes, problem.estimator)
    else:
        comparer = CrossFitted(codes, deal(codes, FOLDS, stream(seed, "folds")))
    part = f"stimuli, draws {root_seed(stream(seed, *codes.tolist())):x}"
    influenced = replace(problem, estimator=comparer, count=HEAD + int(codes.max()) + 1)
    outputs = solve_outputs(influenced, replace(execution, part=part))[1]
    angles, simpler = np.arccos(np.clip(outputs[:2], -1, 1))
    influences = np.moveaxis(outputs[HEAD:], 0, 2)
    return _Sample(
        over, angles, simpler, outputs[2], _OF_ALLOWANCE * outputs[2], influences, comparer.inflation, lowest=outputs[3]
    )


def _intervals(sample: _Sample, cosines: Cosine, estimator: Estimator) -> tuple[Array, Array]:
    """The ends of each model's interval. More subjects shrink its random part, but not the bias that is left.

    They are set both on the angles, whose mean is the target, and on the cosines, which are not cut off at 1. The
    wider end is taken.
    """
    least, greatest = cosines.ends(0)
    least = least if sample.lowest is None else np.minimum(least, sample.lowest)
    trials = (cosines.error**2).mean(axis=0) / len(least)
    error, freedom = sample.error(cosines.value, sample.influences, trials)
    margin = t_quantile(freedom, estimator.confidence) * error
    low = estimator.angle((cosines.value + cosines.bias).mean(axis=0) + margin)
    high = estimator.angle(least.mean(axis=0) - margin)
    error, freedom = sample.error(estimator.angle(cosines.value), sample.angle_influences)
    margin = t_quantile(freedom, estimator.confidence) * error
    low = np.minimum(low, estimator.angle(greatest).mean(axis=0) - margin)
    high = np.maximum(high, estimator.angle(least).mean(axis=0) + margin)
    return np.maximum(low, 0), np.minimum(high, estimator.angle(-1))


def _differences(sample: _Sample, values: Array, estimator: Estimator) -> Array:
    """The fields of `Difference` × models × models.

    The way in which noise is handled must not decide a test. So the margin grows by as much as the difference changes
    under the simpler way, and by the difference in allowances. An interval is stretched to hold the difference of
    `values`, which over stimuli is not the one that is tested.
    """
    from scipy.special import stdtr

    count, influences = len(values), sample.angle_influences
    table = np.zeros((5, count, count))
    for row in range(count):
        paired = sample.angles[:, [row]] - sample.angles
        error, freedom = sample.error(paired, None if influences is None else influences[:, [row]] - influences)
        tested, simpler, allowance = (
            (array[:, [row]] - array).mean(axis=0) for array in (sample.angles, sample.simpler, sample.allowances)
        )
        floors = np.abs(sample.floors[:, [row]] + sample.floors).mean(axis=0) / 2
        slack, value = np.abs(tested - simpler) + np.abs(allowance) + floors + _ROUNDING, values[row] - values
        margin = t_quantile(freedom, estimator.confidence) * error + slack
        excess = np.maximum(np.abs(tested) - slack, 0) * (tested * value > 0)
        pvalues = 2 * stdtr(freedom, -excess / np.maximum(error, _ROUNDING))
        table[:4, row] = value, np.minimum(tested - margin, value), np.maximum(tested + margin, value), pvalues
    table[1:3] = table[1:3].clip(-estimator.angle(-1), estimator.angle(-1))
    upper = np.triu_indices(count, 1)
    table[4][upper] = table[4].T[upper] = _holm(table[3][upper])
    return table


def _holm(pvalues: Array) -> Array:
    order = np.argsort(pvalues)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _ceiling(problem: NoiseProblem, execution: Execution, *, trials: bool) -> Ceiling:
    """No fixed model has a mean cosine above the root of the mean cosine between two subjects.

    The band reaches from each subject's cosine with the mean of the others to that with the mean of all, which is the
    usual one (Nili et al. 2014). With trials it also holds the formula's value at the ends of the pairs' intervals.
    """
    estimator = problem.estimator
    assert isinstance(estimator, Estimator)
    part = f"ceiling, {problem.correction}"
    cosines = Cosine(*solve_outputs(replace(problem, columns=None), replace(execution, part=part))[1][3:])
    pairs = ~np.eye(len(problem.rows), dtype=bool)
    ends = cosines.interval(estimator.confidence) if trials else ()
    candidates = [max(array[pairs].mean(), 0) ** 0.5 for array in (cosines.value, *ends)]
    # Each subject's summed cosine with the others, and the squared norm of the sum of all.
    sums = np.minimum(cosines.value.sum(axis=1), len(pairs) - 1)
    total = max(sums.sum() + len(sums), 1e-12)
    candidates += [np.mean(sums + 1) / total**0.5, np.mean(sums / np.sqrt(np.maximum(total - 2 * sums - 1, 1e-12)))]
    angles = estimator.angle(candidates)
    return Ceiling(float(angles[0]), float(angles.min()), float(angles.max()))
