"""The tables that results declare."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from shapemetrics.core.result import ResultTable

LABELS = pd.Index(["a", "b"], name="label")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (ResultTable({"x": np.array([1, 2])}, ("a", "b")), pd.DataFrame({"x": [1, 2]}, index=LABELS)),
        (ResultTable(np.eye(2), ("a", "b")), pd.DataFrame(np.eye(2), index=LABELS)),
        (ResultTable(np.eye(2), ("a", "b"), None, ("c", "d")), pd.DataFrame(np.eye(2), ["a", "b"], ["c", "d"])),
        (
            ResultTable({"k": [2, 3], "x": [0.5, 1]}, index="k"),
            pd.DataFrame({"k": [2, 3], "x": [0.5, 1]}).set_index("k"),
        ),
        (ResultTable.row({"p": 0.5, "exact": True, "n": 3}), pd.DataFrame([{"p": 0.5, "exact": True, "n": 3}])),
    ],
    ids=["columns", "matrix", "named matrix", "column as index", "row"],
)
def test_a_table_becomes_the_frame_it_declares(table, expected):
    assert_frame_equal(table.frame(), expected, check_index_type=True, check_column_type=True)


def test_a_frame_shares_no_memory_with_its_result():
    matrix, sizes = np.eye(2), np.array([3, 7])
    for table in (
        ResultTable(matrix, sizes),
        ResultTable({"x": matrix[0]}, sizes),
        ResultTable({"k": sizes, "x": matrix[0]}, "k"),
    ):
        frame = table.frame()
        assert not np.shares_memory(frame.to_numpy(), matrix)
        assert not np.shares_memory(frame.index.to_numpy(), sizes)
