"""The flags that choose a metric: one for each option of each named metric."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from shapemetrics.core.metric import Metric
from shapemetrics.metrics.registry import METRIC_CLASSES
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError


@Parameter(name="*", group="Metric")
@dataclass(frozen=True, kw_only=True)
class MetricFlags:
    """
    Parameters
    ----------
    metric
        procrustes (the default), linear, permutation, soft-matching, kernel, cka, rsa, riemannian, convolutional,
        gaussian or energy.
    ground
        The angle between the features in radians (the default), or the norm of their difference. Not for
        riemannian, gaussian or energy.
    center
        Subtract each neuron's mean (the default). Not for rsa.
    n_components
        Reduce each representation to this many principal components first.
    reflections
        For procrustes: allow reflections (the default), or rotations only.
    alpha
        For linear (required), kernel and convolutional (default 1): from 0 (whiten fully, as CCA does) to 1 (not at
        all).
    whitening
        For linear, kernel and convolutional: relative to the data's scale (the default), or the published form.
    rank_tolerance
        For linear, kernel and convolutional: singular values below this share of the largest count as zero.
    signed
        For permutation: neurons may also change sign.
    width
        For permutation and --group permutation: pad to this many neurons. By default, the widest representation's.
    kernel
        For kernel (default rbf) and cka (default linear): the kernel between stimuli.
    bandwidth
        For the rbf and polynomial kernels: a length in the data's units. By default, each representation's median
        distance between stimuli.
    degree
        For the polynomial kernel: its power (default 2).
    debiased
        For cka and energy: remove the bias of small samples.
    method
        For rsa: the correlation (default spearman).
    dissimilarity
        For rsa: the dissimilarity between stimuli (default euclidean).
    ridge
        For riemannian: what is added to each eigenvalue, as a share of the mean eigenvalue (default 0.001).
    layout
        For convolutional: the order of stimuli (n), height, width and channels. By default, as --axes names them.
    spatial
        For convolutional: compare each position with itself (the default), take the best circular shift, or flatten.
    mean_weight
        For gaussian: from 0 (covariances only) to 2 (means only); default 1.
    shrinkage
        For gaussian: from 0 (the default) to 1, of each covariance towards a multiple of the identity.
    group
        For gaussian and energy: the maps to align over (default orthogonal).
    n_restarts
        For gaussian and energy: random starts of the search (default 4).
    """

    metric: str | None = None
    ground: Literal["angular", "euclidean"] | None = None
    center: Annotated[bool | None, Parameter(negative="--no-center")] = None
    n_components: int | None = None
    reflections: Annotated[bool | None, Parameter(negative="--no-reflections")] = None
    alpha: float | None = None
    whitening: Literal["relative", "absolute"] | None = None
    rank_tolerance: float | None = None
    signed: bool | None = None
    width: int | None = None
    kernel: Literal["rbf", "polynomial", "linear"] | None = None
    bandwidth: float | None = None
    degree: int | None = None
    debiased: bool | None = None
    method: Literal["spearman", "pearson"] | None = None
    dissimilarity: Literal["euclidean", "correlation"] | None = None
    ridge: float | None = None
    layout: Literal["nhwc", "nchw"] | None = None
    spatial: Literal["fixed", "shift", "flatten"] | None = None
    mean_weight: float | None = None
    shrinkage: float | None = None
    group: Literal["orthogonal", "permutation", "identity"] | None = None
    n_restarts: int | None = None

    def build(self, random_state: int, layout: str | None) -> Metric:
        """The metric. A flag that it has no use for is an error, since the user expects it to matter."""
        given: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        name = check_choice("--metric", given.pop("metric", "procrustes"), METRIC_CLASSES)
        options = _options(name)
        if layout and "layout" in options:
            given.setdefault("layout", layout)
        for option, value in given.items():
            if option not in options:
                owners = ", ".join(other for other in METRIC_CLASSES if option in _options(other))
                raise InputError(
                    f"{_flag(option, value)} does not apply to --metric {name}. Drop it, or choose one of: {owners}."
                )
        for option, field in options.items():
            if field.default is dataclasses.MISSING and option not in given:
                raise InputError(f"--metric {name} needs {_flag(option)}. See shapemetrics compare --help.")
        return METRIC_CLASSES[name](**given, **({"random_state": random_state} if "random_state" in options else {}))


def _options(name: str) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(METRIC_CLASSES[name])}  # type: ignore[arg-type]


def _flag(option: str, value: object = None) -> str:
    return ("--no-" if value is False else "--") + option.replace("_", "-")
