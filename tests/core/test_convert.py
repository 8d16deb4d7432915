import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from shapemetrics import InputError
from shapemetrics.core.matching import read_pair
from shapemetrics.core.representation import represent

# Exact in every floating type.
X = np.array([[1, 0, 2], [0, 3, 0], [4, 0, 0.5], [0, 0, 6]])


def library(name):
    return pytest.importorskip(name)


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (X.tolist, "float64"),
        (lambda: X.astype(">f2"), "float16"),
        (lambda: X.astype(ml_dtypes.bfloat16), "bfloat16"),
        (lambda: np.ma.masked_array(X), "float64"),
        (lambda: pd.DataFrame(X).astype({0: "Int64", 2: "Float32"}), "float32"),
        (lambda: pd.DataFrame(X).astype(pd.SparseDtype("float32", 0)), "float32"),
        (lambda: scipy.sparse.coo_array(X), "float64"),
        (lambda: scipy.sparse.csr_matrix(X.astype("f4")), "float32"),
        (lambda: library("xarray").DataArray(X.T, dims=("neuron", "stimulus")), "float64"),
        (lambda: library("torch").tensor(X, requires_grad=True).float(), "float32"),
        (lambda: library("torch").tensor(X.T).bfloat16().T, "bfloat16"),
        (lambda: library("torch").tensor(X).to_sparse(), "float64"),
        (lambda: library("jax.numpy").asarray(X, "float32"), "float32"),
        (lambda: library("jax.numpy").asarray(X, "bfloat16"), "bfloat16"),
    ],
)
def test_the_numbers_and_their_precision_carry_over(make, dtype):
    representation = represent(make(), "x")
    assert_array_equal(representation.values, X, strict=True)
    assert representation.eps == ml_dtypes.finfo(dtype).eps


def test_rows_are_matched_by_label():
    frame = pd.DataFrame(X, list("abcd"))
    array = library("xarray").DataArray(X[::-1], {"stimulus": list("dcba")}, ("stimulus", "neuron"))
    for other in (frame[::-1], array):
        assert_array_equal(read_pair(frame, other)[1].values, X)
    with pytest.raises(InputError, match="stimuli differ"):
        read_pair(frame, frame.rename({"a": "e"}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.where(X == 3, np.nan, X), "1 entry.*row 1, column 1"),
        (np.ma.masked_equal(X, 0), "6 entries.*row 0, column 1"),
        (pd.DataFrame({"a": [1, None]}, dtype="Int64"), "row 1, column 0"),
        (X * 1j, "complex"),
        (X.astype(str), "text"),
        (X.astype(object), "objects"),
        (pd.DataFrame({"name": ["a", "b"], "n": [1, 2]}), "'name'.*set_index"),
        ([[1, 2], [3]], "rectangular"),
        ("x.npy", "sm.read"),
        (scipy.sparse.coo_array((10**8, 10**8)), "memory"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=f"'mouse'.*{message}"):
        represent(data, "mouse")


@pytest.mark.parametrize("dims", [("neuroid", "presentation"), ("unit_id", "trial"), ("site", "stimulus_id")])
def test_other_names_of_dimensions(dims):
    xarray = pytest.importorskip("xarray")
    assert_array_equal(represent(xarray.DataArray(X.T, dims=dims), "X").values, X)


def test_a_list_of_tensors_that_require_grad():
    torch = pytest.importorskip("torch")
    assert_array_equal(represent(list(torch.tensor(X, requires_grad=True)), "X").values, X)


def test_labels_left_among_the_columns():
    with pytest.raises(InputError, match="index_col=0"):
        represent(pd.DataFrame(X).reset_index(names="Unnamed: 0"), "X")
    assert represent(pd.DataFrame(X).assign(stimulus_id=range(4, 8)), "X").stimuli == ("4", "5", "6", "7")
