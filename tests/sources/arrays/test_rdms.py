"""Ready-made matrices in files of arrays."""

import math
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import shapemetrics as sm
from shapemetrics import InputError
from tests.sources.helpers import cells, read_all, read_one, save_v73

VECTORS = np.array([pdist(X) for X in np.random.default_rng(0).normal(size=(3, 5, 4))])
SQUARES = np.array(list(map(squareform, VECTORS)))


@pytest.mark.parametrize(
    ("stored", "axes"),
    [
        (SQUARES, "network,stimulus,stimulus"),
        (SQUARES.T, "stimulus,stimulus,network"),
        (VECTORS, "network,stimulus"),
        (VECTORS.T, "stimulus,network"),
        (cells(*VECTORS), None),
        (cells(*SQUARES), None),
    ],
)
def test_square_and_condensed_stacks(stored, axes):
    scipy.io.savemat("x.mat", {"D": stored})
    found = read_all("x.mat", holds="squared-dissimilarities", axes=axes)
    assert_allclose([one.matrix for one in found.values()], SQUARES)
    assert all(one.squared for one in found.values())


def test_single_matrices(X):
    np.save("d.npy", VECTORS[0])
    np.save("g.npy", X @ X.T)
    assert_allclose(read_one("d.npy", holds="dissimilarities"), SQUARES[0])
    assert sm.CKA().distance(read_one("g.npy", holds="gram", match_rows="position"), X) < 1e-7


def save_v5(path, variables):
    def records(structs):
        return np.array([tuple(one.values()) for one in structs], [(name, object) for name in structs[0]])

    scipy.io.savemat(path, {name: records(one) if isinstance(one, list) else one for name, one in variables.items()})


@pytest.mark.parametrize("save", [save_v5, lambda name, variables: save_v73(Path(name), variables)], ids=["v5", "v7.3"])
def test_structs_with_an_rdm_need_no_flag(save):
    structs = [
        {"RDM": D, "name": name, "color": np.ones(3)} for D, name in zip(VECTORS, ["V1", "IT | 2", "x"], strict=True)
    ]
    save("a.mat", {"RDMs": structs})
    save("b.mat", {"one": structs[0]})
    save("c.mat", {"RDMs": [structs[0], structs[0]]})
    found = read_all(".")
    assert list(found) == ["a/V1", "a/IT | 2", "a/x", "b/V1", "c/V1/1", "c/V1/2"]
    assert_allclose([one.matrix for one in found.values()], SQUARES[[0, 1, 2, 0, 0, 0]])
    save("d.mat", {"RDMs": structs, "responses": SQUARES[0] + VECTORS[0, :5]})
    assert len(sm.read("d.mat", variable="RDMs")) == len(sm.read("d.mat", holds="dissimilarities")) == 3
    assert type(read_one("d.mat", variable="responses")) is np.ndarray


@pytest.mark.parametrize(
    ("stored", "options", "message"),
    [
        (SQUARES, {}, "Say which axis counts them"),
        (VECTORS, {}, "must be stimuli × stimuli"),
        (SQUARES, {"axes": "network,stimulus,neuron"}, "network,stimulus,stimulus in some order"),
        (SQUARES[0], {"conditions": list("aabbc")}, "has no trials"),
        (SQUARES[0] + 1, {}, r"x\.npy.*diagonal"),
        (SQUARES[0], {"max_size": "100B"}, "--max-size"),
        (np.ones(math.comb(500, 2), "u1"), {"max_size": "1.5MB"}, "--max-size"),
    ],
)
def test_refusals(stored, options, message):
    np.save("x.npy", stored)
    with pytest.raises(InputError, match=message):
        read_all("x.npy", holds="dissimilarities", **options)


def test_the_92_images(shared, cli):
    folder = shared / "data/rdms-92"
    brains, models = sm.read(folder / "92_brainRDMs.mat"), sm.read(folder / "92_modelRDMs.mat")
    mean = sm.Dissimilarities(np.mean([one.matrix for one in brains.values()], axis=0))
    found = sm.cross([mean], models.rename(lambda label: label.rpartition("/")[2]), sm.RSA())
    published = {"animacy": 0.588189, "monkeyIT": 0.438924, "EVA": 0.354165, "HMAX": 0.221733}
    assert {name: math.cos(found["0", name]) for name in published} == pytest.approx(published, abs=1e-6)
    paths = folder / "92_brainRDMs.mat", "--models", folder / "92_modelRDMs.mat"
    assert "closest model is 'animacy'" in cli("rank", *paths, "--metric", "rsa", "--out", "out").out
