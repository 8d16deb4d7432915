"""Rows that are taken a few at a time, from files or from batches, against the same rows in memory."""

import pickle
import weakref
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import shapemetrics as sm
from shapemetrics import InputError
from shapemetrics.core.metric import traits_of
from shapemetrics.engine import streaming
from tests.engine.test_memory import peak_of
from tests.metrics.catalogue import METRICS, inputs
from tests.samples import related, rotation

STEPS = ["sqrt", "zscore", "range", ["sqrt", sm.features.SoftNormalize(2), "zscore"]]
STREAMING = [metric for metric in METRICS if traits_of(metric).streams]
STREAMING += [sm.Procrustes(ground="euclidean", center=False, preprocess=steps) for steps in STEPS]
STREAMING += [sm.Linear(0.5, preprocess="zscore"), sm.ShapeMetric(features=sm.features.Whiten(0.5))]
STREAMING += [sm.ShapeMetric(group=sm.groups.Identity())]
FEW = [sm.Procrustes(), sm.Linear(0), sm.Linear(0.5), sm.CKA(), sm.SoftMatching(), sm.GULP(0)]
LIMIT = "200kB"


def streamed(networks, metric, **options):
    result = sm.pairwise(networks, metric, memory_limit=LIMIT, **options)
    assert result.details["streamed"]
    return result


def accumulated(networks, metric, size=700, convert=np.asarray):
    running = sm.Accumulator(metric)
    for start in range(0, len(networks[0]), size):
        running.update({k: convert(X[start : start + size]) for k, X in enumerate(networks)})
    return running.distances()


def accumulated_in_torch(networks, metric):
    return accumulated(networks, metric, convert=torch.tensor)


every_way = pytest.mark.parametrize("way", [streamed, accumulated, accumulated_in_torch])


@pytest.mark.parametrize("metric", STREAMING, ids=repr)
def test_every_metric_that_claims_to_stream_gives_its_distances(metric):
    networks = inputs(metric, (5, 3, 6), 2000)
    expected = sm.pairwise(networks, metric)
    for found in (streamed(networks, metric), accumulated(networks, metric)):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
        assert (found.metric, found.shapes, found.kind) == (expected.metric, expected.shapes, expected.kind)


def hard_cases():
    X, Y, Z = related([6, 6, 4], 2000)
    graded = (X * np.logspace(0, -6, 6)) @ rotation(6)
    return {
        "offset": [X + 1e6, Y - 1e6, Z + 1e6 * np.arange(4)],
        "nearly equal": [X, X @ rotation(6), X[:, ::-1] + 3e-7 * Y, X + 1e-4 * Y],
        "dead and repeated neurons": [np.hstack([Z, Z[:, :1], 0 * Z[:, :1] + 0.1]), Y, Y - Y.mean(1, keepdims=True)],
        "ill conditioned": [graded, Y, X],
        "rank lost in float32": [(X - X.mean(1, keepdims=True)).astype("f4"), Y.astype("f2"), (Z * 9).astype("u1")],
        "outlier first, sorted": [np.vstack([1e4 * X[:1], X[1:]]), np.sort(Y, axis=0), Z],
        "units": [X * 1e-60, Y * 1e60, Z],
    }


@every_way
@pytest.mark.parametrize("case", hard_cases())
def test_hard_data_keep_the_accuracy(way, case):
    networks = hard_cases()[case]
    for metric in FEW:
        assert_allclose(way(networks, metric), sm.pairwise(networks, metric), rtol=0, atol=1e-7, err_msg=repr(metric))


