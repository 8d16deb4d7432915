import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests.samples import related

NETWORKS = dict(zip(["V1", "=1+1", "mäuse/a,b"], related([4, 5, 3]), strict=True))
FIELDS = ["labels", "columns", "metric", "kind", "warnings", "details", "sources", "shapes", "hashes"]


@pytest.fixture
def D():
    return sm.pairwise(NETWORKS, sm.Permutation()).with_metadata({"depth": [1, 2.5, None], "side": list("lrl")})


def test_a_result_is_labelled(D):
    assert D["=1+1", "V1"] == D.values[1, 0] == D.to_frame().loc["V1", "=1+1"] == np.asarray(D)[0, 1]
    chosen = D.select(["mäuse/a,b", "V1"])
    assert chosen.values[0, 1] == D.values[2, 0]
    assert chosen.metadata["side"].tolist() == ["l", "l"]
    assert chosen.shapes == {"mäuse/a,b": (24, 3), "V1": (24, 4)}
    assert D.with_metadata({"mouse": pd.Categorical([3, 1, 3])}).metadata["mouse"].tolist() == ["3", "1", "3"]
    with pytest.raises(sm.InputError, match="There is no 'V2'"):
        D["V1", "V2"]
    with pytest.raises(sm.InputError, match="no row for '=1\\+1'"):
        D.with_metadata(pd.DataFrame({"x": [1]}, index=["V1"]))


@pytest.mark.parametrize("square", [True, False])
def test_everything_is_saved(D, square, tmp_path):
    D = D if square else sm.cross(related([4]), NETWORKS, D.metric)
    D.save(tmp_path / "new/result")
    loaded = sm.load_distances(tmp_path / "new/result")
    assert (loaded.values == D.values).all()
    assert [getattr(loaded, name) for name in FIELDS] == [getattr(D, name) for name in FIELDS]
    assert loaded.metadata.equals(D.metadata) if square else loaded.metadata is None


def test_a_failed_save_keeps_the_earlier_file(D, tmp_path, monkeypatch):
    def full(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    D.save(tmp_path / "d.npz")
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(sm.InputError, match="No space left"):
        D.select(["V1"]).save(tmp_path / "d.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["d.npz"]
    assert len(sm.load_distances(tmp_path / "d.npz")) == 3


def rewritten(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    np.savez(path, **arrays | changes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "damaged"),
        (lambda path: np.savez(path, responses=np.eye(3)), "not a file of distances"),
        (lambda path: rewritten(path, values=np.eye(2)), "labels do not fit"),
        (lambda path: rewritten(path, header=np.array([{}])), "pickle"),
        (lambda path: rewritten(path, format_version=3), "version 3.*Upgrade"),
    ],
)
def test_a_bad_file_gets_a_message(D, tmp_path, spoil, message):
    D.save(tmp_path / "d.npz")
    spoil(tmp_path / "d.npz")
    with pytest.raises(sm.InputError, match=f"d.npz.*{message}"):
        sm.load_distances(tmp_path / "d.npz")


def test_format_version_1_opens_whole():
    D = sm.load_distances(Path(__file__).parent / "formats/distances-v1.npz")
    networks = {name: np.arange(24).reshape(8, 3) ** power % 7 for power, name in enumerate("abcd", start=1)}
    fresh = sm.pairwise(networks, sm.Linear(0.5))
    assert (D.labels, D.metric, D.kind, D.shapes, D.hashes) == (
        fresh.labels,
        fresh.metric,
        "distance",
        fresh.shapes,
        fresh.hashes,
    )
    np.testing.assert_allclose(
        [D.values, D.low, D.high], [fresh.values, fresh.values / 2, fresh.values * 2], atol=1e-12
    )
    assert D.sources == {name: f"{name}.npy" for name in "abcd"}
    assert D.metadata["depth"].tolist() == [1, 2, 3, 4]
    assert (D.warnings, D.details) == (("A warning.",), {"precision": "float64", "confidence": 0.95})
