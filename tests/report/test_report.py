"""What the report says and holds, without a browser."""

import base64
import html
import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.core.distances import distinct_pairs
from shapemetrics.core.metric import method_of
from shapemetrics.core.spec import full_call
from shapemetrics.report.page import write
from shapemetrics.report.page.counts import count_effect
from shapemetrics.report.page.data import pack
from shapemetrics.report.page.groups import group_contrasts
from shapemetrics.report.page.methods import methods
from tests.metrics.catalogue import METRICS
from tests.report.cases import DEGENERATE, cloud, families, noise


@pytest.fixture
def report(tmp_path):
    """Write a report, and give its visible text and its data."""

    def read(D, **options):
        source = sm.write_report(D, tmp_path / "report.html", **options).read_text(encoding="utf-8")
        body = source[source.index("<main>") : source.index("</main>")]
        data = re.search(r'<script type="application/json" id="data">(.*?)</script>', source)
        return html.unescape(" ".join(re.sub("<[^>]*>", " ", body).split())), data and json.loads(data[1])

    return read


def test_50_networks_take_under_8_mb_and_give_the_same_file_twice(tmp_path):
    first, second = (sm.write_report(families(50), tmp_path / name).read_bytes() for name in ("a.html", "b.html"))
    assert len(first) < 8e6
    assert first == second


def test_the_page_states_the_distortion_of_its_own_map(report):
    D = families()
    text, data = report(D)
    true, points = D.select(data["labels"]).values, np.transpose(data["map"])
    ratios = [np.linalg.norm(points[i] - points[j]) / true[i, j] for i, j in itertools.combinations(range(12), 2)]
    median, p95, worst = np.percentile(np.maximum(ratios, np.reciprocal(ratios)), [50, 95, 100])
    assert f"median pair by {median:.2f}×, 95% of pairs by at most {p95:.2f}×, and the worst by {worst:.2f}×" in text


def test_every_warning_is_shown(report):
    with pytest.warns(sm.ShapeWarning, match="vacuous"):
        D = sm.pairwise(np.random.default_rng(0).normal(size=(3, 5, 20)), sm.Linear(0))
    text, _ = report(replace(D, warnings=(*D.warnings, "Another <b>one</b>.")))
    assert D.warnings[0] in text
    assert "Another <b>one</b>." in text


def test_a_clean_result_has_no_cautions(report):
    assert "Read this first" not in report(sm.pairwise(noise(5)))[0]


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        ("one", "only one representation"),
        ("two", "one pair"),
        ("all zero", "Every distance is 0"),
        ("all equal", "from 1.00 to 1.00"),
        ("copies of one", "Every distance is 0"),
        ("duplicates", "1 pair is at distance 0: '0' and '3'"),
        ("tiny", "no record of their metric"),
        ("huge", "no counts were recorded"),
    ],
)
def test_degenerate_collections_are_explained(report, case, phrase):
    text, _ = report(DEGENERATE[case]())
    assert phrase in text
    assert not re.search(r"\b(nan|inf)\b", text)


def test_a_pairwise_result_of_one(report):
    assert "One representation" in report(families().select(["net0"]))[0]


def test_held_out_approximate_and_subsampled_results_say_what_they_are(report):
    text, _ = report(sm.cross_validate(noise(4), folds=4))
    assert "each of 4 folds" in text
    assert "need not obey the triangle inequality" in text
    D = sm.approximate_pairwise(noise(6))
    assert f"15 pairs computed exactly, the median error was {100 * D.details['error']['median']:.3g}%" in report(D)[0]
    assert "local search" in report(sm.pairwise(noise(12).reshape(3, 20, 4, 3), sm.Gaussian()))[0]
    assert "of 2 neurons from every representation" in report(sm.subsampled_pairwise(noise(3), n_neurons=2))[0]


@pytest.mark.parametrize("calibrate", [False, True])
def test_approximate_values_are_called_bounds_only_if_they_are(report, calibrate):
    D = sm.approximate_pairwise(noise(12), calibrate=calibrate)
    text, _ = report(D)
    assert ("upper bounds" in text) == (D.values >= sm.pairwise(noise(12)).values - 1e-9).all() == (not calibrate)
    assert (D.values[:, :, None] + D.values >= D.values[:, None] - 1e-12).all()
    assert "triangle" not in text


