import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.matching import matched_items
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all, read_one
from tests.sources.tables.helpers import write


def test_labels_match_rows_across_files(frame, X):
    frame.to_csv("a.csv")
    frame[::-1].to_excel("b.xlsx")
    frame.sample(frac=1, random_state=0).T.to_csv("c.tsv", sep="\t")
    for item in matched_items({**read(["a.csv", "b.xlsx"]), **read("c.tsv", transpose=True)}):
        assert_array_equal(item.read().values, X)


def test_counted_rows_match_by_position_unless_another_file_reorders_them(frame, X):
    pd.DataFrame(X).to_csv("pandas.csv")
    pd.DataFrame(X, range(1, 9)).to_csv("r.csv")
    pd.DataFrame(X)[::-1].to_csv("reversed.csv")
    frame.to_csv("named.csv")
    items = matched_items(read(["pandas.csv", "r.csv"])) + matched_items(read(["pandas.csv", "reversed.csv"]))
    with pytest.warns(ShapeWarning, match="by position"):
        items += matched_items(read(["pandas.csv", "named.csv"]))
    assert_array_equal([item.read().values for item in items], [X] * 6)


def test_workbooks(frame, X):
    with pd.ExcelWriter("x.xlsx") as writer:
        frame.to_excel(writer, sheet_name="V1", startrow=3, startcol=2)
        writer.sheets["V1"]["A1"] = "Responses"
        pd.DataFrame(2 * X).to_excel(writer, sheet_name="V2", header=False, index=False)
        writer.book.create_sheet("Sheet3")
    with pytest.raises(InputError, match=r"'V1'.*'V2' \(8 × 4\).*--variable"):
        read("x.xlsx")
    pd.testing.assert_frame_equal(read_one("x.xlsx", variable="V1"), frame)
    assert_array_equal(read_all("x.xlsx", variable="*")["x/V2"], 2 * X)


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
