from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import shapemetrics as sm
from tests.report.cases import ranked, subjects
from tests.report.figures.drawn import drawn_texts, ticks


def marked(ax, marker):
    return [tuple(point) for line in ax.lines if line.get_marker() == marker for point in line.get_xydata()]


def test_it_draws_the_distances_their_intervals_and_the_ceiling():
    found = ranked()
    ax = sm.plot.ranking(found)
    dots, _, (bars,) = ax.containers[0]
    assert ticks(ax.get_yticklabels()) == ["true", "twin", "far"]
    assert ax.yaxis_inverted()
    np.testing.assert_array_equal(dots.get_xydata().T, [found.values, [0, 1, 2]])
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 0].T, [found.low, found.high], atol=1e-12)
    band = ax.patches[0].get_window_extent().transformed(ax.transData.inverted())
    np.testing.assert_allclose(band.intervalx, found.ceiling[1:], atol=1e-9)
    assert [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == "--"] == [found.ceiling.value]


def test_arrowheads_mark_the_significant_differences_alone():
    ax = sm.plot.ranking(ranked())
    start = dict(marked(ax, "o"))
    assert [(start[place], row) for place, row in marked(ax, "v")] == [(0, 2), (1, 2)]


def test_it_is_the_adjusted_p_that_counts():
    far = ranked().difference("true", "far")
    ax = sm.plot.ranking(replace(ranked(), confidence=1 - (far.pvalue + far.adjusted_pvalue) / 2))
    assert not marked(ax, "v")
    assert ticks(ax.get_legend().get_texts())[-1].startswith("No difference is significant")


def test_one_model_and_one_recording_on_the_given_axes():
    trials, models = subjects(1)
    found = sm.rank_models(trials, {r"$\a$": models["true"]}, sm.RSA(), over="stimuli", confidence=0.9)
    _, ax = plt.subplots()
    assert sm.plot.ranking(found, ax=ax) is ax
    assert ticks(ax.get_legend().get_texts()) == ["Mean distance, with 90% interval over stimuli"]
    assert r"$\a$" in drawn_texts(ax)


def test_other_results_are_refused():
    with pytest.raises(sm.InputError, match=r"sm\.rank_models"):
        sm.plot.ranking(ranked().distances)
    assert not plt.get_fignums()
