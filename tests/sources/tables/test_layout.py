import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError
from shapemetrics.sources.read import read
from tests.sources.helpers import read_one
from tests.sources.tables.helpers import COUNTS, ODOURS, write


@pytest.mark.parametrize(
    "text",
    [
        lambda f: f.to_csv(quoting=csv.QUOTE_ALL),
        lambda f: f.to_csv(index_label=False),
        lambda f: "Mouse 3\n2024\n\n" + f.to_csv(header=False),
        lambda f: f.to_csv().replace("n4\n", "n4\n,-,-,-,-\n"),
        lambda f: "sep=;\n" + f.to_csv(sep=";"),
        lambda f: f.to_csv().replace("\n", ",\n"),
        lambda f: f.to_csv().replace("\n", "\n\n"),
        lambda f: "Mouse:,3,,,\n,,,,\n" + f.to_csv(),
        lambda f: "Mouse 3, rig 2, day 4, left side, awake\n\n" + f.to_csv(),
        lambda f: f.to_csv().replace("n4\n", "n4\n,Hz,Hz,Hz,Hz\n"),
        lambda f: f[:4].to_csv() + f[4:].to_csv(),
        lambda f: f.rename_axis("Stimulus ID").reset_index().to_csv(),
        lambda f: f.assign(stimulus=f.index).to_csv(index=False),
        lambda f: f.set_axis([101, 205, 307, 409], axis=1).to_csv(),
        lambda f: f.set_axis([101, 205, 307, 409], axis=1).to_csv(index_label="odour"),
        lambda f: f.to_csv().replace("-", "−"),
    ],
)
def test_habits_of_other_programs(frame, text):
    result = read_one(write(text(frame)))
    assert_array_equal(result, frame)
    assert list(result.index) == ODOURS


def test_a_first_row_of_data_is_never_lost(rng):
    """Whatever the numbers, a bare table is read whole or the doubt is raised, and that seldom."""
    doubts = 0
    for k in range(300):
        shape = rng.integers(2, 12), rng.integers(1, 9)
        values = [rng.normal(size=shape), rng.poisson(3, shape), np.maximum(rng.normal(size=shape), 0)][k % 3]
        np.savetxt("x.csv", values, fmt="%.17g", delimiter=",")
        try:
            assert_array_equal(read_one("x.csv"), values)
        except InputError:
            doubts += 1
            assert_array_equal(read_one("x.csv", header=False, index=False), values)
    assert doubts < 25


@pytest.mark.parametrize(
    ("text", "flag", "yes", "no"),
    [
        ("0,1,2\n4,0,7\n3,3,1\n", "header", (2, 3), (3, 3)),
        ("101,205,307\n.5,.1,.7\n.2,.3,.9\n", "header", (2, 3), (3, 3)),
        ("0.0,0.1,0.2,0.3\n.5,.1,.7,.2\n.2,.3,.9,.1\n", "header", (2, 4), (3, 4)),
        ("1,.5,.1\n2,.2,.3\n3,.6,.4\n", "index", (3, 2), (3, 3)),
        ("contrast,n1,n2\n.1,.5,.1\n.2,.2,.3\n.4,.6,.4\n", "index", (3, 2), (3, 3)),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(text, flag, yes, no):
    with pytest.raises(InputError, match=f"--{flag} yes.*--{flag} no"):
        read(write(text))
    assert (read_one("x.csv", **{flag: True}).shape, read_one("x.csv", **{flag: False}).shape) == (yes, no)


@pytest.mark.parametrize("name", ["x.csv", "x.xlsx"])
@pytest.mark.parametrize("corner", [None, "stimulus"])
@pytest.mark.parametrize("groups", [["V1", "V1", "LM", "LM"], ["value"] * 4])
def test_a_header_of_two_levels(frame, name, corner, groups):
    frame = frame.rename_axis(corner)
    frame.columns = pd.MultiIndex.from_arrays([groups, [1, 2, 7, 9]], names=["area", "unit"])
    frame.to_csv(name) if name == "x.csv" else frame.to_excel(name)
    if (name, corner, groups[0]) == ("x.xlsx", None, "value"):  # Just like a title above neurons in rows.
        with pytest.raises(InputError, match=r"--transpose.*--index yes"):
            read(name)
        result = read_one(name, index=True)
    else:
        result = read_one(name)
    assert_allclose(result, frame)
    assert list(result.index) == list(frame.index)


def test_a_second_header_without_an_index_is_a_doubt(frame):
    frame.set_axis(pd.MultiIndex.from_product([["V1", "LM"], [1, 2]]), axis=1).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match="--skip-rows 1 --header yes"):
        read("x.csv")
    assert_array_equal(read_one("x.csv", skip_rows=1, header=True), frame)


@pytest.mark.parametrize(
    "table",
    [
        lambda X: pd.Series(X[:, 0]),
        lambda X: pd.DataFrame(COUNTS, columns=[3, 17, 22, 41]),
        lambda X: pd.DataFrame(np.hstack([COUNTS, COUNTS]), columns=[5, 0, 7, 4, 1, 2, 6, 3]),
    ],
)
def test_numeric_headers_that_show_a_sign(X, table):
    table(X).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match="--header yes"):
        read("x.csv")


def test_names_that_r_has_quoted():
    pd.DataFrame(COUNTS, columns=["3", "1", "2", "7"]).to_csv("x.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    assert_array_equal(read_one("x.csv"), COUNTS)


def test_counts_that_equal_the_header_are_kept():
    counts = [[3, 2], [0, 1], [5, 1]]
    pd.DataFrame(counts).to_csv("x.csv", index=False)
    assert_array_equal(read_one("x.csv", header=True), counts)
