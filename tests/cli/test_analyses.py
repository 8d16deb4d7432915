import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from shapemetrics.cli.flags.metadata import labels_where

LABELS = [f"mouse{k // 3}/day{k % 3}" for k in range(12)]
TABLE = pd.DataFrame(
    {
        "mouse": [k // 3 for k in range(12)],
        "state": ["awake", "asleep", None] * 4,
        "cluster": ["=1+1", "b"] * 6,
        "dose": [0.5, 1.0, 2.0] * 4,
    },
    index=pd.Index(LABELS, name="recording"),
)
KNOWN = ("--where", "state=awake", "--where", "state=asleep")


@pytest.fixture
def D(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(3, 40, 5))
    result = sm.pairwise(
        {label: (shapes[k % 3] + 0.2 * rng.normal(size=(40, 5)))[:, : 3 + k % 3] for k, label in enumerate(LABELS)}
    )
    result.save("plain/distances.npz")
    result.with_metadata(TABLE).save("rich/distances.npz")
    TABLE[::-1].to_csv("table.csv")
    return result


def read(path):
    return pd.read_csv(path, index_col="label")


def test_embed_writes_the_librarys_coordinates_beside_the_distances(cli, D):
    status, out, err = cli("embed", "plain/distances.npz", "--n-components", 3)
    assert (status, err) == (0, "")
    distortion = sm.embed(D, 3).distortion
    assert out.splitlines()[:2] == [
        "12 representations under Procrustes(), embedded in 3 dimensions.",
        f"Distortion (1 is perfect): median {distortion.median:.3f}, 95th percentile {distortion.p95:.3f}, "
        f"worst {distortion.worst:.3f}.",
    ]
    np.testing.assert_allclose(read("plain/embedding.csv"), sm.embed(D, 3).coordinates, rtol=1e-10)


def test_cluster_carries_the_metadata_as_text_under_free_names(cli, D):
    status, out, _ = cli("cluster", "plain", "--metadata", "table.csv", "--out", "new/folder")
    assert status == 0
    assert (
        f"in 3 clusters, chosen by silhouette. Sizes: 4, 4, 4.\nMean silhouette: {sm.cluster(D).silhouette:.2f}" in out
    )
    table = read("new/folder/clusters.csv")
    assert table["cluster"].tolist() == [0, 1, 2] * 4
    assert table["metadata_cluster"].tolist() == ["'=1+1", "b"] * 6
    assert table["mouse"].tolist() == TABLE["mouse"].tolist()


@pytest.mark.parametrize("source", [("rich",), ("plain", "--metadata", "table.csv")])
def test_predict_holds_groups_out_and_shows_the_neuron_count(cli, D, source):
    status, out, err = cli("predict", *KNOWN, *source, "--target", "state", "--groups", "mouse", "--out", "p.csv")
    assert (status, err) == (0, "")
    assert "Accuracy: 1.000\nChance: 0.500\nBaseline (neurons): 1.000\nThe baseline does as well" in out
    table = read("p.csv")
    assert table["prediction"].tolist() == ["awake", "asleep"] * 4
    assert table.groupby("mouse")["fold"].nunique().max() == 1


def test_predict_takes_other_baselines_and_prefers_a_given_table(cli, D):
    TABLE.assign(dose=np.sqrt(range(12))).to_csv("other.csv")
    flags = ("--metadata", "other.csv", "--target", "dose", "--baseline", "mouse", "--baseline", "neurons")
    status, out, _ = cli("predict", "rich", *flags)
    expected = sm.predict(D, np.sqrt(range(12)), baseline=np.column_stack([TABLE["mouse"], [3, 4, 5] * 4]))
    assert status == 0
    assert f"Baseline (mouse, neurons): {expected.baseline_score:.3f}" in out
    np.testing.assert_allclose(read("rich/predictions.csv")["prediction"], expected.predictions)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["mouse=1"], [3, 4, 5]),
        (["mouse=1", "mouse=2.0", "state = awake"], [3, 6]),
        (["dose=1", "cluster==1+1"], [4, 10]),
        (["state="], [2, 5, 8, 11]),
    ],
)
def test_where_joins_values_by_or_and_columns_by_and(conditions, rows):
    assert labels_where(TABLE, conditions) == [LABELS[k] for k in rows]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("embed missing.npz", "Cannot read"),
        ("embed table.csv", "not a file of distances"),
        ("embed plain --where mouse=1", "--metadata"),
        ("embed rich --where mouse", "COLUMN=VALUE"),
        ("embed rich --where rat=1", "only 'mouse', 'state'"),
        ("embed rich --where state=Awake", "'awake', 'asleep'"),
        ("embed rich --where state=awake --where dose=2", "meets all"),
        ("embed rich --where state=awake --where mouse=2", "leaves only 'mouse2/day0'"),
        ("embed rich --out rich/distances.npz", "Name a .csv file"),
        ("embed plain --metadata table.csv --out table.csv", "replace an input"),
        ("cluster rich --n-clusters 13", "from 1 to 12"),
        ("predict plain --target state", "Pass --metadata"),
        ("predict rich --target state", "empty for 'mouse0/day2'"),
        ("predict rich --target dose --groups rat", "--groups names the column 'rat'"),
    ],
)
def test_refusals_write_nothing(cli, D, tmp_path, arguments, message):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*.*")}

    before = contents()
    status, _, err = cli(*arguments.split())
    assert status == 1
    assert message in err
    assert contents() == before
