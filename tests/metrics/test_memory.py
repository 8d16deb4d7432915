"""One pair that is too large for the memory is refused, by whichever route."""

import sys

import numpy as np
import psutil
import pytest

import shapemetrics as sm
from shapemetrics.support import memory


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 0)
    monkeypatch.setattr(memory, "_cgroup_room", lambda: [2_000_000])


def pair(*shape):
    return np.random.default_rng(0).normal(size=(2, *shape))


@pytest.mark.parametrize("route", ["distance", "align"])
@pytest.mark.parametrize(
    ("metric", "shape"),
    [
        (sm.Permutation(), (5, 600)),
        (sm.SoftMatching(), (5, 600)),
        (sm.Procrustes(reflections=False), (5, 600)),
        (sm.Procrustes(), (20_000, 10)),
        (sm.CKA(), (20_000, 10)),
        (sm.ShapeMetric(features=np.tanh, group=sm.groups.Permutations()), (5, 600)),
        (sm.Convolutional(layout="nhwc", spatial="shift"), (2, 8, 8, 60)),
        (sm.Gaussian(group="identity"), (3, 2, 600)),
        (sm.Energy(group="permutation"), (3, 2, 200)),
    ],
    ids=repr,
)
def test_a_pair_that_cannot_fit_is_refused(little_memory, metric, shape, route):
    with pytest.raises(sm.InputError, match=r"needs .* only 2 MB of memory is free. Use fewer"):
        getattr(metric, route)(*pair(*shape))


@pytest.mark.parametrize("name", sm.similarity.__all__)
def test_so_is_a_similarity(little_memory, name):
    with pytest.raises(sm.InputError, match="only 2 MB of memory is free"):
        getattr(sm.similarity, name)(*(pair(20_000, 10), "pwcca") if name == "table" else pair(20_000, 10))


def test_so_is_an_interval(little_memory):
    with pytest.raises(sm.InputError, match="only 2 MB of memory is free"):
        sm.estimate(*pair(40, 600), sm.Permutation())


def test_wide_responses_are_not_refused_where_their_product_is_small(little_memory):
    X, _ = pair(5, 600)
    narrowed = sm.ShapeMetric(features=lambda X: X[:, :3], group=sm.groups.Permutations())
    assert narrowed.distance(X, X) == pytest.approx(0, abs=1e-7)
    assert sm.Procrustes().align(X, X).distance(X, X) == pytest.approx(0, abs=1e-7)
    assert sm.SoftMatching().distance(X[:, :2], np.tile(X[:, :2], 300)) == pytest.approx(0, abs=1e-7)


def test_an_allocation_that_the_system_denies_is_refused_too():
    with pytest.raises(sm.InputError, match="memory that is free"):
        sm.ShapeMetric(features=lambda X: np.empty(2**58)).distance(*pair(5, 2))


@pytest.mark.skipif(sys.platform != "linux", reason="these limits are read on Linux only")
@pytest.mark.parametrize(("name", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_counts(name, usage):
    process, resource = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), usage) + 300_000_000, before[1]))
    try:
        available = memory.available_memory()
    finally:
        process.rlimit(resource, before)
    assert available == pytest.approx(300_000_000, rel=0.1)
