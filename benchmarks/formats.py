"""Reading a lab's formats, beside the lines that would get the same numbers from each format's own library."""

import datetime
import functools
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mne
import nibabel
import numpy as np
import pandas as pd
import pynwb
import xarray as xr

import shapemetrics as sm
from benchmarks.reading import measure
from benchmarks.timing import main, print_table
from shapemetrics.sources.files import forget

TARGET, GROWTH = 1.5, 12
RATE = 30


class Case(NamedTuple):
    name: str
    file: str
    # Writes a file of this many units of size, and gives the options that read it.
    write: Callable[[Path, int], dict[str, Any]]
    # The responses, by the format's own library.
    library: Callable[[Path, dict[str, Any]], np.ndarray]


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def events(seconds: int) -> dict[str, Any]:
    onsets = np.arange(1, seconds - 2, 2.0)
    return {"events": {"onset": onsets, "stimulus": np.arange(len(onsets)) % 20}, "window": (0, 1)}


def write_suite2p(path: Path, size: int) -> dict[str, Any]:
    (path / "plane0").mkdir(parents=True)
    for name in ("F", "Fneu"):
        np.save(path / "plane0" / name, normal(1000, 6000 * size))
    np.save(path / "plane0/iscell", np.column_stack([np.arange(1000) % 2, np.ones(1000)]))
    return {"variable": "corrected"}


def load_suite2p(path: Path, options: dict[str, Any]) -> np.ndarray:
    F, Fneu, iscell = (np.load(path / f"plane0/{name}.npy") for name in ("F", "Fneu", "iscell"))
    cells = iscell[:, 0] == 1
    return (F[cells] - 0.7 * Fneu[cells]).T


def write_kilosort(path: Path, size: int) -> dict[str, Any]:
    path.mkdir()
    rng, count = np.random.default_rng(0), 1_000_000 * size
    np.save(path / "spike_times", np.sort(rng.integers(30_000 * 500 * size, size=count)))
    np.save(path / "spike_clusters", rng.integers(300, size=count, dtype=np.int32))
    (path / "params.py").write_text("sample_rate = 30000.0\n")
    return events(500 * size)


def load_kilosort(path: Path, options: dict[str, Any]) -> np.ndarray:
    times, clusters = np.load(path / "spike_times.npy") / 30_000, np.load(path / "spike_clusters.npy")
    ids = np.flatnonzero(np.bincount(clusters))
    bounds = np.searchsorted(times, options["events"]["onset"][:, None] + options["window"])
    return np.array([np.bincount(clusters[start:stop], minlength=ids[-1] + 1)[ids] for start, stop in bounds])


