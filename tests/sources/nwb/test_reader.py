import datetime
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all, read_one

pynwb = pytest.importorskip("pynwb")

STARTS = np.arange(12.0) + 1
ORIENTATIONS = [0.0, 90, np.nan] * 4
SPIKES = [np.sort(np.random.default_rng(k).uniform(0, 14, 300)) for k in range(6)]
SPIKES[0] = np.append(SPIKES[0], [1.0, 1.5])  # Out of order, and on both edges of a window.
GRATINGS = {"trials_table": "gratings_presentations", "conditions": "orientation", "window": (0, 0.5)}


def new_file():
    return pynwb.NWBFile("test", "test", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))


def save(nwb, path):
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(nwb)
    return path


@pytest.fixture(scope="module")
def allen(tmp_path_factory):
    """As in the Visual Coding files: areas through electrode ids, and one table per stimulus set."""
    nwb = new_file()
    group = nwb.create_electrode_group("probeA", "probe", "See electrode locations", nwb.create_device("probeA"))
    for identifier, location in ((8503, "VISp"), (8501, "LGd"), (8502, "unknown")):
        nwb.add_electrode(id=identifier, location=location, group=group)
    for name in ("peak_channel_id", "quality", "snr"):
        nwb.add_unit_column(name, name)
    for k, channel in enumerate([8501, 8503, 8503, 8501, 8502, 8503]):
        nwb.add_unit(spike_times=SPIKES[k], peak_channel_id=channel, quality="noise" if k == 5 else "good", snr=k / 10)
    gratings = nwb.create_time_intervals("gratings_presentations", "gratings")
    gratings.add_column("orientation", "degrees")
    gratings.add_column("contrast", "as text")
    for k, start in enumerate(STARTS):
        gratings.add_row(start_time=start, stop_time=start + 0.5, orientation=ORIENTATIONS[k], contrast=f"{k // 6}.0")
    nwb.create_time_intervals("flashes_presentations", "flashes").add_row(start_time=13.0, stop_time=13.5)
    nwb.add_invalid_time_interval(4.4, 4.6)
    return save(nwb, tmp_path_factory.mktemp("nwb") / "session.nwb")


def counts(units, starts, edges):
    bins = list(itertools.pairwise(edges))
    return [[sum(t + a <= s < t + b for s in SPIKES[u]) for u in units] for t in starts for a, b in bins]


def test_counts_by_area_with_what_was_dropped(allen):
    dropped = (
        r"5 of 12 trials \(4 with no condition, 1 in invalid_times\) and 2 of 6 units \(1 failing .*1 with no brain"
    )
    with pytest.warns(ShapeWarning, match=dropped):
        found = read_all(allen.parent, by_area=True, unit_filter="quality == good", **GRATINGS)
    starts = [1, 2, 5, 7, 8, 10, 11]
    assert list(found) == ["session/LGd", "session/VISp"]
    assert_array_equal(found["session/LGd"].responses, counts([0, 3], starts, [0, 0.5]))
    assert_array_equal(found["session/VISp"].responses, counts([1, 2], starts, [0, 0.5]))
    assert found["session/LGd"].conditions.tolist() == ["0", "90", "90", "0", "90", "0", "90"]


def test_bins_events_factors_and_filters(allen):
    options = GRATINGS | {"window": (-0.5, 0), "conditions": "orientation,contrast", "event": "stop_time"}
    with pytest.warns(ShapeWarning):
        trials = read_one(
            allen, bin_width=0.25, unit_filter=["snr >= 0.2", "area=VISp,LGd"], trial_filter="id > 7", **options
        )
    assert trials.stimuli == ("0/1/0", "0/1/1", "90/1/0", "90/1/1")
    assert_array_equal(trials.responses, counts([2, 3, 5], [10, 11], [0, 0.25, 0.5]))


def test_unobserved_time_is_not_silence(tmp_path):
    nwb = new_file()
    group = nwb.create_electrode_group("shank", "shank", "brain", nwb.create_device("probe"))
    nwb.add_electrode(location="brain_region: ALM; hemisphere: left", group=group)
    nwb.add_trial_column("side", "side")
    for k, start in enumerate(STARTS):
        nwb.add_trial(start, start + 0.5, side="LR"[k % 2])
    for k, spans in enumerate([[[0, 10.9]], [[0, 3.2], [3.2, 10.9]], [[0, 5.0]]]):
        nwb.add_unit(spike_times=SPIKES[k], obs_intervals=np.array(spans, float), electrodes=[0])
    with pytest.warns(ShapeWarning, match=r"2 of 12 trials.*1 of 3 units"):
        found = read_all(save(nwb, "x.nwb"), conditions="side", window=(0, 0.5), by_area=True)
    assert_array_equal(found["x/ALM"].responses, counts([0, 1], STARTS[:10], [0, 0.5]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials_table": None}, "6 units.*'gratings_presentations' .12 rows.*--trials-table"),
        ({"window": None}, "--window"),
        ({"conditions": "colour"}, "no column 'colour'.*'orientation'"),
        ({"event": "contrast"}, "does not hold times"),
        ({"unit_filter": "snr > 9"}, "None of its 6 units is left"),
        ({"unit_filter": "quality > 1"}, "must compare numbers"),
        ({"unit_filter": "good"}, "A filter is"),
        ({"max_arrays": 5}, "--max-arrays"),
    ],
)
def test_refusals(allen, options, message):
    with pytest.raises(InputError, match=f"session.nwb.*{message}"):
        read(allen, **GRATINGS | options)


def test_published_files(shared):
    with pytest.warns(ShapeWarning, match="70 of 412 trials"):
        trials = read_one(f"{shared}/data/nwb/sub*", conditions="type", event="pole_in_time", window=(0, 1))
    assert trials.responses.shape == (342, 4)
    with pytest.raises(InputError, match=r"3 units.*no rows in a table 'trials'"):
        read(shared / "data/nwb/A8604-211122.nwb")


def test_a_window_in_milliseconds(tmp_path):
    nwb = new_file()
    for start in STARTS:
        nwb.add_trial(start, start + 0.5)
    nwb.add_unit(spike_times=SPIKES[1])
    with pytest.warns(ShapeWarning, match="seconds, not milliseconds"):
        read(save(nwb, "x.nwb"), conditions=[0, 1] * 6, window=(0, 500))
