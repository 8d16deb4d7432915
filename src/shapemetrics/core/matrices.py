"""Ready-made matrices of stimuli × stimuli, which stand in for responses that were not shared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from shapemetrics.core.convert import check_finite, known_rows, to_numpy
from shapemetrics.core.coordinates import rows_from_coordinates
from shapemetrics.core.labels import label_text, unique_labels
from shapemetrics.core.rows import Labels, Rows, is_count
from shapemetrics.core.trials import label_table
from shapemetrics.numerics.linalg import EPS
from shapemetrics.support.checks import check_flag, is_a
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array, Shape

Holds: TypeAlias = Literal["responses", "dissimilarities", "squared-dissimilarities", "gram"]

# Entries that should be equal may differ by this share of the largest, as after a text file of six digits.
_SLACK = 1e-5
# rsatoolbox's names for measures that are squares. It gives the last two to roots as well.
_SQUARED = ("squared euclidean", "squared mahalanobis", "crossnobis")
_MOSTLY_SQUARED = ("euclidean", "mahalanobis")


class ReadyMade:
    """What `Dissimilarities` and `Gram` share. It may hold NaN until `checked` has passed it."""

    matrix: Array
    _holds: Holds
    _rows: Rows
    _eps: float

    def _fill(self, matrix: Any, stimuli: Any, holds: Holds) -> Self:
        if is_a(matrix, "pandas", "DataFrame") and matrix.shape[0] == matrix.shape[1]:
            rows, matrix = _rows_of_frame(matrix)
        else:
            rows = known_rows(matrix) if np.ndim(matrix) == 2 and 1 not in np.shape(matrix) else Rows()
        values, self._eps = to_numpy(matrix, "matrix")
        count = stimuli_in(values.shape, holds)
        self.matrix = _square(values, count, holds)
        if stimuli is not None:
            rows = stimuli if isinstance(stimuli, Rows) else Rows.labelled(_labels(stimuli, count))
        self._holds, self._rows = holds, rows
        return self

    @property
    def stimuli(self) -> Labels | None:
        """The labels of the rows and columns, if there are any."""
        return self._rows.labels

    @property
    def shape(self) -> Shape:
        """Stimuli and stimuli."""
        return self.matrix.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.matrix, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        squared = ", squared" * (self._holds == "squared-dissimilarities")
        return f"<{type(self).__name__}: {counted(len(self.matrix), 'stimulus', 'stimuli')}{squared}>"


class Dissimilarities(ReadyMade):
    """A representation that is known only by the dissimilarity of every two stimuli (an RDM).

    `RSA` compares the dissimilarities themselves. Other metrics that ignore rotations and offsets take the points
    that classical scaling finds, which give the responses' own distances if the dissimilarities are Euclidean. If
    they are not, a warning gives the share of negative eigenvalues that was dropped. The remaining metrics refuse.

    Parameters
    ----------
    matrix : array or data frame
        Stimuli × stimuli, of which one triangle is enough, or the condensed vector that SciPy's `pdist` gives.
    stimuli : sequence, optional
        Their labels. By default, those of a data frame.
    squared : bool
        The entries are the squares of the dissimilarities. Negative ones, as cross-validation gives, keep their sign.

    Attributes
    ----------
    matrix : array
        Stimuli × stimuli, squared if it came so.

    Examples
    --------
    >>> from scipy.spatial.distance import pdist
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> round(sm.Procrustes().distance(sm.Dissimilarities(pdist(X)), X), 6)
    0.0
    """

    def __init__(self, matrix: Any, stimuli: Any = None, squared: bool = False) -> None:
        holds: Holds = "squared-dissimilarities" if check_flag("squared", squared) else "dissimilarities"
        checked(self._fill(matrix, stimuli, holds))

    @property
    def squared(self) -> bool:
        """Whether `matrix` holds the squares of the dissimilarities."""
        return self._holds == "squared-dissimilarities"


class Gram(ReadyMade):
    """A representation that is known only by the inner product of every two stimuli's responses, XXᵀ.

    Metrics that ignore rotations take a factor of it, which gives the responses' own distances. The others refuse.

    Parameters
    ----------
    matrix : array or data frame
        Stimuli × stimuli. Negative eigenvalues are dropped, with a warning.
    stimuli : sequence, optional
        Their labels. By default, those of a data frame.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 3))
    >>> round(sm.CKA().distance(sm.Gram(X @ X.T), X), 6)
    0.0
    """

    def __init__(self, matrix: Any, stimuli: Any = None) -> None:
        checked(self._fill(matrix, stimuli, "gram"))


def unchecked_matrix(matrix: Any, rows: Rows | None, holds: Holds) -> ReadyMade:
    """A matrix from a file, whose missing values may yet be left out."""
    return object.__new__(Gram if holds == "gram" else Dissimilarities)._fill(matrix, rows, holds)  # noqa: SLF001 (the door itself)


def contents(data: ReadyMade) -> tuple[Holds, Rows, float]:
    """What it holds, its rows, and the machine epsilon of the type that it came in."""
    return data._holds, data._rows, data._eps  # noqa: SLF001 (the accessor itself)


def changed_matrix(data: ReadyMade, matrix: Array, rows: Rows) -> ReadyMade:
    twin = object.__new__(type(data))
    vars(twin).update(vars(data), matrix=matrix, _rows=rows)
    return twin


def checked(data: ReadyMade) -> ReadyMade:
    """The matrix, made exactly symmetric in place, unless it has gaps or cannot be what it is said to be."""
    matrix, (holds, _, eps) = data.matrix, contents(data)
    check_finite(matrix, "matrix", remedy="Leave those stimuli out, as --missing drop-stimuli (missing=) does.")
    slack = max(8 * eps, _SLACK) * max(matrix.max(), -matrix.min())
    if not np.array_equal(matrix, matrix.T):
        i, j = np.unravel_index(np.abs(matrix - matrix.T).argmax(), matrix.shape)
        if abs(matrix[i, j] - matrix[j, i]) > slack:
            raise InputError(
                f"The matrix is not symmetric: row {i}, column {j} (counting from 0) holds {matrix[i, j]:g}, and its "
                f"mirror image {matrix[j, i]:g}. If it holds responses, read it as such; if not, average it with its "
                "transpose."
            )
        data.matrix = matrix = (matrix + matrix.T) / 2
    if holds != "gram":
        if np.abs(diagonal := matrix.diagonal()).max() > slack:
            raise InputError(
                f"A stimulus is not dissimilar from itself, but the diagonal holds {max(diagonal, key=abs):g}. For "
                "correlations or other inner products, use sm.Gram (--holds gram), or subtract them from 1. "
                "Otherwise set the diagonal to 0."
            )
        np.fill_diagonal(matrix, 0)
    elif not matrix.diagonal().any() and matrix.any():
        raise InputError(
            "The diagonal is 0, which that of a Gram matrix never is. Use sm.Dissimilarities (--holds dissimilarities)."
        )
    return data


def stimuli_in(shape: Shape, holds: Holds) -> int:
    """The number of stimuli of a square matrix, or of a condensed one, which may be a single row or column."""
    if len(shape) == 2 and shape[0] == shape[1] > 1:
        return shape[0]
    length = math.prod(shape)
    count = (1 + math.isqrt(1 + 8 * length)) // 2
    if holds != "gram" and length and length in shape and math.comb(count, 2) == length:
        return count
    condensed = ", or a vector of the m(m − 1)/2 pairs of m stimuli" * (holds != "gram")
    raise InputError(
        f"The matrix has shape {shape}, but must be stimuli × stimuli{condensed}. Pass several as a list or, in a "
        "file, name their axes, as with --axes network,stimulus,stimulus (axes=)."
    )


def _square(values: Array, count: int, holds: Holds) -> Array:
    """A new square array. A triangle that is all 0 or all NaN is the mirror image of the other."""
    upper = ~np.tri(count, dtype=bool)
    if values.shape != upper.shape:
        matrix = np.zeros(upper.shape)
        matrix[upper] = matrix.T[upper] = values.ravel()
        return matrix
    matrix = np.array(values, order="C")
    for side in (matrix.T, matrix):
        own = side[upper]
        if np.isnan(own).all() or not (own.any() or np.isnan(side.T[upper]).all()):
            side[upper] = side.T[upper]
            break
    if holds != "gram":
        np.fill_diagonal(matrix, np.where(np.isnan(matrix.diagonal()), 0, matrix.diagonal()))
    return matrix


def _labels(stimuli: Any, count: int) -> Labels:
    labels = unique_labels(np.ravel(label_table(stimuli, "stimulus label")))
    if len(labels) != count:
        raise InputError(
            f"There are {counted(len(labels), 'label')}, but the matrix has {count:,} stimuli. Give one for each."
        )
    return labels


def _rows_of_frame(frame: Any) -> tuple[Rows, Any]:
    """A square frame's rows, and its values with the columns in their order."""
    labels, named = unique_labels(frame.index), tuple(map(label_text, frame.columns))
    if set(named) == set(labels):
        place = {label: k for k, label in enumerate(named)}
        frame = frame.iloc[:, [place[label] for label in labels]]
    elif is_count(labels) and not is_count(named):  # Only the columns have labels.
        labels = unique_labels(named)
    return Rows.labelled(labels), frame.set_axis(range(frame.shape[1]), axis=1)


