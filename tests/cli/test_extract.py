import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shapemetrics import InputError
from shapemetrics.sources.read import read

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
Image = pytest.importorskip("PIL.Image")

# One worker builds the models, which takes seconds.
pytestmark = pytest.mark.xdist_group("models")

TEXTS = ["a b c a b", "c", "b a", "a a c", "c b b a"]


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

    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=4, **sizes)).save_pretrained(folder / "vit")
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
