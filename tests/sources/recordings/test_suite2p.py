from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one

F, FNEU, SPKS = np.random.default_rng(0).gamma(2, size=(3, 9, 41)).astype(np.float32)
ISCELL = np.column_stack([[1, 0, 1, 1, 0, 0, 1, 0, 1], np.linspace(0.1, 0.9, 9)])
CELLS = ISCELL[:, 0] == 1
PLANES = {
    "plane0": (slice(4), 41),
    "plane2": (slice(4, 7), 40),
    "plane10": (slice(7, 9), 40),
    "combined": (slice(9), 41),
}


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("opened"),)


@pytest.fixture(autouse=True)
def _folder(_in_scratch_folder):
    for name, (regions, frames) in PLANES.items():
        (folder := Path("mouse/suite2p", name)).mkdir(parents=True)
        for signal, values in (("F", F), ("Fneu", FNEU), ("spks", SPKS)):
            np.save(folder / signal, values[regions, :frames])
        np.save(folder / "iscell", ISCELL[regions])
        for pickled in ("ops", "stat"):
            np.save(folder / pickled, np.array(Bomb()))


@pytest.mark.parametrize(
    ("variable", "expected"),
    [(None, F), ("spks", SPKS), ("Fneu", FNEU), ("corrected", F - 0.7 * FNEU), ("F - 0.5*Fneu", F - 0.5 * FNEU)],
)
def test_the_cells_of_all_planes_make_one_representation(variable, expected):
    found = read_all(".", variable=variable)
    assert list(found) == ["mouse/suite2p"]
    assert_array_equal(found["mouse/suite2p"], expected[CELLS, :40].T)
    assert not Path("opened").exists()


def test_planes_apart_other_regions_and_a_named_file():
    apart = read_all("mouse/suite2p", by_area=True)
    assert [(label[-7:], one.shape[1]) for label, one in apart.items()] == [
        ("/plane0", 3),
        ("/plane2", 1),
        ("plane10", 1),
    ]
    assert_array_equal(read_one("mouse/suite2p/plane0"), F[[0, 2, 3]].T)
    assert read_one("mouse", unit_filter="iscell >= 0").shape == (40, 9)
    with pytest.warns(ShapeWarning, match="4 that iscell rejects, 3 failing 'plane > 0'"):
        assert read_one("mouse", unit_filter="plane > 0").shape == (40, 2)
    assert_array_equal(read_one("mouse/suite2p/plane0/F.npy"), F[:4])


def test_frames_become_trials():
    events = pd.DataFrame({"time": [0.5, 2], "stimulus": ["a", "b"]})
    trials = read_one("mouse", events=events, rate=10, window=(0, 1))
    assert_allclose(trials.means, [F[CELLS, 5:15].mean(axis=1), F[CELLS, 20:30].mean(axis=1)], rtol=1e-6)
    assert read_one("mouse", conditions=["a", "b"] * 20).shape == (2, 20, 5)


def test_another_curation_of_the_combined_view_is_pointed_out():
    np.save("mouse/suite2p/combined/iscell", ISCELL[::-1])
    with pytest.warns(ShapeWarning, match="name the folder 'combined'"):
        sm.read("mouse")
    assert_array_equal(read_one("mouse/suite2p/combined"), F[CELLS[::-1]].T)


@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("iscell", ISCELL[:3], {}, "come from different runs"),
        ("iscell", ISCELL[:4, 1], {}, "not a 0 or 1 and a probability"),
        ("F", np.array(Bomb()), {}, "Pickles"),
        ("F", F[:4], {"variable": "dff"}, "F, spks, Fneu, or corrected"),
        ("F", F[:4], {"max_size": "1kB"}, "--max-size"),
        ("F", F[:4], {"conditions": "odor"}, "--events"),
    ],
)
def test_refusals(name, values, options, message):
    np.save(f"mouse/suite2p/plane0/{name}", values)
    with pytest.raises(InputError, match=message):
        read_all("mouse", **options)
    assert not Path("opened").exists()


def test_a_real_plane(shared):
    assert read_one(shared / "data/suite2p").shape == (2000, 20)
