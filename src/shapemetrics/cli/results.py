"""What `compare` and `demo` leave in their folder, and say about it."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shapemetrics.core.distances import Distances, distinct_pairs, neuron_counts, provenance
from shapemetrics.core.metric import traits_of
from shapemetrics.engine.forecast import Forecast
from shapemetrics.engine.load import FILE_NAME
from shapemetrics.report.page.write import write_report
from shapemetrics.report.text import display_labels
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.files import write_csv
from shapemetrics.support.memory import format_size
from shapemetrics.support.notes import captured
from shapemetrics.support.types import Array

_KINDS = {
    "distance": "distance",
    "held-out": "held-out distance",
    "approximation": "approximate distance",
}


def check_folder(out: Path) -> None:
    """Refuse, before the work, a folder that the results could not be written to."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        problem = "may not be written to" if existing.is_dir() else "is a file"
        raise InputError(f"Cannot write to {str(out)!r}, because {str(existing)!r} {problem}. Name another --out.")


def write_results(result: Distances, out: Path, *, report: bool) -> list[Path]:
    """Write the result's files, and return their paths."""
    tables = {"distances.csv": result.values, "distances_low.csv": result.low, "distances_high.csv": result.high}
    written = [out / FILE_NAME]
    result.save(written[0])
    # What an earlier run left here would pass for part of this result.
    for name in (*tables, "report.html"):
        (out / name).unlink(missing_ok=True)
    for name, matrix in tables.items():
        if matrix is not None:
            write_csv(out / name, _matrix_rows(result, matrix))
            written.append(out / name)
    if report and _write_report(result, out / "report.html"):
        written.append(out / "report.html")
    return written


def _matrix_rows(result: Distances, matrix: Array) -> Iterator[list[object]]:
    yield ["", *result.columns]
    for label, row in zip(result.labels, matrix, strict=True):
        yield [label, *row.tolist()]


def _write_report(result: Distances, path: Path) -> bool:
    try:
        # The page shows its own caveats.
        with captured():
            write_report(result, path)
    except Exception as error:  # the distances are saved, and no fault of drawing may make the run look failed
        print(f"warning: The distances are saved, but the report could not be drawn: {error}", file=sys.stderr)
        return False
    return True


def print_summary(result: Distances, written: list[Path]) -> None:
    values, labels, details = distinct_pairs(result), display_labels(result.labels, 50), result.details
    neurons, stimuli = neuron_counts(result), (provenance(result).rows[0].shape or (0,))[0]
    assert neurons is not None
    widths = f"{neurons.min():,}" + f" to {neurons.max():,}" * int(neurons.max() > neurons.min())
    print(f"{counted(len(result), 'representation')}: {stimuli:,} stimuli, {widths} neurons")
    unit = ", in radians" if traits_of(result.metric).ground == "angular" else ""
    print(f"{counted(len(values), _KINDS[result.kind])} under {result.metric!r}{unit}")
    print(f"  mean      {values.mean():#.3g}")
    for name, extreme in (("closest ", values.min()), ("farthest", values.max())):
        row, column = next((i, j) for i, j in np.argwhere(result.values == extreme) if i != j)
        print(f"  {name}  {extreme:#.3g}  {labels[row]}  and  {labels[column]}")
    if result.low is not None and result.high is not None:
        width = np.median((result.high - result.low)[~np.eye(len(result), dtype=bool)])
        print(f"  {100 * details['confidence']:g}% intervals over stimuli, of median width {width:#.3g}")
    if floors := list(details.get("noise_floor", {}).values()):
        print(
            f"  noise floor {np.median(floors):#.3g} (the median; from {min(floors):#.3g} to {max(floors):#.3g}): "
            "the distance between two halves of one recording's trials"
        )
    if "reused" in details:
        print(f"  {counted(details['reused'], 'pair')} taken over from earlier work")
    print("Wrote", ", ".join(map(str, written)))


def print_forecast(forecast: Forecast, networks: int, *, checkpoint: bool) -> None:
    # Per entry: 8 bytes in the .npz and about 19 in the .csv.
    disk = [f"{format_size(27 * networks**2)} of results"]
    disk += [f"{format_size(forecast.checkpoint)} of checkpoint"] * checkpoint
    disk += [f"{format_size(forecast.spill)} of temporary features"] * bool(forecast.spill)
    known = f" ({forecast.reused:,} more are known)" if forecast.reused else ""
    print(f"Pairs   {forecast.pairs:,}{known}, among {counted(networks, 'representation')}")
    print(f"Memory  up to {format_size(forecast.memory)}")
    print(f"Disk    {', '.join(disk)}")
    print(f"Time    about {_duration(forecast.seconds)}")


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.{0 if seconds > 10 else 1}f} seconds"
