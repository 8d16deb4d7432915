"""What the page says of neuron counts, and of the groups in the metadata."""

import itertools
import json
import re

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.report.page.confounds import explained_by_counts, group_contrasts
from tests.report.cases import cloud, families


def literal_r_squared(values, counts):
    pairs = list(itertools.combinations(range(len(values)), 2))
    design = np.array([[1, *np.log(sorted(counts[[i, j]]))] for i, j in pairs])
    target = np.array([values[pair] for pair in pairs])
    return 1 - np.var(target - design @ np.linalg.lstsq(design, target)[0]) / np.var(target)


@pytest.mark.parametrize("counts", [[5, 90, 7, 7, 31, 12, 64, 5], [8, 16] * 4, [8] * 7 + [9], [3] + [900] * 7])
def test_the_share_of_neuron_count_is_that_of_a_literal_regression(counts):
    values, counts, rng = cloud(8).to_numpy(), np.array(counts), np.random.default_rng(1)
    share, chance = explained_by_counts(values, counts)
    assert share == pytest.approx(literal_r_squared(values, counts), abs=1e-10)
    shuffled = [literal_r_squared(values, rng.permutation(counts)) for _ in range(300)]
    assert chance == pytest.approx(np.mean(shuffled), abs=4 * np.std(shuffled) * (1 / 99 + 1 / 300) ** 0.5)


def test_a_confound_with_neuron_count_is_a_caution(report):
    rng = np.random.default_rng(0)
    counts = np.array([2, 3, 4, 3, 40, 50, 60, 45])
    D = sm.pairwise([rng.normal(size=(30, count)) for count in counts])
    text, _ = report(D, metadata={"state": ["asleep"] * 4 + ["awake"] * 4, "side": ["left", "right"] * 4})
    assert f"neurons alone explain {literal_r_squared(D.values, counts):.0%}" in text
    assert "The groups of 'state' differ" in text
    assert "The groups of 'side' differ" not in text


def test_a_column_that_is_the_neuron_count_is_no_confound(report):
    D = families()
    text, _ = report(D, metadata={"width": [shape[1] for shape in D.shapes.values()]})
    assert re.search(r"width \d 12 [\d.]+ [\d.]+ 100%", text)
    assert "The groups of 'width'" not in text


def test_too_few_networks_get_no_share(report):
    assert "too few representations to tell" in report(families(5))[0]


def test_group_means_leave_out_missing_values():
    column = ["a", "a", None, "b", "b", "b", None, "c"]
    D = families(8).with_metadata({"group": column, "name": list("abcdefgh"), "constant": [1] * 8})
    (found,) = group_contrasts(D)
    pairs = [(i, j) for i, j in itertools.combinations(range(8), 2) if column[i] and column[j]]
    assert (found.name, found.groups, found.members) == ("group", 3, 6)
    assert found.within == pytest.approx(np.mean([D.values[i, j] for i, j in pairs if column[i] == column[j]]))
    assert found.between == pytest.approx(np.mean([D.values[i, j] for i, j in pairs if column[i] != column[j]]))


def test_the_olfactory_bulbs_show_their_confound(report, shared):
    folder = shared / "data" / "olfactory-bulb"
    text, data = report(sm.pairwise(sm.read(f"{folder}/**/*_responses.mat")), metadata=folder / "metadata.csv")
    assert "57 stimuli · 30 to 182 neurons" in text
    assert "The groups of 'state' differ in their numbers of neurons" in text
    assert "main/#1/left" in data["names"]
    assert str(shared) not in text + json.dumps(data)