def write_nwb(path: Path, size: int) -> dict[str, Any]:
    nwb = pynwb.NWBFile("benchmark", "benchmark", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    channel = pynwb.ophys.OpticalChannel(name="green", description="green", emission_lambda=500.0)
    plane = nwb.create_imaging_plane(
        name="plane", optical_channel=channel, description="plane", device=nwb.create_device("scope"),
        excitation_lambda=920.0, indicator="GCaMP", location="VISp",
    )  # fmt: skip
    module = nwb.create_processing_module("ophys", "ophys")
    module.add([found := pynwb.ophys.ImageSegmentation(), dff := pynwb.ophys.DfOverF()])
    regions = found.create_plane_segmentation(name="regions", description="regions", imaging_plane=plane)
    for k in range(500):
        regions.add_roi(pixel_mask=[(k, k, 1.0)])
    rois = regions.create_roi_table_region(description="regions", region=list(range(500)))
    data = normal(RATE * 200 * size, 500)
    dff.create_roi_response_series(name="traces", data=data, rois=rois, unit="au", rate=float(RATE))
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(nwb)
    return events(200 * size)


def load_nwb(path: Path, options: dict[str, Any]) -> np.ndarray:
    with pynwb.NWBHDF5IO(path) as io:
        traces = io.read().processing["ophys"]["DfOverF"]["traces"].data[:]
    starts = (RATE * options["events"]["onset"]).astype(int)
    return np.array([traces[start : start + RATE].mean(axis=0, dtype=float) for start in starts])


def write_nifti(path: Path, size: int) -> dict[str, Any]:
    nibabel.save(nibabel.Nifti1Image(normal(64, 64, 32, 30 * size), np.eye(4)), path)
    nibabel.save(nibabel.Nifti1Image(np.uint8(normal(64, 64, 32) > 1), np.eye(4)), path.with_name("mask.nii"))
    return {"mask": path.with_name("mask.nii")}


def load_nifti(path: Path, options: dict[str, Any]) -> np.ndarray:
    return np.asanyarray(nibabel.load(path).dataobj)[np.asanyarray(nibabel.load(options["mask"]).dataobj) > 0].T


def write_gifti(path: Path, size: int) -> dict[str, Any]:
    nibabel.save(nibabel.GiftiImage(darrays=list(map(nibabel.gifti.GiftiDataArray, normal(20 * size, 32_492)))), path)
    return {}


def write_cifti(path: Path, size: int) -> dict[str, Any]:
    cifti2 = nibabel.cifti2
    left, right = (
        cifti2.BrainModelAxis.from_mask(np.ones(32_492, bool), f"Cortex{side}") for side in ("Left", "Right")
    )
    cifti2.Cifti2Image(normal(40 * size, 64_984), (cifti2.SeriesAxis(0, 1, 40 * size), left + right)).to_filename(path)
    return {}


def write_assembly(path: Path, size: int) -> dict[str, Any]:
    rows = np.arange(6400 * size)
    coordinates = {
        "stimulus_id": ("presentation", [f"image{k}" for k in rows // 10]),
        "repetition": ("presentation", rows % 10),
        "region": ("neuroid", ["V4", "IT"] * 128),
    }
    data = xr.DataArray(normal(len(rows), 256, 1), coordinates, ("presentation", "neuroid", "time_bin"), name="rates")
    data.to_zarr(path, consolidated=False) if path.suffix == ".zarr" else data.to_netcdf(path, engine="h5netcdf")
    return {}


def load_assembly(path: Path, options: dict[str, Any]) -> np.ndarray:
    how = {"engine": "zarr", "consolidated": False} if path.suffix == ".zarr" else {"engine": "h5netcdf"}
    data = xr.load_dataarray(path, **how)
    return data.values[np.argsort(data.repetition.values, kind="stable"), :, 0].astype(float)


def write_epochs(path: Path, size: int) -> dict[str, Any]:
    count = 200 * size
    marks = np.column_stack([np.arange(count) * 300, np.zeros(count, int), np.arange(count) % 20 + 1])
    mne.EpochsArray(normal(count, 64, 250), mne.create_info(64, 250, "eeg"), marks, verbose="error").save(path)
    return {"window": (0.1, 0.3)}


def load_epochs(path: Path, options: dict[str, Any]) -> np.ndarray:
    return mne.read_epochs(path, verbose="error").get_data(copy=False)[..., 25:75].mean(axis=2)


def write_table(path: Path, size: int) -> dict[str, Any]:
    rows = (10_000 if path.suffix == ".parquet" else 1000) * size
    frame = pd.DataFrame(normal(rows, 200).astype(float), [f"image{k}" for k in range(rows)]).add_prefix("n")
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path)
    return {}


def write_rdms(path: Path, size: int) -> dict[str, Any]:
    import rsatoolbox

    rsatoolbox.rdm.RDMs(np.abs(normal(10 * size, 200 * 199 // 2)).astype(float), "correlation").save(str(path))
    return {}


def load_rdms(path: Path, options: dict[str, Any]) -> np.ndarray:
    import rsatoolbox

    return rsatoolbox.rdm.load_rdm(str(path)).get_matrices()[-1]


CASES = [
    Case("suite2p, corrected", "x", write_suite2p, load_suite2p),
    Case("Kilosort, by trial", "x", write_kilosort, load_kilosort),
    Case("NWB imaging, by trial", "x.nwb", write_nwb, load_nwb),
    Case("NIfTI with a mask", "x.nii", write_nifti, load_nifti),
    Case("NIfTI, gzipped", "x.nii.gz", write_nifti, load_nifti),
    Case("GIFTI", "x.func.gii", write_gifti, lambda path, _: np.stack(nibabel.load(path).agg_data())),
    Case("CIFTI", "x.dtseries.nii", write_cifti, lambda path, _: np.array(nibabel.load(path).dataobj)),
    Case("netCDF assembly", "x.nc", write_assembly, load_assembly),
    Case("Zarr assembly", "x.zarr", write_assembly, load_assembly),
    Case("MNE epochs", "x-epo.fif", write_epochs, load_epochs),
    Case("rsatoolbox's RDMs", "x.hdf5", write_rdms, load_rdms),
    Case("Parquet", "x.parquet", write_table, lambda path, _: pd.read_parquet(path).to_numpy()),
    Case(
        ".csv.gz",
        "x.csv.gz",
        write_table,
        lambda path, _: pd.read_csv(path, index_col=0, float_precision="round_trip").to_numpy(),
    ),
]


def ours(path: Path, options: dict[str, Any]) -> np.ndarray:
    """The last representation's responses, with nothing cached beforehand."""
    forget()
    for data in sm.read(path, **options).values():
        responses = getattr(data, "responses", data)
    return np.asarray(responses)


def run(full: bool) -> None:
    rows = []
    warnings.simplefilter("ignore")
    for case in CASES:
        results = []
        for size in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                options = case.write(path := Path(folder, case.file), size)
                jobs = [functools.partial(read, path, options) for read in (ours, case.library)]
                np.testing.assert_allclose(*(job() for job in jobs), rtol=1e-6)
                stored = sum(part.stat().st_size for part in Path(folder).rglob("*") if part.is_file())
                results.append([measure(job) for job in jobs])
        ((time_1, peak_1), (theirs_1, _)), ((time_10, peak_10), (theirs_10, _)) = results
        ratios, growths = (time_1 / theirs_1, time_10 / theirs_10), (time_10 / time_1, peak_10 / peak_1)
        verdict = "meets" if max(ratios) <= TARGET and max(growths) <= GROWTH else "MISSES"
        figures = (f"{figure:.2g}" if figure < 10 else f"{figure:.1f}" for figure in (*ratios, *growths))
        rows.append([case.name, f"{stored / 1e6:.0f} MB", f"{time_10:.2f} s", *figures, verdict])
    header = ["Format", "Size at 10 ×", "Time at 10 ×", "× the library", "At 10 ×", "× the time", "× the memory"]
    print_table("Reading, beside each format's own library", [*header, f"{TARGET} × and {GROWTH} ×"], rows)


if __name__ == "__main__":
    main(run)
