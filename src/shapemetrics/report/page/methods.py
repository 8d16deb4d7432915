"""A paragraph that a paper's methods can start from, and the works that it cites."""

from typing import Any

import numpy as np

from shapemetrics.core.distances import Distances, neuron_counts
from shapemetrics.core.spec import Spec, _text
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.methods.unaligned import Unaligned
from shapemetrics.metrics.recipe import Recipe
from shapemetrics.report.text import span
from shapemetrics.support.errors import counted
from shapemetrics.support.version import __version__

REFERENCES = {
    "Duong et al. 2023": "Duong LR, Zhou J, Nassar J, Berman J, Olieslagers J, Williams AH (2023). Representational "
    "dissimilarity metric spaces for stochastic neural networks. ICLR. arXiv:2211.11665.",
    "Khosla and Williams 2023": "Khosla M, Williams AH (2023). Soft matching distance: a metric on neural "
    "representations that captures single-neuron tuning. arXiv:2311.09466.",
    "Kornblith et al. 2019": "Kornblith S, Norouzi M, Lee H, Hinton G (2019). Similarity of neural network "
    "representations revisited. ICML. arXiv:1905.00414.",
    "Kriegeskorte et al. 2008": "Kriegeskorte N, Mur M, Bandettini P (2008). Representational similarity analysis: "
    "connecting the branches of systems neuroscience. Frontiers in Systems Neuroscience 2:4.",
    "Shahbazi et al. 2021": "Shahbazi M, Shirali A, Aghajan H, Nili H (2021). Using distance on the Riemannian "
    "manifold to compare representations in brain and in models. NeuroImage 239:118271.",
    "Székely and Rizzo 2014": "Székely GJ, Rizzo ML (2014). Partial distance correlation with methods for "
    "dissimilarities. Annals of Statistics 42:2382–2412.",
    "Williams et al. 2021": "Williams AH, Kunz E, Kornblith S, Linderman SW (2021). Generalized shape metrics on "
    "neural representations. NeurIPS. arXiv:2110.14739.",
}

# By the name under which each metric is saved.
DESCRIPTIONS = {
    "Procrustes": "the Procrustes shape distance, which remains after the best orthogonal alignment of the neurons",
    "Linear": "a shape distance that whitens the responses to the degree set by alpha (0 gives canonical correlation "
    "analysis, 1 Procrustes) before the best orthogonal alignment",
    "Permutation": "the shape distance that remains after the best one-to-one matching of the neurons",
    "SoftMatching": "the soft matching distance, an optimal transport between neurons (Khosla and Williams 2023)",
    "Kernel": "the shape distance that remains after the best orthogonal alignment in a kernel's feature space",
    "CKA": "the distance between centred Gram matrices, the cosine of whose angle is centred kernel alignment "
    "(Kornblith et al. 2019)",
    "RSA": "the distance between representational dissimilarity matrices, the cosine of whose angle is their "
    "correlation (Kriegeskorte et al. 2008)",
    "Riemannian": "the affine-invariant Riemannian distance between regularised Gram matrices (Shahbazi et al. 2021)",
    "Convolutional": "the shape distance between convolutional feature maps",
    "Gaussian": "the stochastic shape distance between Gaussian models of the responses to each stimulus, a "
    "2-Wasserstein distance (Duong et al. 2023)",
    "Energy": "the stochastic shape distance between the distributions of responses to each stimulus, an energy "
    "distance (Duong et al. 2023)",
    "ShapeMetric": "a shape distance with a feature map and a group of our own choice",
}
_SPATIAL = {
    "fixed": ", with one orthogonal alignment of the channels for all positions",
    "shift": ", with one orthogonal alignment of the channels for all positions, at the best circular shift",
    "flatten": ", flattened so that each position of each channel is a neuron",
}
# Of the stochastic metrics.
_GROUPS = {
    "orthogonal": ", after an orthogonal alignment of the neurons",
    "permutation": ", after a one-to-one matching of the neurons",
    "identity": ", with no alignment of the neurons",
}


def methods(distances: Distances, shown: int) -> tuple[str, list[str]]:
    """The paragraph and its references. `shown` of the representations are in the figures."""
    software = f"shapemetrics {__version__}, which implements generalized shape metrics (Williams et al. 2021)"
    if distances.metric is None:
        sentences = [
            f"The distances among {_collection(distances)} were supplied as a matrix, with no record of their metric."
        ]
    else:
        sentences = [
            f"We compared {_collection(distances)} by {_description(distances.metric)}.",
            *_procedure(distances),
        ]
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
    text = " ".join(sentences)
    return text, [reference for key, reference in REFERENCES.items() if key in text]


