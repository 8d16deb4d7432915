"""Arrays of any library as checked NumPy arrays. No library is imported: its objects bring it along."""

import re
import sys
from typing import Any

import numpy as np

from shapemetrics.core.coordinates import rows_of
from shapemetrics.core.frames import checked_frame, labelled_frame
from shapemetrics.core.labels import label_text
from shapemetrics.core.rows import Rows
from shapemetrics.numerics.linalg import EPS
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, MissingValuesError, counted, listing
from shapemetrics.support.files import is_path
from shapemetrics.support.memory import require_memory
from shapemetrics.support.types import Array, Shape

# Sums of products of two such numbers neither overflow nor lose digits to underflow.
_MAGNITUDES = (1e-100, 1e100)
MISSING_CHOICES = "--missing (missing= in sm.read) mean-of-trials, drop-neurons or drop-stimuli"
GAP_REMEDY = (
    "Drop those neurons, drop those stimuli from every representation, or fill the entries in. For NaN in files, "
    f"choose {MISSING_CHOICES}."
)
_ENDING = r"(s|es)?[_ ]?(ids?|index|idx|name)?"
# Axes that are moved by their names. Other words for stimuli and neurons, such as 'image', leave them in their order.
_STIMULUS = re.compile(rf"(stimulus|stimuli|stim|condition){_ENDING}", re.IGNORECASE)
_NEURON = re.compile(rf"(neuron|neuroid|unit|cell|roi|voxel|channel|feature){_ENDING}", re.IGNORECASE)


def known_rows(data: Any) -> Rows:
    """What an array, or a pandas or xarray object, knows of its rows."""
    return rows_of(stimuli_first(data))


def index_labels(data: Any) -> tuple[str, ...] | None:
    """The labels of the rows, by a data frame's index even where one of its columns names the stimuli."""
    return (rows_of(data) if is_a(data, "pandas", "DataFrame") else known_rows(data)).labels


def column_labels(data: Any) -> tuple[str, ...] | None:
    """The labels of the neurons of a pandas or xarray object."""
    if is_a(data, "pandas", "DataFrame"):
        return tuple(map(label_text, labelled_frame(data).columns))
    if is_a(data, "xarray", "DataArray") and data.ndim > 1:
        last = stimuli_first(data).dims[-1]
        return tuple(map(label_text, data.indexes[last])) if last in data.indexes else None
    return None


def shape_of(data: Any, label: str) -> Shape:
    """The shape that `to_numpy` gives, without converting where that can be avoided."""
    data = stimuli_first(data)
    return tuple(map(int, data.shape if hasattr(data, "shape") else to_numpy(data, label)[0].shape))


def to_numpy(data: Any, label: str) -> tuple[Array, float]:
    """The numbers in float64, with NaN for masked ones, and the machine epsilon of the type they came in."""
    if is_a(data, "torch", "Tensor"):
        data = tensor_values(data, label)
    elif isinstance(data, list | tuple):
        data = [tensor_values(row, label) if is_a(row, "torch", "Tensor") else row for row in data]
    if is_a(data, "pandas", "DataFrame", "Series"):
        return _from_pandas(data, label)
    if is_a(data, "scipy.sparse", "sparray", "spmatrix"):
        _require_dense(data.shape, label)
        data = data.toarray()
    if isinstance(data, bytes) or is_path(data):
        raise InputError(f"{label!r} is text or a path, not an array. Read files with sm.read(path).")
    try:
        array = np.ma.asarray(data) if isinstance(data, list | tuple) else np.asanyarray(stimuli_first(data))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{label!r} is not a rectangular array of numbers. Give every row the same length; "
            "for unequal repeats, use sm.Trials(responses, conditions)."
        ) from error
    eps = _epsilon(array.dtype, label)
    return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan)), eps


def tensor_values(tensor: Any, label: str) -> Array:
    """A torch tensor as a dense NumPy array of the same type, which may share its memory."""
    torch = sys.modules["torch"]
    if tensor.is_meta:
        raise InputError(f"{label!r} is a tensor on the meta device, which holds no values. Compute it first.")
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        _require_dense(tensor.shape, label)
        tensor = tensor.to_dense()
    name = str(tensor.dtype).removeprefix("torch.")
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        bits = torch.int16 if name == "bfloat16" else torch.int8
        return tensor.view(bits).numpy(force=True).view(getattr(ml_dtypes, name))
    return tensor.numpy(force=True)


