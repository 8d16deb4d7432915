import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.cli import extract as command
from shapemetrics.sources.extract import extract
from shapemetrics.sources.read import read

torch = pytest.importorskip("torch")
nn, data = torch.nn, torch.utils.data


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
        lambda x: data.DataLoader(x, batch_size=2, shuffle=True),
        lambda x: iter(x.split(4)),
    ],
)
def test_forms_of_input(model, images, form):
    found = extract(model, form(images), layers="5", batch_size=3)["5"]
    close(found, model.eval()(images))
    assert found.rows == extract(model, images, layers="5")["5"].rows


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


def test_what_a_killed_run_left_is_cleared(model, images):
    left = Path("out/.0123456789ab.partial")
    left.mkdir(parents=True)
    (left / "0.npy").touch()
    extract(model, images, layers="0", out="out")
    assert sorted(path.name for path in Path("out").iterdir()) == ["0.npy", "extraction.json"]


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
        ({"pool": "max"}, "'word', 'none', a grid"),
        ({"pool": 0}, "at least 1"),
        ({"inputs": np.ones((0, 3))}, "empty"),
        ({"inputs": ["some text"]}, "Tokenise"),
        ({"inputs": torch.utils.data.DataLoader(range(4), 3, drop_last=True)}, "drops some"),
        ({"inputs": data.DataLoader(range(4), sampler=data.RandomSampler(range(4), True))}, "at random"),
        ({"channel_axis": "last"}, "channel_axis must be an axis"),
        ({"channel_axis": 0}, "channel_axis is 0.*has the axes 1, 2, 3"),
        ({"channel_axis": {"conv": 1}}, "channel_axis names 'conv'"),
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


def test_the_trial_without_padding_leaves_the_model_as_it_was():
    class Adapting(Positions):
        def forward(self, input_ids, attention_mask):
            if input_ids.shape[1] < 3:
                self.places = nn.Embedding(2, 4)
            return super().forward(input_ids, attention_mask)

    model, ids = Adapting(), torch.tensor([[1, 2, 3], [4, 0, 0]])
    with pytest.warns(ShapeWarning, match="change with the padding"):
        extract(model, {"input_ids": ids, "attention_mask": ids > 0}, layers="tanh")
    assert model.places.num_embeddings == 3


def test_a_tuple_of_batches_is_not_taken_for_stimuli():
    with pytest.raises(InputError, match=r"iter\(inputs\)"):
        extract(nn.Sequential(nn.Linear(4, 3)), torch.ones(8, 4).split(2))


@pytest.mark.parametrize("out", [None, "out"])
def test_tensors_are_matched_by_their_content(model, images, out):
    order = [3, 0, 6, 1, 5, 2, 4]
    first = extract(model, images, layers="5", out=out)["5"]
    second = extract(model, data.DataLoader(images, 2, sampler=order), layers="5")["5"]
    close(second, np.asarray(first)[order])
    assert sm.Procrustes().distance(first, second) < 1e-5
    with pytest.warns(ShapeWarning, match="model inputs that differ"):
        sm.Procrustes().distance(first, extract(model, -images, layers="5")["5"])


def test_digests_ignore_padding():
    def ids(rows, mask):
        inputs = {"input_ids": torch.tensor(rows), "attention_mask": torch.tensor(mask)}
        return extract(Positions(), inputs, layers="tanh")["tanh"].rows.ids[0].values

    short = ids([[1, 2], [3, 8]], [[1, 1], [1, 0]])
    long = ids([[7, 7, 3], [7, 1, 2], [2, 1, 7]], [[0, 0, 1], [0, 1, 1], [1, 1, 0]])
    assert (long[1], long[0]) == short
    assert long[2] not in short


@pytest.mark.parametrize(("pool", "counts"), [("none", [3, 1]), (2, [2, 2])])
def test_layers_of_one_extraction_have_their_own_rows(pool, counts):
    class Summed(Positions):
        def forward(self, input_ids, attention_mask):
            return self.tanh((self.words(input_ids) * attention_mask[..., None]).sum(1))

    tokens = torch.tensor([[1, 2, 3], [4, 0, 0]])
    for out in (None, "out"):
        inputs = {"input_ids": tokens, "attention_mask": tokens > 0}
        found = extract(Summed(), inputs, layers=["words", "tanh"], pool=pool, batch_size=1, out=out)
        words, sums = found["words"].rows, found["tanh"].rows
        assert words.stimulus_groups == tuple(np.repeat(sums.ids[0].values, counts))
        assert (words.tokens, sums.tokens, sums.stimulus_groups) == (pool == "none", False, None)


