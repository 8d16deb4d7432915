from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.collection import entries
from shapemetrics.sources.metadata import matched_metadata
from shapemetrics.sources.read import read

SOURCES = {"a/x": "data/a/x.npy", "b/x": "data/b/x.npy"}


def metadata(text, sources=SOURCES):
    Path("m.csv").write_text(text, encoding="utf-8")
    return matched_metadata("m.csv", list(sources), sources).to_dict("list")


@pytest.mark.parametrize("form", ["{}/x", "{}/x.npy", "data/{}/x.npy", "./{}/x.npy", "C:\\lab\\data\\{}\\x.npy"])
def test_rows_match_by_label_or_path(form):
    assert metadata("age,file\n" + "".join(f"{k},{form.format(name)}\n" for k, name in enumerate("bca"))) == {
        "age": [2, 0]
    }


def test_labels_from_a_deeper_folder_are_told_apart_by_their_paths():
    assert metadata("file,age\na/x.npy,1\nb/x.npy,2\n", {"x": "data/b/x.npy"}) == {"age": [2]}


def test_parts_of_one_file_match_alone_or_together():
    sources = {"s/V1": "data/s.nwb", "s/V2": "data/s.nwb"}
    assert metadata("file,age\ns.nwb,1\nt.nwb,2\n", sources) == {"age": [1, 1]}
    assert metadata("file,area,depth\ns,V2,2\ns,V1,1\n", sources) == {"file": ["s", "s"], "depth": [1, 2]}


def test_numbers_are_numbers_and_identifiers_text():
    found = metadata("Mice of 2024\n\n;file;id;weight;note\n0;a/x;007;20,5;\n1;b/x;7;21;'=ok\n")
    assert (found["id"], found["weight"], found["note"][1]) == (["007", "7"], [20.5, 21], "=ok")
    assert list(found) == ["id", "weight", "note"]


def test_a_workbook():
    pd.DataFrame({"label": ["b/x", "a/x"], "dose": [1.234, 2]}).to_excel("m.xlsx", startrow=2, startcol=1)
    assert matched_metadata("m.xlsx", list(SOURCES), SOURCES).dose.to_dict() == {"a/x": 2, "b/x": 1.234}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age\na/x,1\n", "no row for 'b/x'"),
        ("file,age\na/x,1\nb/x,2\nb/x.npy,3\n", "Lines 3 and 4 both fit"),
        ("file,age\nx.npy,1\n", "fits both"),
        ("name,age\np,1\nq,2\n", "None of its columns"),
        ("file,twin\na/x,b/x\nb/x,a/x\n", "disagree"),
        ("a/x,1\nb/x,2\n", "Add a header"),
        ("file,age,age\na/x,1,1\nb/x,2,2\n", "called 'age'"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=f"m.csv.*{message}"):
        metadata(text)


def test_the_olfactory_bulbs(shared):
    folder = shared / "data/olfactory-bulb"
    sources = {k: e.source for k, e in entries(read(f"{folder}/glomerular_responses__main/**/*_responses.mat")).items()}
    table = matched_metadata(folder / "metadata.csv", list(sources), sources)
    assert table.mouse.tolist() == [f"main-{k}" for k in range(1, 6) for _ in range(2)]


def test_a_first_row_that_ends_in_an_empty_cell_leaves_the_header_in_place(tmp_path):
    (tmp_path / "facts.csv").write_text("label,mouse,state\na,m1,\nb,m2,awake\nc,m3,awake\nd,m4,asleep\n")
    table = matched_metadata(tmp_path / "facts.csv", ["c", "d"], {"c": None, "d": None})
    assert table.to_dict("list") == {"mouse": ["m3", "m4"], "state": ["awake", "asleep"]}


@pytest.mark.parametrize("upper", ["Details,,Values", "Details,Details,Values"])
def test_the_lower_row_of_a_header_names_the_columns(upper):
    found = metadata(f"{upper}\nfile,state,age\na/x,awake,1\nb/x,asleep,2\n")
    assert found == {"state": ["awake", "asleep"], "age": [1, 2]}


def test_a_nameless_column_does_not_make_a_recording_the_header():
    assert metadata("file,,state\na/x,p,awake\nb/x,q,asleep\n") == {"state": ["awake", "asleep"]}


def test_values_that_look_alike_warn():
    with pytest.warns(ShapeWarning, match="'Awake' and 'awake'.*concerns 'state'"):
        assert metadata("file,state\na/x,awake\nb/x,Awake\n") == {"state": ["awake", "Awake"]}


def test_from_python_with_and_without_the_recordings(X):
    for name in ("m1", "m2"):
        np.save(name, X)
    Path("facts.csv").write_text("Our mice\n\nage;file;dose\n12;old/m2.npy;0,5\n15;old/m1.npy;1,5\n9;old/m3.npy;2\n")
    assert sm.read_metadata("facts.csv").dose.to_dict() == {"old/m2": 0.5, "old/m1": 1.5, "old/m3": 2}
    networks = sm.read("*.npy")
    for known in (networks, sm.pairwise(networks)):
        assert sm.read_metadata("facts.csv", known).to_dict("list") == {"age": [15, 12], "dose": [1.5, 0.5]}