def rsatoolbox_holds(measure: object, label: str | None = None) -> Holds:
    """What dissimilarities of one of rsatoolbox's measures are."""
    name = label_text(measure).lower()
    if name in _MOSTLY_SQUARED:
        note(
            f"rsatoolbox's {name!r} dissimilarities were taken to be squared, as it computes them. If these are roots, "
            "as after its sqrt_transform, say so with --holds dissimilarities (holds=) or sm.Dissimilarities.",
            label,
        )
    return "squared-dissimilarities" if name in (*_SQUARED, *_MOSTLY_SQUARED) else "dissimilarities"


def rsatoolbox_rows(descriptors: dict[str, Any]) -> Rows:
    """The stimuli by rsatoolbox's `pattern_descriptors`. If only one of them tells all apart, it is their label."""
    rows = rows_from_coordinates({name: label_table(one) for name, one in descriptors.items() if name != "index"})
    distinct = [ids for ids in rows.ids if ids.distinct]
    return Rows.labelled(distinct[0].values) if len(distinct) == 1 else rows


def rsatoolbox_names(descriptors: dict[str, Any], count: int) -> Labels:
    """A name for each RDM, from its `rdm_descriptors`: the first that tells all apart, or all that vary, or a count."""
    columns = {name: tuple(map(label_text, label_table(one))) for name, one in sorted(descriptors.items())}
    columns = {name: one for name, one in columns.items() if name != "index" and len(one) == count}
    joint = tuple(map("/".join, zip(*(one for one in columns.values() if len(set(one)) > 1), strict=True)))
    candidates = (columns.get("name", ()), *columns.values(), joint)
    return next((one for one in candidates if len(set(one)) == count), tuple(map(str, range(count))))


