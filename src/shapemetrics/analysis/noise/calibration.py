"""The Procrustes cosine without trial noise, by a calibrated bootstrap. The method is our own: see docs/noise.md.

Once its uneven part is taken off, noise adds about the same amount to every eigenvalue of a recording's Gram matrix.
Taking that amount off too gives its *denoised map*. The cosine between two such maps is still biased, because the
directions under the noise are lost. So we take *anchors*, pairs of signals whose true cosine is known, add noise that
is resampled from the residuals, and denoise again. One anchor is the two recordings' own estimated signals. The other
has the same two spectra on nearly the same axes. Together they give a line from true to observed cosines, which is
then inverted.

All that depends on one recording is done once, in `fit_side`. Its rows are then the M − 1 contrasts between the M
stimuli, and its columns its principal axes, so that a pair's work does not grow with the number of neurons.
"""

import math
from typing import NamedTuple

import numpy as np

from shapemetrics.analysis.noise.estimator import Cosine, Estimator
from shapemetrics.analysis.noise.repeats import Repeats, signal_power, split_repeats
from shapemetrics.core.comparer import Cost, Prepared
from shapemetrics.core.representation import Representation
from shapemetrics.engine.draws import stream
from shapemetrics.numerics.compiled import calls
from shapemetrics.numerics.linalg import norm, pad_columns, polar
from shapemetrics.numerics.nuclear import nuclear_norms
from shapemetrics.numerics.products import Packed
from shapemetrics.support.types import Array, Shape

PURPOSE = "correcting the Procrustes distance for noise"
DRAWS = 20
# The second anchor gives only the slope. It shares its draws with the first, so a few suffice.
_SLOPE_DRAWS = 8
_SPECTRUM_STEPS = 3
# Eigenvalues below this share of the largest are rounding.
_EMPTY = 1e-12

# These were set by simulation, and `benchmarks/noise.py` measures what they give.
_SLOPES = (0.3, 2.0)
# How far the second anchor's axes stay apart, as a share of the first's. At 0, a side would lose its own ones.
_APART = 0.1
# Anchors whose true cosines are closer than this tell little of the slope.
_LEVER = 0.005
# The bias that may be left, as a share of the correction, and of the share of the means' power that is noise.
_OF_CORRECTION, _OF_NOISE = 0.3, 0.05
# The standard errors of the noise power by which a faint tail may be overrated: for an interval, and for a test.
_TAIL_ERRORS = (4, 2)
# A tail can also be underrated, by this share of that.
_EITHER_WAY = 0.35
# How much is believed of the differences in noise between directions among the neurons.
_OF_UNEVEN = 0.6
# With more than this many stimuli per neuron, no one stimulus's noise stands out among the eigenvalues.
_TALL = 2
# Covariances between stimuli of which less is believed than this are left out.
_LEAST_BELIEF = 0.05


class Noise(NamedTuple):
    """Draws of the noise in one recording's means, for m = M − 1 contrasts and k = min(m, neurons) axes."""

    # Draws × m × k: its part along the neurons' principal axes.
    along: Array
    # Draws × m × m: the Gram matrix of the rest, less any estimate of the noise's uneven part. It is empty where
    # neither exists, and eigenvalues are then found among the k axes.
    rest: Array
    # Draws: the power that would be ascribed to the noise, and the part of that which is taken off in `rest`.
    powers: Array
    removed: Array

    def take(self, draws: slice) -> "Noise":
        return Noise(*(array[draws] for array in self))


class Side(NamedTuple):
    """One recording, in a unit in which its signal has power 1."""

    # m × k: the signal's principal axes among the stimuli.
    axes: Array
    # k: the signal's estimated variance along each.
    spectrum: Array
    denoised: Array
    # The noise's power, which is the noise ratio, and the standard error of that.
    ratio: Array
    error: Array
    # Draws × m × rank: the denoised maps of the estimated signal under noise. Without noise, the signal alone.
    maps: Array
    # The first of those draws. Without noise there are none.
    noise: Noise

    @property
    def signal(self) -> Array:
        """m × rank."""
        return _scaled(self.axes, self.spectrum)