class Apply(nn.Module):
    """A layer whose type says nothing of its channels."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def swap():
    return Apply(lambda x: x.mT.contiguous())


def widen(axis):
    return Apply(lambda x: torch.cat([x, x.tanh()], axis))


@pytest.mark.parametrize(
    ("shape", "layers", "axis"),
    [
        ((13, 50), lambda: [nn.Conv1d(13, 32, 1), swap(), nn.GRU(32, 64, batch_first=True)], 2),
        ((32, 3), lambda: [nn.Linear(3, 32), nn.LSTM(32, 128, batch_first=True)], 2),
        ((8, 3), lambda: [nn.Linear(3, 8), nn.LSTM(8, 4, batch_first=True, bidirectional=True)], 2),
        ((3, 6), lambda: [nn.Conv1d(3, 4, 1), swap(), nn.RNN(4, 6, batch_first=True), Apply(lambda x: x[0])], 2),
        ((3, 7), lambda: [nn.Conv1d(3, 4, 1), Apply(lambda x: x.mT.repeat(1, 1, 2))], 2),
        ((3, 8), lambda: [nn.Conv1d(3, 8, 1), nn.ReLU(), nn.MaxPool1d(2), nn.Tanh()], 1),
        ((3, 8), lambda: [nn.BatchNorm1d(3)], 1),
        ((3, 4, 4), lambda: [nn.Conv2d(3, 4, 1), widen(1)], 1),
    ],
)
def test_the_channel_axis_is_inferred(shape, layers, axis):
    torch.manual_seed(0)
    model, x = nn.Sequential(*layers()).eval(), torch.randn(5, *shape)
    output, last = model(x), str(len(model) - 1)
    output = output[0] if isinstance(output, tuple) else output
    close(extract(model, x, layers=last)[last], output.movedim(axis, 1).flatten(2).mean(2))


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((3, 8), lambda: [nn.Identity(), nn.Tanh()]),
        ((3, 8), lambda: [nn.Conv1d(3, 8, 1), swap()]),
        ((8, 3), lambda: [nn.Linear(3, 8), widen(2)]),
        ((3, 8), lambda: [nn.Conv1d(3, 4, 1), Apply(lambda x: x.mT[:, :5, :3])]),
    ],
)
def test_a_channel_axis_in_doubt_can_be_given(shape, layers):
    torch.manual_seed(0)
    model, x = nn.Sequential(*layers()), torch.randn(5, *shape)
    with pytest.warns(ShapeWarning, match="neurons of '1' .*channel_axis"):
        extract(model, x, layers="1")
    close(extract(model, x, layers="1", channel_axis=-1)["1"], model(x).mean(1))
    close(extract(model, x, layers="1", channel_axis={"1": 1})["1"], model(x).mean(2))


@pytest.mark.parametrize("noise", [1, 0.005])
def test_a_random_model_is_not_blamed_for_mixing(images, noise):
    model = nn.Sequential(Apply(lambda x: x + noise * torch.randn_like(x)))
    with pytest.warns(ShapeWarning, match="random even in evaluation mode") as caught:
        first, second = (extract(model, images)["0"] for _ in range(2))
    assert not any("batch_first" in str(warning.message) for warning in caught)
    assert (first != second).any()


def test_overlapping_extractions_turn_off_tf32_and_restore_everything(images):
    def settings():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.mha.get_fastpath_enabled()

    before, seen = settings(), set()
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def work(entered, awaited):
        def layer(x):
            entered.set()
            assert awaited.wait(60)
            seen.add(settings())
            return x

        extract(nn.Sequential(Apply(layer)), images)
        first_out.set()

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(work, first_in, second_in)
        assert first_in.wait(60)
        threads.submit(work, second_in, first_out).result()
        first.result()
    assert seen == {("ieee", False)}
    assert settings() == before == ("tf32", True)


def test_a_model_may_read_cudnns_older_setting(images):
    # As torch.backends.cudnn.flags() does, which would also change the settings for the tests that follow.
    model = nn.Sequential(Apply(lambda x: x + torch.backends.cudnn.allow_tf32))
    close(extract(model, images, pool="none")["0"], images + 1)
