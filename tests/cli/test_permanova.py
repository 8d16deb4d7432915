import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm

TABLE = {"mouse": np.arange(16) // 2, "state": ["awake", "asleep"] * 8, "notes": ["good"] * 15 + [None]}


@pytest.fixture
def D(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    networks = rng.normal(size=(2, 30, 9))[[0, 1] * 8] + 0.3 * rng.normal(size=(16, 30, 9))
    result = sm.pairwise([network[:, : rng.integers(5, 10)] for network in networks]).with_metadata(TABLE)
    result.save("results/distances.npz")
    return result


def test_it_prints_and_writes_the_librarys_test(cli, D):
    status, out, err = cli("permanova", "results", "--factor", "state", "--adjust", "neurons", "--blocks", "mouse")
    expected = sm.permanova(D, "state", adjust="neurons", blocks="mouse")
    assert (status, err) == (0, "")
    assert "Adjusted for: neurons (log covariate), blocks\n" in out
    assert f"Partial R²: {expected.partial_r_squared:.3f}" in out
    assert "Confirm this on distances at equal counts" in out
    table = pd.read_csv("results/permanova.csv")
    assert table.loc[0, ["factor", "blocks"]].tolist() == ["state", "mouse"]
    pd.testing.assert_frame_equal(table.iloc[:, 3:], expected.to_frame())


def test_it_takes_some_recordings_and_a_seed(cli, D):
    flags = ("--where", "notes=good", "--permutations", 99, "--random-state", 1, "--out", "test.csv")
    out = cli("permanova", "results", "--factor", "mouse", *flags).out
    expected = sm.permanova(D.select(range(15)), "mouse", n_permutations=99, random_state=1)
    assert "test of 'mouse', taking recordings as independent" in out
    pd.testing.assert_frame_equal(pd.read_csv("test.csv").iloc[:, 3:], expected.to_frame())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--adjust age", "--adjust names the column 'age'"),
        ("--units notes", "empty for '15'"),
        ("--adjust state", "wholly confounded"),
        ("--permutations 0", "--permutations must be"),
    ],
)
def test_refusals_write_nothing(cli, D, tmp_path, flags, message):
    status, _, err = cli("permanova", "results", "--factor", "state", *flags.split())
    assert status == 1
    assert message in err
    assert not list(tmp_path.rglob("*.csv"))
