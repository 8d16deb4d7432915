"""The page of a ranking."""

from dataclasses import replace

import pytest

import shapemetrics as sm
from shapemetrics.report.page.methods import ranking_methods
from shapemetrics.report.page.ranking import findings
from shapemetrics.report.text import number
from tests.report.cases import AWKWARD, arrays, ranked, subjects


def test_the_page_has_the_finding_the_tables_and_the_scope(report):
    found = replace(ranked(), warnings=("A <b>warning</b>.",))
    text, _ = report(found, metadata={"area": ["V1", "V1", "IT", "IT"]})
    far, behind = found.to_frame().loc["far"], found.difference("far", "true")
    assert "The closest model is 'true'" in text
    assert "not significantly closer than 'twin'" in text
    assert "far {} {} to {} {} {} to {}".format(*map(number, [*far, *behind[:3]])) in text
    assert f"true far {number(-behind.value)}" in text
    assert f"s2 12 × 4 × 3 IT {number(found.distances.details['noise_ratio']['s2'])}" in text
    assert f"A <b>warning</b>. {found.scope}" in text


def test_labels_stay_text_and_folders_stay_private(tmp_path):
    trials, models = subjects()
    found = sm.rank_models({f"/home/ann/{label}": one for label, one in trials.items()}, models, sm.CKA())
    found = replace(found, models=(*AWKWARD[:2], "/home/ann/net"), warnings=("This concerns '/home/ann/s1'.",))
    source = sm.write_report(found, tmp_path / "a.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in source
    assert "This concerns &#39;s1&#39;." in source
    assert not [text for text in ("<script", "<img", "/ann") if text in source]


@pytest.mark.parametrize(
    ("band", "phrase"),
    [
        ((0.1, 0.2), "a better model may exist."),
        ((0.1, 0.35), "does not make it true"),
        ((0.6, 0.7), "wholly below"),
        ((0, 1.571), "may share no signal"),
    ],
)
def test_the_best_interval_is_placed_against_the_ceiling(band, phrase):
    found = ranked()
    ceiling = found.ceiling._replace(low=band[0], high=band[1])
    sentence = findings(replace(found, low=0 * found.low + 0.3, high=0 * found.high + 0.5, ceiling=ceiling))[-1]
    assert phrase in sentence
    assert "not removed" not in sentence


def test_without_trials_no_correction_is_claimed():
    trials, models = arrays()
    with pytest.warns(sm.ShapeWarning, match="no repeats"):
        found = sm.rank_models([one.mean(axis=1) for one in trials.values()], {"far": models["far"]})
    paragraph, references = ranking_methods(found)
    assert "trial noise was not corrected for" in paragraph
    assert [work.split()[0] for work in references] == ["Nili", "Williams"]
    assert "trial noise was not removed" in findings(found)[-1]


def test_the_methods_say_what_is_unpublished():
    paragraph, references = ranking_methods(replace(ranked(), over="both"))
    assert "this inference over stimuli is the package's own, and unpublished" in paragraph
    assert [work.split()[0] for work in references] == ["Holm", "Kornblith", "Nili", "Williams"]
