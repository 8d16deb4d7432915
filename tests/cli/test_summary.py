import numpy as np
import pandas as pd
import pytest

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 4)), list("abcde"), ["n1", "n2", "n3", "n4"])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for k in range(30):
        FRAME.iloc[:, : 3 + k % 2].assign(trial=range(5)).to_csv(tmp_path / f"data/m{k}.csv", index_label="odor")
    for name in ("a.nc", "b.NC", "c.1.csv.gz", "README.txt", ".DS_Store", "extraction.json", "report.html", "old.mp4"):
        (tmp_path / "data" / name).touch()
    return tmp_path / "data"


@pytest.mark.parametrize("pattern", ["", "../dat*"])
@pytest.mark.parametrize("command", ["inspect", "compare"])
def test_what_was_read_is_summed_up(cli, folder, command, pattern):
    flags = ["--out", folder.parent / "out", "--no-report"] * (command == "compare")
    assert (
        f"Columns of 30 tables, such as '{'data/' * bool(pattern)}m0':\n"
        "  neurons  3 to 4: 'n1' ... 'n4'\n"
        "  labels   'odor'\n"
        "  ignored  'trial'\n"
        "Rows are matched by label, in the order 'a', 'b', 'c', 'd' and 1 more.\n"
        "Passed over 4 files: 2 .nc ('a.nc', ...), 1 .csv.gz ('c.1.csv.gz'), 1 .txt ('README.txt').\n"
        "To read one such as 'a.nc' too, name it, or give a glob that matches it.\n"
    ) in cli(command, folder / pattern, "--exclude", "old*", *flags).out


def test_many_layouts_take_few_lines_and_cannot_steer_the_terminal(cli, tmp_path):
    for k in range(20):
        FRAME.to_csv(tmp_path / f"m{k}.csv", index_label=f"\x1b[2J{k}")
    (tmp_path / "x.\x1b[2J").touch()
    out = cli("compare", tmp_path, "--dry-run").out
    assert ("Other columns in 17 tables" in out, "\x1b" in out, len(out.splitlines())) == (True, False, 16)


def test_patterns_that_leave_only_unknown_formats(cli, folder):
    error = cli("inspect", folder, *(f"--exclude={name}" for name in ("m*.csv", "*.nc", "*.NC", "*.gz"))).err
    assert ("old.mp4" in error, "formats that can be read" in error, "Every file" in error) == (True, True, False)
