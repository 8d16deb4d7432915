import itertools
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError
from shapemetrics.sources.files import forget
from shapemetrics.sources.read import read
from tests.sources.helpers import WRITERS, cells, read_all, read_one, save_hdf5, save_v73


def saver(name):
    def save(**arrays):
        WRITERS[name](Path(name), arrays)
        return name

    return save


@pytest.fixture(params=WRITERS)
def save(request):
    return saver(request.param)


@pytest.fixture(params=["v6.mat", "v7.mat", "v73.mat"])
def save_matlab(request):
    return saver(request.param)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16", "uint8"])
def test_values_and_type_are_kept(save, X, dtype):
    X = np.abs(20 * X).astype(dtype)
    assert_array_equal(read_one(save(rates=X, times=np.arange(8.0))), X, strict=True)


def test_transpose(save, X):
    assert_array_equal(read_one(save(rates=X), transpose=True), X.T)


def test_several_candidates_are_listed_with_shapes(save, X):
    path = save(early=X, late=X[:5].copy())
    with pytest.raises(InputError, match=r"'early' \(8 × 4 .*'late' \(5 × 4 .*--variable"):
        read(path)
    with pytest.raises(InputError, match=r"no variable 'lat'.*'late'"):
        read(path, variable="lat")
    assert_array_equal(read_one(path, variable="late"), X[:5])
    assert [label.split("/")[1] for label in read_all(path, variable="*")] == ["early", "late"]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_network_axis_is_a_collection(save, rng, axis):
    stack = rng.normal(size=(3, 8, 4))
    axes = ["stimulus", "neuron"]
    axes.insert(axis, "network")
    path = save(stack=np.ascontiguousarray(np.moveaxis(stack, 0, axis)))
    assert_array_equal(list(read_all(path, axes=axes).values()), stack)
    with pytest.raises(InputError, match=r"never guessed.*--axes"):
        read(path)


def test_conditions_from_a_variable(save, X):
    codes = np.array([10, 2, 2, 10, 2, 3, 3, 2.0])
    trials = read_one(save(rates=X, codes=codes), conditions="codes")
    assert trials.stimuli == ("2", "3", "10")
    assert_allclose(trials.means, [X[codes == code].mean(axis=0) for code in (2, 3, 10)])


def test_conditions_from_a_file_or_a_list(X):
    labels = list("abababcc")
    Path("d").mkdir()
    np.save("d/x.npy", X)
    np.save("labels.npy", labels)
    Path("d/order.csv").write_text("trial,condition\n" + "".join(f"{k},{c}\n" for k, c in enumerate(labels)))
    Path("bare.txt").write_text("\n".join(labels))
    for conditions in (labels, "labels.npy", Path("bare.txt")):
        assert read_one("d/x.npy", conditions=conditions).conditions.tolist() == labels
    assert read_one("d", conditions="d/order.csv").conditions.tolist() == labels
    with pytest.raises(InputError, match=r"4 condition labels.*--transpose"):
        read("d/x.npy", conditions=labels[:4])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_time_folds_into_the_rows(rng, order):
    data = rng.normal(size=(5, 3, 2, 4))
    np.save("x.npy", data.transpose(order))
    trials = read_one("x.npy", axes=[("stimulus", "repeat", "time", "neuron")[k] for k in order])
    assert trials.shape == (10, 3, 4)
    assert_allclose(trials.means, [data[s, :, t].mean(axis=0) for s in range(5) for t in range(2)])


def test_trials_with_time_and_conditions(rng):
    data = rng.normal(size=(4, 2, 3))
    np.save("x.npy", data)
    trials = read_one("x.npy", axes="trials,time,neurons", conditions=list("abba"))
    assert trials.stimuli == ("a/0", "a/1", "b/0", "b/1")
    assert_allclose(trials.means[3], data[1:3, 1].mean(axis=0))


def test_feature_maps_keep_their_channels_on_the_stored_side(rng):
    maps = rng.normal(size=(2, 3, 4, 5))
    np.save("x.npy", maps)
    assert_array_equal(read_one("x.npy", axes="stimulus,channel,height,width"), maps)
    assert_array_equal(read_one("x.npy", axes="height,width,channel,stimulus"), maps.transpose(3, 0, 1, 2))


