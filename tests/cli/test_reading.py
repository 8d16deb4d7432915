import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.io

import shapemetrics as sm
from shapemetrics.cli.flags.reading import ReadOptions
from shapemetrics.sources.read import read
from tests.samples import related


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


def test_a_factorial_matlab_array_with_missing_trials_reaches_a_report(cli, tmp_path):
    rng = np.random.default_rng(0)
    areas = {
        name: rng.poisson(rng.gamma(4, size=(2, 3, 4, 1, n)), (2, 3, 4, 6, n)) * 1.0
        for name, n in (("V1", 7), ("V2", 5))
    }
    for values in areas.values():
        values[:, :, :, 1:][rng.random(values[:, :, :, 1:].shape) < 0.3] = np.nan
    scipy.io.savemat(tmp_path / "x.mat", areas)
    flags = "--variable V1 --variable V2 --axes stimulus,stimulus,stimulus,repeat,neuron --missing mean-of-trials"
    assert (
        cli("compare", tmp_path / "x.mat", *flags.split(), "--preprocess", "sqrt,soft=0.5", "--out", tmp_path).status
        == 0
    )
    roots = [np.sqrt(np.nanmean(values, axis=3).reshape(24, -1)) for values in areas.values()]
    expected = sm.Procrustes().distance(*(X / (np.ptp(X, axis=0) + 0.5) for X in roots))
    assert sm.load_distances(tmp_path).values[0, 1] == pytest.approx(expected)
    assert "soft normalisation" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "as in soft=5" in cli("compare", tmp_path / "x.mat", *flags.split(), "--preprocess", "soft", "--dry-run").err


@pytest.fixture
def panels(tmp_path, monkeypatch):
    """Three mice and two models, of which the last mouse and the last model lack some odours."""
    monkeypatch.chdir(tmp_path)
    frames = [pd.DataFrame(X, [f"odour {k}" for k in range(14)]).add_prefix("n") for X in related([4, 5, 6, 3, 4], 14)]
    for name, frame, rows in zip(["a", "b", "c", "m1", "m2"], frames, [14, 14, 9, 14, 12], strict=True):
        frame[:rows].to_csv(f"{name}.csv")
    return frames


def test_shared_stimuli_are_those_of_the_recordings_that_are_used(cli, panels):
    pd.DataFrame({"file": list("abc"), "state": ["awake", "awake", "asleep"]}).to_csv("metadata.csv")
    flags = "--stimuli shared --metadata metadata.csv --where state=awake --no-report --out out".split()  # noqa: SIM905
    assert "2 representations: 14 stimuli" in cli("compare", "?.csv", *flags).out


@pytest.mark.parametrize(
    "flags", [["--stimuli", "shared"], ["--drop-stimuli", "odour 12", "--drop-stimuli", "odour 13"]]
)
def test_a_choice_of_stimuli_takes_in_the_models(cli, panels, flags):
    assert cli("rank", "a.csv", "b.csv", "--models", "m?.csv", *flags, "--no-report", "--out", "out").status == 0
    expected = sm.cross([X[:12] for X in panels[:2]], [X[:12] for X in panels[3:]], sm.Procrustes()).values.mean(axis=0)
    assert pd.read_csv("out/ranking.csv", index_col=0).distance[["m1", "m2"]].tolist() == pytest.approx(expected)
