"""Parquet, gzipped text and .dat read as the same table in CSV does."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError
from shapemetrics.core.representation import represent
from tests.sources.helpers import read_all, read_one

WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=["n1", "n2", "n3", "n4"])
NAMES = [f"s{k}" for k in range(300)]
LONG = WIDE[:6].rename_axis(index="stimulus", columns="neuron").stack().rename("value").reset_index()
TABLES = {
    "plain": (WIDE, {}),
    "numbered columns": (WIDE.set_axis(list("0123"), axis=1), {}),
    "index": (WIDE.set_axis(NAMES), {}),
    "levels": (WIDE.set_axis(pd.MultiIndex.from_product([NAMES[:100], range(3)], names=["image", "frame"])), {}),
    "trials": (
        WIDE.assign(dose=np.float32([0.1, 0.5, 2] * 100), run=[1, 2] * 150),
        {"conditions": "dose", "runs": "run"},
    ),
    "categories": (WIDE.assign(odor=pd.Categorical(["x", "y"] * 150)), {"conditions": "odor"}),
    "transposed": (WIDE[:5].set_axis(NAMES[:5]).T, {"transpose": True}),
    "long": (pd.concat([LONG.assign(area="V1"), LONG.assign(area="V2")], ignore_index=True), {}),
    "gaps": (WIDE.set_axis(NAMES).mask(WIDE.set_axis(NAMES) > 2.5), {"missing": "drop-stimuli"}),
}


@pytest.mark.filterwarnings("ignore:Dropped stimuli")
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("ending", [".parquet", ".csv.gz", ".tsv.gz", ".dat"])
@pytest.mark.parametrize("counted", [False, True])
def test_the_same_as_in_csv(name, ending, counted):
    table, options = TABLES[name]
    index = counted or not isinstance(table.index, pd.RangeIndex)
    table.to_csv("x.csv", index=index)
    if ending == ".parquet":
        table.to_parquet("x.parquet", index=None if index else False)
    else:
        table.to_csv(f"x{ending}", index=index, sep="," if ending == ".csv.gz" else "\t")
    expected, found = read_all("x.csv", **options), read_all(f"x{ending}", **options)
    assert list(found) == list(expected)
    for ours, theirs in zip(found.values(), expected.values(), strict=True):
        ours, theirs = represent(ours, "x"), represent(theirs, "x")
        assert (ours.content_hash(), ours.rows, ours.neurons) == (theirs.content_hash(), theirs.rows, theirs.neurons)


def test_parquet_keeps_single_precision():
    WIDE.astype("float32").to_parquet("x.parquet")
    assert_array_equal(read_one("x.parquet"), WIDE.to_numpy("float32"), strict=True)


@pytest.mark.parametrize(
    ("name", "write", "options", "message"),
    [
        ("x.parquet", WIDE.mask(WIDE > 3).to_parquet, {}, r"Line \d+, column .* holds 'NaN'"),
        ("x.parquet", WIDE.assign(odor=[None, "a"] * 150).to_parquet, {"conditions": "odor"}, "Line 2 has no label"),
        ("x.parquet", pd.DataFrame({"vector": list(WIDE.to_numpy())}).to_parquet, {}, "a list or a record"),
        ("x.parquet", (0 * WIDE).to_parquet, {"max_size": "5kB"}, "--max-size"),
        ("x.parquet", lambda path: Path(path).write_bytes(WIDE.to_parquet()[:-50]), {}, "truncated or damaged"),
        (
            "x.csv.gz",
            lambda path: Path(path).write_bytes(gzip.compress(b"0," * 10**6)),
            {"max_size": "1MB"},
            "--max-size",
        ),
        (
            "x.csv.gz",
            lambda path: Path(path).write_bytes(gzip.compress(b"0,1\n" * 99)[:-9]),
            {},
            "truncated or damaged",
        ),
        ("x.csv.gz", lambda path: Path(path).write_text("0,1\n"), {}, "does not start like"),
        ("x.dat", lambda path: (99 * WIDE).to_numpy("int16").tofile(path), {}, "binary data"),
    ],
)
def test_refusals(name, write, options, message):
    write(name)
    with pytest.raises(InputError, match=message):
        read_all(name, **options)


def test_a_folder_keeps_its_members_and_the_newer_formats_are_named_or_globbed():
    Path("data").mkdir()
    WIDE.to_csv("data/b.csv.gz")
    WIDE.to_parquet("data/c.parquet")
    Path("data/README.txt").write_text("Our mice")
    Path("data/metadata.csv").write_text("file,age\nb,1\nc,2\n")
    with pytest.warns(sm.ShapeWarning, match="README"):
        assert sm.read("data").labels == ("b", "c")
    Path("data/README.txt").unlink()
    np.save("data/a.npy", WIDE)
    assert sm.read("data").labels == sm.read("data", exclude="b*").labels == ("a",)
    assert sm.read("dat*").labels == ("data/a",)
    assert sm.read("data/*").labels == ("a", "b", "c")
    assert sm.read(["data", "data/*.gz"]).labels == ("a", "b")
    assert sm.read("data", exclude="*.npy").labels == ("b", "c")


def test_a_saved_count_of_rows_orders_them_as_in_csv():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 6)))
    frame.to_parquet("a.parquet")
    frame[::-1].to_parquet("b.parquet")
    assert sm.pairwise(sm.read("?.parquet"))["a", "b"] == 0
