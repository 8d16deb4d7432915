"""`sm.loss`: its checks, and the device and type in which it works."""

import sys
from typing import Any

import numpy as np

from shapemetrics.core.convert import check_finite, to_numpy
from shapemetrics.core.metric import Metric, check_is_metric, method_of, split_preprocess
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Tensor

_PROCRUSTES = Procrustes()
_DIVERGED = "Skip this batch, or lower the learning rate."


@warns_once
def loss(X: Any, Y: Any, metric: Metric = _PROCRUSTES) -> Tensor:
    """The square of `metric.distance(X, Y)`, as a torch scalar that has a gradient.

    The gradient is finite at distance 0, at repeated singular values and with dead neurons. Where the best alignment
    is not unique, it is that of one of them. There is no second derivative.

    Parameters
    ----------
    X, Y : tensor
        Stimuli × neurons, on one device, with rows matched by position. One of them may be an array. The result has
        their type; half precision is computed in float32.
    metric : metric
        `Procrustes`, `Linear`, `Permutation`, `SoftMatching` or `CKA`, without `n_components` or `rank_tolerance`.

    Examples
    --------
    >>> import torch
    >>> student = torch.tensor([[1.0], [-1], [0]], requires_grad=True)
    >>> value = sm.loss(student, torch.tensor([[1.0], [0], [-1]]))
    >>> value.backward()
    >>> round(value.item() ** 0.5, 3), student.grad.shape
    (1.047, torch.Size([3, 1]))
    """
    stage, plain = split_preprocess(check_is_metric(metric))
    tensors = [side for side in (X, Y) if is_a(side, "torch", "Tensor")]
    if not tensors:
        raise InputError("sm.loss takes torch tensors, but neither X nor Y is one. For arrays, use metric.distance.")
    torch, device = sys.modules["torch"], tensors[0].device

    from shapemetrics.metrics.losses.squares import Side, require_loss, squared_distance

    require_loss(method := method_of(plain))
    if tensors[-1].device != device:
        raise InputError(f"X is on {device}, but Y on {tensors[-1].device}. Move one, as with Y.to(X.device).")
    dtype = torch.promote_types(tensors[0].dtype, tensors[-1].dtype)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    working = torch.promote_types(dtype, torch.float32)
    sides: list[Side] = []
    for label, side in (("X", X), ("Y", Y)):
        if torch.is_tensor(side) and not side.is_complex():
            eps = torch.finfo(side.dtype).eps if side.is_floating_point() else 0.0
        else:
            values, eps = to_numpy(side, label)
            side = torch.tensor(np.ascontiguousarray(values), dtype=working, device=device)
        _check_shape(tuple(side.shape), label, sides[0].values.shape[0] if sides else None)
        side = side.to(working).reshape(len(side), -1)
        if not torch.linalg.vector_norm(side.detach()).isfinite():
            check_finite(to_numpy(side, label)[0], label, remedy=_DIVERGED)
            raise InputError(f"{label!r} is too large for its squares to be summed in {working}. {_DIVERGED}")
        sides.append(Side(label, side, max(eps, torch.finfo(working).eps)))
    method.check({side.label: tuple(side.values.shape) for side in sides})
    with torch.autocast(device.type, enabled=False):
        result = squared_distance(method, stage, *sides).to(dtype)
    if not result.isfinite():
        raise InputError(f"The squared distance is too large for {dtype}. Pass a wider type, or use ground='angular'.")
    return result


def _check_shape(shape: tuple[int, ...], label: str, rows: int | None) -> None:
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(
            f"{label!r} has shape {shape}, but the loss takes stimuli × neurons, with at least one of each. For "
            "tokens, pass output[mask.bool()]; for feature maps, pool or flatten them."
        )
    if rows not in (None, shape[0]):
        raise InputError(
            f"'Y' has {counted(shape[0], 'stimulus (row)', 'stimuli (rows)')}, but 'X' has {rows:,}. Pass both "
            "sides' responses to the same batch."
        )
