import subprocess
import sys

from shapemetrics.support.files import replacing, write_csv

WRITER = """
import sys
from pathlib import Path
from shapemetrics.support.files import partial, replacing

with replacing("slow.csv") as file, partial(Path()) as folder:
    file.write_text("half")
    folder.mkdir()
    (folder / "layer.npy").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_partial_files_are_cleared_once_their_writer_is_dead(tmp_path):
    (tmp_path / ".notes.partial.csv").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, **pipes) as writer:
        assert writer.stdout.readline()
        before = set(tmp_path.iterdir())
        write_csv(tmp_path / "a.csv", [[1]])
        assert set(tmp_path.iterdir()) == before | {tmp_path / "a.csv"}
        writer.kill()
    write_csv(tmp_path / "a.csv", [[1]])
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", ".notes.partial.csv"}


def test_a_writer_in_the_same_process_is_alive_too(tmp_path):
    with replacing(tmp_path / "a.csv") as file:
        file.write_text("whole")
        write_csv(tmp_path / "b.csv", [[1]])
    assert (tmp_path / "a.csv").read_text() == "whole"
