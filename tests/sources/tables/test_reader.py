import csv
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.matching import matched_items
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all, read_one

ODOURS = ["apple", "café au lait", "mint, fresh", "NA", "pine", "lime; ripe", "musk", "smoke"]


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, ODOURS, ["n1", "n2", "n3", "n4"])


def write(text, name="x.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize(("sep", "decimal"), [*itertools.product(",;\t| ", ".,")])
@pytest.mark.parametrize("header", ["none", "names", "count"])
@pytest.mark.parametrize("index", ["none", "names", "count"])
def test_every_ordinary_way_gives_one_result(frame, X, sep, decimal, header, index):
    frame = frame.reset_index(drop=True) if index == "count" else frame
    frame = frame.set_axis(range(4), axis=1) if header == "count" else frame
    text = frame.to_csv(sep=sep, decimal=decimal, header=header != "none", index=index != "none")
    # A column that counts the rows, with no header above it, may as well be a neuron.
    settled = {"index": True} if (header, index) == ("none", "count") else {}
    for top, bottom in (("", ""), ("Responses of mouse 3\n\n", "\n\n"), ("# exported\n", "\nSource: rig 2\n")):
        result = read_one(write(top + text + bottom), **settled)
        assert_array_equal(result, X)
        assert index != "names" or list(result.index) == ODOURS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(frame, encoding, end):
    pd.testing.assert_frame_equal(read_one(write(frame.to_csv(lineterminator=end), encoding=encoding)), frame)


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


@pytest.mark.parametrize(
    "options", [{}, {"fmt": "%12.5f"}, {"header": "a b c d"}, {"header": "made by me today at noon"}]
)
def test_savetxt(X, options):
    np.savetxt("x.txt", X, **options)
    assert_array_equal(read_one("x.txt"), X)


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


def test_thousands_marks():
    assert_array_equal(read_one(write("a;b\n1.234;2\n1.234,5;3,5\n")), [[1234, 2], [1234.5, 3.5]])
    assert_array_equal(read_one(write('a,b\n"1,234",2\n"1,234.5",3.5\n')), [[1234, 2], [1234.5, 3.5]])
    with pytest.raises(InputError, match=r"'1,234' in line 2.*--decimal"):
        read(write("a;b\n1,234;2\n5,678;3,125\n"))
    assert read_one("x.csv", decimal=",")[0, 0] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "no rows"),
        ("a,b\n", "no columns of numbers"),
        ("a,b,c\n.1,.2,.3\n.4,.5,.6\n.7,.8", "Line 4, column 3 .* is empty"),
        ("a,b,c\n.1,.2\n.4,.5,.6\n.7,.8,.9", "Line 2, column 3 .* is empty"),
        (".1,.2\n.4,.5,.6\n.7,.8,.9", "Line 1, column 3.* is empty"),
        ("a,b\n.1,.2\n.4,.5,.6\n.7,.8\n", "Line 3 has 3 cells"),
        ("a,b\n.1,oops\n.4,.5\n.7,.8\n", "Line 2, column 2 .*'oops'"),
        ("a,b\n.1,1_0\n.4,.5\n.7,.8\n", "'1_0'"),
        ("a;b\n0,1;0,2\n0.4;0,5\n", "decimal mark elsewhere"),
        ("a,b\n0,1,0,2\n0,4,0,5\n", "both the separator and the decimal"),
        ("a,b,c\n.1,5%,.3\n.4,6%,.6\n", "not a plain number"),
        (",a,b\nx,1,2\ny,3,1\nTotal,4,3\n", "sum up"),
        ("neuron,a,b\nn1,.1,.2\nn2,.3,.1\n", "--transpose"),
        ("who,what,much\na,x,.1\na,y,.2\nb,x,.3\n", "--columns"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=f"x.csv.*{message}"):
        read(write(text))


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


def test_trials_in_a_table(frame, X):
    frame.assign(trial=range(8), tone=[0.5, 2] * 4).to_csv("x.csv", index=False, sep=";", decimal=",")
    trials = read_one("x.csv", conditions="tone")
    assert trials.stimuli == ("0.5", "2")
    assert_allclose(trials.means, [X[::2].mean(axis=0), X[1::2].mean(axis=0)])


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
