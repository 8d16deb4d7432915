"""Traces in any format, cut into trials by a table of events."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one

TRACES = np.random.default_rng(0).normal(size=(300, 3))
# On the frames' own ticks, which are no round numbers in binary.
STARTS = [3, 41, 77, 110, 163, 201]
EVENTS = pd.DataFrame({"onset": np.divide(STARTS, 30), "trial_type": list("ababab"), "block": [1, 1, 2, 2, 3, 3]})
CUT = {"events": "events.csv", "rate": 30, "window": (0, 0.4)}


@pytest.fixture(autouse=True)
def _files(_in_scratch_folder):
    np.save("x.npy", TRACES)
    EVENTS.to_csv("events.csv", index=False)


def means(starts, first, last):
    return [TRACES[start + first : start + last].mean(axis=0) for start in starts]


@pytest.mark.parametrize("events", ["events.csv", EVENTS, EVENTS.to_dict("list")], ids=lambda one: type(one).__name__)
def test_a_window_holds_its_first_frame_and_not_its_last(events):
    trials = read_one("x.npy", **CUT | {"events": events}, runs="block")
    assert_allclose(trials.responses, means(STARTS, 0, 12))
    assert (trials.conditions.tolist(), trials.runs.tolist()) == (list("ababab"), list("112233"))


def test_bins_filters_and_trials_outside_the_recording():
    options = CUT | {
        "window": (-0.2, 0.2),
        "bin_width": 0.2,
        "trial_filter": "block < 3",
        "conditions": "trial_type,block",
    }
    with pytest.warns(ShapeWarning, match=r"3 of 6 trials \(2 failing 'block < 3', 1 not within the recording\)"):
        trials = read_one(".", **options)
    assert trials.stimuli == ("a/2/0", "a/2/1", "b/1/0", "b/1/1", "b/2/0", "b/2/1")
    assert_allclose(trials.responses[::2], means(STARTS[1:4], -6, 0))
    assert_allclose(trials.responses[1::2], means(STARTS[1:4], 0, 6))


def test_a_table_brings_its_own_clock_and_a_pause_in_it_loses_a_trial():
    table = pd.DataFrame(TRACES, pd.Index(np.arange(300) / 30, name="time"), ["c1", "c2", "c3"])
    table.drop(table.index[80:86]).to_csv("traces.csv")
    with pytest.warns(ShapeWarning, match="1 that lack frames"):
        trials = read_one("traces.csv", events="events.csv", window=(0, 0.4))
    assert_allclose(trials.responses, means(np.delete(STARTS, 2), 0, 12))


@pytest.mark.parametrize(
    ("recording", "table"),
    [("mouseB", "mouseA_events"), ("sub-01_task-words_bold", "sub-01_task-faces_events"), ("m2_day1", "events_m1")],
)
def test_no_recording_takes_the_events_of_another(recording, table):
    np.save(recording, TRACES)
    EVENTS.to_csv(f"{table}.tsv", sep="\t")
    with pytest.raises(InputError, match="plainly its own"):
        sm.read(f"{recording}.npy", **CUT | {"events": "*events*.tsv"})


def test_a_tables_own_clock_counts_beside_a_rate():
    frame = pd.DataFrame(TRACES, columns=["n1", "n2", "n3"])
    frame.rename_axis("frame").drop(range(20, 30)).to_csv("skipping.csv")
    assert_allclose(read_one("skipping.csv", **CUT).responses, means(STARTS, 0, 12))
    frame.set_axis(np.arange(-3, 297) / 30).rename_axis("time").to_csv("early.csv")
    assert_allclose(read_one("early.csv", **CUT).responses, means(STARTS, 3, 15))
    with pytest.raises(InputError, match=r"Its own times are 0\.033"):
        read_one("early.csv", **CUT | {"rate": 15})


def test_frames_of_nan_keep_their_place():
    frame = pd.DataFrame(TRACES, columns=["n1", "n2", "n3"], copy=True)
    frame.iloc[[0, 20, 21]] = np.nan
    frame.to_csv("gaps.csv", index=False)
    assert_allclose(read_one("gaps.csv", **CUT).responses, means(STARTS, 0, 12))


def test_gaps_matter_only_inside_trials():
    np.save("x.npy", np.where(np.arange(300)[:, None] == 20, np.nan, TRACES))
    assert read_one("x.npy", **CUT).shape == (2, 3, 3)
    with pytest.raises(InputError, match="mean-of-trials"):
        read_one("x.npy", **CUT | {"window": (0, 1)})


@pytest.mark.parametrize(
    ("recording", "table", "given"),
    [
        ("data/m{}/x.npy", "data/m{}/stim.csv", "stim.csv"),
        ("data/m{}/deep/x.npy", "data/m{}/stim.csv", "stim.csv"),
        ("data/run-{}_traces.npy", "data/run-{}_events.csv", "*_events.csv"),
    ],
)
def test_each_recording_finds_its_own_events(recording, table, given):
    for k in (1, 10):
        Path(recording.format(k)).parent.mkdir(parents=True, exist_ok=True)
        np.save(recording.format(k), TRACES)
        EVENTS.assign(onset=EVENTS.onset + k / 30).to_csv(table.format(k))
    for k, trials in zip((1, 10), read_all("data", **CUT | {"events": given}).values(), strict=True):
        assert_allclose(trials.responses, means(STARTS, k, k + 12))
    Path(table.format(10)).unlink()
    with pytest.raises(InputError, match=r"plainly its own|matches none"):
        sm.read("data", **CUT | {"events": given})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": None}, "--rate"),
        ({"window": None}, "--window START STOP"),
        ({"events": None}, "Give --events"),
        ({"events": None, "rate": None}, "Give --events"),
        ({"events": EVENTS.rename(columns={"onset": "when"})}, "--event COLUMN.* 'when'"),
        ({"events": EVENTS.rename(columns={"block": "stimulus"})}, "--conditions COLUMN"),
        ({"events": EVENTS.assign(onset=EVENTS.onset * 1000)}, "not in frames or milliseconds"),
        ({"events": [1, 2]}, "events must be"),
        ({"event": "trial_type"}, "does not hold times"),
        ({"events": EVENTS.assign(onset=[0.1, 1.4, "about 3", 4, 5, 6])}, "times alone, but also 'about 3'. "),
        ({"bin_width": 0.02}, "Give a longer --bin-width"),
        ({"events": "x.npy"}, "no recording beside"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        read_all("x.npy", **CUT | options)
