import pickle

import h5py
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse

from shapemetrics.core.collection import entries
from shapemetrics.core.representation import outline
from shapemetrics.sources import files
from shapemetrics.sources.read import read


def read_all(paths, **options):
    """Load as a cluster's worker would, and check what the headers promised against what came."""
    loaded = {}
    for label, entry in entries(read(paths, **options)).items():
        files.forget()
        loaded[label] = pickle.loads(pickle.dumps(entry.load))()
        if entry.shape is not None:
            assert (entry.shape, entry.rows) == outline(loaded[label], label)
    return loaded


def read_one(paths, **options):
    (value,) = read_all(paths, **options).values()
    return value


def cells(*items):
    array = np.empty((1, len(items)), object)
    for k, item in enumerate(items):
        array[0, k] = item
    return array


def save_v73(path, variables):
    """MATLAB's HDF5 layout, for what `scipy.io.savemat` takes. A list of dicts is a struct array."""

    def references(group, name, items):
        store = group.file.require_group("#refs#")
        targets = [write(store, f"r{next(counter)}", item).ref for item in items]
        return group.create_dataset(name, data=np.array(targets, h5py.ref_dtype).reshape(-1, 1))

    def write(group, name, value):
        if isinstance(value, dict | list):
            item, kind = group.create_group(name), "struct"
            for field in value if isinstance(value, dict) else value[0]:
                if isinstance(value, dict):
                    write(item, field, value[field])
                else:
                    references(item, field, [record[field] for record in value])
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        elif scipy.sparse.issparse(value):
            item, kind, matrix = group.create_group(name), "double", value.tocsc()
            item.update(data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8"))
            item.attrs["MATLAB_sparse"] = matrix.shape[0]
        elif value.dtype == object:
            item, kind = references(group, name, value.ravel()), "cell"
        else:
            item = group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")
            kind = {"float64": "double", "float32": "single"}.get(value.dtype.name, value.dtype.name)
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    counter = iter(range(10**6))
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)


def save_torch(path, arrays):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, path)


WRITERS = {
    "plain.npz": lambda path, arrays: np.savez(path, **arrays),
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "v6.mat": scipy.io.savemat,
    "v7.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": save_v73,
    "plain.h5": save_hdf5,
    "packed.h5": lambda path, arrays: save_hdf5(path, arrays, compression="gzip"),
    "x.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "x.pt": save_torch,
}
