import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.sources.read import read
from tests.sources.helpers import read_one
from tests.sources.tables.helpers import COUNTS, write


@pytest.mark.parametrize(
    "text",
    [
        lambda X: pd.DataFrame(COUNTS, [5, 6, 1, 7, 0, 3, 2, 4]).to_csv(header=False),
        lambda X: pd.DataFrame(X, pd.RangeIndex(1, 9, name="V1"), ["V2", "V3", "V4", "V5"]).to_csv(),
    ],
)
def test_an_index_in_disguise(X, text):
    with pytest.raises(InputError, match="--index yes"):
        read(write(text(X)))
    assert read_one("x.csv", index=True).shape == (8, 4)


@pytest.mark.parametrize("place", [0, 2, 4])
def test_facts_about_trials_are_not_neurons(frame, X, rng, place):
    for name in ("speed", "pupil"):
        frame.insert(place, name, rng.random(8))
    frame.assign(tone=[1, 2] * 4).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match="--index 'pupil,speed'"):
        read("x.csv", conditions="tone")
    assert_array_equal(read_one("x.csv", conditions="tone", index="pupil,speed").responses, X)
    with pytest.warns(ShapeWarning, match="'pupil' were read as responses.* concerns 'x'"):
        read("x.csv", conditions="tone", index="speed")


def test_neurons_may_have_any_names(rng):
    table = pd.DataFrame(rng.normal(size=(8, 7)), columns=["AVAL", "DB1", "DB2", "DB3", "RIM", "AIB", "AVAR"])
    assert_allclose(read_one(write(table.to_csv())), table)


def test_a_second_factor_is_not_a_neuron(X):
    levels = pd.MultiIndex.from_product([[0, 90, 180, 270], [0.1, 0.5]], names=["orientation", "contrast"])
    table = pd.DataFrame(X, levels, ["AVA", "AVB", "RIM", "AIB"])
    with pytest.raises(InputError, match="--index 'orientation,contrast'"):
        read(write(table.to_csv()))
    named = read_one("x.csv", index="orientation,contrast")
    assert_array_equal(named, X)
    pd.testing.assert_frame_equal(read_one(write(table.rename_axis([None, None]).to_csv())), named)


def test_a_neuron_of_error_codes_is_not_a_label(frame):
    with pytest.raises(InputError, match="'Err:502' in line 9, column 3"):
        read(write(frame.assign(n2="Err:502").to_csv()))
