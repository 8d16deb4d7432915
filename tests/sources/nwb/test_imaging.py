import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one
from tests.sources.nwb.test_reader import new_file, save

pynwb = pytest.importorskip("pynwb")

TRACES = np.random.default_rng(0).integers(0, 999, (200, 4))
STARTS = [20, 70, 120, 170]
CUT = {"conditions": "image", "window": (0, 1)}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """10 Hz from 5 s on. The series have the last four of five regions, of which the second is no cell."""
    nwb = new_file()
    channel = pynwb.ophys.OpticalChannel(name="green", description="green", emission_lambda=500.0)
    plane = nwb.create_imaging_plane(
        name="plane", optical_channel=channel, description="L2/3", device=nwb.create_device("scope"),
        excitation_lambda=920.0, indicator="GCaMP", location="VISp",
    )  # fmt: skip
    module = nwb.create_processing_module("ophys", "ophys")
    module.add(
        [found := pynwb.ophys.ImageSegmentation(), dff := pynwb.ophys.DfOverF(), raw := pynwb.ophys.Fluorescence()]
    )
    regions = found.create_plane_segmentation(name="regions", description="regions", imaging_plane=plane)
    regions.add_column("iscell", "as suite2p writes it")
    regions.add_column("snr", "snr")
    for k in range(5):
        regions.add_roi(pixel_mask=[(k, k, 1.0)], iscell=[float(k != 2), 0.5], snr=float(k))

    def add(container, name, **options):
        rois = regions.create_roi_table_region(description="regions", region=[1, 2, 3, 4])
        container.create_roi_response_series(name=name, rois=rois, unit="au", **options)

    add(dff, "traces", data=TRACES / 100, starting_time=5.0, rate=10.0)
    add(raw, "traces", data=TRACES, timestamps=5 + np.arange(200) / 10, conversion=0.01, offset=2.0)
    nwb.add_trial_column("image", "image")
    for k, start in enumerate(STARTS):
        nwb.add_trial(5 + start / 10, 6 + start / 10, image="ab"[k % 2])
    nwb.add_invalid_time_interval(17.5, 17.6)
    nwb.add_unit(spike_times=[7.5, 12.1, 12.2])
    return save(nwb, tmp_path_factory.mktemp("nwb") / "session.nwb")


@pytest.mark.parametrize(("variable", "offset"), [("DfOverF", 0), ("ophys/Fluorescence/traces", 2)])
def test_by_a_rate_and_by_timestamps(session, variable, offset):
    with pytest.warns(ShapeWarning, match=r"1 in invalid_times\) and 1 of 4 regions \(1 that 'iscell' rejects"):
        trials = read_one(session, variable=variable, **CUT)
    expected = [TRACES[start : start + 10, [0, 2, 3]].mean(axis=0) / 100 + offset for start in (20, 70, 170)]
    assert_allclose(trials.responses, expected)
    assert trials.conditions.tolist() == ["a", "b", "b"]


@pytest.mark.filterwarnings("ignore:In .*dropped")
def test_spikes_stay_the_default_and_events_serve_both(session):
    assert_array_equal(read_one(session, **CUT).responses, [[1], [2], [0]])
    options = {"events": {"onset": [7, 12], "trial_type": ["x", "y"]}, "window": (0, 1), "bin_width": 0.5}
    assert_array_equal(read_one(session, **options).means, [[0], [1], [2], [0]])
    found = read_all(session.parent, variable="DfOverF", by_area=True, unit_filter="snr > 3", **options)
    assert_allclose(found["session/VISp"].means[:, 0], [TRACES[k : k + 5, 3].mean() / 100 for k in (20, 25, 70, 75)])
    assert len(sm.read(session, variable=["units", "DfOverF"], **CUT)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "traces", **CUT}, "Several of its series.*'ophys/DfOverF/traces'"),
        ({"variable": "dff", **CUT}, "no series 'dff'"),
        ({"variable": "DfOverF"}, "--conditions COLUMN and --window"),
        ({"variable": "DfOverF", **CUT, "bin_width": 0.05}, "longer --bin-width"),
    ],
)
def test_refusals(session, options, message):
    with pytest.raises(InputError, match=message):
        sm.read(session, **options)
