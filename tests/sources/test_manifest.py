import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shapemetrics import InputError
from shapemetrics.core.collection import entries
from shapemetrics.sources.read import read
from tests.sources.helpers import read_all

# Written by the first release, and never to be written again. The model is a 1 × 1 convolution with weights 1 and -2
# ('stem'), a flattening ('flat') and a sum ('head'), and the inputs are 0 to 11 as three images of 2 × 2.
VERSION_1 = Path(__file__).parent / "extraction-v1"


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


@pytest.mark.parametrize("version", [2, 10])
def test_a_newer_version_is_refused(manifest, version):
    manifest.write_text(manifest.read_text().replace("extraction 1", f"extraction {version}"))
    with pytest.raises(InputError, match=rf"extraction\.json.*format version {version}, .* up to 1\. Upgrade"):
        read("out/flat.npy")


def test_another_programs_file_is_ignored(manifest):
    manifest.write_text("{not ours")
    assert read("out", exclude="stem.npy").labels == ("flat", "head")
