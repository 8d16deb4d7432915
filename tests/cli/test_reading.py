import inspect

import numpy as np
import pandas as pd
import pytest

from shapemetrics.cli.flags.reading import ReadOptions
from shapemetrics.sources.read import read


def test_every_flag_is_an_argument_with_the_same_default():
    _, *parameters = inspect.signature(read).parameters.values()
    assert ReadOptions().arguments() == {parameter.name: parameter.default for parameter in parameters}


@pytest.mark.parametrize(("answer", "shape"), [("yes", "2 × 3"), ("no", "3 × 3")])
def test_yes_and_no_settle_a_header(cli, tmp_path, answer, shape):
    (tmp_path / "x.csv").write_text("0,1,2\n4,0,7\n3,3,1\n")
    assert "--header yes" in cli("inspect", tmp_path).err
    assert shape in cli("inspect", tmp_path, "--header", answer, "--index", "no").out


def test_a_window_may_start_before_the_event(cli, shared):
    pytest.importorskip("pynwb")
    flags = "--conditions type --event pole_in_time --window -0.2 0.2 --by-area".split()  # noqa: SIM905
    outcome = cli("inspect", f"{shared}/data/nwb/sub*", *flags, "--trial-filter", "is_good == 1")
    assert (outcome.status, "/Thalamus" in outcome.out, "dropped" in outcome.err) == (0, True, True)


def test_the_finger_recordings(cli, shared, tmp_path):
    path = shared / "data/finger-fmri/data_recipe_correlation.mat"
    assert cli("compare", path, "--variable", "Data", "--conditions", "condVec", "--out", tmp_path).status == 0
    distances = pd.read_csv(tmp_path / "distances.csv", index_col=0).to_numpy()
    assert distances.shape == (12, 12)
    assert distances[np.triu_indices(12, 1)].mean() == pytest.approx(0.218, abs=5e-4)


@pytest.mark.parametrize("table", ["mice.csv", "a.csv"])
@pytest.mark.parametrize("listed", [False, True])
def test_tables_of_metadata_and_conditions_are_not_recordings(cli, tmp_path, table, listed):
    data = tmp_path / "data"
    data.mkdir()
    for seed, name in enumerate("abc"):
        np.savetxt(data / f"{name}.txt", np.random.default_rng(seed).normal(size=(8, 3)))
    (data / table).write_text("file,age\na,3.5\nb,4.5\nc,2.5\n")
    (data / "order.csv").write_text("w\nx\ny\nz\n" * 2)
    paths = sorted(data.iterdir()) if listed else [data]
    flags = "--metadata", data / ".." / "data" / table, "--conditions", data / "order.csv", "--no-report"
    assert cli("compare", *paths, *flags, "--out", tmp_path / "out").status == 0
    assert pd.read_csv(tmp_path / "out/distances.csv", index_col=0).shape == (3, 3)
