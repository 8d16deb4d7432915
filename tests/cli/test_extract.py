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
    from shapemetrics.sources.models.hub import load_preparer

    model = tmp_path / "model"
    # transformers has no image processor for this architecture, so only the folder's own could serve.
    shutil.copytree(folder / "gpt", model)
    (model / "preprocessor_config.json").write_text(json.dumps({"auto_map": {"AutoImageProcessor": "code.Own"}}))
    (model / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="never run"):
        load_preparer(model, "images", None)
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


def letters(folder):
    """A BERT whose tokens are single letters and spaces, between two special ones."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({sign: k for k, sign in enumerate("?abc <>")}, "?"))
    tokenizer.normalizer = normalizers.Replace("~", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.post_processor = processors.TemplateProcessing("< $A >", special_tokens=[("<", 5), (">", 6)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(vocab_size=7, max_position_embeddings=14, **SIZES)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("skip", [0, 1])
def test_words_are_rows_that_different_tokenizers_share(cli, folder, tmp_path, skip):
    model, texts = letters(tmp_path / "bert"), ["ab c  abc", "c b", "a bb ca a"]
    spans = [[(1, 3), (3, 5), (5, 10)], [(1, 2), (2, 4)], [(1, 2), (2, 5), (5, 8), (8, 10)]]
    for name, source, lines in (("ours", tmp_path / "bert", texts), ("theirs", folder / "gpt", texts[::-1])):
        (tmp_path / "texts.txt").write_text("\n".join(lines))
        flags = "--pool", "word", "--skip-tokens", skip, "--batch-size", 2
        assert cli("extract", source, tmp_path / "texts.txt", *flags, "--out", tmp_path / name).status == 0
    outputs = [model(torch.tensor([list(map("?abc <>".index, f"<{text}>"))]))[0][0].detach() for text in texts]
    words = [output[a:b].mean(0) for output, own in zip(outputs, spans, strict=True) for a, b in own[skip:]]
    assert_allclose(read(tmp_path / "ours")["encoder.layer.1"], torch.stack(words), atol=1e-5)

    assert cli("compare", tmp_path / "ours", "--against", tmp_path / "theirs", "--out", tmp_path / "out").status == 0
    in_order = sm.extract(folder / "gpt", texts, pool="word", skip_tokens=skip)["h.0"]
    expected = sm.Procrustes().distance(torch.stack(words), np.asarray(in_order))
    assert sm.load_distances(tmp_path / "out")["encoder.layer.1", "h.0"] == pytest.approx(expected, abs=1e-4)
    stored = json.loads((tmp_path / "ours/extraction.json").read_text())
    assert (stored["pool"], stored["skip_tokens"]) == ("word", skip)
    with pytest.raises(InputError, match="pool='word'"):
        sm.cross(sm.extract(tmp_path / "bert", texts, pool="none"), sm.extract(folder / "gpt", texts, pool="none"))


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "inputs are empty"),
        (["a b", " "], {"pool": "word"}, "No word is left of 1 text: ' '"),
        (["a b", "abc"], {"pool": "word", "skip_tokens": 1}, "1 text once the first is skipped: 'abc'"),
        (["a b", "c"], {"skip_tokens": 3}, "No token is left of 1 text once the first 3 are skipped: 'c'"),
        (["a b", "~ a"], {"pool": "word"}, "gives the word '~' of '~ a' no token"),
        (["a b"], {"revision": "step1"}, "is a folder"),
        (["a b"], {"tokenizer": len}, "must be a name, a folder, or"),
    ],
)
def test_texts_that_give_no_row_are_named(tmp_path, texts, options, message):
    letters(tmp_path)
    with pytest.raises(InputError, match=message):
        sm.extract(tmp_path, texts, **options)


def test_a_tokenizer_serves_a_checkpoint_and_any_module(folder, tmp_path):
    model, expected = transformers.AutoModel.from_pretrained(folder / "gpt"), sm.extract(folder / "gpt", TEXTS)["h.1"]
    model.save_pretrained(tmp_path / "bare")
    with pytest.raises(InputError, match="--tokenizer"):
        sm.extract(tmp_path / "bare", TEXTS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "gpt")
    assert_allclose(sm.extract(tmp_path / "bare", TEXTS, tokenizer=folder / "gpt")["h.1"], expected, atol=1e-6)
    assert_allclose(sm.extract(model, TEXTS, tokenizer=tokenizer)["h.1"], expected, atol=1e-6)
    last = sm.extract(torch.nn.Sequential(model.wte), TEXTS, tokenizer=tokenizer, pool="last")["0"]
    assert_allclose(last, model.wte.weight.detach()[["?abc".index(text[-1]) for text in TEXTS]])
    letters(tmp_path / "bert")
    with pytest.raises(InputError, match="token 6, but the model knows only 4"):
        sm.extract(model, TEXTS[1:], tokenizer=tmp_path / "bert")


def test_revisions_are_loaded_and_recorded(cli, folder, tmp_path, monkeypatch):
    """The hub's cache has a folder for each commit, and a file for each branch that names one."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("transformers.utils.hub._is_offline_mode", True, raising=False)
    monkeypatch.setattr("transformers.utils.hub.TRANSFORMERS_CACHE", str(tmp_path), raising=False)
    cache, commits = tmp_path / "models--lab--tiny", {"main": "a" * 40, "step10": "b" * 40}
    (cache / "refs").mkdir(parents=True)
    for seed, (branch, commit) in enumerate(commits.items()):
        (cache / "refs" / branch).write_text(commit)
        shutil.copytree(folder / "gpt", cache / "snapshots" / commit)
        torch.manual_seed(seed)
        config = transformers.AutoConfig.from_pretrained(folder / "gpt")
        transformers.GPT2Model(config).save_pretrained(cache / "snapshots" / commit)
    for branch, commit in commits.items():
        outcome = cli("extract", "lab/tiny", folder / "texts.txt", "--revision", branch, "--out", tmp_path / branch)
        assert outcome.status == 0, outcome.err
        assert_allclose(read(tmp_path / branch)["h.1"], sm.extract(cache / "snapshots" / commit, TEXTS)["h.1"])
        stored = json.loads((tmp_path / branch / "extraction.json").read_text())
        assert (stored["revision"], stored["commit"]) == (branch, commit)
    assert sm.paired(read(tmp_path / "main"), read(tmp_path / "step10")).min() > 0.05
    with pytest.raises(InputError, match=r"at 'step11'.* branches, tags or commits"):
        sm.extract("lab/tiny", TEXTS, revision="step11")


