"""Rows keep their names through AnnData's tables, dimension scales and CF coordinates."""

import h5py
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from tests.sources.helpers import read_all, read_one

NAMES = np.array(list("abcdefgh"))
COUNT = np.arange(8).astype(str)
SAME, MOVED = np.arange(8), np.array([3, 0, 7, 1, 6, 2, 5, 4])
SIDES = np.array(["left", "right", "up", "left"] * 2)


def put(group, name, values):
    values = np.asarray(values)
    return group.create_dataset(name, data=values.astype(object) if values.dtype.kind == "U" else values)


def put_table(group, name, index, **columns):
    table = group.create_group(name)
    table.attrs.update({"encoding-type": "dataframe", "_index": "_index", "column-order": list(columns)})
    for key, values in {"_index": index, **columns}.items():
        values(table, key) if callable(values) else put(table, key, values)


def coded(encoding, **parts):
    def write(table, name):
        group = table.create_group(name)
        group.attrs["encoding-type"] = encoding
        for key, values in parts.items():
            put(group, key, values)

    return write


def save_h5ad(path, X, index=COUNT, **columns):
    with h5py.File(path, "w") as file:
        file["X"] = X
        put_table(file, "obs", index, **columns)
        put_table(file, "var", np.arange(X.shape[1]).astype(str))
    return path


def distance(paths, **options):
    read_all(paths, **options)
    return sm.pairwise(sm.read(paths, **options)).values[0, 1]


@pytest.mark.parametrize("variable", ["X", "layers/counts", "obsm/pca", "raw/X"])
def test_named_rows_are_matched(X, variable):
    for path, order in (("a.h5ad", SAME), ("b.h5ad", MOVED)):
        index = coded("nullable-string-array", values=NAMES[order], mask=np.zeros(8, bool))
        with h5py.File(save_h5ad(path, X[order], index), "a") as file:
            file["obsm/pca"], file["raw/X"], matrix = X[order], X[order], scipy.sparse.csr_array(X[order])
            layer = file.create_group("layers/counts")
            layer.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr)
            layer.attrs.update({"encoding-type": "csr_matrix", "shape": X.shape})
    assert distance("*.h5ad", variable=variable) < 1e-6
    assert distance("*.h5ad", variable=variable, match_rows="position") > 0.5
    assert_array_equal(read_one("b.h5ad", variable=variable), X[MOVED], strict=True)


@pytest.mark.parametrize(("variable", "table"), [("X", "var"), ("raw/X", "raw/var")])
def test_transposed_rows_are_named_by_their_own_var(X, variable, table):
    for path, order in (("a.h5ad", SAME), ("b.h5ad", MOVED)):
        with h5py.File(path, "w") as file:
            file[variable] = X[order].T
            put_table(file, "obs", COUNT[:4])
            for name in ("var", "raw/var"):
                put_table(file, name, NAMES[order] if name == table else NAMES)
    assert distance("*.h5ad", variable=variable, transpose=True) < 1e-6


def test_the_command_line_matches_them(X, cli):
    outcome = cli("inspect", save_h5ad("a.h5ad", X, NAMES), save_h5ad("b.h5ad", X[MOVED], NAMES[MOVED]))
    assert "matched by obs_names" in outcome.out
    assert "1 representation was reordered" in outcome.out


@pytest.mark.parametrize("ids", [NAMES, np.arange(8)])
@pytest.mark.parametrize("index", [COUNT, COUNT[::-1], (np.arange(8) * 2).astype(str)])
def test_a_default_index_gives_way_to_stimulus_ids(X, ids, index):
    save_h5ad("a.h5ad", X, stimulus_id=ids, trial=SAME)
    save_h5ad("b.h5ad", X[MOVED], index, stimulus_id=ids[MOVED], trial=SAME)
    assert distance("*.h5ad") < 1e-6


def test_a_default_index_is_quiet_unless_it_is_shuffled(X):
    paths = save_h5ad("a.h5ad", X), save_h5ad("b.h5ad", X, NAMES), save_h5ad("c.h5ad", X[MOVED], COUNT[MOVED])
    assert distance(paths[:2]) < 1e-6
    with pytest.warns(sm.ShapeWarning, match="put in order by row number"):
        assert distance(paths[::2]) < 1e-6


def test_names_in_doubt(X):
    first = save_h5ad("a.h5ad", X, NAMES, image=NAMES)
    with pytest.warns(sm.ShapeWarning, match="matched by position"):
        assert distance([first, save_h5ad("b.h5ad", X, np.char.upper(NAMES))]) < 1e-6
    with pytest.raises(sm.InputError, match="by obs_names or by 'image', and the two disagree"):
        distance([first, save_h5ad("c.h5ad", X, NAMES, image=NAMES[MOVED])])


