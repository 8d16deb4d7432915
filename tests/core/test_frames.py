import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics.core.representation import represent

X = np.random.default_rng(0).normal(size=(12, 4))
NEURONS = pd.DataFrame(X, columns=["n1", "n2", "n3", "n4"])
IDS = np.arange(12)[::-1] * 3
TABLES = {
    "first": NEURONS.assign(odor=IDS)[["odor", *NEURONS]],
    "last": NEURONS.assign(**{"Image ID": IDS}),
    "short floats": NEURONS.assign(stim=np.float32(IDS / 10)),
    "repeated": NEURONS.assign(odor=IDS // 9, trial=range(12)),
    "clock": NEURONS.assign(time=IDS / 8)[["time", *NEURONS]],
    "angle": NEURONS.assign(angle=IDS * 7.5)[["angle", *NEURONS]],
    "frames": NEURONS.assign(image=IDS // 9, frame=IDS // 3 % 3)[["image", "frame", *NEURONS]],
    "text index": NEURONS.assign(odor=IDS // 9).set_axis(list("abc" * 4)),
}


@pytest.mark.filterwarnings("ignore:Some row labels repeat")
@pytest.mark.parametrize("name", TABLES)
def test_a_frame_is_read_as_its_file_is(tmp_path, name):
    TABLES[name].to_csv(tmp_path / "x.csv")
    (read,) = sm.read(tmp_path / "x.csv").values()
    ours, theirs = represent(TABLES[name], "x"), represent(read, "x")
    assert_array_equal(ours.values, X)
    assert (ours.stimuli, ours.neurons) == (theirs.stimuli, theirs.neurons)
    assert ours.rows.stimulus_groups == theirs.rows.stimulus_groups


def test_the_column_matches_the_rows():
    frame = TABLES["first"]
    assert sm.Procrustes().distance(frame, frame.sample(frac=1, random_state=0).reset_index(drop=True)) < 1e-7
    assert list(frame) == ["odor", *NEURONS]
    with pytest.raises(sm.InputError, match="no label in the column 'odor'"):
        represent(frame.assign(odor=frame["odor"].where(IDS > 0)), "x")


def test_a_doubt_has_a_remedy_that_works_on_a_frame():
    frame = NEURONS.assign(odor=IDS // 9, dose=[0.1, 1, 10] * 4)
    with pytest.raises(sm.InputError, match=r"set_index\(\['odor', 'dose'\]\).*set_index\(\['odor'\]\)"):
        represent(frame, "x")
    assert_array_equal(represent(frame.set_index(["odor", "dose"]), "x").values, X)
    with pytest.warns(sm.ShapeWarning, match="Every column was taken as a neuron, but 'dose'"):
        assert represent(frame.set_index("odor"), "x").shape == (12, 5)


def test_features_keep_their_numbers():
    with pytest.warns(sm.ShapeWarning, match="'angle'"):
        assert_array_equal(represent(NEURONS.set_axis(["angle", "speed", "size", "hue"], axis=1), "x").values, X)
    assert_array_equal(represent(NEURONS.set_axis(["area", "speed", "id", "sound"], axis=1), "x").values, X)


def test_what_a_reader_took_as_neurons_stays_so(tmp_path):
    NEURONS.set_axis(["image", "odor", "a", "b"], axis=1).to_csv(tmp_path / "x.csv")
    (read,) = sm.read(tmp_path / "x.csv", neurons=["image", "odor", "a", "b"]).values()
    assert_allclose(represent(read, "x").values, X)
    with pytest.raises(sm.InputError, match="no label in the column 'stimulus'"):
        represent(read.assign(stimulus=np.nan), "x")


def test_trials_take_their_conditions_from_the_frame():
    frame = NEURONS.assign(odor=IDS // 9)
    assert_array_equal(sm.Trials(frame, frame["odor"]).responses, X)
    factors = frame[["odor"]].assign(dose=[1, 2, 3] * 4)
    assert len(sm.Trials(NEURONS, factors).stimuli) == 12
    with pytest.raises(sm.InputError, match="different row labels"):
        sm.Trials(frame, factors[::-1])


def test_a_full_stop_does_not_make_a_condition():
    with pytest.warns(sm.ShapeWarning, match=r"'lime' and 'lime\.'"):
        sm.Trials(X, ["lime"] * 11 + ["lime."])


def test_a_feature_that_is_taken_for_labels_is_named():
    values = np.random.default_rng(0).normal(size=(12, 3))
    frame = pd.DataFrame(values, columns=["speed", "pitch", "loudness"]).assign(id=np.arange(12) * 3)
    with pytest.warns(sm.ShapeWarning, match="'id' were taken to label the rows.*to_numpy"):
        assert sm.Procrustes().distance(frame, values) == pytest.approx(0, abs=1e-7)