def is_rdms(data: Any) -> bool:
    return is_a(data, "rsatoolbox.rdm", "RDMs")


def from_rdms(rdms: Any) -> dict[str, ReadyMade]:
    """The members of one of rsatoolbox's `RDMs` objects."""
    holds, rows = rsatoolbox_holds(rdms.dissimilarity_measure), rsatoolbox_rows(rdms.pattern_descriptors)
    names, vectors = rsatoolbox_names(rdms.rdm_descriptors, rdms.n_rdm), rdms.dissimilarities
    return {name: unchecked_matrix(vector, rows, holds) for name, vector in zip(names, vectors, strict=True)}


def as_ready_made(data: Any, label: str) -> ReadyMade | None:
    """The data as a ready-made matrix, if it is one of ours or of rsatoolbox's."""
    if is_a(data, "rsatoolbox.model", "ModelFixed"):
        data = data.rdm_obj
    if not is_rdms(data):
        return data if isinstance(data, ReadyMade) else None
    if data.n_rdm != 1:
        raise InputError(f"{label!r} holds {data.n_rdm:,} RDMs, and so is a collection. Pick one, as with rdms[0].")
    (matrix,) = from_rdms(data).values()
    return matrix


@dataclass(frozen=True, eq=False)
class Scaling:
    """Points with a matrix's dissimilarities or inner products, by classical scaling. They are found on first use."""

    matrix: Array
    holds: Holds
    eps: float

    @cached_property
    def found(self) -> tuple[Array, float]:
        """Stimuli × dimensions, and the negative eigenvalues' share in the sum of all their magnitudes."""
        gram = self.matrix
        if self.holds != "gram":
            gram = -0.5 * (self.matrix**2 if self.holds == "dissimilarities" else self.matrix)
        # The roots of eigenvalues that are only rounding would be far larger than the rounding itself.
        noise = (4 * self.eps / len(gram) ** 0.5 + 8 * EPS) * np.linalg.norm(gram / (np.abs(gram).max() or 1))
        noise *= np.abs(gram).max()
        if self.holds != "gram":
            gram = gram - gram.mean(axis=0)
            gram -= gram.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(gram)
        kept, negative = values > noise, -values[values < -noise].sum()
        points = (vectors[:, kept] * np.sqrt(values[kept]))[:, ::-1] if kept.any() else np.zeros((len(gram), 1))
        return points, float(negative / np.abs(values).sum()) if negative else 0.0


