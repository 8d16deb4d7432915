"""Tables in the layouts that lab programs export. Each file in cases/ holds 40 rows of 6 real neurons."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shapemetrics as sm
from shapemetrics.core.representation import represent
from tests.sources.helpers import read_all, read_one
from tests.sources.tables.helpers import write

CASES = Path(__file__).parent / "cases"
TRACES = np.loadtxt(CASES / "matlab-writetable.csv", delimiter=",", skiprows=1)[:, 1:]
MEANS = np.loadtxt(CASES / "imagej-named-rois.csv", delimiter=",", skiprows=1)[:, 1:]
WORM = ["AVAL", "AVAR", "RIML", "RIMR", "AIBL", "AIBR"]


def test_several_measures_of_each_neuron(cli):
    path = CASES / "imagej-measurements.csv"
    assert "--neurons 'Mean*'" in cli("inspect", path).err
    assert "40 × 12" in cli("inspect", path, "--neurons", "Mean*", "--neurons", "Max?").out
    assert_array_equal(read_one(path, neurons="Mean*"), MEANS)
    assert read_one(path, neurons="*").shape == (40, 24)
    with pytest.raises(sm.InputError, match=r"'mean\*' matches none of .*'Mean1'"):
        sm.read(path, neurons="mean*")
    with pytest.warns(sm.ShapeWarning, match="'Mode1' matches no"):
        sm.read(path, neurons=["Mean1", "Mode1"])


@pytest.mark.parametrize(
    ("other", "wanted", "pattern"),
    [("{}_sem", "{}_mean", "*mean"), ("{} raw", "{} dFF", "*dFF")],
)
def test_unnumbered_measures_may_be_features_and_only_warn(other, wanted, pattern):
    columns = {}
    for name, trace in zip(WORM, TRACES.T, strict=True):
        columns |= {other.format(name): np.full(40, 50), wanted.format(name): trace}
    with pytest.warns(sm.ShapeWarning) as caught:
        assert read_one(write(pd.DataFrame(columns).to_csv())).shape == (40, 12)
    assert f"--neurons {pattern!r}" in str(caught[0].message)
    found = read_one("x.csv", neurons=pattern)
    assert_array_equal(found, TRACES)
    assert list(found.index) == list(map(str, range(40)))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("wanted", "other"),
    [("Mean({})", "Area({})"), ("roi{}", "neuropil_roi{}"), ("roi_{}", "roi_raw_{}"), ("F_{}", "Fneu_{}")],
)
def test_the_suggested_pattern_reads_the_responses(cli, wanted, other, transpose):
    columns = {}
    for k, trace in enumerate(TRACES.T):
        columns |= {wanted.format(k): trace, other.format(k): trace[::-1] + 50}
    frame = pd.DataFrame(columns, [f"s{k}" for k in range(40)])
    path = write((frame.T if transpose else frame).to_csv())
    pattern = re.search(r"as with --neurons '(.*?)'", cli("inspect", path, *["--transpose"] * transpose).err)[1]
    assert_array_equal(read_one(path, neurons=pattern, transpose=transpose), TRACES)


def test_rejected_neurons_of_a_transposed_table():
    frame = pd.read_csv(CASES / "inscopix-rejected.csv", header=None, dtype=str)
    with pytest.warns(sm.ShapeWarning, match="3 neurons of 9 as rejected"):
        assert read_one(write(frame.T.to_csv(header=False, index=False)), transpose=True, header=True).shape == (40, 6)


def test_a_second_column_of_labels_is_doubted_too():
    values = np.column_stack([np.arange(1, 41), np.arange(40) % 4 + 1, TRACES])
    path = write(pd.DataFrame(values).to_csv(header=False, index=False))
    with pytest.raises(sm.InputError, match=r"Column 1 .*--index yes"):
        sm.read(path)
    with pytest.warns(sm.ShapeWarning, match=r"Column 2 .*--index '#1,#2'"):
        sm.read(path, index=True)
    assert_array_equal(read_one(path, index="#1,#2"), TRACES)


@pytest.mark.parametrize("first", [np.arange(200) % 4 + 1, np.repeat([0, 0.1, 1, 10], [140, 20, 20, 20])])
def test_a_planned_first_column_beside_counts_is_never_silent(cli, rng, first):
    path = write(pd.DataFrame(np.column_stack([first, rng.poisson(30, (200, 6))])).to_csv(header=False, index=False))
    assert "may label the rows" in cli("inspect", path).err


def test_lookalike_conditions_warn_once_with_the_file():
    frame = pd.DataFrame(TRACES, ["Left", *["left"] * 19, *["right"] * 20]).add_prefix("n")
    with pytest.warns(sm.ShapeWarning, match="differ only in case.*concerns 'x'") as caught:
        sm.read(write(frame.to_csv(index_label="side")), conditions="side")["x"]
    assert len(caught) == 1


def test_a_frame_from_a_file_is_judged_again_once_its_labels_are_a_column():
    frame = read_one(write(pd.DataFrame(TRACES, np.arange(40) * 3).add_prefix("n").to_csv(index_label="odor")))
    frame.index = frame.index.astype(int).rename("odor")
    assert_array_equal(represent(frame.iloc[:, :4].reset_index(), "X").values, TRACES[:, :4])


def test_a_continuous_feature_with_a_label_s_name_is_not_dropped_silently():
    with pytest.warns(sm.ShapeWarning, match="'condition' were taken to label the rows"):
        represent(
            pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["size", "condition", "taste"]), "X"
        )


@pytest.mark.parametrize("names", ["E1 I1 E2 I2", "area1_n1 area1_n2 area2_n1 area2_n2", "a_x a_y b_x b_y"])
def test_kinds_of_neurons_are_not_measures(X, names):
    assert_array_equal(read_one(write(pd.DataFrame(X, columns=names.split()).to_csv(index=False))), X)


def test_patterns_leave_labels_alone_and_reach_long_and_transposed_tables(frame, X):
    frame = frame.rename_axis("name")
    assert list(read_one(write(frame.to_csv()), neurons="n*").index) == list(frame.index)
    assert_array_equal(read_one(write(frame.T.to_csv()), neurons="n[13]", transpose=True), X[:, ::2])
    long = frame.rename_axis(index="odor", columns="neuron").stack().rename("value").to_csv()
    assert_array_equal(read_one(write(long), neurons=["n1", "n3"]).loc[frame.index], X[:, ::2])


def test_named_regions_and_a_header_without_a_corner(cli):
    assert_array_equal(read_one(CASES / "imagej-named-rois.csv"), MEANS)
    path = CASES / "r-write-table.txt"
    assert "40 × 6" in cli("inspect", path).out
    for text in (path.read_text(), path.read_text().replace('"', ""), path.read_text().replace('"s', '"')):
        found = read_one(write(text))
        assert_array_equal(found, TRACES)
        assert found.columns[0] == "100"


def test_rejected_cells_are_left_out(cli):
    path = CASES / "inscopix-rejected.csv"
    with pytest.warns(sm.ShapeWarning, match="3 neurons of 9 as rejected, and they were left out"):
        assert_array_equal(read_one(path), TRACES)
    with pytest.warns(sm.ShapeWarning, match="3 neurons of 9 as rejected, but"):
        assert read_one(path, neurons="*").shape == (40, 9)
    assert "ignored  'C06' ... 'C08'" in cli("inspect", path).out
    with pytest.raises(sm.InputError, match="9 neurons of 9"):
        sm.read(write(path.read_text().replace("accepted", "rejected")))


@pytest.mark.filterwarnings("ignore:Some row labels repeat")
@pytest.mark.parametrize("first_line", [0, 1])
@pytest.mark.parametrize("name", ["matlab-writetable.csv", "concentration-column.csv"])
def test_a_first_column_unlike_the_others(cli, name, first_line):
    write("".join((CASES / name).read_text().splitlines(keepends=True)[first_line:]))
    assert "pass --index yes; if it holds responses, --index no" in cli("inspect", "x.csv").err
    assert_array_equal(read_one("x.csv", index=True), TRACES)
    assert read_one("x.csv", index=False).shape == (40, 7)


@pytest.mark.parametrize("levels", [[0.25, 0.5], [1, 10, 100, 1000], [0.01, 0.02, 0.03, 0.04]])
@pytest.mark.parametrize("counts", [False, True])
def test_other_factors(rng, levels, counts):
    responses = rng.poisson(5, (40, 6)) if counts else TRACES
    np.savetxt("x.csv", np.c_[rng.permutation(np.resize(levels, 40)), responses], "%g", ",")
    with pytest.raises(sm.InputError, match="--index yes"):
        sm.read("x.csv")


def test_quiet_and_sparse_neurons_are_not_factors(rng):
    for _ in range(10):
        counts = rng.poisson([rng.uniform(0.1, 2), 20, 5, 50, 1, 9], (40, 6))
        for values in (counts, counts > 1, counts / 0.3, TRACES * (counts == 1)):
            np.savetxt("x.csv", values, "%g", ",", header="Var1,Var2,Var3,Var4,Var5,Var6", comments="")
            assert read_one("x.csv").shape == (40, 6)


def test_a_first_row_of_zeros_is_not_a_second_header(frame):
    frame.iloc[0] = 0
    assert_array_equal(read_one(write(frame.reset_index(drop=True).to_csv())), frame)


def test_clocks_that_drift(cli):
    command = "compare", CASES / "inscopix-clocks", "--out", "out", "--no-report"
    assert "--match-rows position" in cli(*command).err
    assert "Rows are matched by position." in cli(*command, "--match-rows", "position").out
    assert sm.load_distances("out")["s0", "s1"] < 1e-7
    assert sm.pairwise(sm.read(CASES / "inscopix-clocks", match_rows="position"))["s0", "s1"] < 1e-7


def test_a_long_table_that_was_cut_off():
    lines = [f"s{row},n{column},{value:.3f}\n" for (column, row), value in np.ndenumerate(TRACES.T)]
    header = "stimulus,neuron,value\n"
    with pytest.warns(sm.ShapeWarning, match="cut off"):
        assert read_one(write(header + "".join(lines[:120])[:-2])).shape == (40, 3)
    assert read_one(write(header + "".join(lines)[:-1])).shape == (40, 6)
    with pytest.raises(sm.InputError, match=r"lacks 39 values.*cut off"):
        sm.read(write(header + "".join(lines[:121])[:-2]))
    recordings = [f"{mouse},{line}" for mouse in "abc" for line in lines]
    with pytest.warns(sm.ShapeWarning, match="cut off"):
        read_all(write("mouse," + header + "".join(recordings[:-40])[:-1]))


def test_labels_that_look_alike(cli):
    sides = ["Left"] + ["left"] * 9 + ["right"] * 30
    wide = pd.DataFrame(TRACES, pd.Index(sides, name="stimulus"), WORM)
    long = wide.assign(trial=range(40)).reset_index().melt(["stimulus", "trial"], var_name="neuron")
    np.save("x.npy", TRACES)
    for arguments in (
        [write(wide.to_csv())],
        ["x.csv", "--conditions", "stimulus"],
        ["x.npy", "--conditions", write("\n".join(sides), "sides.csv")],
        [write(long.to_csv(index=False), "long.csv")],
        [write(long.to_csv(index=False).replace("Left", "left", 5), "broken.csv")],
    ):
        assert cli("inspect", *arguments, "--values").err.count("'Left' and 'left'") == 1
    with pytest.warns(sm.ShapeWarning, match="'Left' and 'left'"):
        sm.read("long.csv")


@pytest.mark.parametrize("order", [["stimulus", "frame"], ["Time (s)", "stimulus"]])
@pytest.mark.parametrize("trials", [False, True])
def test_the_frames_of_a_stimulus_belong_together(order, trials):
    movies = [f"clips/{name}" for name in "abcdefgh" for _ in range(5)]
    labels = pd.DataFrame({name: movies if name == "stimulus" else [*range(5)] * 8 for name in order})
    write(labels.join(pd.DataFrame(TRACES, columns=WORM)).to_csv(index=False))
    rows = represent(read_one("x.csv", conditions=",".join(order) if trials else None), "x").rows
    assert sorted(rows.stimulus_groups) == movies
    assert all(group in label for group, label in zip(rows.stimulus_groups, rows.labels, strict=True))
