"""How a run is carried out. None of these options changes a distance beyond the stated accuracy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeAlias

from shapemetrics.core.distances import Distances
from shapemetrics.support.checks import check_choice, check_flag
from shapemetrics.support.errors import InputError, option_error
from shapemetrics.support.files import PathLike, is_path
from shapemetrics.support.memory import available_memory, parse_size
from shapemetrics.support.threads import check_n_jobs

Precision: TypeAlias = Literal["float64", "float32"]

# Of the memory that is available, what a run takes by default.
_SAFE_SHARE = 0.7


@dataclass(frozen=True, kw_only=True)
class Execution:
    """The execution options of `pairwise`, checked."""

    n_jobs: int | None = None
    precision: Precision = "float64"
    memory_limit: int | str | None = None
    device: str = "cpu"
    checkpoint: PathLike | None = None
    reuse: Distances | PathLike | None = None
    client: Any = None
    progress: bool | None = None

    # Which of several runs that share one checkpoint this is, such as 'fold 2'.
    part: str = ""
    # Start a new checkpoint only once the run has lasted this many seconds.
    checkpoint_after: float = 0.0
    # The seconds that runs have spent preparing 'networks' and comparing 'pairs', each with how many there were.
    # Copies made by `replace` share it.
    spent: dict[str, tuple[float, int]] = field(default_factory=dict)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """The execution options among a public function's arguments, which it passes as `locals()`."""
        return cls(**{one.name: arguments[one.name] for one in fields(cls) if one.name in arguments})

    def __post_init__(self) -> None:
        check_n_jobs(self.n_jobs)
        check_choice("precision", self.precision, ("float64", "float32"))
        if self.memory_limit is not None:
            parse_size("memory_limit", self.memory_limit)
        if self.progress is not None:
            check_flag("progress", self.progress)
        if self.checkpoint is not None and not is_path(self.checkpoint):
            raise option_error(
                "checkpoint", f"must be the path of a file or folder, but it is {self.checkpoint!r:.60}."
            )
        if self.reuse is not None and not (isinstance(self.reuse, Distances) or is_path(self.reuse)):
            raise option_error("reuse", "must be a result of sm.pairwise or sm.cross, or the path of a saved one.")
        if self.client is not None and not hasattr(self.client, "scheduler_info"):
            raise InputError(
                f"client must be a dask.distributed.Client, but it is {self.client!r:.60}. "
                "For an address or a cluster, pass Client(address)."
            )
        if self.client is not None and str(self.device) != "cpu":
            raise InputError("Dask workers compute on their CPUs, so client and device do not combine. Drop one.")

    @property
    def threads(self) -> int:
        return check_n_jobs(self.n_jobs)

    def memory(self) -> int:
        """The bytes that the run may use."""
        if self.memory_limit is None:
            return int(_SAFE_SHARE * available_memory())
        return parse_size("memory_limit", self.memory_limit)
