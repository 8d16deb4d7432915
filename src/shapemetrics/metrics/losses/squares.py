"""Squared distances in torch, written so that no gradient passes through singular vectors.

Those gradients divide by differences of singular values. We need none of them: at the best alignment, the distance
does not change to first order with the alignment (Danskin's theorem), so that is found without gradients and then held
fixed. Whitening has a derivative of its own, which divides only by sums.
"""

import math
from typing import Any, NamedTuple

import torch

from shapemetrics.core.metric import Method
from shapemetrics.core.preprocess import Preprocess, SoftRange, require_roots
from shapemetrics.core.spec import is_built_in
from shapemetrics.core.traits import Ground
from shapemetrics.metrics.cka import CKA, u_correction, u_offsets
from shapemetrics.metrics.features.kernel import require_square
from shapemetrics.metrics.features.linear import Center, Identity, Whiten
from shapemetrics.metrics.methods.aligned import AlignedMethod
from shapemetrics.metrics.methods.ground import require_variance
from shapemetrics.metrics.methods.space import AlignedSpace
from shapemetrics.numerics.linalg import WELL_CONDITIONED
from shapemetrics.numerics.products import to_host
from shapemetrics.numerics.rank import rounding_noise
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import note
from shapemetrics.support.types import Tensor


class Side(NamedTuple):
    label: str
    # Stimuli × neurons, in float32 or float64.
    values: Tensor
    # The machine epsilon of the type that they came in.
    eps: float


def require_loss(method: Method) -> None:
    metric, space = method.metric, method.space
    aligned = type(method) is AlignedMethod and type(space) is AlignedSpace and all(map(_is_smooth, space.steps))
    of_grams = isinstance(metric, CKA) and not callable(metric.kernel) and metric.n_components is None
    if not (is_built_in(metric) and (aligned or of_grams)):
        raise InputError(
            f"There is no loss for {metric!r}. Use Procrustes, Linear, Permutation, SoftMatching or CKA with a "
            "built-in kernel, and neither n_components nor rank_tolerance, which make the distance jump."
        )


def squared_distance(method: Method, stage: Preprocess, first: Side, second: Side) -> Tensor:
    """`method` has passed `require_loss`. It is that of the metric without its preprocess, which `stage` holds."""
    pair = [_preprocessed(stage, side._replace(values=_OnlyOnce.apply(side.values))) for side in (first, second)]
    return _between_grams(method.metric, *pair) if isinstance(method.metric, CKA) else _aligned(method.space, *pair)


def _is_smooth(step: object) -> bool:
    return isinstance(step, Identity | Center) or (isinstance(step, Whiten) and step.rank_tolerance is None)


def _from_inner_products(ground: Ground, aa: Tensor, bb: Tensor, ab: Tensor) -> Tensor:
    """The squared distance, from ⟨A, A⟩, ⟨B, B⟩ and ⟨A, B⟩."""
    if ground == "euclidean":
        return (aa + bb - 2 * ab).clamp(min=0)
    return _squared_angle((2 - 2 * ab / (aa.sqrt() * bb.sqrt())).clamp(min=0))


def _squared_angle(chord: Tensor) -> Tensor:
    """θ², from the squared chord 4 sin²(θ/2). Near 0 it is a series, since a root has no derivative there."""
    away = chord.clamp(1e-5, 4 * (1 - torch.finfo(chord.dtype).eps))
    return torch.where(chord < 1e-5, chord * (1 + chord / 12 + chord**2 / 90), (2 * torch.asin(away.sqrt() / 2)) ** 2)


def _norm(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values.detach()))


def _root(values: Tensor) -> Tensor:
    """The square root, whose gradient is taken as 0 at 0."""
    return torch.where(values > 0, values, 1).sqrt() * (values > 0)


def _preprocessed(stage: Preprocess, side: Side) -> Side:
    X = side.values
    for step in stage.steps:
        if step == "sqrt":
            require_roots(float(X.detach().min()), side.label)
            X = _root(X)
            continue
        spread = X.amax(0) - X.amin(0)
        varies = spread > side.eps * X.abs().amax(0)
        if step == "zscore":
            X = X - X.mean(0)
            spread = _root(X.square().mean(0))
        elif isinstance(step, SoftRange) and step.constant:
            spread, varies = spread + step.constant, torch.ones_like(varies)
        X = X * (varies / torch.where(varies, spread, 1))
    return side._replace(values=X)


