import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all
from tests.sources.tables.helpers import ODOURS, write


@pytest.fixture
def long(frame):
    parts = {"m1": frame, "m2": 2 * frame[["n1", "n2"]]}
    rows = [(r, s, n, part.loc[s, n]) for r, part in parts.items() for s in part.index for n in part]
    return pd.DataFrame(rows, columns=["recording", "stimulus", "neuron", "value"]).sample(frac=1, random_state=0)


@pytest.mark.parametrize("options", [{}, {"index": False}, {"index": False, "sep": ";", "decimal": ","}])
def test_long_tables(long, frame, options):
    found = read_all(write("Export\n\n" + long.to_csv(**options)))
    assert_array_equal(found["x/m1"].loc[ODOURS], frame)
    assert_array_equal(found["x/m2"].loc[ODOURS], 2 * frame[["n1", "n2"]])


def test_long_tables_with_other_names_and_repeats(long, frame):
    both = pd.concat([long.assign(take=1), long.assign(take=2, value=3 * long.value)])
    both.set_axis(["who", "smell", "spot", "signal", "take"], axis=1).to_csv("x.csv", index=False)
    columns = "recording=who,stimulus=smell,neuron=spot,value=signal"
    with pytest.raises(InputError, match=r"Lines \d+ and \d+ both give .*repeat=NAME"):
        read("x.csv", columns=columns)
    trials = read_all("x.csv", columns=f"{columns},repeat=take")["x/m1"]
    assert_allclose(trials.means, 2 * frame.loc[list(trials.stimuli)])


def test_a_long_table_with_a_gap(long):
    long.sort_index()[1:].to_csv("x.csv")
    with pytest.raises(InputError, match="lacks 1 value, first for stimulus 'apple' and neuron 'n1' of 'm1'"):
        read("x.csv")
