"""The options that most metrics share."""

from dataclasses import dataclass

from shapemetrics.core.spec import Spec
from shapemetrics.metrics.methods.ground import Ground, check_ground
from shapemetrics.support.checks import check_flag, check_integer
from shapemetrics.support.errors import InputError


def check_optional_count(name: str, value: object) -> int | None:
    return None if value is None else check_integer(name, value)


@dataclass(frozen=True, repr=False, kw_only=True)
class CommonOptions(Spec):
    ground: Ground = "angular"
    center: bool = True
    n_components: int | None = None

    def __post_init__(self) -> None:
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