def _centred(X: Tensor, side: Side, *, center: bool = True) -> Tensor:
    """X less its means. Where only rounding is left of it, that becomes 0, and keeps its gradient."""
    if not center:
        return X
    # Adding the negated mean spares the gradient a pass over the whole matrix.
    moved = X + (offset := X.sum(0) * (-1 / len(X)))
    size = _norm(offset) * math.sqrt(len(X))
    # The means are rounded too, so what is left of a constant is constant.
    constant = _norm(moved) < size / 10 and _norm(moved - moved[0]) <= side.eps * size / 2
    return moved - moved.detach() if constant else moved


def _aligned(space: AlignedSpace, first: Side, second: Side) -> Tensor:
    A, B = (_features(space, side) for side in (first, second))
    group = space.group(A.shape)
    if group.by_polar_factor:
        # The narrower side is turned into the wider one's space, which keeps its norm.
        A, B = (A, B) if A.shape[1] >= B.shape[1] else (B, A)
        if space.ground == "angular":
            A, B = (side * torch.dot(side.flatten(), side.flatten()).rsqrt() for side in (A, B))
        square = torch.nn.functional.mse_loss(A, _turned(A, B), reduction="sum")
        return _squared_angle(square) if space.ground == "angular" else square
    if space.width:
        A, B = (torch.nn.functional.pad(side, (0, space.width - side.shape[1])) for side in (A, B))
    product = A.T @ B
    best = torch.as_tensor(group.solve(to_host(product.detach())).T.copy(), dtype=A.dtype, device=A.device)
    a, b = (group.weight(side.shape[1]) for side in (A, B))
    squares = a**2 * A.square().sum(), b**2 * B.square().sum()
    return _from_inner_products(space.ground, *squares, a * b * (product * best).sum())


def _turned(A: Tensor, B: Tensor) -> Tensor:
    """BT for the T with orthonormal rows that takes B closest to A, which is at least as wide."""
    a, b = A.detach(), B.detach()
    if B.shape[1] <= len(B):
        left, _, right = torch.linalg.svd(b.T @ a, full_matrices=False)
        return B @ (left @ right)
    # With more neurons than stimuli, the smaller problem between bases of the two row spaces has the same answer.
    (onto, ours), (out_of, theirs) = torch.linalg.qr(a.T), torch.linalg.qr(b.T)
    left, _, right = torch.linalg.svd(theirs @ ours.T)
    return B @ out_of @ (left @ right) @ onto.T


def _features(space: AlignedSpace, side: Side) -> Tensor:
    X, centered = side.values, False
    for step in space.steps:
        if not centered and (isinstance(step, Center) or (isinstance(step, Whiten) and step.center)):
            X, centered = _centred(X, side), True
        if isinstance(step, Whiten) and step.alpha < 1:
            X = _whitened(X, step, side, centered=centered)
    require_variance(size := _norm(X), space.ground, side.label)
    # The gradient of a normalisation has the cube of the norm in it, for which float32 may have no room.
    return X / size if space.ground == "angular" and not 1e-6 < size < 1e6 else X


def _whitened(X: Tensor, step: Whiten, side: Side, *, centered: bool) -> Tensor:
    """ρ^α (α X/ρ + (1 − α) UVᵀ), for X = UΣVᵀ without the directions that are only rounding."""
    left, singular, right = _svd(X.detach(), centered=centered)
    most = len(X) - centered
    rank = min(int((singular > rounding_noise(len(X), X.shape[1], _norm(side.values), side.eps)).sum()), most)
    if not rank:
        return X - X.detach()
    if rank == most and not step.alpha:
        note("At alpha=0, with as many independent neurons as stimuli, the loss is constant. Use larger batches.")
    parts = [part.to(X) for part in (left[:, :rank], singular[:rank], right[:, :rank])]
    if rank < min(most, X.shape[1]):
        X = X + ((parts[0] * parts[1]) @ parts[2].T - X.detach())
    scale = torch.linalg.vector_norm(X) / math.sqrt(rank) if step.whitening == "relative" else 1.0
    white = (1 - step.alpha) * scale**step.alpha * _Polar.apply(X, *parts)
    return white + step.alpha * scale ** (step.alpha - 1) * X if step.alpha else white


def _svd(X: Tensor, *, centered: bool) -> tuple[Tensor, Tensor, Tensor]:
    """U, σ and V in float64, in which the weak directions of float32 data can be told from rounding."""
    X = (X.cpu() if X.is_mps else X).double()
    X = X - X.mean(0) if centered else X
    wide = X.shape[1] >= len(X)
    tall = X.T if wide else X
    squares, short = torch.linalg.eigh(tall.T @ tall)
    squares, short = squares[int(wide and centered) :].flip(0), short[:, int(wide and centered) :].flip(1)
    if len(squares) and squares[-1] > WELL_CONDITIONED * squares[0]:
        singular = squares.sqrt()
        long = tall @ (short / singular)
    else:
        long, singular, transposed = torch.linalg.svd(tall, full_matrices=False)
        short = transposed.T
    return (short, singular, long) if wide else (long, singular, short)


