import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.sources import files
from shapemetrics.sources.read import read
from shapemetrics.sources.tables import wide
from tests.sources.helpers import read_one
from tests.sources.tables.helpers import ODOURS, write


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


def test_trials_in_a_table(frame, X):
    frame.assign(trial=range(8), tone=[0.5, 2] * 4).to_csv("x.csv", index=False, sep=";", decimal=",")
    trials = read_one("x.csv", conditions="tone")
    assert trials.stimuli == ("0.5", "2")
    assert_allclose(trials.means, [X[::2].mean(axis=0), X[1::2].mean(axis=0)])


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


ROWS = 'a,0.5,1\nb, -2e-3 ,3.25\n"c, d",0.1234567890123456789,4.5\ne,7.5,8\n'


@pytest.mark.filterwarnings("ignore::shapemetrics.ShapeWarning")
@pytest.mark.parametrize(
    ("text", "quick"),
    [
        (f"odor,n1,n2\n{ROWS}", True),
        (f"Title\n\nodor,n1,n2\n{ROWS}\n\n".replace("\n", "\r\n"), True),
        (f"odor,n1,n2\n{ROWS}".replace("\n", "\r"), True),
        (f"odor,n1,n2\n{ROWS}NA,1,2\n", False),
        (f"odor,n1,n2\n{ROWS}odor,n1,n2\nf,1,2\n", False),
        (f"odor,0,1\n{ROWS}odor,0,1\nf,1,2\n", False),
        (f"odor,n1,n2\n{ROWS}\nf,1,2\n", False),
        (f"odor,n1,n2\n{ROWS}# remark\nf,1,2\n", False),
        (f"odor,n1,n2\n{ROWS}f,1_0,2\n", False),
        (f"odor,n1,n2\n{ROWS}f,1,2,3\n", False),
        (f"odor,n1,n2\n{ROWS}f,1\n", False),
        (f"odor,n1,n2\n{ROWS}f,inf,1\n", False),
        (f"odor,n1,n2\n{ROWS},1,1\n", False),
    ],
)
def test_the_quick_parser_of_long_files_agrees_or_declines(monkeypatch, text, quick):
    def outcome():
        try:
            return read_one("x.csv").to_dict()
        except InputError as error:
            return str(error)

    Path("x.csv").write_bytes(text.encode())
    expected, plain, used = outcome(), wide._plain_text, []  # noqa: SLF001
    monkeypatch.setattr(wide, "_WORTH_PANDAS", 0)
    monkeypatch.setattr(wide, "_plain_text", lambda *arguments: used.append(plain(*arguments)) or used[-1])
    files.forget()
    assert outcome() == expected
    assert any(used) == quick
