import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import shapemetrics as sm
from shapemetrics.core.matching import describe_matching, matched_items
from shapemetrics.core.rows import Ids, Rows, with_rows

RNG = np.random.default_rng(0)
X, ORDER = RNG.normal(size=(12, 4)), RNG.permutation(12)
NAMES = np.array([f"im{k}" for k in range(12)])
distance = sm.Procrustes().distance
BY_POSITION = distance(X, X[ORDER])


def zero():
    return pytest.approx(0, abs=1e-7)


def assembly(values=X, **coordinates):
    coordinates = {name: ("presentation", np.asarray(column)) for name, column in coordinates.items()}
    return xr.DataArray(values, dims=("presentation", "neuroid"), coords=coordinates)


def extracted(values, ids, kind="text", **more):
    return with_rows(values, Rows((Ids(kind, kind, tuple(map(str, ids))),), **more))


@pytest.mark.parametrize(
    "array",
    [
        assembly(image_id=NAMES),
        assembly(stimulus_id=np.arange(12) * 7, category=np.arange(12) % 2),
        assembly(image_id=NAMES).set_xindex("image_id"),
        assembly(image_id=NAMES, path=np.char.add(NAMES, ".png"), contrast=RNG.random(12)),
        assembly(whatever=NAMES),
        assembly(stimulus_id=NAMES[np.arange(12) // 3], repetition=np.arange(12) % 3),
        assembly(shape=np.arange(12) // 3, size=np.arange(12) % 3),
        assembly(image_id=NAMES, size=np.arange(12) % 3).set_index(presentation=["image_id", "size"]),
    ],
)
def test_coordinates_match_a_reordered_copy(array):
    assert distance(array, array.isel(presentation=ORDER).T) == zero()


def test_ids_match_across_libraries_and_names():
    others = [pd.DataFrame(X, NAMES), assembly(stimulus_id=NAMES), extracted(X, NAMES, "file"), sm.Trials(X, NAMES)]
    assert sm.pairwise([assembly(image_id=NAMES)[ORDER], *others]).values == zero()


@pytest.mark.parametrize("rival", ["stimulus_id", "presentation"])
def test_ids_that_disagree_are_refused(rival):
    first = assembly(image_id=NAMES, **{rival: np.arange(12)})
    second = assembly(X[ORDER], image_id=NAMES[ORDER], **{rival: np.arange(12)})
    with pytest.raises(sm.InputError, match=r"'image_id'.*disagree.*drop_vars"):
        distance(first, second)


def test_a_counter_yields_to_names_with_a_warning():
    first, second = (
        assembly(image_id=NAMES, trial=range(12)),
        assembly(X[ORDER], image_id=NAMES[ORDER], trial=range(12)),
    )
    with pytest.warns(sm.ShapeWarning, match="by 'image_id', though 'trial'"):
        assert distance(first, second) == zero()


def test_reordering_by_a_mere_number_is_reported():
    array = assembly(angle=np.linspace(0, 3, 12))
    assert distance(array, array) == zero()
    with pytest.warns(sm.ShapeWarning, match="put in order by 'angle'"):
        assert distance(array, array[ORDER]) == zero()


def test_a_shared_counter_does_not_hide_other_stimuli():
    first = assembly(image_id=NAMES, trial=range(12))
    with pytest.raises(sm.InputError, match="only 'Y' has 'other'"):
        distance(first, assembly(image_id=[*NAMES[1:], "other"], trial=range(12)))
    with pytest.warns(sm.ShapeWarning, match="matched by position"):
        distance(first, assembly(image_id=np.char.add("b", NAMES), trial=range(12)))


def test_names_with_nothing_in_common_go_by_position_but_match_among_themselves():
    networks = {"brain": pd.DataFrame(X, np.char.add("s", NAMES)), "a": extracted(X, NAMES)}
    networks["b"] = extracted(X[ORDER], NAMES[ORDER])
    with pytest.warns(sm.ShapeWarning) as caught:
        assert sm.pairwise(networks).values == zero()
    assert "differ from those of 'brain', which start 'sim0', 'sim1', were matched by position" in str(
        caught[0].message
    )


def test_ids_that_could_never_agree_are_no_cause_for_doubt():
    assert distance(extracted(X, NAMES, "content"), pd.DataFrame(X, NAMES[ORDER] + "x")) == zero()
    assert distance(extracted(X, NAMES), pd.DataFrame(X)) == zero()


def test_tokens_move_with_their_text():
    texts, swapped = np.repeat(["a", "b", "c"], [3, 4, 5]), np.r_[7:12, 0:7]
    first = extracted(X, texts, tokens=True)
    assert distance(first, extracted(X[swapped], texts[swapped], tokens=True)) == zero()
    for counts in ([4, 3, 5], [3, 3, 5]):
        other = extracted(X[: sum(counts)], np.repeat(["a", "b", "c"], counts), tokens=True)
        with pytest.raises(sm.InputError, match=r"rows for the stimulus.*pool='mean'") as error:
            distance(first, other)
        assert "transpose" not in str(error.value)


def test_tokens_without_boundaries_are_refused_in_another_order():
    def tokens(*texts):
        return with_rows(X, Rows(tokens=True, inputs=Ids("text", "text", texts)))

    assert distance(tokens("a", "b"), extracted(X, np.repeat(["a", "b"], 6))) == zero()
    with pytest.raises(sm.InputError, match=r"different orders.*Extract it again"):
        distance(tokens("a", "b"), tokens("b", "a"))
    with pytest.raises(sm.InputError, match="only 'Y' has 'c'"):
        distance(tokens("a", "b"), tokens("a", "c"))


def shifted(A):
    A = A.copy()
    A += 1
    A[:] = 2 * A
    A[:, 0] = -np.asarray(A)[:, 0]
    A[A > 99] = 0
    return A


@pytest.mark.parametrize(
    "change",
    [
        lambda A: 2 * A - A.mean(axis=0),
        lambda A: A[:, ::-1],
        lambda A: A[..., [3, 2, 1, 0]],
        lambda A: A[:],
        lambda A: A @ np.eye(4),
        lambda A: A.astype(np.longdouble),
        lambda A: pickle.loads(pickle.dumps(A)),
        copy.deepcopy,
        shifted,
        np.copy,
        np.nan_to_num,
        lambda A: np.where(A > 99, 0, A).round(12),
        lambda A: A.reshape(12, 4, 1).mean(axis=-1).dot(np.eye(4)),
        lambda A: np.delete(np.hstack([A, A]), range(4), 1).take(range(4), axis=1),
    ],
)
def test_an_array_keeps_its_ids_while_its_rows_stay_in_place(change):
    assert distance(extracted(X, NAMES), change(extracted(X[ORDER], NAMES[ORDER]))) == zero()


@pytest.mark.parametrize(
    "move",
    [
        lambda A: np.take(A, ORDER, axis=0),
        lambda A: np.eye(12)[ORDER] @ A,
        lambda A: np.dot(np.eye(12)[ORDER], A),
        lambda A: A.take(ORDER, -2),
        lambda A: np.asarray(A)[ORDER],
    ],
)
def test_an_array_loses_its_ids_where_rows_may_have_moved(move):
    # Ids left in their old places would undo this sorting by hand.
    back = np.argsort(ORDER)
    assert distance(extracted(X, NAMES), move(extracted(X[back], NAMES[back]))) == zero()


def test_picked_rows_stay_where_the_user_put_them():
    A = extracted(X, NAMES)
    assert distance(A[ORDER], A[ORDER]) == zero()
    with pytest.warns(sm.ShapeWarning, match="picked from an array"):
        assert distance(A, A[ORDER]) == BY_POSITION


def test_such_an_array_behaves_as_a_plain_one():
    A = extracted(X, NAMES)
    assert (repr(A), type(A.sum()), type(A[0, 0])) == (repr(X), np.float64, np.float64)
    for key in (3, (..., 1), (None,), X > 0, ([0, 1], [1, 2]), (slice(2), None), X[:, 0] > 0, (), ..., slice(0)):
        np.testing.assert_array_equal(A[key], X[key], strict=True)


def test_sorted_conditions_against_plain_rows_give_their_order():
    trials = sm.Trials(X[:6], ["face", "body", "tool"] * 2)
    means = (X[:3] + X[3:6]) / 2
    with pytest.warns(sm.ShapeWarning, match="sorted into the order 'body', 'face', 'tool'.*concerns 'Y'"):
        assert distance(trials, means[[1, 0, 2]]) == zero()
    assert distance(trials, pd.DataFrame(means, ["face", "body", "tool"])) == zero()
    assert distance(sm.Trials(X[:6], ["a", "b", "c"] * 2), means) == zero()


def test_position_is_advised_for_clocks_but_not_for_other_stimuli():
    def message(first, second):
        with pytest.raises(sm.InputError, match="the stimuli differ") as error:
            distance(pd.DataFrame(X, first), pd.DataFrame(X, second))
        return str(error.value)

    assert "--match-rows position" in message(np.arange(12) * 0.049962, np.arange(12) * 0.049964)
    assert "position" not in message(NAMES, [*NAMES[1:], "other"])
    assert "position" not in message(np.arange(12) ** 3, np.arange(1, 13) ** 3)


def test_match_rows_position_drops_the_labels_of_files(tmp_path, cli):
    for name, order in (("a", np.arange(12)), ("b", ORDER)):
        pd.DataFrame(X[order], NAMES[order]).add_prefix("n").to_csv(tmp_path / f"{name}.csv", index_label="image")
    assert sm.pairwise(sm.read(tmp_path))["a", "b"] == zero()
    assert sm.pairwise(sm.read(tmp_path, match_rows="position"))["a", "b"] == pytest.approx(BY_POSITION)
    assert "matched by position." in cli("inspect", tmp_path, "--match-rows", "position").out
    with pytest.warns(sm.ShapeWarning, match="with stimuli sorted as 'im0', 'im1'"):
        trials = sm.read(tmp_path, conditions="image", match_rows="position")
    assert sm.pairwise(trials)["a", "b"] == zero()


def test_the_matching_in_words():
    with pytest.warns(sm.ShapeWarning, match="in the order of '0': 'im0'"):
        items = matched_items([assembly(image_id=NAMES), assembly(image_id=NAMES)[ORDER], X])
    assert describe_matching(items) == (
        "Rows are matched by 'image_id' (2) and by position (1), in the order 'im0', 'im1', 'im2', 'im3' and 8 more; "
        "1 representation was reordered."
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_between_stimuli_is_not_taken_silently(dtype):
    correlations = np.corrcoef(X).astype(dtype)
    for matrix in (1 - correlations, correlations):
        with pytest.warns(sm.ShapeWarning, match="looks like dissimilarities.*concerns 'Y'"):
            distance(X, matrix)
    assert distance(np.eye(12), np.eye(12)) == zero()


@pytest.mark.parametrize("odd", ["Gauche é", "gauche  é ", "gauche e\u0301", "gauche\xa0é\u200b"])
def test_conditions_that_look_alike(odd):
    with pytest.warns(sm.ShapeWarning, match="differ only in case, spacing or Unicode form"):
        trials = sm.Trials(X, [odd, *["gauche é"] * 9, "up", "down"])
    assert len(trials.stimuli) == 4


def test_padding_is_not_advised_where_it_is_set():
    padded = X.reshape(4, 3, 4).copy()
    padded[0, 0, 0] = np.nan
    with pytest.raises(sm.InputError, match="NaN for every neuron counts as padding") as error:
        sm.Trials(padded, nan_padded=True)
    assert "nan_padded" not in str(error.value)


@pytest.mark.parametrize("endings", [[".jpg"] * 12, [".jpg"] + [".png"] * 11])
def test_files_match_whatever_their_endings(endings):
    def images(order, names):
        ids = Ids("file", "file", tuple(NAMES[order])), Ids("name", "file name", tuple(names[order]))
        return with_rows(X[order], Rows(ids))

    assert distance(images(np.arange(12), NAMES + ".png"), images(ORDER, NAMES + np.array(endings))) == zero()


def test_layers_that_share_their_rows_are_all_reordered():
    first, second = extracted(X, NAMES), extracted(X[ORDER], NAMES[ORDER])
    assert sm.pairwise([first, 2 * first, second, 3 * second, second[:, ::-1]]).values == zero()


@pytest.mark.parametrize("members", list(itertools.permutations(range(3))))
def test_a_member_with_two_kinds_of_ids_links_the_others_in_any_order(members):
    both = assembly(image_id=NAMES, presentation=range(12))
    networks = [pd.DataFrame(X), assembly(image_id=NAMES)[ORDER], both]
    assert sm.pairwise([networks[k] for k in members]).values == zero()
    networks[1] = assembly(X[ORDER], image_id=NAMES[ORDER], presentation=range(12))
    with pytest.raises(sm.InputError, match="disagree"):
        sm.pairwise([networks[k] for k in members])


def test_ids_that_contradict_each_other_through_a_third_member_are_refused():
    other = np.char.add("x", NAMES)
    ring = [assembly(image_id=NAMES, sound=other), assembly(image_id=NAMES, clip=NAMES + "c")]
    with pytest.raises(sm.InputError, match="share with other representations"):
        sm.pairwise([*ring, assembly(sound=other, clip=(NAMES + "c")[ORDER])])


def test_a_default_index_reorders_nothing():
    recording = assembly(X[ORDER], stimulus_id=ORDER)
    with pytest.warns(sm.ShapeWarning, match="only numbered were matched by position"):
        assert distance(recording, pd.DataFrame(X[ORDER])) == zero()
    assert distance(recording, sm.Trials(X[ORDER], ORDER)) == zero()


def test_stimulus_ids_that_agree_outweigh_incidental_ones():
    first = assembly(stimulus_id=NAMES, event_id=np.arange(12) * 2)
    second = assembly(stimulus_id=NAMES, event_id=np.arange(12) * 3)[ORDER]
    assert distance(first, second) == zero()
    assert distance(*(one.set_index(presentation=["stimulus_id", "event_id"]) for one in (first, second))) == zero()


def test_rows_that_are_aligned_by_hand_in_place_stay_so():
    moved = extracted(X[ORDER], NAMES[ORDER])
    aligned = moved.copy()
    aligned[ORDER] = moved
    with pytest.warns(sm.ShapeWarning, match="picked from an array"):
        assert distance(extracted(X, NAMES), aligned) == zero()
