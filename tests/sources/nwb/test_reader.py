import datetime
import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError, ShapeWarning, permutation_test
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


def session(starts, spikes, length=0.5):
    nwb = new_file()
    for start in starts:
        nwb.add_trial(float(start), float(start) + length)
    for times in spikes:
        nwb.add_unit(spike_times=np.array(times, float))
    return save(nwb, "x.nwb")


def test_a_spike_on_an_edge_belongs_to_what_follows():
    path = session([0, 0.1], [[0.3]])
    assert read_one(path, conditions="id", window=(0, 0.4), bin_width=0.1).responses[:4, 0].tolist() == [0, 0, 0, 1]
    assert not read_one(path, conditions="id", window=(0, 0.2)).responses.any()


@pytest.mark.parametrize(
    ("rate", "origin", "types"),
    [
        (1000, 0, "dd"),
        (30_000, 40_000, "dd"),
        (30_000, 1_700_000_000, "dd"),
        (1000, 3600, "fd"),
        (1000, 3600, "df"),
        (1000, 15_000, "ff"),
        (30_000, 150, "ff"),
    ],
)
def test_counts_are_those_of_integer_ticks(rng, rate, origin, types):
    events = (origin + np.arange(1, 41)) * rate + rng.integers(rate // 10, size=40)
    edges = events[:, None] + np.arange(-2, 6) * rate // 20
    ticks = [edges.ravel() + shift for shift in (-1, 0, 1)]
    ticks = [own[rng.random(own.size) < 0.6] for own in ticks]
    path = session((events / rate).astype(types[0]), [(own / rate).astype(types[1]) for own in ticks])
    found = read_one(path, conditions="id", window=(-0.1, 0.25), bin_width=0.05)
    assert_array_equal(found.responses.T, [np.diff(np.searchsorted(own, edges)).ravel() for own in ticks])


@pytest.mark.parametrize("change", [lambda times: times * 1000, lambda times: times % 1, lambda times: times + 5000])
def test_spikes_on_another_clock(change, cli):
    spikes = [change(times) for times in SPIKES[1:]]
    message = f"spike times run from {np.min(spikes):g} to {np.max(spikes):g}, but the trials from 1 to 12.5 s"
    assert message in cli("inspect", session(STARTS, spikes), "--conditions", "id", "--window", 0, 0.5).err


@pytest.mark.parametrize(
    ("starts", "spikes"),
    [
        (STARTS, [[], [3.1, 3.2], [3.7]]),
        (STARTS[:2], [np.arange(0, 3600, 0.7)]),
        (STARTS + 1000, [np.arange(0, 3600, 30)]),
        (STARTS, [np.r_[3.0, np.arange(0, 14, 0.1), 3.1]]),
    ],
)
def test_sparse_units_and_few_trials_raise_no_alarm(starts, spikes):
    trials = read_one(session(starts, spikes), conditions="id", window=(0, 0.5))
    assert trials.responses.shape == (len(starts), len(spikes))


def test_spikes_and_trials_both_in_milliseconds():
    with pytest.warns(ShapeWarning, match="both seem to be in milliseconds"):
        read(session(1000 * STARTS, [1000 * SPIKES[1]], length=500), conditions="id", window=(0, 1))


def test_some_units_relative_to_their_trials():
    with pytest.warns(ShapeWarning, match="spike times of 2 of 3 units run from"):
        read(session(STARTS, [SPIKES[1], SPIKES[2] % 1, SPIKES[3] % 1]), conditions="id", window=(0, 0.5))


def probes(*invalid):
    """Units 0 and 1 lie on probe A, in V1 and LM. Units 2 and 3 lie on probe B, in LM and AL."""
    nwb = new_file()
    groups = [nwb.create_electrode_group(n, n, "brain", nwb.create_device(n)) for n in ("probeA", "probeB")]
    nwb.add_unit_column("peak_channel_id", "id")
    for unit, area in enumerate(["V1", "LM", "LM", "AL"]):
        nwb.add_electrode(id=90 - unit, location=area, group=groups[unit // 2])
        nwb.add_unit(spike_times=SPIKES[unit], peak_channel_id=90 - unit)
    nwb.add_trial_column("side", "side")
    for k, start in enumerate(STARTS):
        nwb.add_trial(start, start + 0.5, side="N/A" if k == 11 else "LR"[k % 2])
    for start, stop, name in invalid:
        nwb.add_invalid_time_interval(start, stop, tags=["EcephysProbe", "123", name])
    return save(nwb, "x.nwb")


@pytest.mark.parametrize(
    ("invalid", "expected"),
    [
        ([(0.9, 2.2, "ProbeB")], {"AL": ([3], 2), "LM": ([1], 0), "V1": ([0], 0)}),
        ([(0.9, 2.2, "all_probes")], {"AL": ([3], 2), "LM": ([1, 2], 2), "V1": ([0], 2)}),
        ([(0.9, 2.2, "noise")], {"AL": ([3], 2), "LM": ([1, 2], 2), "V1": ([0], 2)}),
        ([(0.9, 2.2, "probeF")], {"AL": ([3], 0), "LM": ([1, 2], 0), "V1": ([0], 0)}),
        ([(0.0, 20.0, "probeB")], {"LM": ([1], 0), "V1": ([0], 0)}),
        ([(0.9, 1.2, "probeA"), (0.9, 2.2, "probeB")], {"AL": ([3], 2), "LM": ([1], 1), "V1": ([0], 1)}),
    ],
)
def test_invalid_times_concern_the_tagged_probe(invalid, expected):
    with pytest.warns(ShapeWarning) as caught:
        found = read_all(probes(*invalid), conditions="side", window=(0, 0.5), by_area=True)
    assert "1 with no condition" in str(caught[0].message)
    assert list(found) == [f"x/{area}" for area in expected]
    for area, (units, first) in expected.items():
        assert_array_equal(found[f"x/{area}"].responses, counts(units, STARTS[first:11], [0, 0.5]))


def test_pooled_probes_lose_units_unless_none_would_be_left():
    options = {"conditions": "id", "window": (0, 0.5)}
    with pytest.warns(ShapeWarning, match="dropped 2 of 4 units, whose probes have invalid_times"):
        found = read_one(probes((0.9, 1.2, "probeB")), **options)
    assert_array_equal(found.responses, counts([0, 1], STARTS, [0, 0.5]))
    with pytest.warns(ShapeWarning, match="dropped 2 of 12 trials, in the invalid_times of its probes"):
        found = read_one(probes((0.9, 1.2, "probeB"), (1.9, 2.2, "probeA")), **options)
    assert_array_equal(found.responses, counts(range(4), STARTS[2:], [0, 0.5]))


def test_the_advised_filter_reads_one_probe():
    path, options = probes((0.9, 1.2, "probeB")), {"conditions": "id", "window": (0, 0.5)}
    with pytest.warns(ShapeWarning) as caught:
        read(path, **options)
    advised = re.search(r"--unit-filter '(.*?)'", str(caught[0].message))[1]
    with pytest.warns(ShapeWarning, match="dropped"):
        found = read_one(path, unit_filter=advised, **options)
    assert_array_equal(found.responses, counts([2, 3], STARTS[1:], [0, 0.5]))


def test_the_bins_of_a_stimulus_are_resampled_together(rng):
    trials = read_one(session(STARTS, SPIKES), conditions="id", window=(0, 0.6), bin_width=0.2)
    X, plain = rng.normal(size=(36, 3)), np.asarray(trials.means)
    null = permutation_test(X, trials, n_permutations=9).null
    assert np.allclose(null, permutation_test(X, plain, n_permutations=9, groups=np.arange(36) // 3).null)
    assert not np.allclose(null, permutation_test(X, plain, n_permutations=9).null)


def test_each_bin_has_the_run_of_its_trial(allen):
    with pytest.warns(ShapeWarning, match="dropped"):
        assert "".join(read_one(allen, runs="contrast", bin_width=0.25, **GRATINGS).runs) == "0" * 6 + "1" * 8
    with pytest.raises(InputError, match="run is missing for 4 trials, first for trial 2"):
        read(allen, runs="orientation", **GRATINGS | {"conditions": "contrast"})
