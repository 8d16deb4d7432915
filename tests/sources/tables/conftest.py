import pandas as pd
import pytest

from tests.sources.tables.helpers import ODOURS


@pytest.fixture
def frame(X):
    return pd.DataFrame(X, ODOURS, ["n1", "n2", "n3", "n4"])
