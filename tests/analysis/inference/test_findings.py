"""What subsampling shows in real recordings and trained networks."""

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.sources.digits import train_classifiers
from shapemetrics.sources.metadata import matched_metadata


def test_the_bulbs_state_effect_shrinks_but_stays_at_equal_neuron_counts(shared):
    folder = shared / "data" / "olfactory-bulb"
    bulbs = sm.read(f"{folder}/**/*_ROI_responses.mat")
    D = sm.pairwise(bulbs)
    table = matched_metadata(folder / "metadata.csv", D.labels, D.sources).query("experiment == 'control'")
    state, mouse = (table[name].to_numpy(str) for name in ("state", "mouse"))
    same, across_mice = state[:, None] == state, mouse[:, None] != mouse
    before, after = (
        values[~same & across_mice].mean() - values[same & across_mice].mean()
        for values in (D.select(table.index).values, sm.subsampled_pairwise(bulbs.select(table.index)).values)
    )
    assert before == pytest.approx(0.898 - 0.660, abs=1e-3)
    assert 0.1 < after < before


@pytest.mark.filterwarnings("ignore:.*vacuous")
def test_looser_metrics_need_more_stimuli():
    X, Y = train_classifiers(np.full(2, 0.05)).layers[0]
    curves = [
        sm.convergence(X, Y, metric, sizes=[100, 1000], n_repeats=5).mean
        for metric in (sm.Permutation(), sm.Procrustes(), sm.Linear(0.5), sm.Linear(0))
    ]
    assert (np.diff([few / many for few, many in curves]) < 0).all()