def save_sides(path, X, encoding, categories):
    codes = np.array([categories.index(side) if side in categories else -1 for side in SIDES], "i1")

    def by_reference(table, name):
        put(table, name, codes).attrs["categories"] = put(table, f"__categories/{name}", categories).ref

    column = {
        "categorical": coded("categorical", codes=codes, categories=categories),
        "nullable": coded("nullable-string-array", values=SIDES, mask=codes < 0),
    }.get(encoding, by_reference)
    with h5py.File(save_h5ad(path, X, side=column), "a") as file:
        file["var/side"] = np.arange(4)
        if encoding == "records":
            del file["obs"]
            file["obs"] = np.array(list(zip(NAMES, codes, strict=True)), [("index", "S1"), ("side", "i1")])
            put(file, "uns/side_categories", categories)
    return path


@pytest.mark.parametrize("encoding", ["categorical", "nullable", "reference", "records"])
@pytest.mark.parametrize("name", ["side", "obs/side"])
def test_conditions_are_categories_and_not_their_codes(X, encoding, name):
    for categories in (["left", "right", "up"], ["up", "left", "right"]):
        trials = read_one(save_sides("x.h5ad", X, encoding, categories), conditions=name)
        assert trials.conditions.tolist() == SIDES.tolist()
    with pytest.raises(sm.InputError, match=r"'obs/side' is missing for 2 trials, first for trial 2"):
        sm.read(save_sides("y.h5ad", X, encoding, ["left", "right"]), conditions=name)


def save_netcdf(path, X, scale=None, **coordinates):
    """As xarray writes it: every dimension has a scale, which holds zeros if the dimension has no coordinate."""
    with h5py.File(path, "w") as file:
        rates, rows = put(file, "rates", X), put(file, "stimulus", np.zeros(8) if scale is None else scale)
        rows.make_scale("This is a netCDF dimension but not a netCDF variable. 8" if scale is None else "stimulus")
        columns = put(file, "neuron", np.arange(X.shape[1]))
        columns.make_scale("neuron")
        rates.dims[0].attach_scale(rows)
        rates.dims[1].attach_scale(columns)
        for name, values in coordinates.items():
            put(file, name, values).dims[0].attach_scale(columns if name == "unit_id" else rows)
        rates.attrs["coordinates"] = " ".join(coordinates)
    return path


@pytest.mark.parametrize(
    "names",
    [
        lambda order: {"scale": NAMES[order]},
        lambda order: {"image_id": NAMES[order]},
        lambda order: {"scale": SAME, "image_id": NAMES[order]},
        lambda order: {"image_id": np.c_[NAMES[order], NAMES[order]].astype("S1")},
    ],
)
def test_scales_and_coordinates_name_rows(rng, names):
    X = rng.normal(size=(8, 8))
    for path, order in (("a.h5", SAME), ("b.h5", MOVED)):
        save_netcdf(path, X[order], unit_id=NAMES, **names(order))
    assert distance("*.h5") < 1e-6


def test_a_bare_dimension_names_nothing(X):
    assert type(read_one(save_netcdf("x.h5", X))) is np.ndarray


def test_a_scale_follows_its_axis_into_networks_and_time(rng):
    data = rng.normal(size=(2, 3, 8, 4))
    for path, order in (("a.h5", SAME), ("b.h5", MOVED)):
        with h5py.File(path, "w") as file:
            put(file, "ids", NAMES[order]).make_scale()
            put(file, "x", data[:, :, order]).dims[2].attach_scale(file["ids"])
    values = sm.pairwise(sm.read("*.h5", axes="network,time,stimulus,neuron")).values
    assert_allclose([values[0, 2], values[1, 3]], 0, atol=1e-6)


def test_a_scale_that_is_gone_names_nothing(X):
    with h5py.File(save_netcdf("x.h5", X, NAMES), "a") as file, h5py.File("copy.h5", "w") as copy:
        file.copy("rates", copy)
        del file["stimulus"]
    for path in ("x.h5", "copy.h5"):
        assert type(read_one(path)) is np.ndarray
        assert_array_equal(read_one(path), X)


def test_any_column_that_would_pair_the_rows_otherwise_warns(X, rng):
    X = X[:8]
    paths = [save_h5ad(f"{k}.h5ad", X, depth=rng.random(8)) for k in "ab"]
    assert distance(paths) == pytest.approx(0, abs=1e-7)
    paths = [save_h5ad(f"{k}.h5ad", X[order], word=NAMES[order]) for k, order in (("c", SAME), ("d", MOVED))]
    with pytest.warns(sm.ShapeWarning, match="'word' would pair them otherwise"):
        distance(paths)
