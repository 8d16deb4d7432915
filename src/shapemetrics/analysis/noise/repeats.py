"""A recording's repeats, split into the mean response to each stimulus and the noise around it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapemetrics.core.matching import Item
from shapemetrics.core.representation import Representation
from shapemetrics.metrics.methods.ground import require_variance
from shapemetrics.numerics.linalg import EPS, scaled_norm
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.types import Array

# The signal's power is taken to be at least this share of the noise's, so a noise ratio is at most 100.
_LEAST_SIGNAL = 0.01


@dataclass(frozen=True, eq=False)
class Repeats:
    """Means and residuals, in a unit in which the centred means have norm 1."""

    # Stimuli × neurons, centred over the stimuli.
    means: Array
    # Each stimulus's part of the noise's power in them.
    variances: Array
    # Per stimulus, repeats × neurons, whose squares sum to the variance of that stimulus's mean. Empty without noise.
    residuals: tuple[Array, ...] = ()
    # Every stimulus has as many repeats, and each repeat was centred over the stimuli.
    balanced: bool = True
    # Repeat r of every stimulus came from one run, so noise may be correlated between stimuli.
    by_run: bool = False
    # Each row's stimulus as a number, where rows are time bins that were cut from the same trials.
    groups: Array | None = None

    @property
    def noise(self) -> float:
        """The part of the means' power that is noise."""
        return float(self.variances.sum())

    @property
    def ratio(self) -> float:
        """The noise ratio: the power of the noise that is left in the means, over that of the signal."""
        return (noise := self.noise) / float(signal_power(1.0, noise))


def signal_power(total: Array | float, noise: Array | float) -> Array:
    return np.maximum(total - noise, _LEAST_SIGNAL * noise)


def as_trials(recording: Representation) -> Representation:
    """The recording, with an array of three axes read as stimuli × repeats × neurons."""
    if recording.repeats is not None or recording.values.ndim != 3:
        return recording
    return replace(recording, values=recording.values.mean(axis=1), repeats=tuple(recording.values))


def keep_trials(recording: Representation, kept: Array) -> Representation:
    """The recording with only these trials, by their places among those of all stimuli in turn."""
    assert recording.repeats is not None
    ends = np.searchsorted(kept := np.sort(kept), np.cumsum([len(repeats) for repeats in recording.repeats]))
    trials, counts = np.concatenate(recording.repeats)[kept], np.diff(ends, prepend=0)
    runs = None if recording.runs is None else tuple(np.split(np.concatenate(recording.runs)[kept], ends[:-1]))
    means = np.add.reduceat(trials, ends - counts) / counts[:, None]
    return replace(recording, values=means, repeats=tuple(np.split(trials, ends[:-1])), runs=runs)


def some_trials(item: Item, counts: Array, rng: np.random.Generator) -> Item:
    """The item for this many repeats of each stimulus, drawn without replacement.

    All stimuli keep the same runs as far as they can, or without runs the same places among their repeats. So a drift
    that they share stays shared, and centring still removes it.
    """
    shape = (item.shape[0], int(counts.max()), item.shape[2])
    return item.derived(partial(_some_trials, counts=counts, seed=int(rng.integers(2**63))), shape)


def _some_trials(recording: Representation, counts: Array, seed: int) -> Representation:
    recording, rng = as_trials(recording), np.random.default_rng(seed)
    sizes = np.array([len(repeats) for repeats in recording.repeats or ()])
    stimulus = np.repeat(np.arange(len(sizes)), sizes)
    place = np.arange(len(stimulus)) - (np.cumsum(sizes) - sizes)[stimulus]
    run = place if recording.runs is None else np.concatenate(recording.runs)
    ranked = np.lexsort((rng.random(sizes.max())[place], rng.random(run.max() + 1)[run], stimulus))
    return keep_trials(recording, ranked[place < counts[stimulus]])


def trials_of(recording: Representation, least: int, purpose: str) -> tuple[Array, ...]:
    """Per stimulus, its independent repeats × neurons: at least `least` of them. Empty for noise-free responses.

    With runs, repeat r of every stimulus is its mean in run r.
    """
    if recording.covariances is not None:
        raise InputError(f"{recording.label!r} holds moments, but {purpose} needs single trials. Pass sm.Trials.")
    recording = as_trials(recording)
    if recording.repeats is None:
        return ()
    trials = recording.repeats if recording.runs is None else _run_means(recording)
    if few := [k for k, repeats in enumerate(trials) if len(repeats) < least]:
        fewest, unit = min(map(len, trials)), "repeat" if recording.runs is None else "run"
        which = "every stimulus" if len(few) == len(trials) else f"the stimuli {_names(recording, few)}"
        remedy = "Record more" if len(few) == len(trials) else "Drop those stimuli"
        raise InputError(
            f"{recording.label!r} has as few as {counted(fewest, unit)} of {which}, but {purpose} needs {least}. "
            f"{remedy}, or pass the means as a plain array, which is taken to be free of noise."
        )
    return trials