@pytest.mark.parametrize("metric", FEW, ids=repr)
def test_ordinary_data_need_no_second_factorisation(metric, monkeypatch):
    monkeypatch.delattr(streaming, "_from_rows")
    networks = [X + 1e6 for X in related([6, 4], 2000)]
    assert_allclose(streamed(networks, metric), sm.pairwise(networks, metric), atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*vacuous")
@pytest.mark.parametrize(("rows", "size"), [(2, 1), (30, 1), (90, 7), (5000, 5000)])
def test_any_batch_size_and_fewer_rows_than_neurons(rows, size):
    networks = [X + 1e6 for X in related([70, 40, 30], rows)]
    for metric in FEW[:4]:
        assert_allclose(accumulated(networks, metric, size), sm.pairwise(networks, metric), rtol=0, atol=1e-7)


def test_files_stay_within_the_limit_and_have_their_usual_hashes(tmp_path):
    X, Y = (side.astype("f4") for side in related([40, 30], 26_000))
    np.save(tmp_path / "a.npy", np.asfortranarray(X))
    for metric, others in ((sm.Procrustes(), Y), (sm.Linear(0), X + 1)):
        np.savez(tmp_path / "b.npz", others)
        expected = sm.pairwise(sm.read(tmp_path), metric)
        found, peak = peak_of(lambda: sm.pairwise(sm.read(tmp_path), metric, memory_limit="2MB"))  # noqa: B023
        assert peak < 2e6 < X.nbytes / 2
        assert_allclose(found, expected, atol=1e-9)
        assert found.hashes == expected.hashes


def test_cross_checkpoints_and_reuse(tmp_path, monkeypatch):
    networks = related([5, 4, 6], 2000)
    expected, options = sm.cross(networks[:1], networks[1:]), {"memory_limit": LIMIT, "checkpoint": tmp_path / "run"}
    assert_allclose(sm.cross(networks[:1], networks[1:], **options), expected, atol=1e-9)
    monkeypatch.delattr(streaming, "_from_products")
    assert sm.cross(networks[:1], networks[1:], **options).details["reused"] == 2
    assert sm.cross(networks[:1], networks[1:], memory_limit=LIMIT, reuse=expected).details["reused"] == 2


@pytest.mark.filterwarnings("ignore:The labelled representations list their stimuli in different orders")
def test_any_container_and_rows_in_another_order(tmp_path):
    X, Y = related([5, 4], 2000)
    labels, order = [f"s{k}" for k in range(2000)], np.random.default_rng(0).permutation(2000)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        networks = [pd.DataFrame(X, labels), pd.DataFrame(Y, labels).iloc[order], file.create_dataset("x", data=X**2)]
        networks += [torch.tensor(Y).bfloat16(), scipy.sparse.coo_array(X * (X > 1)), Y[:, 0], X.round().tolist()]
        found, expected = streamed(networks, sm.CKA()), sm.pairwise(networks, sm.CKA())
    assert_allclose(found, expected, atol=1e-9)
    assert found.hashes == expected.hashes


@pytest.mark.parametrize("metric", [sm.RSA(), sm.CKA(debiased=True), sm.Procrustes(preprocess=["range", "sqrt"])])
def test_other_metrics_name_those_that_can(metric):
    with pytest.raises(InputError, match=r"Raise memory_limit.* Procrustes, Linear, Permutation, SoftMatching, GULP"):
        streamed(related([5, 4], 2000), metric)
    with pytest.raises(InputError, match="Procrustes, Linear, Permutation"):
        sm.Accumulator(metric)


def test_a_file_that_cannot_be_mapped_is_not_loaded_past_the_limit(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", a=related([9], 3000)[0], b=related([8], 3000)[0])
    with pytest.raises(InputError, match=r"loaded whole.*\.npy"):
        streamed(sm.read(tmp_path / "x.npz", variable="*"), sm.Procrustes())


@every_way
def test_bad_values_are_refused(way):
    X, Y = related([5, 4], 2000)
    with pytest.raises(InputError, match="'1' has no variance"):
        way([X, 0 * Y + 0.1], sm.Procrustes())
    with pytest.raises(InputError, match="negative responses"):
        way([X, Y - 1], sm.Procrustes(preprocess="sqrt"))
    with pytest.raises(InputError, match="Rescale it"):
        way([X, Y * 1e-170], sm.Procrustes(preprocess="zscore"))
    Y[1500, 2] = np.inf
    with pytest.raises(InputError, match=r"'1' has 1 entry that is NaN, infinite.* row (1500|100),"):
        way([X, Y], sm.Procrustes())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, Y: {}, "takes a dict"),
        (lambda X, Y: {"a": X}, "only some have 'b'"),
        (lambda X, Y: {"a": X, "b": Y[:, :3]}, "3 neurons, but earlier ones had 4"),
        (lambda X, Y: {"a": X, "b": Y[1:]}, "4,999 rows, but that of 'a' has 5,000"),
        (lambda X, Y: {"a": X[:0], "b": Y[:0]}, "Skip batches that are empty"),
        (lambda X, Y: {"a": X[None], "b": Y[None]}, "For tokens"),
        (lambda X, Y: {"a": X, "b": torch.cat([Y[1:], -Y[:1]])}, "negative responses"),
        (lambda X, Y: {"a": X, "b": Y * 1j}, "complex"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message):
    X, Y = map(torch.tensor, related([5, 4], 5000))
    running = sm.Accumulator(metric := sm.CKA(preprocess="sqrt"))
    with pytest.raises(InputError, match="no rows yet"):
        running.distances()
    running.update({"a": X[:50], "b": Y[:50]})
    with pytest.raises(InputError, match=message):
        running.update(change(X, Y))
    running.update({"b": Y[50:90].numpy(), "a": X[50:90]})
    assert running.distances()["a", "b"] == pytest.approx(metric.distance(X[:90], Y[:90]), abs=1e-9)


def test_an_accumulator_keeps_no_activations_and_no_graph():
    running, sizes = sm.Accumulator(), []
    for seed in range(3):
        batch = torch.tensor(related([8], 500, seed)[0], requires_grad=True)
        running.update({"a": batch, "b": batch**2})
        alive = weakref.ref(batch)
        del batch
        assert alive() is None
        sizes.append(len(pickle.dumps(running)))
    assert max(sizes) < 500 * 8 * 8 / 4
    copy = pickle.loads(pickle.dumps(running))
    assert_allclose(copy.distances(), running.distances())
    assert repr(copy) == "<Accumulator: Procrustes(), 1,500 rows of 'a', 'b'>"


def test_an_accumulated_result_is_saved_and_reported(tmp_path):
    result = accumulated(related([5, 4, 6], 100), metric := sm.Permutation(preprocess="zscore"))
    result.save(tmp_path / "x.npz")
    assert sm.load_distances(tmp_path / "x.npz").metric == replace(metric, width=6)
    assert "100 stimuli" in sm.write_report(result, tmp_path / "x.html").read_text()
