import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapemetrics import InputError, ShapeWarning
from shapemetrics.cli import extract as command
from shapemetrics.sources.extract import extract
from shapemetrics.sources.read import read

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(inplace=True), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(144, 5)
    return nn.Sequential(*layers)


@pytest.fixture
def images(rng):
    return torch.tensor(rng.normal(size=(7, 3, 8, 8)), dtype=torch.float32)


def close(actual, expected):
    assert_allclose(actual, expected.detach() if isinstance(expected, torch.Tensor) else expected, atol=1e-5)


def test_values_are_those_before_an_in_place_relu(model, images):
    found = extract(model, images, layers=["0", "1"], pool="none", batch_size=3)
    close(found["0"], model[0](images))
    assert found["0"].min() < 0 == found["1"].min()


def test_inputs_are_not_modified(images):
    before = images.clone()
    extract(nn.Sequential(nn.ReLU(inplace=True)), images)
    assert torch.equal(images, before)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.numpy().astype(float),
        list,
        lambda x: {"input": x},
        lambda x: torch.utils.data.TensorDataset(x, torch.arange(7)),
        lambda x: torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, torch.arange(7)), batch_size=2),
        lambda x: iter(x.split(4)),
    ],
)
def test_forms_of_input(model, images, form):
    close(extract(model, form(images), layers="5", batch_size=3)["5"], model.eval()(images))


def test_pooling(model, images):
    maps = model[0](images)
    close(extract(model, images, layers="0", pool="mean")["0"], maps.mean(dim=(2, 3)))
    close(extract(model, images, layers="0", pool=2)["0"], maps.reshape(7, 4, 2, 3, 2, 3).mean(dim=(3, 5)))


def test_channels_are_found_at_either_end(rng):
    x = torch.tensor(rng.normal(size=(5, 2, 6)), dtype=torch.float32)
    for model, axis in (
        (nn.Sequential(nn.Conv1d(2, 4, 3), nn.Tanh()), 2),
        (nn.Sequential(nn.Linear(6, 2), nn.Tanh()), 1),
    ):
        close(extract(model, x, pool="mean")["1"], model(x).mean(dim=axis))


class Tokens(nn.Module):
    """Its recurrent layer has the sequence first, its positions have no batch, and its tanh runs twice."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 4), nn.Embedding(3, 4)
        self.tanh, self.rnn, self.unused = nn.Tanh(), nn.GRU(4, 5), nn.ReLU()

    def forward(self, ids, attention_mask):
        x = self.tanh(self.words(ids) + self.places(torch.arange(3)[None]))
        return self.tanh(self.rnn(x.transpose(0, 1))[0]).transpose(0, 1)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_tokens_respect_the_mask(batch_size):
    model, mask = Tokens(), torch.tensor([[1, 1, 1], [1, 0, 0], [0, 1, 1]])
    inputs = {"ids": torch.arange(9).reshape(3, 3), "attention_mask": mask}
    output = model(**inputs)
    with pytest.warns(ShapeWarning, match="'places', 'unused'"):
        found = extract(model, inputs, pool="mean", batch_size=batch_size)
    assert found.labels == ("words", "tanh#1", "rnn", "tanh#2")
    close(found["tanh#2"], torch.stack([output[0].mean(0), output[1, 0], output[2, 1:].mean(0)]))
    close(extract(model, inputs, layers="tanh", pool="none", batch_size=batch_size)["tanh#2"], output[mask == 1])


def test_patterns(images):
    model = nn.Sequential(*(nn.Sequential(nn.Identity(), nn.Sequential(nn.Tanh())) for _ in range(2)))
    assert extract(model, images, layers="*").labels == ("0", "1")
    assert extract(model, images, layers="1.*").labels == ("1.0", "1.1")
    assert extract(model, images, layers="1.**").labels == ("1.0", "1.1.0", "1.1")


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was(model, images, fails):
    model[3].eval()
    if fails:
        with pytest.raises(RuntimeError):
            extract(model, iter([images, images[:, :2]]), out="out")
        assert not Path("out").exists()
    else:
        extract(model, images)
    assert [module.training for module in model.modules()] == [True] * 4 + [False] + [True] * 2
    pickle.dumps(model)  # A hook that was left behind is a local function, which would not pickle.
    assert model[2].num_batches_tracked == 0
    assert torch.is_grad_enabled()


def test_streamed_activations_read_back_in_order_without_axes(model, images):
    model = nn.Sequential(*model[:2])
    model.add_module("b", nn.Tanh())
    model.add_module("a", nn.Flatten())
    expected = extract(model, images, pool="none", batch_size=1)
    for found in (extract(model, images, pool="none", batch_size=1, out="out"), read("out")):
        assert found.labels == ("0", "1", "b", "a")
        for label in expected:
            assert_array_equal(found[label], expected[label], strict=True)
    extract(model, images, layers="a", out="out")
    assert read("out").labels == ("a",)


def test_other_files_are_not_overwritten(model, images):
    np.save("0.npy", np.eye(2))
    with pytest.raises(InputError, match="not from an extraction"):
        extract(model, images, out=".")
    assert_array_equal(np.load("0.npy"), np.eye(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": "0.weight"}, "is a parameter.*The layers are '0', '1', '2'"),
        ({"layers": "conv*"}, "No layer matches"),
        ({"layers": []}, "empty"),
        ({"pool": "max"}, "'none', 'mean' or a grid"),
        ({"pool": 0}, "at least 1"),
        ({"inputs": np.ones((0, 3))}, "empty"),
        ({"inputs": ["some text"]}, "Tokenise"),
        ({"inputs": torch.utils.data.DataLoader(range(4), shuffle=True)}, "shuffles"),
        ({"model": np.tanh}, "torch.nn.Module"),
    ],
)
def test_refusals(model, images, options, message):
    with pytest.raises(InputError, match=message):
        extract(**{"model": model, "inputs": images} | options)


def test_the_default_pooling_is_the_commands():
    assert {inspect.signature(f).parameters["pool"].default for f in (extract, command.extract)} == {"mean"}


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_model_that_mixes_its_batch_is_named(rng, batch_size):
    torch.manual_seed(0)
    x = rng.normal(size=(6, 5, 4))
    with pytest.warns(ShapeWarning, match="'0' answered one stimulus differently"):
        extract(nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8)), x, batch_size=batch_size)
    proper = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True))
    close(extract(proper, x, batch_size=batch_size)["0"], proper.eval()(torch.tensor(x).float()).mean(1))


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.tanh = nn.Embedding(9, 4), nn.Embedding(3, 4), nn.Tanh()

    def forward(self, input_ids, attention_mask):
        return self.tanh(self.words(input_ids) + self.places(torch.arange(input_ids.shape[1])))


def test_padding_on_the_left_shifts_no_position():
    model, ids = Positions(), torch.tensor([[0, 0, 5], [0, 3, 4], [1, 2, 6]])
    found = extract(model, {"input_ids": ids, "attention_mask": ids > 0}, layers="tanh", pool="none")
    close(found["tanh"], torch.cat([model(row[None, row > 0], None)[0] for row in ids]))


def test_a_tuple_of_batches_is_not_taken_for_stimuli():
    with pytest.raises(InputError, match=r"iter\(inputs\)"):
        extract(nn.Sequential(nn.Linear(4, 3)), torch.ones(8, 4).split(2))
