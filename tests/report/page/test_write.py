"""The file, and the data that its scripts draw from."""

import base64

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.core.distances import distinct_pairs
from shapemetrics.report.page import write
from shapemetrics.report.page.data import pack
from tests.report.cases import cloud, families, noise


def test_50_networks_take_under_8_mb_and_give_the_same_file_twice(tmp_path):
    first, second = (sm.write_report(families(50), tmp_path / name).read_bytes() for name in ("a.html", "b.html"))
    assert len(first) < 8e6
    assert first == second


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