class CalibratedEstimator(Estimator):
    def __init__(self, seed: int, confidence: float, *, by_run: bool, detailed: bool, compiled: bool) -> None:
        """`by_run` says that some recording has runs, which only the costs depend on. `compiled` allows the kernel."""
        super().__init__(confidence, signed=False, detailed=detailed)
        self.seed, self.by_run, self.compiled = seed, by_run, compiled

    def arrays(self, representation: Representation) -> dict[str, Array]:
        arrays = fit_side(split_repeats(representation, PURPOSE), self.seed)._asdict()
        return arrays.pop("noise")._asdict() | arrays

    def cosine(self, first: Prepared, second: Prepared) -> Cosine:
        def side(arrays: Prepared) -> Side:
            own = {name: arrays[name] for name in Side._fields[:-1]}
            return Side(**own, noise=Noise(*(arrays[name] for name in Noise._fields)))

        return calibrate(side(first), side(second), compiled=self.compiled)

    def cost(self, shape: Shape) -> Cost:
        stimuli, axes, noisy = shape[0], min(shape[0], shape[-1]), len(shape) == 3
        rest = stimuli * (self.by_run or _TALL * shape[-1] >= stimuli)
        prepared = 8 * stimuli * (3 * axes + noisy * (DRAWS * axes + _SLOPE_DRAWS * (axes + rest)))
        drawing = 8 * stimuli * DRAWS * (6 * shape[-1] + 8 * rest) * noisy
        operations = 3e7 + (2 + _SLOPE_DRAWS * noisy) * max(axes, rest) ** 2 * (20 * stimuli + 300 * axes)
        return Cost(prepared, 4 * prepared + drawing + 48 * math.prod(shape), 100, operations, 5 * prepared)


def fit_side(repeats: Repeats, seed: int) -> Side:
    """Denoise a recording, and draw noise like its own.

    All recordings combine their residuals with the same random weights. Those of separate sessions still get
    independent noise, while those that were recorded together keep the noise that they share.
    """
    unit, means, covariance, belief = _in_contrasts(repeats)
    values, axes, neuron_axes = _principal_axes(means, covariance)
    spectrum = _simplex(values, 1.0)
    denoised, ratio = _scaled(axes, spectrum), np.array(repeats.ratio)
    if not ratio:
        none = Noise(np.zeros((0, 0, 0)), np.zeros((0, 0, 0)), np.zeros(0), np.zeros(0))
        return Side(axes, spectrum, denoised, ratio, ratio, denoised[None], none)

    # One draw tells much of a large spectrum, and little of a small one.
    per_step = 4 if len(means) < 20 else 1
    count, rng = DRAWS + _SPECTRUM_STEPS * per_step, stream(seed, "weights")
    residuals, estimates = [unit * part for part in repeats.residuals], covariance
    if covariance is None or not belief:
        draws, powers, error = _independent_draws(residuals, repeats, count, rng)
        removed = np.zeros(count)
    else:
        draws, estimates = _draws_by_run(np.stack(residuals), covariance, belief, count, rng)
        powers = removed = np.trace(estimates, axis1=1, axis2=2)
        error = math.sqrt(np.mean((powers - np.einsum("dij,dij->d", draws, draws)) ** 2))
    # Noisy neurons, and noise that neurons share, have principal axes of their own. A signal that lay along those would
    # suffer more from the draws than the true one did, so its axes are found again without them.
    uneven = _uneven_noise(np.concatenate(residuals) @ neuron_axes)
    values, turn = np.linalg.eigh(np.diag(values) - uneven)
    values, turn = values[::-1], turn[:, ::-1]
    axes, neuron_axes, uneven, spectrum = axes @ turn, neuron_axes @ turn, turn.T @ uneven @ turn, _simplex(values, 1.0)
    along, rest = draws @ neuron_axes, np.zeros((count, 0, 0))
    if estimates is not None:
        rest = draws @ draws.mT - along @ along.mT - estimates
    noise = Noise(along, rest, powers, removed)

    # Adjust the spectrum until, with noise added, it gives the eigenvalues that were observed.
    for start in range(DRAWS, count, per_step):
        chosen = noise.take(slice(start, start + per_step))
        grams = _among_neurons(axes * np.sqrt(spectrum) + chosen.along, chosen.rest)
        seen = np.linalg.eigvalsh(grams - uneven)[:, ::-1].mean(axis=0)
        spectrum = _simplex(np.sort(spectrum + values - seen)[::-1], 1.0)
    maps = _denoise(_scaled(axes, spectrum), noise.take(slice(DRAWS)))
    return Side(axes, spectrum, denoised, ratio, np.array(error), maps, noise.take(slice(_SLOPE_DRAWS)))


def denoised_map(repeats: Repeats) -> Array:
    """Stimuli × axes, at unit norm."""
    values, axes, _ = _principal_axes(*_in_contrasts(repeats)[1:3])
    denoised = _scaled(axes, _simplex(values, 1.0))
    return _reflect(np.vstack([denoised, np.zeros(denoised.shape[1])]))