def _between_grams(metric: CKA, first: Side, second: Side) -> Tensor:
    A, B = (_centred(side.values, side, center=metric.center) for side in (first, second))
    if metric.ground == "angular" and metric.kernel == "linear":
        # Fourth powers would overflow float32.
        A, B = A / (_norm(A) or 1), B / (_norm(B) or 1)
    pairs, count = ((0, 0), (1, 1), (0, 1)), len(A)
    widths = A.shape[1], B.shape[1]
    if metric.kernel == "linear" and sum(widths[i] * widths[j] for i, j in pairs) <= count * sum(widths):
        # The two factors of AᵀA have equal gradients, so one is computed, and doubled.
        halves = [(side.detach().T @ side).square().sum() for side in (A, B)]
        products = [*(2 * half - half.detach() for half in halves), (A.T @ B).square().sum()]
        if metric.debiased:
            k = A.square().sum(1), B.square().sum(1)
            added = (u_correction(k[i] @ k[j], k[i].sum() * k[j].sum(), count) for i, j in pairs)
            products = [plain + more for plain, more in zip(products, added, strict=True)]
    else:
        require_square(count, "Gram matrix")
        grams = _gram(metric, A), _gram(metric, B)
        products = [(grams[i] * grams[j]).sum() for i, j in pairs]
    for side, square in zip((first, second), products, strict=False):
        require_variance(max(float(square.detach()), 0), metric.ground, side.label)
    return _from_inner_products(metric.ground, *products)


def _gram(metric: CKA, X: Tensor) -> Tensor:
    """As `CKAMethod.matrix`."""
    gram, off_diagonal = X @ X.T, 1 - torch.eye(len(X), dtype=X.dtype, device=X.device)
    if metric.kernel != "linear":
        squares = torch.cdist(X, X, compute_mode="donot_use_mm_for_euclid_dist").square()
        width = metric.bandwidth or _median_distance(squares)
        if metric.kernel == "polynomial":
            gram = (1 + gram / width**2) ** metric.degree
        else:
            gram = (torch.expm1 if metric.center else torch.exp)(-0.5 * squares / width**2)
    if metric.debiased:
        offsets = u_offsets((gram * off_diagonal).sum(0))
        return (gram - offsets - offsets[:, None]) * off_diagonal
    if metric.center and metric.kernel != "linear":
        return gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
    return gram


def _median_distance(squares: Tensor) -> Any:
    """The median over pairs of stimuli; where most pairs coincide, the median over those that do not."""
    pairs = squares[torch.ones_like(squares, dtype=torch.bool).tril(-1)]
    pairs = pairs if 2 * (pairs > 0).sum() >= len(pairs) else pairs[pairs > 0]
    middle = ((len(pairs) + 1) // 2, len(pairs) // 2 + 1)
    return sum(_root(pairs.kthvalue(k).values) for k in middle) / 2 if len(pairs) else 1.0


class _Polar(torch.autograd.Function):  # type: ignore[misc]
    """UVᵀ as a function of X = UΣVᵀ, at a constant rank. It is given U, σ and V."""

    @staticmethod
    def forward(X: Tensor, left: Tensor, singular: Tensor, right: Tensor) -> Tensor:
        return left @ right.T

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None, None]:
        left, singular, right = ctx.saved_tensors
        along = outer @ right
        inside = left.T @ along
        # Turns within the spans of U and V, then out of the span of U, and then out of that of V.
        turn = (inside - inside.T) / (singular + singular[:, None])
        gradient = (left @ (turn - inside / singular) + along / singular) @ right.T
        if len(singular) < len(right):
            gradient = gradient + (left / singular) @ (left.T @ outer - inside @ right.T)
        return gradient, None, None, None


class _OnlyOnce(torch.autograd.Function):  # type: ignore[misc]
    """The identity, which refuses a second derivative. With the alignment held fixed, that would be wrong."""

    @staticmethod
    def forward(X: Tensor) -> Tensor:
        return X.view_as(X)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Tensor:
        return _NoDerivative.apply(outer)


class _NoDerivative(_OnlyOnce):
    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Tensor:
        raise InputError("sm.loss has no second derivative. Differentiate it once, without create_graph=True.")
