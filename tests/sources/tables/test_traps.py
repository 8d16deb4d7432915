"""Tables in which labels, summaries or halves of numbers could pass for responses."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.sources.read import read
from tests.sources.helpers import read_one

COUNTS = np.random.default_rng(1).poisson(4, (8, 4))


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, list("abcdefgh"), ["n1", "n2", "n3", "n4"])


def write(text, name="x.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


@pytest.mark.parametrize("top", ["", "rate\n", "2024-01-02\n\n"])
@pytest.mark.parametrize("form", ["%.2f", "%.6g", "%.3e", "%r"])
@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (0.5, 0.1), (40, 9), (5000, 900)])
def test_one_column_of_decimal_commas_is_never_two(rng, top, form, mean, spread):
    texts = [form % value for value in rng.normal(mean, spread, 12).tolist()]
    write(top + "\n".join(texts).replace(".", ","))
    expected = [[float(text)] for text in texts]
    assert_array_equal(read_one("x.csv", decimal=",", index=False), expected)
    try:
        outcome = read_one("x.csv").tolist()
    except InputError as error:
        outcome = str(error)
    assert outcome == expected or "--decimal ," in outcome


@pytest.mark.parametrize("text", ["1,5\n2\n3,2\n", "2\n1,5\n3,2\n", "1.234,5\n2.100,7\n", "12,5\n31,7\n20,1\n"])
def test_commas_that_may_be_decimal_marks(text):
    with pytest.raises(InputError, match=r"--decimal ,.*--separator ,"):
        read(write(text))
    assert read_one("x.csv", decimal=",").shape[1] == 1


def test_commas_that_are_settled():
    assert_array_equal(read_one(write("-0,5\n1,25\n3\n")), [[-0.5], [1.25], [3]])
    assert_array_equal(read_one(write("a,b\n12,5\n31,7\n")), [[12, 5], [31, 7]])
    assert_array_equal(read_one(write("12,5\n31,7\n"), separator=","), [[12, 5], [31, 7]])
    with pytest.raises(InputError, match=r"as well as separators.*semicolons"):
        read(write("0,35,-1,2\n-0,8,2,04\n"))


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


@pytest.mark.parametrize("summaries", [["mean", "std"], ["mean", "min", "max"]])
def test_several_rows_of_summaries(frame, summaries):
    with pytest.raises(InputError, match="sum up"):
        read(write(pd.concat([frame, frame.agg(summaries)]).to_csv()))


@pytest.mark.parametrize(("place", "message"), [(np.s_[3], "a row of NaN"), (np.s_[:, 2], "all NaN")])
def test_nan_that_was_saved_as_blanks(X, place, message):
    X[place] = np.nan
    pd.DataFrame(X).to_csv("x.csv", index=False, header=False)
    with pytest.warns(ShapeWarning, match=message):
        read("x.csv")


def test_a_sheet_of_notes_is_passed_over(frame):
    with pd.ExcelWriter("x.xlsx") as writer:
        pd.DataFrame({"About": ["Recorded on rig two"]}).to_excel(writer, sheet_name="Read me", index=False)
        frame.to_excel(writer, sheet_name="V1")
    assert_allclose(read_one("x.xlsx"), frame)


@pytest.mark.parametrize(
    ("text", "stimuli"),
    [
        ("side\n" + "L\nR\n" * 4, ("L", "R")),
        ("Session 3\n\ncondition\n" + "L\nR\n" * 4, ("L", "R")),
        ("trial;condition\n" + "".join(f"{k};{k % 2},5\n" for k in range(8)), ("0.5", "1.5")),
        ("0,90," * 3 + "0,90", ("0", "90")),
    ],
)
def test_files_of_conditions(X, text, stimuli):
    np.save("x.npy", X)
    trials = read_one("x.npy", conditions=write(text, "labels.csv"))
    assert list(trials.conditions) == [*stimuli] * 4


def test_conditions_that_were_sorted_away_from_their_trials(X):
    np.save("x.npy", X)
    pd.DataFrame({"trial": range(8), "condition": [0, 1] * 4}).sort_values("condition").to_csv("c.csv", index=False)
    with pytest.raises(InputError, match="out of order"):
        read("x.npy", conditions="c.csv")