@dataclass(frozen=True, eq=False)
class Points:
    """Some stimuli of a ready-made matrix. All subsets share one `Scaling`, so that their coordinates agree."""

    scaling: Scaling
    rows: Array

    def take(self, rows: Array) -> "Points":
        return replace(self, rows=self.rows[rows])

    def coordinates(self, label: str) -> Array:
        scaling = self.scaling
        if scaling.holds == "dissimilarities" and scaling.matrix.min() < -_SLACK * scaling.matrix.max():
            raise InputError(
                f"{label!r} has negative dissimilarities, which no points have. Cross-validated distances are squares: "
                "pass squared=True (--holds squared-dissimilarities). For others, use RSA (--metric rsa)."
            )
        points, share = scaling.found
        if share > _SLACK:
            note(
                f"No points have exactly these {'inner products' if scaling.holds == 'gram' else 'dissimilarities'}, "
                f"so negative eigenvalues were dropped: about {float(f'{100 * share:.1g}'):g}% of the spectrum."
                + " RSA (--metric rsa) takes dissimilarities as they are."
                * (scaling.holds != "gram"),
                label,
            )
        return points[self.rows]


def pair_dissimilarities(matrix: Array, holds: Holds, rounding: float) -> tuple[Array, Array]:
    """The dissimilarity of each pair of stimuli, in the order of `pdist`, and how far rounding may have moved it.

    `rounding` is the relative error of the matrix's entries. A negative square gives a negative root.
    """
    upper = ~np.tri(len(matrix), dtype=bool)
    if holds == "gram":
        # A small distance is a difference of large products, and has their error.
        sums = (matrix.diagonal() + matrix.diagonal()[:, None])[upper]
        values, errors = sums - 2 * matrix[upper], 2 * rounding * np.abs(sums)
    else:
        values = matrix[upper]
        errors = rounding * np.abs(values) + 4 * EPS * np.abs(values).max(initial=0)
    values = np.where(np.abs(values) > errors, values, 0)
    if holds == "dissimilarities":
        return values, errors
    roots = np.sqrt(np.abs(values))
    return np.copysign(roots, values), np.divide(errors, roots, out=np.zeros_like(roots), where=roots > 0)


def no_neurons(label: str, purpose: str) -> InputError:
    return InputError(
        f"{label!r} is a matrix of stimuli × stimuli, but {purpose} needs neurons. Pass the responses that it was "
        "computed from."
    )


def refuse_matrices(metric: object, accepted: tuple[str, ...], holdings: Mapping[str, Holds]) -> None:
    """Refuse the labelled representations that hold a kind of matrix that is not among those `accepted`."""
    for kind, noun in (("dissimilarities", "dissimilarities"), ("gram", "a Gram matrix")):
        if kind not in accepted and (labels := [label for label, holds in holdings.items() if holds.endswith(kind)]):
            raise InputError(
                f"{listing(labels, 3)} {'holds' if len(labels) == 1 else 'hold'} {noun}, but {metric!r} depends on "
                "more than that: on single neurons, their means or their trials. Use RSA(), Procrustes(), CKA() or "
                "another metric that ignores rotations, centred and without preprocess, or pass the responses."
            )
