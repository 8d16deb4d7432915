"""What the analyses find in trained networks and in real recordings."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof

import shapemetrics as sm
from shapemetrics.analysis.embedding.coordinates import distortion
from shapemetrics.sources.digits import train_classifiers
from shapemetrics.sources.metadata import matched_metadata


def test_digit_classifiers_predict_their_accuracy_and_embed_better_than_by_smacof():
    trained = train_classifiers(np.geomspace(0.003, 0.3, 300), widths=(24,))
    D = sm.pairwise(trained.layers[0][:, :300], progress=False)
    assert sm.predict(D, trained.accuracy).score > 0.65
    assert sm.predict(D, np.random.default_rng(0).permutation(trained.accuracy)).score < 0.05
    ours = sm.embed(D, 20).distortion
    coordinates, _ = smacof(D.values, n_components=20, n_init=1, random_state=0, eps=1e-6)
    theirs = distortion(pdist(coordinates), squareform(D.values))
    assert ours.p95 < theirs.p95
    assert ours.worst < theirs.worst


@pytest.fixture(scope="module")
def bulbs(shared):
    folder = shared / "data" / "olfactory-bulb"
    D = sm.pairwise(sm.read(f"{folder}/**/*_ROI_responses.mat"))
    table = matched_metadata(folder / "metadata.csv", D.labels, D.sources)
    return {name: D.with_metadata(table).select(rows.index) for name, rows in table.groupby("experiment")}


def test_two_bulbs_of_one_mouse_are_closer_than_those_of_different_mice(bulbs):
    D = bulbs["main"]
    mouse = D.metadata["mouse"].to_numpy(str)
    same = mouse[:, None] == mouse
    assert D.values[same & ~np.eye(10, dtype=bool)].mean() == pytest.approx(0.478, abs=5e-4)
    assert D.values[~same].mean() == pytest.approx(0.786, abs=5e-4)
    result = sm.permanova(D, "mouse")
    assert (result.exact, result.pvalue) == (True, 1 / 945)
    # Pairing each left bulb with any right one is the stricter null.
    assert sm.permanova(D, "mouse", blocks="side").pvalue == 1 / 120


def test_state_is_predicted_with_whole_mice_held_out_but_so_it_is_by_the_neuron_count(bulbs):
    D = bulbs["control"]
    result = sm.predict(D, "state", groups="mouse", baseline="neurons")
    assert (result.score, result.baseline_score, result.chance) == (1, 1, 0.5)
    assert len(set(zip(result.folds, D.metadata["mouse"], strict=True))) == len(set(result.folds)) == 4


def test_four_mice_give_no_significance_for_state(bulbs):
    with pytest.warns(sm.ShapeWarning, match="only 8 distinct relabellings"):
        result = sm.permanova(bulbs["control"], "state", blocks="mouse", units=["mouse", "state"])
    assert result.pvalue == result.smallest_pvalue == 0.125
