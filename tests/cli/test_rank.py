from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shapemetrics as sm
from tests.report.cases import arrays, subjects

TRIALS, MODELS = subjects()
ARRAYS = arrays()[0]
# CKA is the quickest to correct.
QUICK = ("--axes", "stimulus,repeat,neuron", "--metric", "cka")
TABLES = (*QUICK, "--no-report")


def save(folder, named):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, array in named.items():
        np.save(Path(folder, name), array)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("data", ARRAYS)
    save("models", MODELS)


def assert_holds(folder, expected):
    table = pd.read_csv(Path(folder, "ranking.csv"), index_col="model")
    pd.testing.assert_frame_equal(table[["distance", "low", "high"]], expected.to_frame())
    return table


def test_it_prints_and_writes_the_librarys_ranking(cli):
    status, out, err = cli("rank", "data", "--axes", "stimulus,repeat,neuron", "--models", "models", "--out", "out")
    expected = sm.rank_models(TRIALS, MODELS)
    assert (status, err) == (0, "")
    assert "3 models, by mean noise-corrected distance under Procrustes()" in out
    assert "The closest model is 'true'" in out
    assert expected.scope in out
    table = assert_holds("out", expected)
    assert table.loc["true", "difference":"adjusted_pvalue"].isna().all()
    np.testing.assert_allclose(
        table.loc["far", "difference":], [*expected.difference("far", "true"), *expected.ceiling]
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/differences.csv"), expected.differences())
    assert "3 models against 3 recordings" in Path("out/report.html").read_text(encoding="utf-8")


def test_the_flags_reach_the_test(cli):
    groups = [*"aabb", *"cdefghij"]
    Path("groups.txt").write_text("\n".join(groups))
    Path("facts.csv").write_text("label,area\ns0,V1\ns1,IT\ns2,V1\n")
    flags = "--metric rsa --method pearson --over both --confidence 0.8 --stimulus-groups groups.txt --no-report"
    where = "--metadata facts.csv --where area=V1"
    cli("rank", "data", *QUICK[:2], "--models", "models", "--out", "out", *flags.split(), *where.split())
    kept = {label: TRIALS[label] for label in ("s0", "s2")}
    metric = sm.RSA(method="pearson")
    assert_holds("out", sm.rank_models(kept, MODELS, metric, over="both", confidence=0.8, groups=groups))
    assert not Path("out/report.html").exists()


def test_models_have_their_own_reading_flags_even_in_the_recordings_file(cli):
    trials = np.stack(list(ARRAYS.values()))
    np.savez("all.npz", brains=trials, nets=np.stack([model.T for model in MODELS.values()]))
    recordings = "all.npz --variable brains --axes network,stimulus,repeat,neuron --metric cka --no-report"
    models = "--models all.npz --models-variable nets --models-axes network,neuron,stimulus"
    assert cli("rank", *recordings.split(), *models.split(), "--out", "out").status == 0
    np.testing.assert_allclose(pd.read_csv("out/ranking.csv").distance, sm.rank_models(TRIALS, MODELS, sm.CKA()).values)


def test_without_trials_it_says_what_it_ignores(cli):
    save("means", {label: one.mean(axis=1) for label, one in ARRAYS.items()})
    status, out, err = cli("rank", "means", "--models", "models", "--out", "out", "--no-report")
    assert status == 0
    assert "trial noise is ignored" in err
    assert "noise-corrected" not in out


def test_one_recording_and_one_model_whose_name_is_a_formula(cli):
    save("odd", {"=1+1": MODELS["true"]})
    out = cli("rank", "data/s0.npy", *TABLES, "--models", "odd", "--over", "stimuli", "--out", "out").out
    table = pd.read_csv("out/ranking.csv")
    assert "The only model is '=1+1'" in out
    assert table.model.tolist() == ["'=1+1"]
    assert table.loc[0, "difference":].isna().all()
    assert pd.read_csv("out/differences.csv").empty


def test_models_and_results_among_the_recordings_are_not_read_as_recordings(cli):
    Path("models").rename("data/models")
    Path("data/late").mkdir()
    Path("data/s2.npy").rename("data/late/s2.npy")
    for out in ("data/late", "data/late", "data"):
        status, printed, err = cli("rank", "data", *TABLES, "--models", "data/models", "--out", out)
        assert (status, err) == (0, "")
        assert "3 recordings" in printed
    compared = cli("compare", "data", *TABLES, "--exclude", "models", "--out", "out")
    assert "3 representations" in compared.out


def test_the_results_of_compare_are_kept_and_its_own_are_replaced(cli):
    out = Path("data/out")
    out.mkdir()
    others = ("report.html", "distances.csv", "distances_low.csv", "embedding.csv", "checkpoint.sqlite")
    for name in others:
        (out / name).write_text("earlier")
    arguments = ("rank", "data", "--models", "models", "--out", out)
    assert "this one is ranking.html" in cli(*arguments, *QUICK).err
    assert (out / "ranking.html").exists()
    assert cli(*arguments, *TABLES).status == 0
    assert not (out / "ranking.html").exists()
    assert [(out / name).read_text() for name in others] == ["earlier"] * len(others)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data", "--models PATHS"),
        ("data/s0.npy --models models", "pass --over stimuli"),
        ("data --models short", "has 12 stimuli (rows), but 'a' has 11"),
        ("data --models short", "each reading flag starts with --models-"),
        ("data --models data/s0.npy", "with --models-axes"),
        ("data --models models --models-variable X", "--models-variable"),
        ("data --models models --stimulus-groups groups.txt", "applies to --over stimuli"),
        ("data --models models --stimulus-groups groups.txt --over both", "--stimulus-groups must name"),
        ("data --models models --confidence 95", "--confidence must be"),
        ("data --models models --method pearson", "does not apply to --metric cka"),
    ],
)
def test_refusals_write_nothing(cli, arguments, message):
    save("short", {"a": MODELS["true"][1:]})
    Path("groups.txt").write_text("a\nb\n")
    status, _, err = cli("rank", *arguments.split(), *QUICK, "--out", "out")
    assert status == 1
    assert message in err
    assert not Path("out").exists()


def test_help_offers_only_what_can_be_ranked(cli):
    out = cli("rank", "--help").out
    assert [flag in out for flag in ("--dissimilarity", "--memory-limit", "--alpha", "--reuse")] == [1, 1, 0, 0]