def calibrate(x: Side, y: Side, *, compiled: bool = False) -> Cosine:
    """The cosine between the signals of two recordings, whichever comes first."""
    x, y = sorted((x, y), key=lambda side: (-float(side.ratio), side.denoised.tobytes()))
    observed = float(np.linalg.svdvals(x.denoised.T @ y.denoised).sum())
    if not x.ratio:
        return Cosine(observed, observed)

    a, b = x.signal, y.signal
    true, seen = float(_cosines(a[None], b[None])[0]), _cosines(x.maps, y.maps, compiled)
    # The two signals turn towards a point between them, and the less noisy one turns less.
    width, share = max(a.shape[1], b.shape[1]), float(y.ratio / (x.ratio + y.ratio))
    first, second = pad_columns(a, width), pad_columns(b, width)
    second = second @ polar(second.T @ first)
    meeting = share * first + (1 - share) * second
    turned, maps = [b[None]] * 2, [b[None]] * 2
    for place, (side, signal, point) in enumerate([(x, a, first), (y, b, second)][: 1 + bool(y.ratio)]):
        moved = _on_axes_of(meeting + _APART * (point - meeting), signal)
        turned[place], maps[place] = moved[None], _denoise(moved, side.noise)
    lever = max(float(_cosines(turned[0], turned[1])[0]) - true, 0)
    rise = (_cosines(maps[0], maps[1], compiled) - seen[:_SLOPE_DRAWS]).mean()
    # With a short lever, the slope leans on that of the line through the origin.
    slope = float(np.clip((rise + _LEVER * seen.mean() / max(true, _LEVER)) / (lever + _LEVER), *_SLOPES))
    cosine = true + (observed - seen.mean()) / slope

    error = seen.std(ddof=1) / slope * math.sqrt(1 + 1 / DRAWS)
    noisy_share = np.mean([side.ratio / (1 + side.ratio) for side in (x, y)])
    bias = _OF_CORRECTION * abs(min(cosine, 1) - observed) + _OF_NOISE * noisy_share
    tail, likely_tail = np.maximum(true - np.minimum(_thinned(x, b), _thinned(y, a)), 0)
    tail /= min(slope, 1)
    return Cosine(cosine, observed, error, DRAWS - 1, bias + _EITHER_WAY * tail, (1 - _EITHER_WAY) * tail, likely_tail)


def _scaled(axes: Array, spectrum: Array) -> Array:
    """The axes with these variances, as far as they have any."""
    rank = np.count_nonzero(spectrum > _EMPTY**2 * spectrum[0])
    return axes[:, :rank] * np.sqrt(spectrum[:rank])


def _reflect(matrix: Array) -> Array:
    """Apply to the rows the Householder reflection that swaps the last stimulus and the mean over all."""
    normal = np.full(matrix.shape[-2], matrix.shape[-2] ** -0.5)
    normal[-1] += 1
    return matrix - normal[:, None] * (normal @ matrix)[..., None, :] / normal[-1]


def _contrasts(matrix: Array) -> Array:
    """The centred rows of a matrix, or of a stack, in an orthonormal basis of the M − 1 contrasts between them."""
    return _reflect(matrix)[..., :-1, :]


def _in_contrasts(repeats: Repeats) -> tuple[float, Array, Array | None, float]:
    """The factor that gives the signal power 1, the means in that unit, and what to take off their Gram matrix.

    With runs, that is the noise's covariance. Without, it is how far each stimulus's noise is above the average.
    The last number is how much is believed of the covariances between stimuli, which is 0 without runs.
    """
    unit, (stimuli, neurons) = float(signal_power(1.0, repeats.noise)) ** -0.5, repeats.means.shape
    means = unit * _contrasts(repeats.means)
    variances = repeats.variances * unit**2 / (1 - 1 / stimuli)
    if repeats.by_run:
        flat = _contrasts(np.stack(repeats.residuals).reshape(stimuli, -1))
        sampled, diagonal = flat @ flat.T * (unit**2 * (1 - 1 / stimuli)), _diagonal(variances)
        # With many stimuli, most of what is off the diagonal is the error of sampling, whose power is known.
        error = np.trace(sampled) ** 2 * (1 - 1 / (stimuli - 1)) / (flat.shape[1] - neurons)
        if (belief := 1 - error / max(norm(sampled - diagonal) ** 2, error)) > _LEAST_BELIEF:
            return unit, means, belief * sampled + (1 - belief) * diagonal, belief
    if not repeats.noise or stimuli > _TALL * neurons:
        return unit, means, None, 0.0
    return unit, means, _diagonal(variances - variances.mean()), 0.0


