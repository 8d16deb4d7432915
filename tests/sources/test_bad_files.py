import contextlib
import pickle
import re
import struct
import tracemalloc
import warnings
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from shapemetrics import InputError
from shapemetrics.sources.read import read
from tests.sources.helpers import WRITERS, cells, read_all

ALL = WRITERS | {
    "x.npy": lambda path, arrays: np.save(path, arrays["x"]),
    "x.xlsx": lambda path, arrays: pd.DataFrame(arrays["x"]).to_excel(path),
}


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("ran"),)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("fraction", [0, 0.02, 0.5, 0.97])
def test_a_truncated_file_is_named(rng, name, fraction):
    path = Path(name)
    ALL[name](path, {"x": rng.normal(size=(30, 20))})
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"^Cannot read '{name}'. .*(empty|truncated|damaged)"):
        read(name)


@pytest.mark.parametrize("name", ["x.npy", "plain.npz", "v7.mat", "plain.h5", "x.safetensors", "x.xlsx"])
def test_a_mislabelled_file_is_named(X, name):
    ALL[name](Path(name), {"x": X})
    for extension in {".npy", ".npz", ".mat", ".h5", ".safetensors", ".pt", ".csv", ".xlsx"} - {Path(name).suffix}:
        Path(f"wrong{extension}").write_bytes(Path(name).read_bytes())
        with pytest.raises(InputError, match=f"^Cannot read 'wrong{extension}'"):
            read(f"wrong{extension}")


def test_damaged_matlab_bytes_give_a_message_or_an_array(rng, X):
    scipy.io.savemat("x.mat", {"c": cells(X, scipy.sparse.csc_array(X), {"a": X, "b": "text"})})
    content, refused = Path("x.mat").read_bytes(), []
    for _ in range(300):
        damaged = bytearray(content)
        damaged[rng.integers(128, len(content))] = rng.integers(256)
        Path("x.mat").write_bytes(damaged)
        try:
            read_all("x.mat", variable="*", max_size="10MB")
        except InputError as error:
            refused.append(str(error))
    assert 0 < len(refused) < 300
    assert not [message for message in refused if "software" in message]


def test_no_pickle_runs():
    np.save("x.npy", np.array([MakesAFolder()]))
    np.savez("x.npz", x=np.array([MakesAFolder()]))
    for name in ("x.pkl", "y.npy", "y.pt"):
        Path(name).write_bytes(pickle.dumps(MakesAFolder()))
    names = ["x.npy", "x.npz", "x.pkl", "y.npy", "y.pt"]
    with contextlib.suppress(ImportError):
        import torch

        torch.save({"x": MakesAFolder()}, "x.pt")
        names.append("x.pt")
    for name in names:
        with pytest.raises(InputError, match=r"pickle|run code"):
            read(name)
    assert not Path("ran").exists()


def test_torchscript_is_refused_as_code():
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="ignore"):  # torch deprecates it, but such files remain.
        torch.jit.save(torch.jit.script(torch.nn.Linear(2, 2)), "x.pt")
    with pytest.raises(InputError, match="more than tensors"):
        read("x.pt")


@pytest.mark.parametrize("name", ["x.npy", "plain.npz", "v7.mat", "plain.h5", "x.pt"])
def test_complex_numbers_are_refused_before_loading(X, name):
    ALL[name](Path(name), {"x": X * 1j})
    with pytest.raises(InputError, match="complex numbers"):
        read(name)


def vast_npy():
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    return "x.npy", "truncated"


def vast_hdf5():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (10**6, 10**6), "f8", chunks=(10, 10))
    return "x.h5", "8 TB.*--max-size"


def vast_sparse():
    scipy.io.savemat("x.mat", {"x": scipy.sparse.csc_array((10**9, 100))})
    return "x.mat", "--max-size"


def vast_cell_array():
    scipy.io.savemat("x.mat", {"c": cells(np.eye(2), np.eye(2))})
    content = bytearray(Path("x.mat").read_bytes())
    struct.pack_into("<ii", content, 160, 10**9, 10**9)
    Path("x.mat").write_bytes(content)
    return "x.mat", "--max-arrays"


