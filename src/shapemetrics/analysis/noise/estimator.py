"""What the ways of removing trial noise share: a cosine with its uncertainty, and the comparer that yields it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shapemetrics.core.comparer import Block, Comparer, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.support.types import Array


class Cosine(NamedTuple):
    """An estimate of the cosine between two noise-free signals. Each field is a number, or an array over pairs."""

    # It may pass 1.
    value: Any
    # The same pair's cosine with noise handled in a simpler way. A test must hold for both.
    simpler: Any
    # The standard error over trials, and its degrees of freedom.
    error: Any = 0.0
    freedom: Any = 1.0
    # How far the bias that is left may move it, either way.
    bias: Any = 0.0
    # How much lower still it may be, if the tail of a spectrum is noise: for an interval, and for a test.
    tail: Any = 0.0
    likely_tail: Any = 0.0

    def ends(self, margin: Any) -> tuple[Any, Any]:
        """The least and the greatest cosine, given the margin for random error."""
        inside = np.minimum(self.value, 1)
        return inside - margin - self.bias - self.tail, inside + margin + self.bias

    def interval(self, confidence: float) -> tuple[Any, Any]:
        """The least and the greatest cosine, over trials."""
        return self.ends(t_quantile(self.freedom, confidence) * self.error)


def t_quantile(freedom: Any, confidence: float) -> Any:
    """The standard errors on each side of a two-sided interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + confidence) / 2)


def satterthwaite(variances: Sequence[Any], freedoms: Sequence[Any]) -> tuple[Any, Any]:
    """The standard error that these independent variances add up to, and its degrees of freedom."""
    total = sum(variances)
    spread = sum(
        np.divide(variance, np.where(total > 0, total, 1)) ** 2 / np.maximum(freedom, 1)
        for variance, freedom in zip(variances, freedoms, strict=True)
    )
    return np.sqrt(total), 1 / np.where(spread > 0, spread, 1)


class PairByPair(Comparer):
    """A comparer whose work on one pair is large enough to need no batches, and so no padding."""

    @abstractmethod
    def arrays(self, representation: Representation) -> dict[str, Array]:
        """What is prepared. Every representation gives the same names, with the same numbers of axes."""

    @abstractmethod
    def outputs(self, first: Prepared, second: Prepared) -> Sequence[float] | Array:
        """The numbers for one pair, with its distance first."""

    def prepare(self, representation: Representation) -> Prepared:
        arrays = self.arrays(representation)
        return arrays | {f"{name}.shape": np.array(array.shape, dtype=np.intp) for name, array in arrays.items()}

    def compare(self, left: Block, right: Block, rows: Array, columns: Array) -> Array:
        pairs = zip(rows, columns, strict=True)
        return np.array([self.outputs(_member(left, row), _member(right, column)) for row, column in pairs])


def _member(block: Block, place: int) -> Prepared:
    """One representation's arrays, laid out in memory alike whichever block they were in."""
    names = (name for name in block if not name.endswith(".shape"))
    return {
        name: np.asarray(block[name][place, *map(slice, block[f"{name}.shape"][place])], order="C") for name in names
    }


class Estimator(PairByPair):
    """Gives each pair's corrected distance and the ends of its interval, and then, if `detailed`, its `Cosine`."""

    def __init__(self, confidence: float, *, signed: bool, detailed: bool) -> None:
        """`signed` says that the true cosine may be negative."""
        self.confidence, self.signed, self.detailed = confidence, signed, detailed

    @abstractmethod
    def cosine(self, first: Prepared, second: Prepared) -> Cosine:
        """The estimate for one pair, which must not depend on which of the two comes first."""

    def angle(self, cosine: Any) -> Any:
        return np.arccos(np.clip(cosine, -1 if self.signed else 0, 1))

    def outputs(self, first: Prepared, second: Prepared) -> Sequence[float]:
        cosine = self.cosine(first, second)
        least, greatest = cosine.interval(self.confidence)
        return [*self.angle([cosine.value, greatest, least]), *(cosine if self.detailed else ())]