def _diagonal(variances: Array) -> Array:
    """The covariance between the contrasts of independent stimuli."""
    return _contrasts(_contrasts(np.diag(variances)).T)


def _principal_axes(means: Array, covariance: Array | None) -> tuple[Array, Array, Array]:
    """The leading eigenvalues of XXᵀ − covariance, and their axes among the stimuli and among the neurons."""
    if covariance is None:
        left, singular, right = np.linalg.svd(means, full_matrices=False)
        return singular**2, left, right.T
    values, vectors = np.linalg.eigh(means @ means.T - covariance)
    count = min(means.shape)
    axes = vectors[:, ::-1][:, :count]
    return values[::-1][:count], axes, polar(means.T @ axes)


def _simplex(values: Array, total: Array | float) -> Array:
    """max(values − τ, 0) for descending values, or rows of them, with τ such that they sum to `total`."""
    levels = (np.cumsum(values, axis=-1) - np.asarray(total)[..., None]) / np.arange(1, values.shape[-1] + 1)
    return np.maximum(values - levels.max(axis=-1, keepdims=True), 0)


def _combine(residuals: list[Array], count: int, rng: np.random.Generator) -> Array:
    """Draws × stimuli × neurons: for each stimulus, a random contrast of its repeats, as large as its mean's noise.

    This keeps the correlations between neurons, and each stimulus's own size of noise.
    """
    draws = np.empty((count, len(residuals), residuals[0].shape[1]))
    counts = np.array([len(part) for part in residuals])
    for repeats in np.unique(counts).tolist():
        rows = np.flatnonzero(counts == repeats)
        weights = rng.normal(size=(len(rows), count, repeats))
        weights -= weights.mean(axis=2, keepdims=True)
        weights *= np.sqrt((repeats - 1) / (weights**2).sum(axis=2, keepdims=True))
        draws[:, rows] = (weights @ np.stack([residuals[row] for row in rows])).swapaxes(0, 1)
    return draws


def _independent_draws(
    residuals: list[Array], repeats: Repeats, count: int, rng: np.random.Generator
) -> tuple[Array, Array, float]:
    """Noise that is independent between stimuli, the estimate of its power for each draw, and that one's error.

    That error follows from tr Σ² / (tr Σ)², for the neurons' covariance Σ, which is the mean squared cosine between
    two stimuli's noise. The time bins of a stimulus share their trials, so they are drawn as more neurons of one row.
    """
    rows, neurons = repeats.means.shape
    places = np.arange(rows)
    if repeats.groups is not None:
        members = [np.flatnonzero(repeats.groups == group) for group in range(repeats.groups.max() + 1)]
        bins = max(map(len, members))
        residuals = [pad_columns(np.hstack([residuals[row] for row in own]), bins * neurons) for own in members]
        for group, own in enumerate(members):
            places[own] = group * bins + np.arange(len(own))
    draws = _combine(residuals, count, rng)
    counts, sizes = np.array([(len(part), norm(part) ** 2) for part in residuals]).T
    some = draws[:_SLOPE_DRAWS]
    powers = np.einsum("dij,dij->di", some, some)
    products = norm(some @ some.mT if some.shape[1] < some.shape[2] else some.mT @ some) ** 2
    pairs = norm(powers.sum(axis=1)) ** 2 - norm(powers) ** 2
    overlap = (products - norm(powers) ** 2) / pairs if pairs > _EMPTY * products else 1.0
    # Centring each repeat has correlated the stimuli a little.
    overlap = max(overlap - repeats.balanced / ((rows - 1) ** 2 * (counts[0] - 1)), 0)
    error = math.sqrt(2 * overlap * (1 - 1 / rows) * (sizes**2 @ (counts / (counts - 1))))
    # Each estimate is off by a random multiple of that. The seed cannot supply it, since all recordings have the same.
    # The products of different stimuli's noise can: they are near normal, and independent between recordings.
    deviates = np.einsum("dij,dij->d", draws[:, 1:], draws[:, :-1])
    deviates -= deviates[:DRAWS].mean()
    deviates /= deviates[:DRAWS].std() or 1.0
    draws = _contrasts(draws if repeats.groups is None else draws.reshape(count, -1, neurons)[:, places])
    return draws, np.maximum(np.einsum("dij,dij->d", draws, draws) + error * deviates, 0), error


