from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one

RNG = np.random.default_rng(0)
# Some spikes lie on the edges of windows.
TICKS = np.sort(np.append(RNG.integers(0, 300_000, 2000), [33_000, 48_000, 69_000])).astype(np.uint64)
CLUSTERS = RNG.choice([0, 1, 4, 70_000], len(TICKS)).astype(np.int32)
STARTS = [33_000, 69_000, 150_000, 210_030]
CUT = {"events": "events.tsv", "window": (0, 0.5)}
PARAMS = "dat_path = 'C:\\Users\\x.bin'\nopen('ran', 'w')\n# sample_rate = 1\nsample_rate = 30000.  # Hz\r\n"


@pytest.fixture(autouse=True)
def _folder(_in_scratch_folder):
    Path("ks").mkdir()
    np.save("ks/spike_times", TICKS[:, None])
    np.save("ks/spike_clusters", CLUSTERS)
    np.save("ks/spike_templates", CLUSTERS % 2)
    np.save("ks/amplitudes", np.ones(len(TICKS)))
    Path("ks/params.py").write_text(PARAMS)
    Path("ks/cluster_KSLabel.tsv").write_text("cluster_id\tKSLabel\n0\tgood\n1\tgood\n2\tgood\n4\tmua\n")
    Path("ks/cluster_ContamPct.tsv").write_text("cluster_id\tContamPct\n0\t1.5\n1\t0.0\n4\t40.0\n")
    Path("ks/cluster_group.tsv").write_text("cluster_id\tgroup\n1\tnoise\n70000\tgood\n")
    pd.DataFrame({"onset": np.divide(STARTS, 30_000), "odor": list("abab")}).to_csv("events.tsv", sep="\t", index=False)


def counts(clusters, owners=CLUSTERS):
    return [[((owners == k) & (start <= TICKS) & (start + 15_000 > TICKS)).sum() for k in clusters] for start in STARTS]


@pytest.mark.parametrize(
    ("filters", "clusters"),
    [
        ((), [0, 4, 70_000]),
        ("quality == good", [0, 70_000]),
        ("ContamPct < 10", [0]),
        ("quality != mua", [0, 1, 70_000]),
    ],
)
def test_counts_of_the_clusters_that_pass(filters, clusters):
    with pytest.warns(ShapeWarning, match="of 4 clusters"):
        found = read_all(".", unit_filter=filters, **CUT)
    assert list(found) == ["ks"]
    assert_array_equal(found["ks"].responses, counts(clusters))
    assert not Path("ran").exists()


def test_before_curation():
    Path("ks/spike_clusters.npy").unlink()
    Path("ks/cluster_group.tsv").write_text(Path("ks/cluster_KSLabel.tsv").read_text())
    Path("ks/cluster_notes.tsv").write_text("cluster_id\tnotes\n")
    assert_array_equal(read_one("ks", **CUT).responses, counts([0, 1], CLUSTERS % 2))


def test_trials_after_the_recording_are_not_counted_as_silence():
    events = {"time": [1.1, 2.3, 5, 7.001, 12], "odor": list("ababa")}
    with pytest.warns(ShapeWarning, match="1 outside the recording"):
        assert_array_equal(read_one("ks", events=events, window=(0, 0.5)).responses, counts([0, 4, 70_000]))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("params.py", "sample_rate = open('ran', 'w') and 3e4", CUT, "no plain number. Give --rate"),
        ("params.py", "offset = 0", CUT, "does not give it"),
        ("params.py", PARAMS, {}, "--events"),
        ("params.py", PARAMS, CUT | {"max_size": "10kB"}, "--max-size"),
        ("spike_clusters.npy", CLUSTERS[1:], CUT, "from one sorting"),
        ("spike_times.npy", TICKS / 30_000, CUT, "whole samples"),
    ],
)
def test_refusals(name, content, options, message):
    Path("ks", name).write_text(content) if isinstance(content, str) else np.save(f"ks/{name}", content)
    with pytest.raises(InputError, match=message):
        read_all("ks", **options)
    assert not Path("ran").exists()


def test_a_trial_that_outlasts_the_recording_is_dropped():
    events = {"onset": [*np.divide(STARTS, 30_000), 9.9], "odor": list("ababa")}
    with pytest.warns(ShapeWarning, match="1 outside the recording"):
        trials = read_one("ks", events=events, window=(0, 0.5))
    assert_array_equal(trials.responses, counts([0, 4, 70_000]))