def test_intervals_and_noise_floors(report):
    D = families(3)
    details = {"confidence": 0.9, "noise_floor": {"net0": 0.25, "net2": 0.75, "dropped": 9.0}}
    text, data = report(replace(D, low=0 * D.values, high=0.125 * (D.values > 0), details=details))
    assert "Width of the 90% interval 0.125" in text
    assert "Noise floor 0.500" in text
    assert data["colorings"][-1]["name"] == "noise floor"


def literal_r_squared(values, counts):
    pairs = list(itertools.combinations(range(len(values)), 2))
    design = np.array([[1, *np.log(sorted(counts[[i, j]]))] for i, j in pairs])
    target = np.array([values[pair] for pair in pairs])
    return 1 - np.var(target - design @ np.linalg.lstsq(design, target)[0]) / np.var(target)


@pytest.mark.parametrize("counts", [[5, 90, 7, 7, 31, 12, 64, 5], [8, 16] * 4, [8] * 7 + [9], [3] + [900] * 7])
def test_the_share_of_neuron_count_is_that_of_a_literal_regression(counts):
    values, counts, rng = cloud(8).to_numpy(), np.array(counts), np.random.default_rng(1)
    effect = count_effect(values, counts)
    assert effect.r_squared == pytest.approx(literal_r_squared(values, counts), abs=1e-10)
    shuffled = [literal_r_squared(values, rng.permutation(counts)) for _ in range(300)]
    assert effect.chance == pytest.approx(np.mean(shuffled), abs=4 * np.std(shuffled) * (1 / 99 + 1 / 300) ** 0.5)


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
    assert "100%" in text
    assert "The groups of 'width'" not in text


def test_too_few_networks_get_no_share(report):
    assert "too few representations to tell" in report(families(5))[0]


def test_group_means_leave_out_missing_values():
    column = ["a", "a", None, "b", "b", "b", None, "c"]
    D = families(8).with_metadata({"group": column, "name": list("abcdefgh"), "constant": [1] * 8})
    (found,) = group_contrasts(D)
    pairs = [(i, j) for i, j in itertools.combinations(range(8), 2) if column[i] and column[j]]
    assert found.within == pytest.approx(np.mean([D.values[i, j] for i, j in pairs if column[i] == column[j]]))
    assert found.between == pytest.approx(np.mean([D.values[i, j] for i, j in pairs if column[i] != column[j]]))


@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_every_work_that_is_cited_is_listed(metric):
    description = method_of(metric).description
    assert set(re.findall(r"\(([^()]* \d{4})\)", description.summary)) == {work.key for work in description.citations}


@pytest.mark.parametrize(
    ("metric", "authors"),
    [
        (sm.Linear(0.25, n_components=2), ["Williams"]),
        (sm.CKA(debiased=True), ["Kornblith", "Székely", "Williams"]),
        (sm.SoftMatching(), ["Khosla", "Williams"]),
        (sm.Riemannian(), ["Shahbazi", "Williams"]),
    ],
)
def test_methods_give_the_exact_metric_the_version_and_the_citations(metric, authors):
    text, references = methods(sm.pairwise(noise(3), metric), 3)
    assert eval(full_call(metric), {name: getattr(sm, name) for name in sm.__all__}) == metric
    assert full_call(metric) in text
    assert f"shapemetrics {sm.__version__}" in text
    assert [reference.split()[0] for reference in references] == authors


@pytest.mark.parametrize(
    "metric",
    [
        sm.Procrustes(),
        sm.Procrustes(ground="euclidean"),
        sm.Linear(0.5),
        *(sm.Linear(alpha, whitening="absolute") for alpha in (0, 0.5, 1)),
        sm.Kernel("polynomial"),
        sm.Kernel(bandwidth=2),
        sm.CKA(kernel="rbf"),
        sm.CKA(kernel="rbf", bandwidth=2),
        sm.RSA(),
        sm.Riemannian(),
        sm.ShapeMetric(features=np.tanh),
    ],
    ids=repr,
)
def test_methods_say_that_scale_is_ignored_only_if_it_is(metric):
    X, Y = noise(2)
    ignored = metric.distance(7 * X, Y) == pytest.approx(metric.distance(X, Y), abs=1e-9)
    assert ("ignore the overall scale" in methods(sm.pairwise([X, Y], metric), 2)[0]) == ignored


def test_methods_name_the_alignment_that_was_made():
    trials = noise(12).reshape(3, 20, 4, 3)
    assert "one-to-one matching" in methods(sm.pairwise(trials, sm.Gaussian(group="permutation")), 3)[0]
    assert "may also change sign" in methods(sm.pairwise(noise(3), sm.Permutation(signed=True)), 3)[0]
    text, _ = methods(sm.pairwise(trials + 9 * noise(3)[:, :, None], sm.Energy(group="identity", debiased=True)), 3)
    assert "no alignment" in text
    assert "search" not in text


