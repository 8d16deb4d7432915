from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import squareform

from shapemetrics import InputError
from tests.sources.helpers import read_one

D = squareform([0.5, 1, 1, 2.25, 0, 1.5])
NAMES = ("cat", "dog", "old car", "17")
FRAME = pd.DataFrame(D, NAMES, NAMES)
NUMBERED = pd.DataFrame(D, [0, 45, 90, 135], [0, 45, 90, 135])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (FRAME.to_csv(), NAMES),
        (FRAME.to_csv(index_label="stimulus", sep=";", decimal=","), NAMES),
        (FRAME.to_csv(index=False), NAMES),
        (FRAME.to_csv(header=False), NAMES),
        (FRAME.to_csv(header=False, index=False, sep=" "), None),
        (FRAME.iloc[:, ::-1].to_csv(), NAMES),
        (FRAME.to_csv(index_label=False), NAMES),
        (FRAME.set_axis(["cat", "dog", "old.car", "X17"], axis=1).to_csv(), NAMES),
        (FRAME.where(np.tri(4, dtype=bool)).to_csv(), NAMES),
        (FRAME.where(np.tri(4, dtype=bool)).to_csv(header=False), NAMES),
        (FRAME.mask(np.tri(4, dtype=bool)).to_csv(), NAMES),
        (FRAME.where(np.tri(4, dtype=bool)).to_csv(header=False, index=False), None),
        (f"Human IT\n\n{FRAME.to_csv()}\nSource: our lab\n", NAMES),
        (NUMBERED.to_csv(), ("0", "45", "90", "135")),
        (NUMBERED.to_csv(index_label="angle"), ("0", "45", "90", "135")),
        (NUMBERED.to_csv(index=False), ("0", "45", "90", "135")),
        (NUMBERED.to_csv(index_label=False), ("0", "45", "90", "135")),
        ("0.5,1,1,2.25,0,1.5\n", None),
        (pd.Series(squareform(D), name="distance").to_csv(index=False), None),
        (pd.Series(squareform(D), name="distance").to_csv(), None),
        (pd.Series(squareform(D)).to_csv(), None),
    ],
)
def test_as_people_save_them(text, labels):
    Path("x.csv").write_text(text)
    found = read_one("x.csv", holds="dissimilarities")
    assert_allclose(found.matrix, D)
    assert found.stimuli == labels


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet", "x.csv.gz"])
def test_other_formats_of_tables(name):
    getattr(FRAME, {"xlsx": "to_excel", "parquet": "to_parquet", "gz": "to_csv"}[name.rpartition(".")[2]])(name)
    found = read_one(name, holds="dissimilarities")
    assert (found.matrix.tolist(), found.stimuli) == (D.tolist(), NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAME.rename(columns={"dog": "wolf"}).to_csv(), "'dog', 'wolf' stand on one side only"),
        (FRAME.iloc[:2].to_csv(), "must be stimuli × stimuli"),
        (FRAME.to_csv().replace("2.25", "far", 1), "Line 3, column 4, holds 'far'"),
        (FRAME.to_csv().replace("2.25", ""), "drop-stimuli"),
    ],
)
def test_refusals(text, message):
    Path("x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_one("x.csv", holds="dissimilarities")


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("labels", [list("abcde"), range(5)])
def test_every_triangle_that_pandas_saves(upper, diagonal, header, index, labels):
    whole, kept = squareform(np.arange(1.5, 11)), np.tri(5, k=diagonal - 1, dtype=bool)
    frame = pd.DataFrame(whole, labels, labels).where(kept.T if upper else kept)
    frame.to_csv("x.csv", header=header, index=index)
    found = read_one("x.csv", holds="dissimilarities", index=None if header or "a" in labels else index)
    assert_allclose(found.matrix, whole)
    assert found.stimuli == (tuple(map(str, labels)) if header or index else None)


def test_a_condensed_series_without_its_index():
    pd.Series(squareform(D)).to_csv("x.csv", index=False)
    assert_allclose(read_one("x.csv", holds="dissimilarities").matrix, D)
