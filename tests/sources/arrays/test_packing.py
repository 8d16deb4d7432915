import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapemetrics as sm
from tests.sources.helpers import read_all, read_one

NAN = np.nan


def save(values, name="x", chunks=None, **attributes):
    with h5py.File("x.h5", "a") as file:
        file.create_dataset(name, data=values, chunks=chunks).attrs.update(attributes)
    return "x.h5"


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.int16([2, -32767]), {"_FillValue": [-32767], "scale_factor": [0.5]}, np.float64([1, NAN])),
        (np.int16([2, 3]), {"scale_factor": np.float32(0.5), "add_offset": np.float32(1)}, np.float32([2, 2.5])),
        (np.int32([2**24 + 1, 0]), {"scale_factor": np.float32(2)}, np.float64([2**25 + 2, 0])),
        (np.int8([100, 1]), {"scale_factor": np.int8(2), "add_offset": np.int8(100)}, np.float64([300, 102])),
        (np.float32([1, 2]), {"scale_factor": 0.5}, np.float32([0.5, 1])),
        (np.int16([1, 2]), {"_FillValue": -1}, np.int16([1, 2])),
        (np.uint8([255, 2]), {"missing_value": -1}, np.uint8([255, 2])),
        (np.int16([-1, -2, 3]), {"missing_value": [-1, -2]}, np.float64([NAN, NAN, 3])),
        (np.float32([-999.9, 1]), {"missing_value": -999.9}, np.float32([NAN, 1])),
        (np.float32([-999, 1]), {"missing_value": "-999", "scale_factor": "none"}, np.float32([NAN, 1])),
        (np.int8([-1, -2]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, np.float64([NAN, 254])),
    ],
)
def test_values_and_their_type(stored, attributes, expected):
    assert_array_equal(read_one(save(stored, **attributes)), expected[:, None], strict=True)


@pytest.mark.parametrize("chunks", [None, (2, 3, 4)])
def test_each_network_is_unpacked(chunks):
    stored = np.arange(24, dtype="i2").reshape(2, 3, 4)
    found = read_all(save(stored, chunks=chunks, _FillValue=13, scale_factor=0.25), axes="network,stimulus,neuron")
    assert_array_equal(list(found.values()), np.where(stored == 13, NAN, stored / 4))


def test_conditions_are_unpacked(X):
    save(X)
    save(np.int8([1, 2] * 4), "contrast", scale_factor=0.25)
    save(np.int8([1, -1] * 4), "side", _FillValue=-1)
    assert read_one("x.h5", conditions="contrast").stimuli == ("0.25", "0.5")
    with pytest.raises(sm.InputError, match="'side' is missing for 4 trials"):
        sm.read("x.h5", conditions="side")


def test_a_fill_value_is_no_response_on_the_command_line(cli):
    outcome = cli("inspect", "--values", save(np.int16([[1, 2], [3, -32767]]), _FillValue=-32767, scale_factor=0.5))
    assert "float64 packed as int16" in cli("inspect", "x.h5").out
    assert "NaN, infinite or masked, the first at row 1, column 1" in outcome.err


def test_a_scale_for_each_neuron_is_refused():
    with pytest.raises(sm.InputError, match="scale_factor or add_offset is not one number"):
        read_one(save(np.eye(2), scale_factor=[1, 2]))