def test_nan_is_padding_only_on_request(rng):
    data = rng.normal(size=(3, 4, 2))
    data[1, 2:] = np.nan
    np.save("x.npy", data)
    assert read_one("x.npy", axes="stimulus,repeat,neuron", nan_padded=True).counts.tolist() == [4, 2, 4]
    with pytest.raises(InputError, match=r"x\.npy.*--nan-padded"):
        read_one("x.npy", axes="stimulus,repeat,neuron")


def test_npy_in_any_memory_order(X):
    np.save("x.npy", np.asfortranarray(X.astype(">f4")))
    assert_array_equal(read_one("x.npy"), X.astype("f4"))
    np.save("x.npy", X[:, 0])
    assert_array_equal(read_one("x.npy"), X[:, :1])


def test_bfloat16_keeps_its_type(X):
    X = X.astype(ml_dtypes.bfloat16)
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    assert_array_equal(read_one("x.safetensors"), X, strict=True)
    torch = pytest.importorskip("torch")
    torch.save([torch.tensor(X.astype("f4"), dtype=torch.bfloat16, requires_grad=True)], "x.pt")
    assert_array_equal(read_one("x.pt"), X, strict=True)


def test_sparse(save_matlab, X):
    X = np.maximum(X, 0)
    assert_array_equal(read_one(save_matlab(x=scipy.sparse.csc_array(X))), X)
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(X))
    assert_array_equal(read_one("x.npz"), X)


def test_a_cell_array_is_a_collection_with_its_own_conditions(save_matlab, X):
    first, second = np.array([1.0, 2] * 4), cells(*["left"] * 3, *["right"] * 3)
    path = save_matlab(data=cells(X, X[:6, :2]), codes=cells(first, second))
    one, two = read_all(path, variable="data", conditions="codes").values()
    assert_allclose(one.means, [X[::2].mean(axis=0), X[1::2].mean(axis=0)])
    assert (two.stimuli, two.shape) == (("left", "right"), (2, 3, 2))
    assert_array_equal(read_one(path, variable="data{2}"), X[:6, :2])


def test_structs_by_name_path_and_pattern(save_matlab, X):
    path = save_matlab(s={"v1": {"rates": X}, "v2": {"rates": 2 * X, "raw": 3 * X}, "name": "mouse"})
    for variable in ("raw", "s.v2.raw", "s/v2/raw", "/s/v2/raw"):
        assert_array_equal(read_one(path, variable=variable), 3 * X)
    with pytest.raises(InputError, match=r"Several variables are called 'rates'.*8 × 4"):
        read(path, variable="rates")
    assert_array_equal(list(read_all(path, variable="*/rates").values()), [X, 2 * X])
    with pytest.raises(InputError, match="holds text"):
        read(path, variable="name")


@pytest.mark.parametrize("version", [7, 7.3])
def test_a_struct_array_pairs_fields(X, version):
    records = [{"rates": X, "codes": np.arange(8.0) % 2}, {"rates": X[:6], "codes": np.arange(6.0) % 3}]
    if version == 7:
        array = np.array([tuple(r.values()) for r in records], [("rates", object), ("codes", object)])
        scipy.io.savemat("x.mat", {"s": array})
    else:
        save_v73(Path("x.mat"), {"s": records})
    found = read_all("x.mat", variable="s(:).rates", conditions="codes")
    assert {label: t.shape for label, t in found.items()} == {"x/s/1/rates": (2, 4, 4), "x/s/2/rates": (3, 2, 4)}


def test_matlab_logicals_and_rows_of_characters(X):
    scipy.io.savemat("x.mat", {"x": X > 0, "names": np.array(["é", "bb"] * 4)})
    trials = read_one("x.mat", conditions="names")
    assert trials.conditions.tolist() == ["é", "bb"] * 4
    assert_array_equal(trials.responses, X > 0)


def test_threads_share_one_parse(rng, monkeypatch):
    arrays = rng.normal(size=(40, 6, 3))
    scipy.io.savemat("x.mat", {"data": cells(*arrays)}, do_compression=True)
    networks = read("x.mat")
    forget()
    calls, inflater = [], zlib.decompressobj
    monkeypatch.setattr(zlib, "decompressobj", lambda: calls.append(1) or inflater())
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(networks.__getitem__, networks)), arrays)
    # Its header when the file is opened, and then its size and its content.
    assert len(calls) == 3