def check_finite(values: Array, label: str, *, padded: bool = False, remedy: str = GAP_REMEDY, start: int = 0) -> None:
    """Refuse NaN, infinities and magnitudes whose squares cannot be represented.

    `padded` says that the user has declared NaN as padding, and that the padding has been taken out. `start` is the
    number of the first row, where the values are only some rows.
    """
    flat = values.ravel(order="K")
    # Unlike `@`, this warns of no overflow.
    if _MAGNITUDES[0] ** 2 * flat.size < np.vdot(flat, flat) < _MAGNITUDES[1] ** 2:
        return
    bad = ~np.isfinite(values)
    if bad.any():
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        place = f"row {start + first[0]}, column {first[1]}" if len(first) == 2 else f"index {first}"
        padding = " If NaN pads unequal repeats, use sm.Trials(responses, nan_padded=True) or --nan-padded."
        if padded:
            padding = " Only a repeat that is NaN for every neuron counts as padding."
        raise MissingValuesError(
            f"{label!r} has {counted(int(bad.sum()), 'entry that is', 'entries that are')} NaN, infinite or "
            f"masked, the first at {place} (counting from 0). {remedy}{padding if padded or len(first) == 3 else ''}"
        )
    largest = float(np.abs(flat).max(initial=0))
    if largest and not _MAGNITUDES[0] <= largest <= _MAGNITUDES[1]:
        raise InputError(
            f"The largest entry of {label!r} is {largest:.3g}, outside the range from {_MAGNITUDES[0]:g} "
            f"to {_MAGNITUDES[1]:g} in which squares can be summed safely. Rescale it."
        )


def stimuli_first(data: Any) -> Any:
    """The data with the stimuli along the first axis, and their labels in its index."""
    if is_a(data, "pandas", "DataFrame"):
        return labelled_frame(data)
    if is_a(data, "xarray", "DataArray"):
        named = [name for name in data.dims if _STIMULUS.fullmatch(str(name))]
        # Feature maps keep their order, which the convolutional metric's layout describes.
        neurons = [name for name in data.dims if _NEURON.fullmatch(str(name)) and 1 < data.ndim < 4]
        return data.transpose(*named[:1], ..., *neurons[:1])
    return data


def _require_dense(shape: Shape, label: str) -> None:
    size = 8 * int(np.prod(shape, dtype=float))
    require_memory(size, f"{label!r} as a dense array of shape {tuple(shape)}", "Use fewer stimuli or neurons.")


def _epsilon(dtype: np.dtype[Any], label: str) -> float:
    if dtype.kind in "biu":
        return EPS
    if dtype.kind == "c":
        raise InputError(
            f"{label!r} holds complex numbers, but responses must be real. "
            "Take np.abs, or put the real and imaginary parts side by side as neurons."
        )
    if issubclass(dtype.type, np.floating):
        return max(float(np.finfo(dtype).eps), EPS)
    if dtype.type.__module__ == "ml_dtypes":
        return float(sys.modules["ml_dtypes"].finfo(dtype).eps) if "float" in dtype.name else EPS
    found = {"U": "text", "S": "text", "T": "text", "O": "Python objects"}.get(dtype.kind, f"{dtype} values")
    raise InputError(
        f"{label!r} holds {found}, but responses must be real numbers (floats, integers or booleans). "
        "Remove any labels from it, and convert it with .astype(float)."
    )


def _from_pandas(data: Any, label: str) -> tuple[Array, float]:
    frame = data.to_frame() if data.ndim == 1 else data
    dtypes = list(frame.dtypes)
    others = [name for name, dtype in zip(frame.columns, dtypes, strict=True) if dtype.kind not in "biufc"]
    if others:
        raise InputError(
            f"{label!r} has columns of text or objects, but responses must be real numbers: {listing(others)}. "
            "Move stimulus labels to the index with .set_index(), and convert the rest with .astype(float)."
        )
    if "Unnamed: 0" in map(str, frame.columns[:2]):
        raise InputError(
            f"{label!r} has a column 'Unnamed: 0', which is how pandas reads back a saved index. Read the file with "
            "index_col=0 or with sm.read; if the column is a neuron, rename it."
        )
    if data.ndim == 2:
        data = checked_frame(frame, label)
        dtypes = list(data.dtypes)
    # Nullable and sparse columns wrap a NumPy type.
    plain = {np.dtype(getattr(d, "numpy_dtype", getattr(d, "subtype", d))) for d in set(dtypes)}
    eps = max((_epsilon(dtype, label) for dtype in plain), default=EPS)
    return data.to_numpy(dtype=np.float64, na_value=np.nan), eps