def _draws_by_run(
    residuals: Array, covariance: Array, belief: float, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Noise with this covariance between the contrasts, and the estimate of it that would go with each draw."""
    stimuli, runs, _ = residuals.shape
    values, vectors = np.linalg.eigh(covariance)
    live = values > _EMPTY * values[-1]
    roots, vectors = np.sqrt(values[live]), vectors[:, live]
    white = vectors / roots @ vectors.T @ _contrasts(residuals.reshape(stimuli, -1))
    white /= np.linalg.norm(white, axis=1, keepdims=True) + _EMPTY
    both = vectors * roots @ vectors.T @ _combine(list(white.reshape(stimuli - 1, runs, -1)), 2 * count, rng)
    draws, others = both[:count], both[count:]
    errors = (others @ others.mT - covariance) / (runs - 1) ** 0.5
    # Shrinking leaves the trace as it is, and with it the trace's error.
    even = np.trace(errors, axis1=1, axis2=2)[:, None, None] * np.eye(stimuli - 1) / (stimuli - 1)
    return draws, covariance + belief * errors + (1 - belief) * even


def _grams(noisy: Array, rest: Array) -> Array:
    """Matrices with the eigenvalues of each draw's Gram matrix: among the stimuli if there is a `rest`."""
    return noisy @ noisy.mT + rest if rest.size else noisy.mT @ noisy


def _among_neurons(noisy: Array, rest: Array) -> Array:
    """Each draw's Gram matrix, as far as its k leading eigenvalues go, moved onto the neurons' k axes."""
    grams, count = _grams(noisy, rest), noisy.shape[2]
    if not rest.size:
        return grams
    values, vectors = np.linalg.eigh(grams)
    turns = polar(noisy.mT @ vectors[..., -count:])
    return turns * values[:, None, -count:] @ turns.mT


def _uneven_noise(residuals: Array) -> Array:
    """The covariance between the columns less its mean variance, shrunk because it is itself a noisy estimate."""
    covariance = residuals.T @ residuals
    return _OF_UNEVEN * (covariance - np.eye(len(covariance)) * covariance.diagonal().mean())


def _denoise(signal: Array, noise: Noise) -> Array:
    """The denoised map of the signal under each draw of the noise."""
    count = noise.along.shape[2]
    noisy = pad_columns(signal, count) + noise.along
    grams = _grams(noisy, noise.rest)
    values, vectors = np.linalg.eigh(grams)
    values, vectors = values[:, ::-1][:, :count], vectors[..., ::-1]
    power = signal_power(np.trace(grams, axis1=1, axis2=2) + noise.removed, noise.powers)
    kept = _simplex(values, power) / power[:, None]
    rank = np.count_nonzero(kept.any(axis=0))
    kept, values, vectors = kept[:, None, :rank], values[:, None, :rank], vectors[..., :rank]
    if noise.rest.size:
        return vectors * np.sqrt(kept)
    return noisy @ (vectors * np.sqrt(kept / np.maximum(values, _EMPTY * values[..., :1])))


def _on_axes_of(point: Array, signal: Array) -> Array:
    """The signal's spectrum, on the leading principal axes of another point."""
    count = signal.shape[1]
    squares, vectors = np.linalg.eigh(point.T @ point)
    squares, vectors = squares[::-1][:count], vectors[:, ::-1][:, :count]
    moved = point @ vectors * (np.linalg.norm(signal, axis=0) / np.sqrt(np.maximum(squares, _EMPTY * squares[0])))
    # An axis has no sign of its own. Giving it that of the signal's keeps the result from depending on LAPACK's choice.
    return moved * np.copysign(1 / norm(moved), np.einsum("ij,ij->j", moved, signal))


def _cosines(first: Array, second: Array, compiled: bool = False) -> Array:
    """Between two stacks of matrices of unit norm, of which one may be a single matrix."""
    products = first.mT @ second
    if calls.takes(len(products), products[0].size, worthwhile=compiled):
        return calls.nuclear_norms(Packed.of(products))
    return nuclear_norms(products, angle_error=1e-9)


def _thinned(side: Side, other: Array) -> Array:
    """The cosine with the other signal, without as much of this one's tail as each of `_TAIL_ERRORS` accounts for."""
    if not side.ratio:
        return np.ones(len(_TAIL_ERRORS))
    totals = np.maximum(1 - side.error * np.array(_TAIL_ERRORS), 0.5)
    spectra = _simplex(side.spectrum, totals) / totals[:, None]
    rank = np.count_nonzero(spectra.any(axis=0))
    return _cosines(side.axes[:, :rank] * np.sqrt(spectra[:, None, :rank]), other[None])
