import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from shapemetrics.sources.read import read

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")

# One worker builds the models, which takes seconds.
pytestmark = pytest.mark.xdist_group("models")

TEXTS = ["a b c a b", "c", "b a", "a a c", "c b b a"]
SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
VISION = {"image_size": 16, "patch_size": 4, **SIZES}
WORDS = {"vocab_size": 4, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Tiny models with random weights, and stimuli for them."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=4, n_positions=6, n_embd=8, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder / "gpt")
    words = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "c": 3}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, padding_side="left").save_pretrained(folder / "gpt")
    (folder / "texts.txt").write_text("\r\n".join(TEXTS) + "\r\n\r\n", encoding="utf-16")

    transformers.ViTModel(transformers.ViTConfig(**VISION)).save_pretrained(folder / "vit")
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "vit/preprocessor_config.json").write_text(json.dumps(processor))
    (folder / "images").mkdir()
    for k, mode in enumerate(["RGB", "L", "RGBA", "P", "RGB"]):
        pixels = np.random.default_rng(k).integers(256, size=(20 + k, 24, 3), dtype=np.uint8)
        Image.fromarray(pixels).convert(mode).save(folder / f"images/{k}.png")
    return folder


def test_padding_does_not_reach_the_means(cli, folder, tmp_path):
    outcome = cli("extract", folder / "gpt", folder / "texts.txt", "--out", tmp_path, "--layers", "h.*", "ln_f")
    assert outcome.status == 0, outcome.err
    found, model = read(tmp_path), transformers.AutoModel.from_pretrained(folder / "gpt")
    assert found.labels == ("h.0", "h.1", "ln_f")
    alone = [model(torch.tensor([["?abc".index(word) for word in text.split()]]))[0][0].mean(0) for text in TEXTS]
    assert_allclose(found["ln_f"], torch.stack(alone).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "inputs", "pool", "shape"),
    [
        ("gpt", "texts.txt", "none", (15, 8)),
        ("gpt", "texts.txt", "2", (10, 8)),
        ("vit", "images", "mean", (5, 8)),
        ("vit", "images", "2", (5, 8, 2, 2)),
    ],
)
def test_results_do_not_depend_on_the_batch_size(cli, folder, tmp_path, model, inputs, pool, shape):
    for size in ("1", "3"):
        outcome = cli(
            "extract", folder / model, folder / inputs, "--out", tmp_path / size, "--pool", pool, "--batch-size", size
        )
        assert outcome.status == 0, outcome.err
    one, three = (np.array(list(read(tmp_path / size).values())) for size in ("1", "3"))
    assert one.shape == (2, *shape)
    assert_allclose(one, three, atol=1e-5)


def test_long_texts_are_cut_with_a_warning(cli, folder, tmp_path):
    (tmp_path / "long.txt").write_text("a b c a b c a b\nb\n")
    outcome = cli("extract", folder / "gpt", tmp_path / "long.txt", "--out", tmp_path / "out")
    assert (outcome.status, "limit of 6 tokens" in outcome.err) == (0, True)


def test_layers_are_listed(cli, folder):
    assert "h.1.mlp.c_fc" in cli("extract", folder / "gpt", "--list-layers").out


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "own", "auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}},
        {"model_type": "gpt2", "_attn_implementation_internal": "someone/kernel"},
    ],
)
def test_a_models_own_code_is_never_run(cli, folder, tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    outcome = cli("extract", tmp_path, folder / "texts.txt", "--out", tmp_path / "out")
    assert (outcome.status, "never run" in outcome.err) == (1, True)
    assert not Path(tmp_path / "ran").exists()


def test_an_image_processors_own_code_is_never_run(cli, folder, tmp_path):
    from shapemetrics.sources.models.hub import image_batches

    model = tmp_path / "model"
    # transformers has no image processor for this architecture, so only the folder's own could serve.
    shutil.copytree(folder / "gpt", model)
    (model / "preprocessor_config.json").write_text(json.dumps({"auto_map": {"AutoImageProcessor": "code.Own"}}))
    (model / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="never run"):
        next(image_batches(str(model), [folder / "images/0.png"], 1))
    assert not Path(tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("gpt", "images", "takes text"),
        ("vit", "texts.txt", "takes images"),
        ("images", "images", "config.json"),
        ("gpt", "no.txt", "no.txt"),
    ],
)
def test_refusals_leave_nothing_behind(cli, folder, tmp_path, model, inputs, message):
    outcome = cli("extract", folder / model, folder / inputs, "--out", tmp_path / "out")
    assert (outcome.status, message in outcome.err) == (1, True)
    assert not (tmp_path / "out").exists()


def saved(folder, family, **settings):
    """A tiny model of this family, and the folder where it lies with a tokenizer and an image processor."""
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings)).eval()
    model.save_pretrained(folder / family)
    shutil.copy(folder / "vit/preprocessor_config.json", folder / family)
    for file in (folder / "gpt").glob("tokenizer*"):
        shutil.copy(file, folder / family)
    return model, folder / family


def tokens(text):
    return torch.tensor([["?abc".index(word) for word in text.split()]])


def means(model):
    """The last hidden state of each text, run alone."""
    return torch.cat([model(input_ids=tokens(text)).last_hidden_state.mean(1) for text in TEXTS]).detach()


