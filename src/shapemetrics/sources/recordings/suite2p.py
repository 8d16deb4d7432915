"""The folders that suite2p writes. Only the plain arrays are opened, and never the pickles ops.npy and stat.npy."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapemetrics.core.labels import natural_key
from shapemetrics.sources.arrays.numpy_files import mapped_npy
from shapemetrics.sources.filters import FilteredTable, mentions, note_dropped
from shapemetrics.sources.format import Format, LabelledEntry
from shapemetrics.sources.options import Limits, Options
from shapemetrics.sources.recordings.frames import FRAME_OPTIONS, frames_entry
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# suite2p's own default. The one that a run used is in a pickle.
_NEUROPIL = 0.7
_SIGNALS = ("F", "spks", "Fneu")
_CORRECTED = re.compile(r"(?:neuropil[-_ ])?corrected|F\s*-\s*(\d*\.?\d+)\s*\*?\s*Fneu", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Traces:
    """Loads frames × regions: a signal, less a multiple of the neuropil."""

    # Each plane's folder, and the mask of its regions that are used.
    planes: list[tuple[Path, Array]]
    signal: str
    neuropil: float
    frames: int
    limits: Limits

    def __call__(self) -> Array:
        parts = []
        for folder, kept in self.planes:
            self.limits.admit(8 * self.frames * int(kept.sum()), "Its traces")
            parts.append(_stored(folder, self.signal, len(kept))[kept, : self.frames])
            if self.neuropil:
                parts[-1] = parts[-1] - self.neuropil * _stored(folder, "Fneu", len(kept))[kept, : self.frames]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).T


def _stored(folder: Path, name: str, regions: int) -> Array:
    """Regions × frames."""
    values = mapped_npy(folder / f"{name}.npy")
    if values.ndim != 2 or len(values) != regions or not values.shape[1]:
        raise InputError(
            f"{folder.name}/{name}.npy has shape {values.shape}, but iscell.npy has {counted(regions, 'region')}, so "
            "they come from different runs. Run suite2p again, or name the .npy file itself."
        )
    return values


def _list_planes(label: str, path: Path, options: Options) -> list[LabelledEntry]:
    signal, neuropil = _signal(options.variable)
    folders = [path] if (path / "iscell.npy").exists() else _planes(path)
    verdicts = [_verdicts(folder) for folder in folders]
    plane = np.repeat(np.arange(len(folders)), list(map(len, verdicts)))
    accepted, probability = np.concatenate(verdicts).T
    _note_other_curation(label, path, accepted)
    numbers = np.array([int(re.sub(r"\D", "", folder.name) or 0) for folder in folders])
    ids = np.concatenate([np.arange(len(one)) for one in verdicts])
    columns = {"iscell": accepted, "probability": probability, "plane": numbers[plane], "id": ids}
    regions = FilteredTable("iscell.npy", "region", len(plane), columns)
    if not mentions(options.unit_filter, "iscell"):
        regions.drop(accepted == 0, "that iscell rejects")
    by_default = int((~regions.kept).sum())
    regions.apply(options.unit_filter)
    if (~regions.kept).sum() > by_default:
        note_dropped(label, regions)
    lengths = [_stored(folder, signal, len(one)).shape[1] for folder, one in zip(folders, verdicts, strict=True)]
    # A recording that stops within a volume leaves the first planes one frame longer.
    if max(lengths) > min(lengths) + 1:
        note(f"Its planes have from {min(lengths):,} to {max(lengths):,} frames, and were cut to the fewest.", label)
    what = f"F − {neuropil:g} Fneu" if neuropil else signal
    label = f"{label}/{options.variable}" if len(options.variables) > 1 else label
    areas = np.array([folder.name for folder in folders])[plane] if options.by_area else None
    listed = []
    for name, mine in regions.parts(label, areas):
        planes = [(folder, mine[plane == k]) for k, folder in enumerate(folders) if mine[plane == k].any()]
        how = f"suite2p's {what} in {counted(len(planes), 'plane')}, "
        how += f"{int(mine.sum()):,} of {counted(sum(len(kept) for _, kept in planes), 'region')}"
        loader = _Traces(planes, signal, neuropil, min(lengths), options.limits)
        listed.append(frames_entry(name, loader, (min(lengths), int(mine.sum())), how, options))
    return listed


def _signal(variable: str | None) -> tuple[str, float]:
    """The array that a variable names, and the multiple of the neuropil to take from it."""
    if corrected := _CORRECTED.fullmatch(variable or ""):
        return "F", float(corrected[1] or _NEUROPIL)
    if (name := (variable or "F").removesuffix(".npy")) not in _SIGNALS:
        raise InputError(
            f"A suite2p folder has no {variable!r}. Give --variable (variable=) F, spks, Fneu, or corrected for "
            f"F − {_NEUROPIL} Fneu. For another share of the neuropil, write it out, as in 'F-0.8*Fneu'."
        )
    return name, 0.0


def _planes(path: Path) -> list[Path]:
    folders = (folder for folder in path.iterdir() if re.fullmatch(r"plane\d+", folder.name) and folder.is_dir())
    # A plane that was left out as flyback has a folder, but no traces.
    return sorted((folder for folder in folders if (folder / "F.npy").exists()), key=lambda one: natural_key(one.name))


def _verdicts(folder: Path) -> Array:
    """Regions × 2: whether each is a cell, and the classifier's probability of that."""
    values = mapped_npy(folder / "iscell.npy")
    if values.ndim != 2 or values.shape[1] != 2 or not np.isin(values[:, 0], (0, 1)).all():
        raise InputError(
            f"{folder.name}/iscell.npy, of shape {values.shape}, is not a 0 or 1 and a probability for each region. "
            "Save it again from suite2p."
        )
    return np.array(values, float)


def _note_other_curation(label: str, path: Path, accepted: Array) -> None:
    """suite2p's window for all planes saves its choices under 'combined' alone."""
    if (path / "combined/iscell.npy").exists() and not np.array_equal(_verdicts(path / "combined")[:, 0], accepted):
        note(
            "The cells were chosen by each plane's iscell.npy, but combined/iscell.npy accepts others. If you curated "
            "the combined view, name the folder 'combined' itself.",
            label,
        )


SUITE2P = Format(
    "suite2p",
    _list_planes,
    markers=("F.npy+iscell.npy", "plane0/F.npy+plane0/iscell.npy", "plane1/F.npy+plane1/iscell.npy"),
    options=("variable", "by_area", "unit_filter", *FRAME_OPTIONS),
    family="suite2p folders",
)