def full_call(metric: Any) -> str:
    """The call that builds the metric, with the defaults written out, since they may change."""
    if not isinstance(metric, Spec) or not metric._fields():
        return repr(metric)
    options = (f"{field.name}={_text(getattr(metric, field.name))}" for field in metric._fields())
    return f"{type(metric).__name__}({', '.join(options)})"


def sizes(distances: Distances) -> list[str]:
    """'57 stimuli' and '30 to 182 neurons', where the shapes were recorded."""
    if (counts := neuron_counts(distances)) is None:
        return []
    shapes = [shape for shape in distances.shapes.values() if shape]
    unit = "channels" if all(len(shape) == 4 for shape in shapes) else "neuron" if counts.max() == 1 else "neurons"
    return [f"{span(np.array([shape[0] for shape in shapes]))} stimuli", f"{span(counts)} {unit}"]


def _collection(distances: Distances) -> str:
    known = sizes(distances)
    return counted(len(distances), "representation") + (f" ({', '.join(known)})" if known else "")


def _is_described(metric: Any) -> bool:
    name = type(metric).__name__
    return Spec._known.get(name) is type(metric) and name in DESCRIPTIONS


def _description(metric: Any) -> str:
    if not _is_described(metric):
        return "a metric of our own"
    text = DESCRIPTIONS[type(metric).__name__] + _SPATIAL.get(getattr(metric, "spatial", ""), "")
    if isinstance(group := getattr(metric, "group", None), str):
        text += _GROUPS[group]
    if getattr(metric, "signed", False):
        text += ", which may also change sign"
    if not getattr(metric, "reflections", True):
        text += ", without reflections"
    if isinstance(metric, CKA) and metric.debiased:
        text += ", debiased by U-centring (Székely and Rizzo 2014)"
    return text


def _procedure(distances: Distances) -> list[str]:
    metric, details, steps = distances.metric, distances.details, []
    if "n_neurons" in details:
        draws = counted(details.get("n_repeats", 1), "random draw")
        steps.append(
            f"Each distance is the mean over {draws} of {details['n_neurons']:,} neurons from every representation."
        )
    if isinstance(metric, Recipe | Unaligned) and any(len(shape or ()) == 3 for shape in distances.shapes.values()):
        steps.append("Responses were averaged over the repeats of each stimulus.")
    if getattr(metric, "center", False):
        steps.append("Responses were centred.")
    if components := getattr(metric, "n_components", None):
        steps.append(f"Each representation was first reduced to at most {counted(components, 'principal component')}.")
    if width := getattr(metric, "width", None):
        steps.append(f"Any with fewer than {counted(width, 'neuron')} were padded with silent ones.")
    if (ground := getattr(metric, "ground", None)) == "angular":
        scale = ", and ignore the overall scale of the responses" * _ignores_scale(metric)
        steps.append(f"Distances are angles in radians{scale}.")
    elif ground:
        steps.append("Distances are Euclidean norms of the difference in features, not angles.")
    if distances.kind == "held-out" and "folds" in details:
        steps.append(
            f"Distances were measured on each of {details['folds']} folds of the stimuli in turn, and averaged; any "
            "alignment was fitted on the other stimuli."
        )
    elif distances.kind == "held-out":
        steps.append("Distances were measured on separate test stimuli, which the count above leaves out.")
    elif distances.kind == "approximation":
        steps.append(approximation(distances))
    if distances.low is not None:
        steps.append(f"Each pair has its own {interval_name(distances).lower()}, which covers the sampling of stimuli.")
    if details.get("precision") == "float32":
        steps.append("Products were computed in single precision.")
    return steps


def _ignores_scale(metric: Any) -> bool:
    """An angle ignores the scale of the features. That of the responses may still shape the features."""
    absolute = getattr(metric, "whitening", None) == "absolute" and 0 < metric.alpha < 1
    own_features = not _is_described(metric) or type(metric).__name__ == "ShapeMetric"
    return not (absolute or own_features or getattr(metric, "bandwidth", None))


def interval_name(distances: Distances) -> str:
    confidence = distances.details.get("confidence")
    return "Interval" if confidence is None else f"{100 * confidence:g}% interval"


def approximation(distances: Distances) -> str:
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
    if type(distances.metric).__name__ == "Energy" and distances.metric.debiased:
        searched = ", under alignments found by a local search" * (distances.metric.group != "identity")
        return f"The values are debiased estimates{searched}."
    if type(distances.metric).__name__ in ("Gaussian", "Energy"):
        return "The alignments were found by a local search, so the values are upper bounds."
    return "The values are approximate."
