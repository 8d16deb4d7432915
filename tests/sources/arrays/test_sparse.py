import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from tests.sources.helpers import read_one, save_v73

ROWS, STARTS = np.array([0, 0, 1, 2]), np.array([0, 3, 4])


def h5ad(values):
    with h5py.File("x.h5ad", "w") as file:
        file.create_group("X").update(data=values, indices=ROWS, indptr=STARTS)
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": (3, 2)})
    return "x.h5ad"


def npz(values):
    scipy.sparse.save_npz("x.npz", scipy.sparse.csc_array((values, ROWS, STARTS), (3, 2)))
    return "x.npz"


def pt(values):
    torch = pytest.importorskip("torch")
    places = torch.tensor([ROWS.tolist(), [0, 0, 0, 1]])
    with torch.sparse.check_sparse_tensor_invariants():
        torch.save(torch.sparse_coo_tensor(places, torch.from_numpy(values), (3, 2)), "x.pt")
    return "x.pt"


@pytest.mark.parametrize("save", [h5ad, npz, pt])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [(np.float32(1.5), "f4"), (np.int8(3), "i1"), (np.int8(100), "i8"), (np.uint8(128), "i8"), (np.True_, "i8")],
)
def test_repeated_entries_add_up(save, value, dtype):
    expected = np.array([[2, 0], [1, 0], [0, 1]], dtype) * np.array(value, dtype)
    assert_array_equal(read_one(save(np.full(4, value))), expected, strict=True)


def test_logical_values_are_bytes_under_the_tag_of_doubles():
    expected = np.array([[1, 0], [1, 0], [1, 1], [0, 1]], bool)
    scipy.io.savemat("x.mat", {"x": scipy.sparse.csc_array(expected)})
    content = Path("x.mat").read_bytes()
    assert struct.unpack("<II", content[-16:-8]) == (2, 5)
    Path("x.mat").write_bytes(content[:-16] + struct.pack("<I", 9) + content[-12:])
    assert_array_equal(read_one("x.mat"), expected, strict=True)


def test_logical_values_in_v73():
    save_v73(Path("x.mat"), {"x": scipy.sparse.csc_array(np.eye(3, 2, dtype="u1"))})
    with h5py.File("x.mat", "a") as file:
        file["x"].attrs["MATLAB_class"] = np.bytes_("logical")
    assert_array_equal(read_one("x.mat"), np.eye(3, 2))
