import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError
from shapemetrics.sources.read import read
from tests.sources.helpers import read_one
from tests.sources.tables.helpers import write


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(frame, encoding, end):
    pd.testing.assert_frame_equal(read_one(write(frame.to_csv(lineterminator=end), encoding=encoding)), frame)


@pytest.mark.parametrize(
    "options", [{}, {"fmt": "%12.5f"}, {"header": "a b c d"}, {"header": "made by me today at noon"}]
)
def test_savetxt(X, options):
    np.savetxt("x.txt", X, **options)
    assert_array_equal(read_one("x.txt"), X)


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
