"""A paragraph that a paper's methods can start from, and the works that it cites."""

import numpy as np

from shapemetrics.core.distances import Distances, neuron_counts
from shapemetrics.core.metric import Metric, method_of, traits_of
from shapemetrics.core.spec import full_call, is_built_in
from shapemetrics.core.traits import Citation, Description
from shapemetrics.report.text import count_range
from shapemetrics.support.errors import counted
from shapemetrics.support.version import __version__

_WILLIAMS = Citation(
    "Williams et al. 2021",
    "Williams AH, Kunz E, Kornblith S, Linderman SW (2021). Generalized shape metrics on neural representations. "
    "NeurIPS. arXiv:2110.14739.",
)


def methods(distances: Distances, shown: int) -> tuple[str, list[str]]:
    """The paragraph and its references. `shown` of the representations are in the figures."""
    software = f"shapemetrics {__version__}, which implements generalized shape metrics ({_WILLIAMS.key})"
    description = _description(distances.metric)
    if distances.metric is None:
        sentences = [
            f"The distances among {_collection(distances)} were supplied as a matrix, with no record of their metric."
        ]
    else:
        sentences = [f"We compared {_collection(distances)} by {description.summary}.", *_procedure(distances)]
    if shown > 1:
        sample = "" if shown == len(distances) else f" of a random sample of {shown:,}"
        sentences.append(
            f"For display, the distances{sample} were clustered by average linkage, and embedded in two dimensions "
            "by minimising the squared logarithm of the ratio of embedded to true distance."
        )
    if distances.metric is None:
        sentences.append(f"This report was made with {software}.")
    else:
        sentences.append(f"We used {software}, with the metric {full_call(distances.metric)}.")
    return " ".join(sentences), [citation.reference for citation in sorted({_WILLIAMS, *description.citations})]


def sizes(distances: Distances) -> list[str]:
    """'57 stimuli' and '30 to 182 neurons', where the shapes were recorded."""
    if (counts := neuron_counts(distances)) is None:
        return []
    shapes = [shape for shape in distances.shapes.values() if shape]
    unit = "channels" if all(len(shape) == 4 for shape in shapes) else "neuron" if counts.max() == 1 else "neurons"
    return [f"{count_range(np.array([shape[0] for shape in shapes]))} stimuli", f"{count_range(counts)} {unit}"]


def _collection(distances: Distances) -> str:
    known = sizes(distances)
    return counted(len(distances), "representation") + (f" ({', '.join(known)})" if known else "")


def _description(metric: object) -> Description:
    """A user's subclass may have changed anything, so it is not described as its parent."""
    if isinstance(metric, Metric) and is_built_in(metric):
        return method_of(metric).description
    return Description("a metric of our own")


def _procedure(distances: Distances) -> list[str]:
    """Sentences on how the distances were computed, in the order in which it was done."""
    traits, details, steps = traits_of(distances.metric), distances.details, []
    if "n_neurons" in details:
        draws = counted(details.get("n_repeats", 1), "random draw")
        steps.append(
            f"Each distance is the mean over {draws} of {details['n_neurons']:,} neurons from every representation."
        )
    if traits.takes == "responses" and any(len(shape or ()) == 3 for shape in distances.shapes.values()):
        steps.append("Responses were averaged over the repeats of each stimulus.")
    steps += _description(distances.metric).preparation
    if traits.ground == "angular":
        scale = ", and ignore the overall scale of the responses" * traits.ignores_scale
        steps.append(f"Distances are angles in radians{scale}.")
    elif traits.ground:
        steps.append("Distances are Euclidean norms of the difference in features, not angles.")
    if distances.kind == "held-out" and "folds" in details:
        steps.append(
            f"Distances were measured on each of {details['folds']} folds of the stimuli in turn, and averaged; any "
            "alignment was fitted on the other stimuli."
        )
    elif distances.kind == "held-out":
        steps.append("Distances were measured on separate test stimuli, which the count above leaves out.")
    elif distances.kind == "approximation":
        steps.append(about_approximation(distances))
    if distances.low is not None:
        steps.append(f"Each pair has its own {interval_name(distances).lower()}, which covers the sampling of stimuli.")
    # Only ground distances are computed from products in float32. The others are float64 whatever is asked for.
    if details.get("precision") == "float32" and traits.ground:
        steps.append("Products were computed in single precision.")
    return steps


def interval_name(distances: Distances) -> str:
    confidence = distances.details.get("confidence")
    return "Interval" if confidence is None else f"{100 * confidence:g}% interval"


def about_approximation(distances: Distances) -> str:
    """In what way the values are not exact."""
    if (error := distances.details.get("error")) is not None:
        if distances.details.get("method") == "exact":
            return "An approximation was asked for, but the values could be computed exactly."
        median, p95, worst = (f"{100 * error[name]:.3g}%" for name in ("median", "p95", "worst"))
        bounds = ", so the values are upper bounds"
        if (scale := distances.details.get("scale", 1)) != 1:
            bounds = f". The values were then calibrated by a factor of {scale:.4g}, so they may err either way"
        return (
            f"Every representation was aligned to a common mean, not to each of the others{bounds}. On "
            f"{counted(error['pairs'], 'pair')} computed exactly, the median error was {median}, the 95th "
            f"percentile {p95} and the worst {worst}."
        )
    return _description(distances.metric).inexactness
