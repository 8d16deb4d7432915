"""A format that is added to the registry works everywhere, with no other edit."""

import dataclasses
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError
from shapemetrics.core.collection import Entry
from shapemetrics.sources.arrays.reader import array_format
from shapemetrics.sources.arrays.tree import Node
from shapemetrics.sources.format import Format, LabelledEntry, Signature
from shapemetrics.sources.options import Options
from shapemetrics.sources.registry import FORMATS
from tests.sources.helpers import read_all, read_one


def open_toy(path, limits):
    return Node.of(np.loadtxt(path))


def list_session(label, folder, options):
    entry = Entry(partial(np.load, folder / "plane0/F.npy"))
    return [LabelledEntry(label, entry, "fluorescence of plane 0")]


def open_store(folder, limits):
    return Node.of({file.stem: np.loadtxt(file) for file in folder.glob("*.txt")})


TOY = array_format("toy", open_toy, (".toy.gz",), signature=Signature(b"\x1f\x8b"), variables=False)
SESSION = Format("session", list_session, markers=("plane0/F.npy",), options=("window",))
STORE = array_format("store", open_store, (".store",), markers=(".group",))


@pytest.fixture(autouse=True)
def _toy_formats():
    before = FORMATS.copy()
    FORMATS.extend([TOY, SESSION, STORE])
    yield
    FORMATS[:] = before


@pytest.fixture
def recordings(rng):
    """The arrays that the folder 'data' holds, in four formats."""
    arrays = dict(zip(["a.1", "b", "c", "day.2"], rng.normal(size=(4, 8, 3)), strict=True))
    for folder in ("c.store", "day.2/plane0"):
        Path("data", folder).mkdir(parents=True)
    np.savetxt("data/a.1.toy.gz", arrays["a.1"])
    np.save("data/b.npy", arrays["b"])
    Path("data/c.store/.group").touch()
    np.savetxt("data/c.store/rates.txt", arrays["c"])
    np.save("data/day.2/plane0/F.npy", arrays["day.2"])
    np.save("data/day.2/plane0/other.npy", np.ones((3, 2)))
    return arrays


@pytest.mark.parametrize("paths", ["data", "data/*", "data/**"])
def test_folders_and_globs_find_them(recordings, paths):
    loaded = read_all(paths)
    assert list(loaded) == list(recordings)
    assert_array_equal(list(loaded.values()), list(recordings.values()))


@pytest.mark.parametrize(
    ("paths", "label"),
    [
        ("data/a.1.toy.gz", "data/a.1"),
        ("data/*.gz", "a.1"),
        ("data/c.store/", "data/c"),
        ("data/*.store", "c"),
        ("data/day.2", "data/day.2"),
        ("data/day.2/plane0/..", "day.2"),
        ("data/**/F.npy", "day.2/plane0/F"),
    ],
)
def test_labels_lose_the_whole_ending_and_no_more(recordings, paths, label):
    assert sm.read(paths).labels == (label,)


def test_the_longest_ending_decides(X):
    FORMATS.append(
        array_format("doubled", lambda path, limits: Node.of(2 * X), (".2.toy.gz",), signature=TOY.signature)
    )
    np.savetxt("x.2.toy.gz", X)
    Path("x.2.toy.gz").rename("x.2.TOY.GZ")
    assert_array_equal(sm.read("x.2.TOY.GZ")["x"], 2 * X)


def test_the_options_for_arrays_come_with_the_format(recordings):
    assert_array_equal(read_one("data/a.1.toy.gz", transpose=True), recordings["a.1"].T)
    np.savetxt("order.toy.gz", [1, 2] * 4)
    trials = read_one("data/c.store", variable="rates", conditions="order.toy.gz")
    assert_allclose(trials.means, recordings["c"].reshape(4, 2, 3).mean(axis=0))


def test_a_rewritten_folder_is_read_anew(recordings, X):
    networks = sm.read("data/*.store")
    np.savetxt("data/c.store/rates.txt", X[:, :3])
    assert_array_equal(networks["c"], X[:, :3])


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ("x.gz", {}, r"The formats are \.npy, .*, \.toy\.gz, session folders and \.store\.$"),
        ("x.g?", {}, r"can be read are \.npy, .*, \.toy\.gz, session folders and \.store\.$"),
        ("x.toy.gz", {}, r"^Cannot read 'x\.toy\.gz'\. Its name ends in \.toy\.gz, but it is a Git LFS pointer"),
        ("data/a.1.toy.gz", {"variable": "x"}, "--variable .* is for files of several arrays"),
        ("data/a.1.toy.gz", {"window": (0, 1)}, "--window .* is for NWB files and .* and session files"),
        ("data/a.1.toy.gz", {"max_size": "100B"}, "--max-size"),
        ("data/day.2", {"transpose": True}, "--transpose .* is for arrays and tables"),
        ("data/day.2", {"conditions": [0, 1] * 4}, "--conditions .* is for arrays"),
        ("data/b.npy", {"conditions": Path("data/day.2")}, "Labels are not read from session files"),
    ],
)
def test_refusals(recordings, paths, options, message):
    for name in ("x.gz", "x.toy.gz"):
        Path(name).write_text("version https://git-lfs")
    with pytest.raises(InputError, match=message):
        sm.read(paths, **options)


def test_an_error_on_loading_names_the_folder(recordings):
    networks = sm.read("data")
    Path("data/day.2/plane0/F.npy").write_bytes(b"")
    with pytest.raises(InputError, match=r"^Cannot read '.*day\.2'\. It is truncated or damaged"):
        networks["day.2"]


def test_inspect_shows_them(cli, recordings):
    outcome = cli("inspect", "data", "--values")
    assert outcome.status == 0, outcome.err
    assert "day.2  8 × 3\n    read as: fluorescence of plane 0" in outcome.out
    assert "4 representations" in outcome.out


def test_compare_takes_them_to_the_report(cli, recordings):
    Path("facts.csv").write_text("file,genotype\na.1.toy.gz,wild\nb.npy,wild\nc.store,mutant\ndata/day.2,mutant\n")
    outcome = cli("compare", "data", "--metadata", "facts.csv", "--out", "out")
    assert outcome.status == 0, outcome.err
    written = pd.read_csv("out/distances.csv", index_col=0)
    assert list(written.index) == list(recordings)
    assert_allclose(written, sm.pairwise(recordings).values, atol=1e-12)
    report = Path("out/report.html").read_text(encoding="utf-8")
    assert [word for word in ("a.1", "day.2", "mutant") if word not in report] == []


def test_the_declarations_are_consistent():
    endings = [ending for format in FORMATS for ending in format.endings]
    assert len(set(endings)) == len(endings)
    for format in FORMATS:
        assert format.endings or format.markers
        assert all(ending.startswith(".") and ending.islower() for ending in format.endings)
        assert set(format.options) <= {field.name for field in dataclasses.fields(Options)}


def test_the_registry_imports_no_heavy_library():
    heavy = {"h5py", "openpyxl", "pandas", "pynwb", "safetensors", "scipy.io", "torch"}
    code = f"import sys, shapemetrics.sources.registry; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
