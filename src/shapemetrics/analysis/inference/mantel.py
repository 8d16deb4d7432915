"""A permutation test of whether two matrices of distances agree."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from shapemetrics.analysis.covariates import level_codes
from shapemetrics.analysis.inference.permutations import Permutations
from shapemetrics.analysis.matrix import NEGLIGIBLE, as_distances, is_numbered, power_of_two
from shapemetrics.core.distances import Distances, distinct_pairs, provenance
from shapemetrics.core.result import Result, ResultTable
from shapemetrics.support.checks import RandomState, check_choice, check_integer, check_random_state, is_a
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.notes import note, warns_once
from shapemetrics.support.types import Array

Correlation = Literal["pearson", "spearman"]
Alternative = Literal["greater", "less", "two-sided"]

# Permutations × networks in a batch, which is small enough to stay in the processor's cache.
_BATCH_ENTRIES = 1 << 16
# Correlations this close are tied, and differ by rounding alone.
_SLACK = 1e-12


@dataclass(frozen=True, repr=False)
class Mantel(Result):
    """What `sm.mantel` returns.

    `.to_frame()` has the attributes as one row.

    Attributes
    ----------
    statistic : float
        The correlation between the two matrices, over all pairs of networks.
    pvalue : float
    method, alternative : str
        As they were passed.
    exact : bool
        Whether every permutation was tried.
    n_permutations : int
        How many were tried.
    smallest_pvalue : float
        The least that these permutations can give. Those that leave one matrix unchanged always count towards p.
    """

    statistic: float
    pvalue: float
    method: str
    alternative: str
    exact: bool
    n_permutations: int
    smallest_pvalue: float

    def _table(self) -> ResultTable:
        return ResultTable.row(vars(self))

    def __repr__(self) -> str:
        name = "r" if self.method == "pearson" else "ρ"
        tried = f"{'exact, all ' if self.exact else ''}{self.n_permutations:,} permutations"
        return f"<Mantel: {name} {self.statistic:.3f}, p {self.pvalue:.3g} ({self.alternative}; {tried})>"


@warns_once
def mantel(
    D1: Any,
    D2: Any,
    *,
    method: Correlation = "pearson",
    alternative: Alternative = "greater",
    blocks: Any = None,
    n_permutations: int = 9999,
    random_state: RandomState = 0,
) -> Mantel:
    """Test whether networks that are far apart in one matrix are also far apart in another (Mantel 1967).

    The statistic is the correlation over the K (K − 1) / 2 pairs. Pairs that share a network are not independent, so
    the null permutes the networks of one matrix, rows and columns together. The p-value is the share of permutations,
    the observed one included, whose correlation is as extreme.

    Parameters
    ----------
    D1, D2 : Distances, data frame or array
        K × K distances of any kind, among the same networks. They are matched by label, or by position if one has none.
    method : {'pearson', 'spearman'}
        Whether to correlate the distances or their ranks. Equal distances share their mean rank.
    alternative : {'greater', 'less', 'two-sided'}
        Which correlations count as extreme: those as high, as low, or as large in magnitude.
    blocks : sequence, mapping, Series or str, optional
        Networks move only within a block. A sequence is in the order of `D1`, and a name is a column of its metadata,
        or of that of `D2` if it has none.
    n_permutations : int
        The number of random permutations. If no more exist, all are tried and the p-value is exact.
    random_state : int or Generator

    Returns
    -------
    Mantel
        With `.statistic`, `.pvalue`, `.exact`, `.smallest_pvalue` and `.to_frame()`.

    Examples
    --------
    >>> layers = np.random.default_rng(0).normal(size=(6, 40, 3)).cumsum(axis=0)
    >>> depth = np.arange(6)
    >>> sm.mantel(sm.pairwise(layers), np.abs(depth[:, None] - depth))
    <Mantel: r 0.767, p 0.00278 (greater; exact, all 720 permutations)>
    """
    method = check_choice("method", method, get_args(Correlation))
    alternative = check_choice("alternative", alternative, get_args(Alternative))
    n_permutations, rng = check_integer("n_permutations", n_permutations), check_random_state(random_state)
    first, second, facts = _matched(D1, D2)
    count = len(first)
    if count < 3:
        raise InputError(f"There are {count} networks, and so one pair, but a Mantel test needs at least 3 networks.")
    block_of = np.zeros(count, dtype=np.intp) if blocks is None else level_codes("blocks", blocks, facts)
    permutations = Permutations(block_of, n_permutations)
    if permutations.possible == 1:
        raise option_error("blocks", "gives every network a block of its own, so none can move. One needs at least 2.")
    A, B = _standardized("D1", first, method), _standardized("D2", second, method)
    observed = float(_correlations(A, B, np.arange(count)[None])[0])
    extremity = {"greater": np.positive, "less": np.negative, "two-sided": np.abs}[alternative]
    extreme = symmetries = 0
    for orders in permutations.batches(max(1, _BATCH_ENTRIES // count), rng):
        null = _correlations(A, B, orders)
        extreme += int((extremity(null) >= extremity(observed) - _SLACK).sum())
        if len(tied := orders[np.abs(null - observed) <= _SLACK]):
            symmetries += int((np.maximum(_correlations(A, A, tied), _correlations(B, B, tied)) >= 1 - _SLACK).sum())
    return Mantel(
        min(max(observed, -1.0), 1.0),
        permutations.share(extreme),
        method,
        alternative,
        permutations.exact,
        permutations.tried,
        permutations.smallest_pvalue(symmetries),
    )


def _matched(D1: Any, D2: Any) -> tuple[Distances, Distances, Distances]:
    """Both matrices in the order of the first, and one of them with the labels and metadata that `blocks` refers to."""
    first, second = _checked("D1", D1), _checked("D2", D2)
    ours, theirs = set(first.labels), set(second.labels)
    plain = [not (isinstance(D, Distances) or is_a(D, "pandas", "DataFrame")) for D in (D1, D2)]
    numbered = [is_numbered(first.labels), is_numbered(second.labels)]
    # The labels 0, 1, … of a list give way to names, but not to other numbers, such as 1, 2, ….
    if any(plain) or (any(numbered) and ours.isdisjoint(theirs)):
        if len(first) != len(second):
            raise InputError(
                f"D1 has {len(first)} networks, but D2 has {len(second)}. They must be the same networks and, since "
                "one matrix has no labels, in the same order."
            )
    elif ours == theirs:
        if any(numbered) and not all(numbered):
            note(
                "One matrix is numbered 0, 1, … and the other has those labels in another order, so they were matched "
                "by label. To match by position, pass np.asarray of one."
            )
        second = second.select(first.labels)
    else:
        sides = (("D1", first.labels, theirs), ("D2", second.labels, ours))
        alone = {name: [label for label in labels if label not in other] for name, labels, other in sides}
        found = ", and ".join(f"only {name} has {listing(labels, 3)}" for name, labels in alone.items() if labels)
        raise InputError(
            f"D1 and D2 are matched by label, but {found}. Keep the networks that they share with .select(labels), "
            "or pass np.asarray of one to match by position."
        )
    facts = second if numbered[0] and not plain[1] else first
    table = provenance(first).metadata or provenance(second).metadata
    return first, second, facts.with_metadata(table) if table else facts


def _checked(name: str, data: Any) -> Distances:
    try:
        return as_distances(data)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _standardized(name: str, distances: Distances, method: Correlation) -> Array:
    """A symmetric matrix whose pairs have mean 0 and norm 1, so that a sum of products over pairs is a correlation."""
    pairs = distinct_pairs(distances)
    if np.ptp(pairs) <= NEGLIGIBLE * pairs.max():
        raise option_error(
            name, f"is {pairs[0]:.3g} for every pair, but a correlation needs at least 2 different distances."
        )
    if method == "spearman":
        from scipy.stats import rankdata

        pairs = rankdata(pairs)
    pairs = pairs / power_of_two(pairs)
    pairs -= pairs.mean()
    upper = np.zeros(distances.shape)
    upper[~np.tri(len(upper), dtype=bool)] = pairs / np.linalg.norm(pairs)
    return upper + upper.T


def _correlations(A: Array, B: Array, orders: Array) -> Array:
    """Σ A[π(i), π(j)] B[i, j] over i < j, for each row π of `orders`.

    It takes one i at a time, so that no array is larger than `orders`.
    """
    places = np.ascontiguousarray(orders.T)
    sums = np.zeros(len(orders))
    for i in range(len(A) - 1):
        sums += B[i, i + 1 :] @ A.take(places[i] * len(A) + places[i + 1 :])
    return sums
