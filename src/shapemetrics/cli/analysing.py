"""What the commands that analyse a saved result share: reading it, and writing a table beside it."""

from pathlib import Path
from typing import Any

from shapemetrics.analysis.matrix import as_distances
from shapemetrics.cli.flags.metadata import MetadataFlags
from shapemetrics.cli.results import check_folder
from shapemetrics.core.distances import Distances, provenance
from shapemetrics.engine.load import load_distances
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.files import write_csv


def open_result(path: Path, flags: MetadataFlags) -> Distances:
    """The saved distances among the recordings that --where keeps, with their metadata."""
    distances = flags.apply(as_distances(load_distances(path)))
    if len(distances) < 2:
        raise InputError(f"--where leaves only {distances.labels[0]!r}, but at least 2 are needed. Widen it.")
    return distances


def destination(out: Path | None, name: str, result: Path, flags: MetadataFlags) -> Path:
    """The CSV file to write: --out itself, or `name` in that folder, or `name` beside the distances."""
    result = result.expanduser()
    home = result if result.is_dir() else result.parent
    file = home if out is None else out.expanduser()
    if out is None or file.is_dir() or not file.suffix[1:].isalpha():
        file = file / name
    elif file.suffix.lower() != ".csv":
        raise InputError(f"--out is {str(out)!r}, but the result is a CSV table. Name a .csv file, or a folder.")
    for source in (result, home / "distances.csv", flags.metadata and flags.metadata.expanduser()):
        if source and source.exists() and file.exists() and file.samefile(source):
            raise InputError(f"Writing {str(file)!r} would replace an input. Name another --out.")
    check_folder(file.parent)
    return file


def write_table(file: Path, frame: Any, distances: Distances) -> None:
    """Write a labelled result, followed by the columns of the metadata."""
    table = {"label": list(frame.index)} | {name: frame[name].tolist() for name in frame}
    metadata = provenance(distances).metadata or {}
    for name, values in metadata.items():
        # A column of the metadata whose name is taken gets a prefix.
        free = name
        while free in table or (free != name and free in metadata):
            free = f"metadata_{free}"
        table[free] = values
    write_csv(file, [list(table), *zip(*table.values(), strict=True)])
    print(f"Wrote {file}")


def describe_input(distances: Distances) -> str:
    """What was analysed, as the start of a summary."""
    metric = "" if distances.metric is None else f" under {distances.metric!r}"
    kind = {"held-out": " (held-out distances)", "approximation": " (approximate distances)"}.get(distances.kind, "")
    return f"{counted(len(distances), 'representation')}{metric}{kind}"
