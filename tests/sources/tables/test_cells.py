import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError
from shapemetrics.sources.read import read
from tests.sources.helpers import read_one
from tests.sources.tables.helpers import write


def test_thousands_marks():
    assert_array_equal(read_one(write("a;b\n1.234;2\n1.234,5;3,5\n")), [[1234, 2], [1234.5, 3.5]])
    assert_array_equal(read_one(write('a,b\n"1,234",2\n"1,234.5",3.5\n')), [[1234, 2], [1234.5, 3.5]])
    with pytest.raises(InputError, match=r"'1,234' in line 2.*--decimal"):
        read(write("a;b\n1,234;2\n5,678;3,125\n"))
    assert read_one("x.csv", decimal=",")[0, 0] == 1.234
