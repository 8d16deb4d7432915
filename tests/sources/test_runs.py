from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose

from shapemetrics import InputError, ShapeWarning
from shapemetrics.cli.flags.reading import ReadOptions
from tests.sources.helpers import cells, read_all, read_one

X = np.random.default_rng(0).normal(size=(6, 4))
CONDITIONS, RUNS = [2, 1, 3, 1, 3, 2], [7, 7, 7, 10, 10, 10]
TEXTS = list(map(str, RUNS))
WIDE = pd.DataFrame(X, columns=["n1", "n2", "n3", "n4"]).assign(stimulus=CONDITIONS, session=RUNS)
LONG = WIDE.melt(["stimulus", "session"], var_name="neuron")
REPEATS = {"axes": "stimulus,repeat,neuron"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_cell_has_its_own_runs():
    parts = {"Data": cells(X, X[:4]), "cond": cells(CONDITIONS, CONDITIONS[:4]), "part": cells(RUNS, [1, 1, 2, 2])}
    scipy.io.savemat("x.mat", parts)
    found = read_all("x.mat", variable="Data", conditions="cond", runs="part")
    assert [trials.runs.tolist() for trials in found.values()] == [TEXTS, list("1122")]


def test_a_file_of_runs_is_no_recording_and_is_not_passed_over():
    np.save("x.npy", X)
    WIDE[["stimulus", "session"]].to_csv("design.csv")
    np.savetxt("runs.txt", RUNS)
    for runs in ("runs.txt", "design.csv"):
        networks, (listed,), passed, _ = ReadOptions(conditions="design.csv", runs=runs).read(["."])
        assert (networks["x"].runs.tolist(), passed) == (TEXTS, [])
        assert "2 runs" in listed.description
        Path("runs.txt").unlink(missing_ok=True)


@pytest.mark.parametrize("conditions", [None, ["a", "b"]])
@pytest.mark.parametrize(
    ("runs", "expected"),
    [("repeat", "012012"), ("block", "556556"), (range(3, 6), "345345"), ([[1, 4], [2, 5], [3, 6]], "123456")],
)
def test_runs_along_a_repeat_axis(conditions, runs, expected):
    np.savez("x.npz", rates=X.reshape(3, 2, 2, 2), block=[5, 5, 6])
    trials = read_one("x.npz", axes="repeat,stimulus,time,neuron", conditions=conditions, runs=runs)
    assert "".join(trials.runs) == expected[:3] * 2 + expected[3:] * 2


def test_a_variable_called_repeat_comes_first():
    with h5py.File("x.h5", "w") as file:
        file.update(rates=X.reshape(2, 3, 4), repeat=[4, 4, 9])
    assert "".join(read_one("x.h5", runs="repeat", **REPEATS).runs) == "449449"


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (WIDE, {"conditions": "stimulus", "runs": "session"}),
        (WIDE, {"conditions": CONDITIONS, "runs": "#6"}),
        (WIDE.drop(columns="session"), {"conditions": "stimulus", "runs": RUNS}),
        (LONG, {"runs": "session"}),
        (LONG.assign(trial=1), {"runs": "session"}),
        (LONG.rename(columns={"session": "rep"}), {"runs": "repeat"}),
    ],
)
def test_runs_in_tables(table, options):
    table.to_csv("x.csv", index=False)
    trials = read_one("x.csv", **options)
    order, ours = np.lexsort([trials.runs, trials.conditions]), np.lexsort([TEXTS, CONDITIONS])
    assert trials.runs[order].tolist() == [TEXTS[k] for k in ours]
    assert_allclose(trials.responses[order], X[ours])


def test_runs_that_look_alike_give_a_warning():
    WIDE.assign(session=list("aaAbbb")).to_csv("x.csv", index=False)
    with pytest.warns(ShapeWarning, match="Some runs differ only in case"):
        read_one("x.csv", conditions="stimulus", runs="session")


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("x.npz", {"runs": RUNS}, "not read as trials"),
        ("x.npz", {"conditions": "cond", "runs": "part"}, "no variable 'part'"),
        ("x.npz", {"conditions": "cond", "runs": [1, 2]}, "2 run labels, but it has 6 trials"),
        ("x.npz", {"conditions": "cond", "runs": "gaps"}, "The run in 'gaps' is missing for 1 trial"),
        ("x.npy", {"runs": RUNS, **REPEATS}, "one label per repeat"),
        ("x.npy", {"runs": "absent.csv", **REPEATS}, "Give --runs"),
        ("wide.csv", {"runs": "session"}, "not read as trials"),
        ("wide.csv", {"conditions": "stimulus", "runs": "part"}, "--runs names 'part'"),
        ("wide.csv", {"conditions": "stimulus", "runs": "session"}, "Line 7 has no label in column 6"),
        ("wide.csv", {"conditions": CONDITIONS, "runs": "session", "transpose": True}, "--runs must be a file"),
        ("long.csv", {"runs": "session"}, "Line 2 has no label in column 2"),
        ("long.csv", {"runs": "repeat"}, "--columns repeat=NAME"),
        ("long.csv", {"runs": RUNS}, "files of conditions or runs"),
    ],
)
def test_bad_runs(path, options, message):
    gaps = [*RUNS[:5], np.nan]
    np.savez("x.npz", rates=X, cond=CONDITIONS, gaps=gaps)
    np.save("x.npy", X.reshape(2, 3, 4))
    WIDE.assign(session=gaps).to_csv("wide.csv", index=False, na_rep="NA")
    LONG.assign(session="NA").to_csv("long.csv", index=False)
    with pytest.raises(InputError, match=message):
        read_all(path, **options)
