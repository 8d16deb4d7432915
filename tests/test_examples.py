"""The examples' quick versions run without a network, and find what was planted in their inputs."""

import runpy
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import shapemetrics as sm

EXAMPLES = Path(__file__).parents[1] / "examples"

# The examples leave the library's cautions on show.
pytestmark = pytest.mark.filterwarnings("ignore::shapemetrics.ShapeWarning")


def load(name):
    matplotlib.use("agg")
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def run(name, out, *arguments, figures=()):
    load(name)["main"]([*map(str, arguments), "--quick", "--out", str(out)])
    assert sorted(path.stem for path in out.glob("*.png")) == sorted(figures)
    for path in out.glob("*.png"):
        assert matplotlib.image.imread(path).std() > 0.05
    D = sm.load_distances(out / "distances.npz")
    assert D.labels[-1] in (out / "report.html").read_text(encoding="utf-8")
    return pd.read_csv(out / "findings.csv", index_col=0), D


def write_bulbs(folder, *, state_matters):
    """The published layout. Each main mouse has its own code, and awake bulbs always have more glomeruli."""
    rng = np.random.default_rng(0)
    sessions = [(f"main/animal_#{k}", rng.normal(size=(57, 4)), 12) for k in range(1, 5)]
    awake, asleep = rng.normal(size=(2, 57, 4))
    for k in range(1, 4):
        animal = f"awake_vs_anesthetized_control/animal_#{k}"
        sessions += [(f"{animal}_awake", awake, 60), (f"{animal}_anesthetized", asleep if state_matters else awake, 8)]
    for (session, code, count), side in product(sessions, ["left_hemibulb", "right_hemibulb"]):
        place = folder / f"glomerular_responses__{session}" / side
        place.mkdir(parents=True)
        responses = code @ rng.normal(size=(4, count)) + 0.3 * rng.normal(size=(57, count))
        savemat(place / f"{side}_ROI_responses.mat", {"responses": 1e-3 * responses})
        savemat(place / f"{side}_ROI_descriptors.mat", {"descriptors": rng.normal(size=(count, 5))})
    return folder


@pytest.mark.parametrize("state_matters", [True, False])
def test_bulbs_tell_state_from_count(tmp_path, capsys, state_matters):
    folder = write_bulbs(tmp_path / "bulbs [2019]", state_matters=state_matters)
    findings, D = run("olfactory_bulbs", tmp_path / "out", folder, figures=["olfactory-bulbs", "confound"])
    assert len(D) == 20
    assert D.metadata.loc["control 2 awake R"].tolist() == ["control", "control 2", "right", "awake", 60]
    assert findings.loc["mouse: p"].tolist() == pytest.approx([1 / 24, 1 / 24])
    assert findings.loc["mouse: share whose nearest bulb is their twin"].tolist() == [1, 1]
    assert findings.loc["state: accuracy from the recorded count alone"].tolist() == [1, 1]
    within, between = (
        findings.loc[f"state: distance {which}, across mice"] for which in ("within a state", "between states")
    )
    assert (between["8 per bulb"] > 1.2 * within["8 per bulb"]) == state_matters
    assert f"{between['all glomeruli']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("below", "message"),
    [("glomerular_responses__main", "only one experiment"), ("glomerular_responses__main/animal_#1", "the one above")],
)
def test_bulbs_refuse_a_part_of_the_recordings(tmp_path, below, message):
    folder = write_bulbs(tmp_path / "bulbs", state_matters=True)
    with pytest.raises(sm.InputError, match=message):
        run("olfactory_bulbs", tmp_path / "out", folder / below)
    assert not (tmp_path / "out").exists()


def test_zoo(tmp_path, capsys):
    figures = ["shifts", "convergence", "distortion", "paths", "accuracy"]
    table, D = run("cnn_zoo", tmp_path, figures=figures)
    findings = table["value"]
    assert np.isfinite(findings).all()
    assert len(D) == 8
    assert len(sm.load_distances(tmp_path / "layers.npz")) == 1 + D.metadata["depth"].sum()
    assert 0.25 < findings["accuracy: lowest"] == pytest.approx(D.metadata["accuracy"].min())
    assert findings["shifts: share within one pixel"] > findings["shifts: share within one pixel by chance"]
    error = "convergence: {}: relative error at 50 stimuli"
    assert findings[error.format("flattened")] > findings[error.format("convolutional")]
    assert findings["distortion: p95 in 10 dimensions"] < findings["distortion: p95 in 2 dimensions"]
    assert f"{findings['distortion: p95 in 2 dimensions'].round(3):g}" in capsys.readouterr().out


def test_a_student_approaches_its_teacher_on_held_out_images(tmp_path):
    findings, D = run("distillation", tmp_path, figures=["training"])
    assert findings["distance"].iloc[-1] < findings["distance"].iloc[0] / 2
    assert D["teacher", "epoch 8"] == pytest.approx(findings["distance"].iloc[-1], abs=1e-5)


def test_a_model_matches_its_own_first_blocks(tmp_path, capsys):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel(unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.train_from_iterator(load("pretrained_layers")["PHRASES"], trainers.WordLevelTrainer(special_tokens=["?"]))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "initializer_range": 0.3}
    model = BertModel(BertConfig(vocab_size=words.get_vocab_size(), num_hidden_layers=4, **sizes))
    for name, depth in [("deep", 4), ("shallow", 3)]:
        model.encoder.layer, model.config.num_hidden_layers = model.encoder.layer[:depth], depth
        model.save_pretrained(tmp_path / name)
        PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?").save_pretrained(tmp_path / name)

    folders = ["--models", tmp_path / "deep", tmp_path / "shallow"]
    findings, D = run("pretrained_layers", tmp_path / "out", *folders, figures=["layers", "layers-whitened"])
    assert set(D.shapes.values()) == {(60, 16)}
    assert findings["nearest"].tolist() == [1, 2, 3, 3, 1, 2, 3]
    assert findings["distance"].drop("deep 4").max() < 1e-5
    assert findings.loc["deep 4", "distance"] > 0.05
    assert "shallow reach 3 of the other's 4 blocks; whitened, 3." in capsys.readouterr().out