@pytest.mark.parametrize("length", [4, 3])
def test_each_half_of_an_encoder_decoder_is_pooled_over_its_own_tokens(length):
    config = transformers.T5Config(vocab_size=4, d_model=8, d_kv=4, d_ff=8, num_layers=2, num_heads=2)
    model = transformers.T5Model(config).eval()
    first = {"input_ids": torch.tensor([[1, 2, 3, 1], [3, 1, 0, 0]])}
    first["attention_mask"] = first["input_ids"] != 0
    second = {"decoder_input_ids": torch.tensor([[2, 0, 0, 0], [1, 3, 2, 0]])[:, :length]}
    second["decoder_attention_mask"] = second["decoder_input_ids"] != 0
    assert sm.extract(model, first).labels == ("encoder.block.0", "encoder.block.1")
    found, output = sm.extract(model, first | second, layers="*.final_layer_norm"), model(**first, **second)
    for half, states, mask in (
        ("encoder", output.encoder_last_hidden_state, first["attention_mask"]),
        ("decoder", output.last_hidden_state, second["decoder_attention_mask"]),
    ):
        expected = [own[real].mean(0).detach() for own, real in zip(states, mask, strict=True)]
        assert_allclose(found[f"{half}.final_layer_norm"], torch.stack(expected), atol=1e-5)


@pytest.mark.parametrize("name", ["labels", "decoder_input_ids"])
def test_a_second_text_needs_no_mask_and_may_be_as_long_as_the_first(name):
    sizes = {"vocab_size": 4, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0, **sizes))
    layers = ["decoder.block.0", "decoder.block.0.layer.1.EncDecAttention.k"]
    sources, targets = [[1, 2, 3, 1], [3, 1]], [[2, 1], [1, 3, 2]] if name == "labels" else [[0], [0, 3, 2]]
    alone = [
        sm.extract(model, {"input_ids": [source], name: [target]}, layers=layers)
        for source, target in zip(sources, targets, strict=True)
    ]
    ids = torch.tensor([[1, 2, 3, 1], [0, 0, 3, 1]])
    second = [target + [0] * (4 - len(target)) for target in targets]
    found = sm.extract(
        model, {"input_ids": ids, "attention_mask": ids != 0, name: second, "use_cache": False}, layers=layers
    )
    for layer in layers:
        assert_allclose(found[layer], np.vstack([one[layer] for one in alone]), atol=1e-5)


def test_texts_may_be_an_array_and_may_be_cut_at_their_start(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "gpt", truncation_side="left")
    with pytest.warns(ShapeWarning, match="limit of 6 tokens"):
        found = sm.extract(folder / "gpt", np.array(["c c a b c a b c"]), tokenizer=tokenizer, pool="word")
    assert_allclose(found["h.1"], sm.extract(folder / "gpt", ["a b c a b c"], pool="none")["h.1"], atol=1e-6)


