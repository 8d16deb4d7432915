"""The loss, against the square of the distance and against finite differences."""

import warnings

import numpy as np
import pytest
import torch

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.metrics.catalogue import METRICS, inputs
from tests.samples import related, rotation


def has_loss(metric):
    smooth = getattr(metric, "n_components", None) is getattr(metric, "rank_tolerance", None) is None
    named = type(metric) in (sm.Procrustes, sm.Linear, sm.Permutation, sm.SoftMatching, sm.CKA)
    return named and smooth and not callable(getattr(metric, "kernel", None))


LOSSES = [*filter(has_loss, METRICS), sm.Permutation(width=7), sm.CKA("rbf", bandwidth=2.0, center=False)]
LOSSES += [sm.Procrustes(preprocess=["sqrt", "zscore"]), sm.CKA(preprocess=[sm.features.SoftNormalize(1), "range"])]
FEW = [sm.Procrustes(), sm.Procrustes(ground="euclidean"), sm.Linear(0), sm.Linear(0.5), sm.CKA(), sm.SoftMatching()]
FEW += [sm.CKA("rbf"), sm.CKA(debiased=True), sm.Procrustes(preprocess="zscore")]


def leaves(*arrays, dtype=torch.float64):
    return [torch.tensor(np.array(array), dtype=dtype, requires_grad=True) for array in arrays]


@pytest.mark.filterwarnings("ignore:At alpha=0")
@pytest.mark.parametrize("metric", LOSSES, ids=repr)
def test_it_is_the_squared_distance_and_passes_gradcheck(metric):
    for widths, stimuli in (((4, 3), 9), ((7, 6), 5)):
        pair = inputs(metric, widths[:1] * 2 if getattr(metric, "width", 1) is None else widths, stimuli)
        assert sm.loss(*leaves(*pair), metric).item() == pytest.approx(metric.distance(*pair) ** 2, rel=1e-9, abs=1e-12)
        assert torch.autograd.gradcheck(lambda X, Y: sm.loss(X, Y, metric), leaves(*pair), fast_mode=True, atol=1e-6)


@pytest.mark.parametrize("metric", [metric for metric in METRICS if not has_loss(metric)], ids=repr)
def test_other_metrics_name_those_that_have_one(metric):
    with pytest.raises(InputError, match="Use Procrustes, Linear"):
        sm.loss(*leaves(*related([4, 4])), metric)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("metric", FEW, ids=repr)
def test_the_gradient_is_finite_where_that_of_singular_vectors_is_not(metric, dtype):
    X, Y = related([4, 5])
    white = np.linalg.svd(X - X.mean(axis=0), full_matrices=False).U
    dead = np.hstack([X, 0 * X[:, :2], X[:, :1]])
    for pair in ((X, X), (white, white), (dead, dead), (white, Y), (white, white @ rotation(4)), (dead, Y)):
        sides = leaves(*pair, dtype=dtype)
        (value := sm.loss(*sides, metric)).backward()
        with torch.no_grad():
            assert value.item() == pytest.approx(metric.distance(*sides) ** 2, rel=1e-4, abs=1e-5)
        assert all(side.grad.abs().max() < (1e-4 if pair[0] is pair[1] else 100) for side in sides)


@pytest.mark.parametrize("metric", FEW[:6], ids=repr)
def test_gradcheck_at_zero_and_at_repeated_singular_values(metric):
    X, Y = related([3, 3], 10)
    white = np.linalg.svd(X - X.mean(axis=0), full_matrices=False).U
    for pair in ((X, X), (white, Y)):
        assert torch.autograd.gradcheck(lambda X, Y: sm.loss(X, Y, metric), leaves(*pair))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_it_has_the_type_of_its_input_also_under_autocast(dtype):
    X, Y = related([4, 5])
    (student,) = leaves(X, dtype=dtype)
    with torch.autocast("cpu"):
        value = sm.loss(student, Y, sm.CKA())
    value.backward()
    assert (value.dtype, value.shape, student.grad.dtype) == (dtype, (), dtype)
    expected = sm.CKA().distance(student.detach(), Y) ** 2
    assert value.item() == pytest.approx(expected, rel=max(torch.finfo(dtype).eps, 1e-5))


def test_a_value_past_half_precision_is_refused_and_tiny_responses_keep_their_gradient():
    X, Y = related([4, 5])
    with pytest.raises(InputError, match=r"too large for torch\.float16"):
        sm.loss(*leaves(100 * X, Y, dtype=torch.float16), sm.Procrustes(ground="euclidean"))
    usual, tiny = (leaves(scale * X, dtype=torch.float32)[0] for scale in (1, 1e-15))
    (sm.loss(usual, Y) + sm.loss(tiny, Y)).backward()
    assert torch.allclose(tiny.grad * 1e-15, usual.grad, atol=1e-6)


def test_a_second_derivative_is_refused_and_a_functional_first_is_not():
    X, Y = leaves(*related([4, 5]))
    (gradient,) = torch.autograd.grad(sm.loss(X, Y, sm.Linear(0.5)), X, create_graph=True)
    assert torch.allclose(torch.func.grad(lambda X: sm.loss(X, Y, sm.Linear(0.5)))(X), gradient)
    with pytest.raises(InputError, match="no second derivative"):
        gradient.square().sum().backward()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, Y: (X[:0], Y[:0]), "at least one of each"),
        (lambda X, Y: (X, Y[1:]), "23 stimuli .* has 24"),
        (lambda X, Y: (X[None], Y), "For tokens"),
        (lambda X, Y: (X, Y / 0), "'Y' has .* NaN, infinite"),
        (lambda X, Y: (X, 0 * Y + 0.1), "'Y' has no variance"),
        (lambda X, Y: (X, Y.to("meta")), "Move one"),
        (lambda X, Y: (X * 1e20, Y), "'X' is too large"),
        (lambda X, Y: (X * 1j, Y), "complex"),
        (lambda X, Y: (X.tolist(), Y.tolist()), "takes torch tensors"),
    ],
)
@pytest.mark.parametrize("metric", [sm.Procrustes(), sm.Linear(0.5), sm.CKA(), sm.CKA("rbf")], ids=repr)
def test_refusals(change, message, metric):
    with pytest.raises(InputError, match=message):
        sm.loss(*change(*leaves(*related([4, 5]), dtype=torch.float32)), metric)


def test_distance_warns_once_of_gradients_that_it_does_not_pass():
    X, Y = leaves(*related([4, 5]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", ShapeWarning)
        found = [sm.Procrustes().distance(X, Y) for _ in range(3)]
    assert ["sm.loss" in str(one.message) for one in caught] == [True]
    assert found == [sm.Procrustes().distance(X.detach(), Y.detach())] * 3
