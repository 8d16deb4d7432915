import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests.report.cases import noise, subjects
from tests.report.figures.drawn import drawn_texts


def test_convergence_draws_each_curve_and_its_held_out_one():
    X, Y = noise(2)
    first, second = (sm.convergence(X, Y, metric, sizes=[6, 12]) for metric in (sm.Procrustes(), sm.CKA()))
    ax = sm.plot.convergence({r"$\a$": first, "_b": second})
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], [first.mean, first.held_out, second.mean])
    assert {r"$\a$", "_b", "held out"} <= set(drawn_texts(ax))
    with pytest.raises(sm.InputError, match="own axes"):
        sm.plot.convergence([first, sm.convergence(X, Y, over="neurons")])


def test_convergence_over_repeats():
    X, Y = subjects(2)[0].values()
    curve = sm.convergence(X, Y, over="repeats", sizes=[1, 2, 4])
    ax = sm.plot.convergence(curve)
    assert ax.get_xlabel() == "Repeats of each stimulus"
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [[1, 2, 4], curve.mean])
    with pytest.raises(sm.InputError, match="over repeats and some over neurons"):
        sm.plot.convergence([curve, sm.convergence(*noise(2), over="neurons", sizes=[2])])


def test_contributions_draws_the_largest_shares_under_their_own_names():
    X, Y = np.random.default_rng(0).normal(size=(2, 5, 3))
    found = sm.contributions(pd.DataFrame(X, [rf"$\a{k}$" for k in range(5)]), Y, sm.Permutation())
    ax, top = sm.plot.contributions(found, top=3), found.stimuli.nlargest(3)
    assert [bar.get_width() for bar in ax.patches] == top.tolist()
    assert [text for text in drawn_texts(ax) if text in found.stimuli] == top.index.tolist()
    assert ax.lines[0].get_xdata()[0] == 1 / 5
    assert sm.plot.contributions(found, over="neurons").get_title() == "3 of 3 neurons make up 100%"
    with pytest.raises(sm.InputError, match="Neurons have no shares"):
        sm.plot.contributions(sm.contributions(X, Y), over="neurons")


TRIALS = np.random.default_rng(0).normal(size=(12, 4, 3))


@pytest.mark.parametrize(
    ("metric", "X", "wrap"),
    [
        (sm.Procrustes(), noise(1)[0], lambda Y: 5 * Y),
        (sm.Linear(0.5, ground="euclidean"), noise(1)[0], np.asarray),
        (sm.Permutation(), noise(1)[0], np.asarray),
        (sm.SoftMatching(), noise(1)[0], lambda Y: np.hstack([Y, Y])),
        (sm.Convolutional(layout="nhwc", spatial="shift"), TRIALS.reshape(3, 4, 4, 3), lambda Y: np.roll(Y, 1, 1)),
        (sm.Gaussian(), TRIALS, sm.Trials),
        (sm.Energy(), TRIALS, np.asarray),
    ],
)
def test_a_copy_is_apart_before_alignment_and_on_top_after(metric, X, wrap):
    panels = sm.plot.alignment(X, wrap(X[..., [2, 0, 1]]), metric)
    before, after = (np.abs(ax.collections[1].get_offsets() - ax.collections[2].get_offsets()).max() for ax in panels)
    assert after < 1e-6
    assert before > 0.05


def test_a_single_neuron_is_aligned_on_the_given_axes():
    _, axes = plt.subplots(1, 2)
    assert sm.plot.alignment([1, -1, 0], [1, 1, -2], ax=axes) == tuple(axes)
    assert axes[1].get_title() == "After alignment: distance 1.57"


@pytest.mark.parametrize("roll", [(0, 0), (1, -2), (2, 2), (-2, 1)])
def test_the_best_shift_is_marked_on_the_smallest_cell(roll):
    X = np.random.default_rng(0).normal(size=(6, 4, 5, 2))
    fitted = sm.Convolutional(layout="nhwc", spatial="shift").align(X, np.roll(X, roll, axis=(1, 2)))
    ax = sm.plot.shifts(fitted)
    values, (left, _, _, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    row, column = np.unravel_index(values.argmin(), values.shape)
    assert (top + 0.5 + row, left + 0.5 + column) == fitted.shift == tuple(ax.lines[0].get_xydata()[0, ::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.plot.convergence([]), "sm.convergence"),
        (lambda: sm.plot.alignment(*noise(2), sm.CKA()), "no alignment"),
        (lambda: sm.plot.alignment(*noise(2), ax=1), "pair of axes"),
        (lambda: sm.plot.shifts(sm.Procrustes().align(*noise(2))), "spatial='shift'"),
    ],
)
def test_refusals_leave_no_figure_behind(call, message):
    with pytest.raises(sm.InputError, match=message):
        call()
    assert not plt.get_fignums()