def test_a_rewritten_file_is_read_anew(save, X):
    assert_array_equal(next(iter(read(save(x=X)).values())), X)
    assert_array_equal(next(iter(read(save(x=X[:5] + 1)).values())), X[:5] + 1)


def test_files_from_matlab_itself_agree_with_scipy(shared):
    for path in sorted((shared / "data/olfactory-bulb").rglob("*.mat")):
        (expected,) = (v for k, v in scipy.io.loadmat(path, mat_dtype=True).items() if not k.startswith("__"))
        assert_array_equal(read_one(path), expected, strict=True)
    path = shared / "data/finger-fmri/data_recipe_correlation.mat"
    expected = scipy.io.loadmat(path)
    for k, trials in enumerate(read(path, variable="Data", conditions="condVec").values()):
        assert_array_equal(trials.responses, expected["Data"][0, k])
        assert_array_equal(trials.conditions.astype(int), expected["condVec"][0, k].ravel())


def test_networks_that_share_chunks_are_decompressed_together(rng, monkeypatch):
    save_hdf5("x.h5", {"x": rng.normal(size=(8, 6, 3))}, compression="gzip", chunks=(4, 6, 3))
    calls, get = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *arguments: calls.append(1) or get(*arguments))
    assert len(list(read("x.h5", axes="network,stimulus,neuron").values())) == 8
    assert len(calls) == 2


def test_conditions_are_not_among_the_recordings(X):
    np.savez("x.npz", V1=X, V2=X, side=[0, 1] * 4, place=np.c_[[0, 0, 1, 1] * 2, [5] * 8])
    assert read("x.npz", variable="*", conditions="side,place").labels == ("x/V1", "x/V2")


def test_a_list_of_vectors_may_be_one_matrix(X):
    scipy.io.savemat("x.mat", {"rows": cells(*X[:, :, None])})
    with pytest.raises(InputError, match=r"rows of one matrix.*'rows/\*'"):
        read("x.mat")
    assert len(read("x.mat", variable="rows/*")) == 8


def test_the_blocks_of_a_pandas_store_are_not_read_as_the_table(X):
    with h5py.File("x.h5", "w") as file:
        file.create_group("df").attrs["pandas_type"] = np.bytes_("frame")
        file["df"].update(axis1=np.arange(8)[::-1], block0_values=X, block1_values=np.ones((8, 1), int))
    with pytest.raises(InputError, match=r"to_hdf.*to_csv"):
        read("x.h5")


def test_trailing_axes_that_matlab_dropped(save_matlab, X, cli):
    path = save_matlab(x=X)
    assert_array_equal(read_one(path, axes="stimulus,neuron,network"), X)
    assert_array_equal(read_one(path, axes="stimulus,neuron,time,repeat").means, X)
    assert_array_equal(list(read_all(path, axes="network,stimulus,neuron").values()), X[:, :, None])
    assert "neuron of length 1" in cli("inspect", path, "--axes", "stimulus,repeat,neuron").out


def test_other_formats_drop_no_axes(X):
    save_hdf5("x.h5", {"x": X})
    with pytest.raises(InputError, match="3 axes are named"):
        read("x.h5", axes="stimulus,neuron,repeat")


@pytest.mark.parametrize(("others", "shape"), [("a{}", (3, 3)), ("a{}", (50, 9)), ("rate_map{}", (50, 9))])
def test_the_responses_are_listed_among_a_hundred_matrices(cli, others, shape):
    np.savez("x.npz", **{others.format(k): np.ones(shape) for k in range(100)}, z=np.ones((40, 6)))
    with pytest.raises(InputError, match=r"'z' \(40 × 6.* and 89 more \(to list all, pass --variable / "):
        read("x.npz")
    assert cli("inspect", "x.npz", "--variable", "/").err.count("float64") == 101


def test_names_and_then_sizes_order_the_list():
    np.savez("x.npz", a=np.ones(999), b=np.ones((2, 2)), c=np.ones((9, 9)), responses=np.ones((3, 3)))
    with pytest.raises(InputError, match=r"holds 'responses' .*'c' .*'b' .*'a' "):
        read("x.npz")
