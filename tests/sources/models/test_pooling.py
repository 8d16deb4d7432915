"""Pooling, its warnings and the default layers, on plain torch modules whose outputs are known."""

from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning

torch = pytest.importorskip("torch")
nn = torch.nn

RNG = np.random.default_rng(0)
TEXTS = [RNG.normal(size=(length, 32)).astype("f4") for length in (5, 3, 8, 4, 6, 3, 7)]


class Tokens(nn.Module):
    """Its one layer gives back the tokens' vectors."""

    def __init__(self):
        super().__init__()
        self.out = nn.Identity()

    def forward(self, vectors, attention_mask):
        return self.out(vectors)


def pooled(texts=TEXTS, side="right", **options):
    vectors, mask = np.full((len(texts), 8, 32), 1e3, "f4"), np.zeros((len(texts), 8), int)
    for k, text in enumerate(texts):
        real = slice(len(text)) if side == "right" else slice(-len(text), None)
        vectors[k, real], mask[k, real] = text, 1
    return sm.extract(Tokens(), {"vectors": vectors, "attention_mask": mask}, batch_size=3, **options)["out"]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("skip", [0, 2])
@pytest.mark.parametrize(
    ("pool", "rows"),
    [
        ("first", lambda text: text[:1]),
        ("last", lambda text: text[-1:]),
        ("mean", lambda text: text.mean(axis=0)),
        ("none", lambda text: text),
        (lambda x: x.amax(dim=1), lambda text: text.max(axis=0)),
        (lambda x: x[:, ::2].numpy(), lambda text: text[::2]),
    ],
)
def test_only_real_tokens_after_the_skipped_ones_count(pool, rows, skip, side):
    expected = np.vstack([rows(text[skip:]) for text in TEXTS])
    assert_allclose(pooled(side=side, pool=pool, skip_tokens=skip), expected, atol=1e-6)


def test_a_function_pools_feature_maps():
    maps = RNG.normal(size=(5, 3, 4, 6)).astype("f4")
    assert_allclose(
        sm.extract(nn.Sequential(nn.Identity()), maps, pool=lambda x: x.amax((2, 3)))["0"], maps.max((2, 3))
    )
    for options, message in (({"pool": "last"}, "gives feature maps"), ({"skip_tokens": 1}, "none of the chosen")):
        with pytest.raises(InputError, match=message):
            sm.extract(nn.Sequential(nn.Identity()), maps, **options)
    with pytest.raises(InputError, match="one vector for each stimulus"):
        sm.extract(nn.Sequential(nn.Flatten()), maps, pool=torch.abs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip_tokens": 3}, "only 3 tokens .* Skip fewer"),
        ({"skip_tokens": -1}, "skip_tokens must"),
        ({"pool": lambda x: x.mean(0)}, r"returned .* shape \(5, 32\)\. It gets one stimulus"),
        ({"pool": lambda x, mask: x}, "failed with TypeError"),
        ({"pool": "word"}, "needs the texts themselves"),
        ({"revision": "step1"}, "for models given by name"),
        ({"tokenizer": "gpt2"}, "the inputs are neither"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        pooled(**options)


def with_outlier(position):
    texts = [text + 1e4 for text in TEXTS]
    for text in texts:
        text[position] += np.linspace(-100, 100, 32)
    return texts


@pytest.mark.parametrize(
    ("position", "skip", "message"),
    [
        (0, 0, r"The first token holds over 90%.* length.* skip_tokens=1 \(--skip-tokens 1\)"),
        (1, 1, "Token 2 holds.* skip_tokens=2"),
        (-1, 0, "The last token holds.* pool='word'"),
    ],
)
def test_a_position_that_holds_the_variance_is_named_and_its_remedy_works(position, skip, message):
    with pytest.warns(ShapeWarning, match=message):
        pooled(with_outlier(position), skip_tokens=skip)
    remedy = {"skip_tokens": position + 1} if position >= 0 else {"pool": lambda x: x[:, :-1].mean(1)}
    assert pooled(with_outlier(position), **remedy).std() < 2


def test_a_few_neurons_that_hold_the_variance_are_noted():
    with pytest.warns(ShapeWarning, match="5 neurons or fewer.*--preprocess zscore.*'out'"):
        pooled([text * np.where(np.arange(32) < 2, 50, 1) for text in TEXTS])


def named(**members):
    model = nn.Sequential(OrderedDict(members))
    whole = type("Model", (nn.Module,), {"forward": lambda self, x: model(x)})()
    for name, member in members.items():
        whole.add_module(name, member)
    return whole


def block():
    return named(fc=nn.Linear(4, 4), act=nn.Tanh())


def blocks(count=2):
    return nn.Sequential(*(block() for _ in range(count)))


def stack():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4), nn.Tanh())


ENDS = {"norm": nn.LayerNorm(4), "head": nn.Linear(4, 2)}
LAYOUTS = {
    "ViT": (
        lambda: named(pos_drop=nn.Dropout(), blocks=blocks(3), **ENDS),
        "pos_drop blocks.0 blocks.1 blocks.2 blocks norm head",
    ),
    "EfficientNet": (
        lambda: named(blocks=nn.Sequential(blocks(1), blocks(2)), **ENDS),
        "blocks.0.0 blocks.1.0 blocks.1.1 blocks norm head",
    ),
    "ConvNeXt": (
        lambda: named(stem=block(), stages=nn.Sequential(*(named(down=block(), blocks=blocks(k)) for k in (1, 2)))),
        "stem stages.0.blocks.0 stages.1.blocks.0 stages.1.blocks.1 stages",
    ),
    "ResNet": (
        lambda: named(layer1=blocks(), layer2=blocks(), layer3=blocks(), **ENDS),
        "layer1 layer2 layer3 norm head",
    ),
    "VGG": (lambda: named(features=stack(), **ENDS), "features.1 features.3 features norm head"),
    "wrapped": (
        lambda: named(model=named(blocks=blocks(), **ENDS)),
        "model.blocks.0 model.blocks.1 model.blocks model.norm model.head model",
    ),
    "Sequential": (lambda: nn.Sequential(blocks(3), nn.Tanh()), "0 1"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_default_layers_show_a_models_depth(layout):
    build, expected = LAYOUTS[layout]
    assert " ".join(sm.extract(build(), RNG.normal(size=(6, 4)))) == expected
