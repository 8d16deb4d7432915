"""What is easy to misread in an interval."""

import math
from collections.abc import Iterable, Mapping

from shapemetrics.core.metric import Metric, traits_of
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.methods.space import space_of
from shapemetrics.numerics.linalg import norm
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array


def share_of_unrelated(metric: Metric, representation: Representation) -> float:
    """Two unrelated representations are the hypotenuse of their shares apart."""
    if traits_of(metric).ground != "euclidean":
        return math.pi / 2 / math.sqrt(2)
    space = space_of(metric)
    features = space.features(representation)
    return norm(features) * space.group(representation.shape).weight(features.shape[1])


def too_wide(low: Array, high: Array, unrelated: Array) -> Array:
    """Which intervals cannot place a pair within a third of the way from equal to unrelated."""
    return high - low > unrelated / 3


def note_width(metric: Metric, subject: str, labels: Iterable[str | None] = (None,)) -> None:
    debiasing = traits_of(metric).debiasing
    message = (
        f"{subject} more than a third of the way from equal to unrelated, which is too wide to say much. "
        f"More stimuli narrow an interval{f', and so can {debiasing}' if debiasing else ''}."
    )
    for label in labels:
        note(message, label)


def note_trials(floors: Mapping[str, float], labels: Iterable[str | None] = (None,)) -> None:
    """Say what the interval of trials leaves out, with whichever noise floors there are."""
    ends = dict.fromkeys(f"{end(floors.values()):.3g}" for end in (min, max) if floors)
    floor = (
        f"The noise floor, the distance between two halves of one recording, is {' to '.join(ends)}."
        if floors
        else "There are too few repeats to measure a noise floor."
    )
    message = (
        "Intervals cover the sampling of stimuli only. Trial noise is part of the distance, so two noisy recordings "
        f"of one signal are not 0 apart. {floor}"
    )
    for label in labels:
        note(message, label)