@pytest.fixture
def sounds(tmp_path):
    """Chords of different lengths at 16 kHz, whose files have other rates, formats and numbers of channels."""
    soundfile = pytest.importorskip("soundfile")

    def chord(k, rate):
        times = np.arange(int(rate * (0.2, 0.5, 0.5)[k])) / rate
        return 0.3 * np.sin(np.pi * times / (0.2, 0.5, 0.5)[k]) * np.sin(2 * np.pi * 220 * (k + 1) * times)

    (tmp_path / "sounds").mkdir()
    soundfile.write(tmp_path / "sounds/0.wav", chord(0, 16_000), 16_000, "FLOAT")
    soundfile.write(tmp_path / "sounds/1.flac", np.outer(chord(1, 44_100), [1.5, 0.5]), 44_100, "PCM_24")
    soundfile.write(tmp_path / "sounds/2.WAV", chord(2, 48_000), 48_000, "PCM_24")
    return [chord(k, 16_000).astype("f4") for k in range(3)]


def test_whispers_encoder_is_pooled_over_the_sound_and_not_its_padding(cli, sounds, tmp_path):
    halves = {"layers": 2, "attention_heads": 2, "ffn_dim": 8}
    sizes = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in halves.items()}
    config = transformers.WhisperConfig(d_model=8, max_source_positions=50, decoder_start_token_id=1, **sizes, **WORDS)
    model, extractor = transformers.WhisperModel(config).eval(), transformers.WhisperFeatureExtractor(chunk_length=1)
    for part in (model, extractor):
        part.save_pretrained(tmp_path / "whisper")
    outcome = cli(
        "extract", tmp_path / "whisper", tmp_path / "sounds", "--layers", "layer_norm", "--out", tmp_path / "x"
    )
    assert (outcome.status, "warning" in outcome.err) == (0, False)
    states = model.encoder(**extractor(sounds, sampling_rate=16_000, return_tensors="pt"))[0].detach()
    expected = torch.stack([own[: len(sound) // 320].mean(0) for own, sound in zip(states, sounds, strict=True)])
    assert_allclose(read(tmp_path / "x")["layer_norm"], expected, atol=1e-3)
    found = sm.extract(model, tmp_path / "sounds", tokenizer=extractor, layers="encoder.layer_norm")
    assert_allclose(found["encoder.layer_norm"], expected, atol=1e-3)
    features = dict(extractor(sounds, sampling_rate=16_000, return_tensors="pt", return_attention_mask=True))
    assert_allclose(sm.extract(model, features, layers="encoder.layer_norm")["encoder.layer_norm"], expected, atol=1e-5)
    with pytest.warns(ShapeWarning, match="in silence, but there is no 'attention_mask'"):
        sm.extract(model, {"input_features": features["input_features"]})
    with pytest.raises(InputError, match="fails on the 'input_values'"):
        sm.extract(tmp_path / "whisper", tmp_path / "sounds", tokenizer=transformers.Wav2Vec2FeatureExtractor())
    pytest.importorskip("soundfile").write(tmp_path / "sounds/3.wav", np.tile(sounds[1], 3), 16_000)
    with pytest.warns(ShapeWarning, match=r"limit of 1 s.*'3\.wav'"):
        sm.extract(tmp_path / "whisper", tmp_path / "sounds")
    (tmp_path / "sounds/3.wav").write_bytes(b"RIFF" * 9)
    with pytest.raises(InputError, match=r"3\.wav.* Save it again as WAV"):
        sm.extract(tmp_path / "whisper", tmp_path / "sounds")


def test_a_model_of_waveforms_sees_each_sound_without_padding(sounds, tmp_path):
    stem = {"conv_dim": (4, 4), "conv_stride": (40, 4), "conv_kernel": (40, 4), "num_conv_pos_embedding_groups": 2}
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**SIZES, **stem)).eval()
    extractor = transformers.Wav2Vec2FeatureExtractor()
    for part in (model, extractor):
        part.save_pretrained(tmp_path / "model")
    alone = [model(**extractor(sound, sampling_rate=16_000, return_tensors="pt"))[0][0].mean(0) for sound in sounds]
    found = sm.extract(tmp_path / "model", tmp_path / "sounds")
    assert_allclose(found["encoder.layers.1"], torch.stack(alone).detach(), atol=2e-3)
    padded = extractor(sounds, sampling_rate=16_000, padding=True, return_tensors="pt", return_attention_mask=True)
    with pytest.warns(ShapeWarning, match="change with the padding"):
        frames = sm.extract(model, dict(padded), layers="encoder.layers.1", pool="none")["encoder.layers.1"]
    assert len(frames) == sum(len(sound) // 160 for sound in sounds)