@pytest.mark.parametrize("pool", ["mean", "none", 2])
def test_texts_are_matched(cli, folder, tmp_path, pool):
    options = {"layers": "h.1", "pool": pool}
    for name, texts in (("a", TEXTS), ("b", TEXTS[::-1]), ("c", [*TEXTS[:-1], "b b b b"])):
        (tmp_path / "texts.txt").write_text("\n".join(texts))
        cli("extract", folder / "gpt", tmp_path / "texts.txt", "--out", tmp_path / name, "--layers=h.1", "--pool", pool)
    in_memory = sm.extract(folder / "gpt", TEXTS[2:] + TEXTS[:2], **options)
    both = sm.concat({"files": read(tmp_path / "[ab]/*.npy"), "memory": in_memory})
    assert sm.pairwise(both).values.max() < 1e-5
    outcome = cli("compare", tmp_path / "[ac]/*.npy", "--out", tmp_path / "results")
    assert (outcome.status, "'b b b b'" in outcome.err) == (1, True)


def test_images_are_matched_by_name(folder, tmp_path):
    for k, name in enumerate(["cat", "dog", "eel", "fox"]):
        for ending in ("png", "tif"):
            (tmp_path / ending).mkdir(exist_ok=True)
            with Image.open(folder / f"images/{k}.png") as image:
                image.save(tmp_path / ending / f"{name}.{ending}")
    first = sm.extract(folder / "vit", tmp_path / "png", layers="layernorm", out=tmp_path / "out")
    second = sm.extract(folder / "vit", sorted((tmp_path / "tif").iterdir(), reverse=True), layers="layernorm")
    assert sm.Procrustes().distance(first["layernorm"], second["layernorm"]) < 1e-5


def test_the_channel_axis_has_a_flag(cli, folder, tmp_path):
    for axis, neurons in ((-1, 8), (-2, 17)):
        outcome = cli("extract", folder / "vit", folder / "images", "--out", tmp_path, "--channel-axis", axis)
        assert outcome.status == 0, outcome.err
        assert {layer.shape for layer in read(tmp_path).values()} == {(5, neurons)}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("xlnet", {"d_model": 8, "n_layer": 2, "n_head": 2, "d_inner": 8}),
        ("longformer", {"attention_window": 4, **SIZES}),
    ],
)
@pytest.mark.parametrize("batch_size", [1, 2])
def test_unusual_language_models(folder, family, settings, batch_size):
    model, path = saved(folder, family, **WORDS, **settings)
    _, last = sm.extract(path, TEXTS[::-1], batch_size=batch_size).values()
    assert_allclose(last[::-1], means(model), atol=1e-5)


def test_positions_that_start_after_the_padding_index(folder):
    _, path = saved(folder, "roberta", max_position_embeddings=5, **WORDS, **SIZES)
    with pytest.warns(ShapeWarning, match="limit of 4 tokens"):
        sm.extract(path, TEXTS)


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_two_towers(folder, family):
    model, path = saved(folder, family, text_config=WORDS | SIZES, vision_config=VISION)
    found = sm.extract(path, TEXTS, layers="**final_layer_norm")
    assert_allclose(*found.values(), means(model.text_model), atol=1e-5)
    assert [layer.shape for layer in sm.extract(path, folder / "images").values()] == [(5, 8)] * 2


def test_a_model_that_mixes_in_its_padding(cli, folder, tmp_path):
    model, path = saved(folder, "fnet", **WORDS, **SIZES)
    arguments = "extract", path, folder / "texts.txt", "--out", tmp_path
    assert "change with the padding" in cli(*arguments).err
    assert "padding" not in cli(*arguments, "--batch-size", 1).err
    assert_allclose(read(tmp_path)["encoder.layer.1"], means(model), atol=1e-5)
    with pytest.warns(ShapeWarning, match="no 'attention_mask'"):
        sm.extract(model, {"input_ids": torch.tensor([[1, 2, 3], [1, 0, 0]])})


def test_a_masked_autoencoder_sees_every_patch_in_order(folder):
    model, path = saved(folder, "vit_mae", **VISION)
    pixels = torch.randn(3, 3, 16, 16)
    found = [sm.extract(source, pixels, layers="layernorm", pool="none")["layernorm"] for source in (model, path)]
    assert model(pixels).last_hidden_state.shape[1] == 5
    model.config.mask_ratio = 0.0
    whole = model(pixels, noise=torch.arange(16.0).expand(3, 16)).last_hidden_state
    assert_allclose(found, [whole.flatten(0, 1).detach()] * 2, atol=1e-5)


def test_loading_leaves_the_process_as_it_was(folder, monkeypatch):
    from huggingface_hub import utils

    def state():
        bars = transformers.utils.logging.is_progress_bar_enabled(), utils.are_progress_bars_disabled()
        return logger.level, bars, torch.get_rng_state().tolist()

    logger = logging.getLogger("transformers")
    monkeypatch.setattr(logger, "level", logging.NOTSET)
    utils.disable_progress_bars()
    try:
        before = state()
        sm.extract(folder / "gpt", TEXTS)
        assert state() == before
    finally:
        utils.enable_progress_bars()


@pytest.mark.parametrize("target", ["PIL.ImageOps.exif_transpose", "transformers.AutoModel.from_pretrained"])
def test_a_librarys_failure_is_not_blamed_on_the_files(folder, monkeypatch, target):
    def fail(*args, **kwargs):
        raise AttributeError("no such thing")

    monkeypatch.setattr(target, fail)
    with pytest.raises(InputError, match=r"(Pillow|transformers) \S+ raised AttributeError: no such thing") as error:
        sm.extract(folder / "vit", folder / "images")
    assert "damaged" not in str(error.value)


def test_16_bit_images_are_scaled(folder, tmp_path):
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(pixels).save(tmp_path / "narrow.png")
    Image.fromarray(pixels.astype(np.uint16) * 257).save(tmp_path / "wide.png")
    assert_allclose(*sm.extract(folder / "vit", tmp_path, layers="layernorm")["layernorm"], atol=1e-6)
