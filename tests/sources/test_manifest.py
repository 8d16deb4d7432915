import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.core.collection import entries
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all

# Written by the first release, and never to be written again. The model is a 1 × 1 convolution with weights 1 and -2
# ('stem'), a flattening ('flat') and a sum ('head'), and the inputs are 0 to 11 as three images of 2 × 2.
VERSION_1 = Path(__file__).parent / "extraction-v1"
# Never to be written again either. The texts are 'a b c' and 'c', with pool='none'. 'words' embeds a, b and c as
# (2, 3), (4, 5) and (6, 7), and 'total' sums each text's words.
VERSION_2 = Path(__file__).parent / "extraction-v2"
distance = sm.Procrustes().distance


@pytest.fixture
def manifest():
    shutil.copytree(VERSION_1, "out")
    return Path("out/extraction.json")


def test_version_1_gives_its_layers_in_running_order():
    images = np.arange(12, dtype=np.float32).reshape(3, 1, 2, 2)
    maps = np.concatenate([images, -2 * images], axis=1)
    layers = read_all(VERSION_1)
    assert list(layers) == ["stem", "flat", "head"]
    assert_array_equal(layers["stem"], maps, strict=True)
    assert_array_equal(layers["flat"], maps.reshape(3, 8), strict=True)
    assert_array_equal(layers["head"], np.float32([[-6], [-22], [-38]]), strict=True)
    assert entries(read(VERSION_1))["stem"].layout == "nchw"


def test_layers_may_be_chosen_or_deleted(manifest):
    assert read("out/*.npy", exclude="flat.npy").labels == ("stem", "head")
    Path("out/head.npy").unlink()
    assert read("out").labels == ("stem", "flat")


@pytest.mark.parametrize("version", [3, 10])
def test_a_newer_version_is_refused(manifest, version):
    manifest.write_text(manifest.read_text().replace("extraction 1", f"extraction {version}"))
    with pytest.raises(InputError, match=rf"extraction\.json.*format version {version}, .* up to 2\. Upgrade"):
        read("out/flat.npy")


def test_another_programs_file_is_ignored(manifest):
    manifest.write_text("{not ours")
    assert read("out", exclude="stem.npy").labels == ("flat", "head")


def test_version_2_gives_each_layer_its_rows():
    layers = read_all(VERSION_2)
    assert_array_equal(layers["words"], np.float32([[2, 3], [4, 5], [6, 7], [6, 7]]), strict=True)
    assert_array_equal(layers["total"], np.float32([[12, 15], [6, 7]]), strict=True)
    words, total = layers["words"].rows, layers["total"].rows
    assert (words.ids, words.tokens) == ((("text", "text", ("a b c", "a b c", "a b c", "c")),), True)
    assert (total.ids, total.tokens) == ((("text", "text", ("a b c", "c")),), False)


def test_a_replaced_file_gets_no_stale_ids():
    shutil.copytree(VERSION_2, "out")
    np.save("out/words.npy", np.eye(2))
    with pytest.warns(ShapeWarning, match="2 rows does not fit.*words.npy"):
        layers = read("out")
    assert type(layers["words"]) is np.ndarray
    assert layers["total"].rows.ids


def version_1(folder, values, stimuli, pool="mean"):
    """A layer as read from a folder like those of the first release."""
    Path(folder).mkdir()
    files = {name: ["stimulus", "neuron"] for name in ("h.npy", "twin.npy")}
    content = {"format": "shapemetrics extraction 1", "files": files, "model": "m", "pool": pool, "stimuli": stimuli}
    Path(folder, "extraction.json").write_text(json.dumps(content))
    for name in files:
        np.save(Path(folder, name), values)
    layers = read(folder)
    assert layers["h"].rows == layers["twin"].rows
    return layers["h"]


@pytest.mark.parametrize(("pool", "ending"), [("mean", ""), (2, ""), ("mean", ".png"), ("none", ".png")])
def test_version_1_is_matched_by_its_stimuli(X, pool, ending):
    names = [name + ending for name in "abcdefgh"[: 8 if pool == "mean" else 4]]
    first = version_1("first", X, names, pool)
    backwards = X.reshape(len(names), -1, 4)[::-1].reshape(X.shape)
    assert distance(first, version_1("second", backwards, names[::-1], pool)) < 1e-7
    with pytest.raises(InputError, match="only 'Y' has 'z"):
        distance(first, version_1("third", X, ["z" + ending, *names[1:]], pool))


def test_version_1_tokens_cannot_be_reordered(X):
    with pytest.raises(InputError, match="different orders"):
        distance(version_1("first", X, ["a", "b"], "none"), version_1("second", X, ["b", "a"], "none"))


@pytest.mark.parametrize("stimuli", [["a", "b"], None])
def test_version_1_tokens_are_not_taken_for_transposed(X, stimuli):
    with pytest.raises(InputError, match="different tokens") as error:
        distance(version_1("first", X, stimuli, "none"), version_1("second", X[:7], stimuli, "none"))
    assert "transpose" not in str(error.value)


def test_images_are_known_wherever_they_lie(X):
    stems = [f"{'pets' if k < 4 else 'tools'}/im{k}" for k in range(8)]
    first = version_1("first", X, [f"/data/{stem}.png" for stem in stems])
    assert distance(first, version_1("second", X[::-1], [f"C:\\x\\{stem}.JPG" for stem in stems[::-1]])) < 1e-7
    for ending in ("", ".png"):
        for labels in (stems, [f"im{k}" for k in range(8)]):
            assert distance(first, pd.DataFrame(X, [label + ending for label in labels])[::-1]) < 1e-7


def test_images_that_differ_only_in_their_ending_stay_apart(X):
    assert version_1("first", X[:3], ["cat.png", "cat.jpg", "dog.png"]).rows.stimulus_groups is None