def test_methods_say_that_test_stimuli_are_not_counted():
    text, _ = methods(sm.pairwise(noise(3)[:, :15], test=noise(3)[:, 15:]), 3)
    assert "(15 stimuli" in text
    assert "separate test stimuli" in text


def test_methods_say_whether_repeats_were_averaged():
    trials = [sm.Trials(one) for one in noise(12).reshape(3, 20, 4, 3)]
    assert "averaged over the repeats" in methods(sm.pairwise(trials), 3)[0]
    assert "averaged over the repeats" not in methods(sm.pairwise(trials, sm.Gaussian(group="identity")), 3)[0]


def test_a_loaded_result_with_users_code(report, tmp_path):
    sm.pairwise(noise(3), sm.ShapeMetric(features=np.tanh)).save(tmp_path / "d.npz")
    assert "tanh" in report(sm.load_distances(tmp_path / "d.npz"))[0]


def test_metadata_from_the_result_a_mapping_or_a_file(report, tmp_path):
    D = families(3)
    (tmp_path / "facts.csv").write_text("label,area\nnet2,IT\nnet0,V1\nnet1,\n")
    assert report(D)[1]["colorings"][0]["name"] == "family"
    for metadata in (tmp_path / "facts.csv", str(tmp_path / "facts.csv"), {"area": ["V1", np.nan, "IT"]}):
        _, data = report(D, metadata=metadata)
        areas = dict(zip(data["labels"], data["colorings"][0]["texts"], strict=True))
        assert areas == {"net0": "V1", "net1": None, "net2": "IT"}


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_large_matrix_is_rounded_to_the_digits_that_are_shown(scale):
    values = cloud(301).to_numpy() * scale
    packed, pairs = pack(values), values[np.triu_indices(301, 1)]
    step = 10.0 ** packed["exponent"]
    assert np.abs(np.frombuffer(base64.b64decode(packed["bytes"]), "<u2") * step - pairs).max() <= step / 2
    assert step < pairs.max() / 6500


def test_beyond_the_limit_a_sample_is_drawn_but_neighbours_come_from_all(report, monkeypatch):
    monkeypatch.setattr(write, "MOST_DRAWN", 10)
    D = families(30)
    text, data = report(D)
    assert data["size"] == 10
    assert "random sample of 10 of the 30" in text
    assert f"(radians) {np.median(distinct_pairs(D)):#.3g} from" in text
    assert "over 435 pairs" in text
    for label, near in zip(data["labels"], data["neighbors"], strict=False):
        expected = D.to_frame()[label].drop(label).nsmallest(5)
        assert [(data["labels"][k], value) for k, value in near] == list(expected.items())


def test_refusals_leave_an_earlier_file_as_it_was(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(sm.InputError, match=r"sm\.cross"):
        sm.write_report(sm.cross(noise(2), noise(3), sm.Procrustes()), path)
    with pytest.raises(sm.InputError, match="no row for"):
        sm.write_report(families(3), path, metadata={"area": {"net0": "V1"}})
    for wrong in (tmp_path, tmp_path / "distances.npz"):
        with pytest.raises(sm.InputError, match=r"end in \.html"):
            sm.write_report(families(3), wrong)
    with pytest.raises(sm.InputError, match="Cannot write"):
        sm.write_report(families(3), path / "below.html")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_a_cross_of_different_networks_under_the_same_labels_is_refused(tmp_path):
    with pytest.raises(sm.InputError, match=r"sm\.cross"):
        sm.write_report(sm.cross(noise(6)[:3], noise(6)[3:], sm.Procrustes()), tmp_path / "report.html")
    with pytest.raises(sm.InputError, match=r"sm\.cross"):
        sm.write_report(sm.cross(noise(2)[:1], noise(2)[1:], sm.Procrustes()), tmp_path / "report.html")


def test_the_olfactory_bulbs_show_their_confound(report, shared):
    folder = shared / "data" / "olfactory-bulb"
    text, data = report(sm.pairwise(sm.read(f"{folder}/**/*_responses.mat")), metadata=folder / "metadata.csv")
    assert "57 stimuli · 30 to 182 neurons" in text
    assert "The groups of 'state' differ in their numbers of neurons" in text
    assert "main/#1/left" in data["names"]
    assert str(shared) not in text + json.dumps(data)