def vast_compressed_cell_array():
    scipy.io.savemat("x.mat", {"c": cells(np.eye(2), np.eye(2))})
    content = bytearray(Path("x.mat").read_bytes())
    struct.pack_into("<I", content, 132, 4 * 10**9)
    packed = zlib.compress(content[128:])
    Path("x.mat").write_bytes(content[:128] + struct.pack("<II", 15, len(packed)) + packed)
    return "x.mat", "--max-size"


def deep_cells():
    nested = np.eye(2)
    for _ in range(50):
        nested = cells(nested)
    scipy.io.savemat("x.mat", {"c": nested})
    return "x.mat", "--max-depth"


def circular_hdf5():
    with h5py.File("x.h5", "w") as file:
        file["a/x"] = np.eye(2)
        file["a/again"] = file["a"]
    return "x.h5", "contain themselves"


def linked_hdf5():
    with h5py.File("x.h5", "w") as file:
        file["link"] = h5py.ExternalLink("other.h5", "/x")
        file.create_dataset("raw", (2, 2), "u1", external="other.bin")
    return "x.h5", "another file"


@pytest.mark.parametrize(
    "make",
    [
        vast_npy,
        vast_hdf5,
        vast_sparse,
        vast_cell_array,
        vast_compressed_cell_array,
        deep_cells,
        circular_hdf5,
        linked_hdf5,
    ],
)
def test_what_a_file_declares_is_refused_unallocated(make):
    name, message = make()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read(name, max_size="1GB")
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


def test_limits_can_be_raised():
    assert len(read(deep_cells()[0], max_depth=60)) == 1
    assert len(read(vast_hdf5()[0], max_size="9TB")) == 1
    with pytest.raises(InputError, match="of memory is free"):
        read_all("x.h5", max_size="9TB")


def test_a_workbook_is_measured_unpacked(X):
    pd.DataFrame(X).to_excel("x.xlsx")
    with zipfile.ZipFile("x.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 3_000_000)
    with pytest.raises(InputError, match=r"unpacked.*--max-size"):
        read("x.xlsx", max_size="1MB")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array(["a", "b"]), "text"),
        (np.ones((0, 3)), "no responses"),
        (np.array(1), "no responses"),
    ],
)
def test_arrays_that_are_not_responses(array, message):
    np.save("x.npy", array)
    with pytest.raises(InputError, match=message):
        read("x.npy")


@pytest.mark.parametrize("kind", [TypeError, AttributeError, ImportError, RuntimeError, ValueError, KeyError])
def test_a_failing_dependency_is_not_a_damaged_file(X, monkeypatch, cli, kind):
    def fail(*arguments):
        raise kind("too old")

    ALL["plain.h5"]("x.h5", {"x": X})
    monkeypatch.setattr(h5py.File, "__getitem__", fail)
    message = cli("inspect", "x.h5").err
    assert re.search(rf"'x.h5'. {kind.__name__} in .*h5py {h5py.__version__}.*too old", message)
    assert "damaged" not in message


def test_a_missing_filter_is_named():
    with h5py.File("x.h5", "w") as file:
        dataset = file.create_dataset(
            "x", (2, 4, 4), "u1", chunks=(2, 4, 4), compression=305, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0, 0, 0), bytes(8))
    for axes in ("stimulus,time,neuron", "network,stimulus,neuron"):
        with pytest.raises(InputError, match=f"filter 305, which h5py {h5py.__version__} does not have"):
            read_all("x.h5", axes=axes)


@pytest.mark.parametrize("name", ["packed.npz", "v7.mat", "packed.h5"])
def test_damage_inside_compressed_values_is_called_so(rng, name):
    ALL[name](Path(name), {"x": rng.normal(size=(100, 50))})
    content = bytearray(Path(name).read_bytes())
    content[20_000:20_100] = bytes(100)
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_all(name)
