"""The options that most metrics share: their checks, and what they mean for intervals and for the report."""

from dataclasses import dataclass

from shapemetrics.core.spec import option
from shapemetrics.core.traits import Ground, Interval, Matrices, NoInterval
from shapemetrics.metrics.methods.ground import check_ground
from shapemetrics.metrics.methods.space import GeometricMetric
from shapemetrics.support.checks import check_flag, check_integer
from shapemetrics.support.errors import InputError, counted


def check_optional_count(name: str, value: object) -> int | None:
    return None if value is None else check_integer(name, value)


@dataclass(frozen=True, repr=False, kw_only=True)
class CommonOptions(GeometricMetric):
    ground: Ground = option("angular", "The angle between the features in radians, or the norm of their difference.")
    center: bool = option(True, "Subtract each neuron's mean.")
    n_components: int | None = option(None, "Reduce each representation to this many principal components first.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            ground=check_ground(self.ground),
            center=check_flag("center", self.center),
            n_components=check_optional_count("n_components", self.n_components),
        )

    def _refuse_components(self, who: str) -> None:
        if self.n_components is not None:
            raise InputError(
                f"{who} compares the neurons' own axes, which PCA discards, so it takes no n_components. "
                "Drop n_components, or use Procrustes()."
            )


def preparation(*, center: bool = False, n_components: int | None = None, width: int | None = None) -> tuple[str, ...]:
    """The sentences of a `Description` for these options."""
    sentences = ["Responses were centred."] if center else []
    if n_components:
        components = counted(n_components, "principal component")
        sentences.append(f"Each representation was first reduced to at most {components}.")
    if width:
        sentences.append(f"Any with fewer than {counted(width, 'neuron')} were padded with silent ones.")
    return tuple(sentences)


def kernel_preparation(kernel: object, *, center: bool, n_components: int | None) -> tuple[str, ...]:
    """The same for a metric with a kernel. A user's kernel gets the responses uncentred, unless PCA comes first."""
    responses = preparation(center=center and (not callable(kernel) or bool(n_components)), n_components=n_components)
    return (*responses, "Kernel matrices were centred.") if center and kernel != "linear" else responses


def up_to_rotation(center: bool, kernel: object = "linear") -> Matrices:
    """The ready-made matrices that serve a metric which ignores rotations. Dissimilarities have lost the origin too.

    Nothing is known of a user's kernel.
    """
    return () if callable(kernel) else ("dissimilarities", "gram") if center else ("gram",)


def unless_truncated(interval: Interval, **truncations: object) -> Interval:
    """This kind of interval, unless one of these options is set, and so drops the weakest directions."""
    for name, value in truncations.items():
        if value is not None:
            return NoInterval(
                f"with {name}, a sample may keep other directions than the population does, so drop {name}"
            )
    return interval
