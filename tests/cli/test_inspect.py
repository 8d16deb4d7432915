import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_it_shows_what_is_read_and_how(cli, tmp_path):
    np.savez(tmp_path / "a.npz", rates=np.eye(3, 5, dtype="f4"))
    (tmp_path / "b.csv").write_text("Title\nodour;n1;n2\nx;0,5;1\ny;2;3,5\nz;1;0\n")
    outcome = cli("inspect", tmp_path)
    assert outcome.status == 0
    for text in ("a  3 × 5", "'rates', float32", "b  3 × 2", "semicolon", "decimal comma", "line 3", "'x', 'y', 'z'"):
        assert text in outcome.out


def test_every_problem_is_reported_beside_what_can_be_read(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3, 5))
    np.save(tmp_path / "b.npy", np.eye(5, 3))
    (tmp_path / "c.mat").touch()
    outcome = cli("inspect", tmp_path)
    assert (outcome.status, "b  5 × 3" in outcome.out) == (1, True)
    assert "c.mat'. It is empty" in outcome.err
    assert "--transpose" in outcome.err


def test_values_are_loaded_only_on_request(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.full((3, 2), np.nan))
    assert cli("inspect", tmp_path).status == 0
    assert "NaN" in cli("inspect", tmp_path, "--values").err


def test_a_file_without_responses_says_what_it_holds(cli, shared):
    outcome = cli("inspect", shared / "data/matlab-v73")
    assert (outcome.status, "cell_metrics/waveforms" in outcome.err, "stimuli × neurons" in outcome.err) == (
        1,
        True,
        True,
    )


def offered(outcome):
    """The arguments of the command with which the output ends."""
    return shlex.split(outcome.out.splitlines()[-1])[1:]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my data").mkdir()
    return np.random.default_rng(0).gamma(2, size=(2, 12, 3, 5))


def test_the_offered_command_keeps_the_flags_and_works(cli, lab):
    for k, array in enumerate(lab):
        np.save(f"my data/{k}.npy", array.reshape(36, 5).T)
    Path("events.csv").write_text("onset,odor\n1,a\n4,b\n9,c\n")
    flags = "--transpose --events events.csv --rate 2.5 --window -0.4 1.2 --exclude a --exclude b".split()  # noqa: SIM905
    arguments = offered(cli("inspect", "my data", *flags))
    assert sorted(arguments) == sorted(["compare", "my data", *flags, "--out", "results"])
    assert cli(*arguments, "--no-report").status == 0


@pytest.mark.parametrize(
    ("gap", "flags"),
    [
        ((0, 1, 2), "--nan-padded"),
        ((0, 1, 2, 3), "--missing mean-of-trials"),
        ((0, slice(None), slice(None), 3), "--missing drop-neurons"),
        ((0, 1), "--missing drop-stimuli"),
    ],
)
def test_it_adds_the_flag_that_loses_least_to_missing_values(cli, lab, gap, flags):
    lab[gap] = np.nan
    np.save("my data/x.npy", lab)
    arguments = offered(cli("inspect", "my data", "--axes", "network,stimulus,repeat,neuron"))
    assert " ".join(arguments[4:-2]) in (flags, flags.replace("drop", "mean-of-trials,drop"))
    assert cli(*arguments, "--no-report").status == 0


def test_it_adds_the_flag_for_panels_that_differ(cli, lab):
    for k, array in enumerate(lab):
        pd.DataFrame(array[:, 0], [f"odour {k + n}" for n in range(12)]).add_prefix("n").to_csv(f"my data/{k}.csv")
    outcome = cli("inspect", "my data")
    assert (outcome.status, offered(outcome)[2:4]) == (1, ["--stimuli", "shared"])
    assert "1 of 12 in '0', '1'" in cli(*offered(outcome), "--no-report").err


def test_what_only_the_user_knows_is_left_in_capitals(cli, lab):
    np.save("my data/x.npy", lab[0])
    assert offered(cli("inspect", "my data"))[2:4] == ["--axes", "NAME,NAME,NAME"]


def test_it_finds_tables_of_events_among_the_recordings(cli, lab):
    for k, array in enumerate(lab):
        np.save(f"my data/m{k}.npy", array.reshape(36, 5))
        Path(f"my data/m{k}_events.csv").write_text("onset,odor\n1,a\n4,b\n9,c\n")
    arguments = offered(cli("inspect", "my data"))
    assert " ".join(arguments[2:-2]) == "--events *events.csv --window START STOP --rate HZ"
    assert cli(*({"START": "0", "STOP": "1", "HZ": "3"}.get(one, one) for one in arguments), "--no-report").status == 0


def test_it_sees_that_symmetric_matrices_are_ready_made(cli, lab):
    for k, array in enumerate(lab):
        np.save(f"my data/{k}.npy", np.linalg.norm(array[:, None, 0] - array[:, 0], axis=2))
    assert offered(cli("inspect", "my data"))[2:-2] == ["--holds", "dissimilarities", "--metric", "rsa"]