def _run_means(recording: Representation) -> tuple[Array, ...]:
    assert recording.runs is not None
    runs = np.unique(np.concatenate(recording.runs))
    shares = [runs[:, None] == own for own in recording.runs]
    if lacking := [k for k, share in enumerate(shares) if not share.any(axis=1).all()]:
        raise InputError(
            f"Of the {len(runs):,} runs of {recording.label!r}, some lack the stimuli {_names(recording, lacking)}, "
            "but noise that a run shares can be removed only if every run holds every stimulus. Drop those stimuli or "
            "runs, or leave out runs (--runs) to treat all trials as independent."
        )
    return tuple(
        share @ repeats / share.sum(axis=1, keepdims=True)
        for share, repeats in zip(shares, recording.repeats or (), strict=True)
    )


def _names(recording: Representation, rows: list[int]) -> str:
    return listing(rows if recording.stimuli is None else [recording.stimuli[k] for k in rows], 4)


def split_repeats(recording: Representation, purpose: str) -> Repeats:
    """The signal and the noise of trials, or of a plain array, which has none."""
    trials = trials_of(recording, 2, purpose)
    return _split(recording, trials, by_run=recording.runs is not None)


def noise_ratio(recording: Representation) -> float | None:
    """The noise ratio of any design, or None if most stimuli have a single trial, or nothing varies."""
    counts = np.array([len(repeats) for repeats in recording.repeats or ()])
    if 2 * (counts > 1).sum() <= max(len(counts), 2):
        return None
    repeated = recording if counts.min() > 1 else recording.take(np.flatnonzero(counts > 1))
    try:
        trials = trials_of(repeated, 2, "")
    except InputError:
        trials = repeated.repeats or ()
    try:
        return _split(repeated, trials, by_run=False).ratio
    except InputError:
        return None


def _split(recording: Representation, trials: tuple[Array, ...], *, by_run: bool) -> Repeats:
    if not trials:
        means, _, _ = centred(recording, recording.matrix())
        return Repeats(means, np.zeros(len(means)))
    stimuli, counts = len(trials), np.array([len(repeats) for repeats in trials])
    starts, residuals = np.cumsum(counts) - counts, np.concatenate(trials)
    if balanced := not np.ptp(counts):
        stacked = residuals.reshape(stimuli, counts[0], -1)
        raw = stacked.mean(axis=1)
    else:
        raw = np.add.reduceat(residuals, starts) / counts[:, None]
    means, scale, rounding = centred(recording, raw)
    residuals -= raw.repeat(counts, axis=0)
    factors = 1 / (scale * np.sqrt(counts * (counts - 1)))
    if balanced:
        # A repeat's offset, which all stimuli share, is not in the centred means.
        stacked -= stacked.mean(axis=0)
        factors *= (stimuli / (stimuli - 1)) ** 0.5
    residuals *= factors.repeat(counts)[:, None]
    variances = np.add.reduceat(np.einsum("ij,ij->i", residuals, residuals), starts) * (1 - 1 / stimuli)
    if variances.sum() <= rounding**2:
        return Repeats(means, np.zeros(stimuli))
    parts = stacked if balanced else np.split(residuals, starts[1:])
    return Repeats(means, variances, tuple(parts), balanced, by_run, _shared_trials(recording, trials))


def centred(recording: Representation, raw: Array) -> tuple[Array, float, float]:
    """The recording's means, centred and at unit norm; their norm before; and the share of it that may be rounding."""
    means = raw - raw.mean(axis=0)
    scale, rounding = scaled_norm(means), 4 * max(recording.eps, EPS * len(raw) ** 0.5) * scaled_norm(raw)
    require_variance(scale * (scale > rounding), "angular", recording.label)
    return means / scale, scale, rounding / scale


def _shared_trials(recording: Representation, trials: tuple[Array, ...]) -> Array | None:
    if (names := recording.rows.stimulus_groups) is None:
        return None
    # Rows with different numbers of repeats cannot have come from the same trials.
    keys = [(name, len(repeats)) for name, repeats in zip(names, trials, strict=True)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])
