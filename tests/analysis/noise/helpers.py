"""Simulated recordings, and literal definitions of what is estimated from them."""

import itertools

import numpy as np
from scipy.spatial.distance import squareform


def unit(matrix):
    centred = matrix - matrix.mean(axis=0)
    return centred / np.linalg.norm(centred)


def signals(count, stimuli, neurons, apart=0.5, seed=0):
    """Related signals of unit norm, whose variance falls as 1/k²."""
    rng = np.random.default_rng(seed)
    common, *own = rng.normal(size=(count + 1, stimuli, neurons)) / np.arange(1, neurons + 1)
    return [unit(common + apart * one) for one in own]


def record(signal, repeats=5, ratio=0.5, seed=0, sizes=1.0):
    """Stimuli × repeats × neurons. `sizes` are the relative sizes of the stimuli's noise."""
    stimuli, neurons = signal.shape
    noise = np.random.default_rng([seed, 1]).normal(size=(stimuli, repeats, neurons)) * np.reshape(sizes, (-1, 1, 1))
    return signal[:, None] + noise * (ratio * repeats / signal.size / np.mean(np.square(sizes))) ** 0.5


def subjects(count=3, stimuli=12, neurons=8, repeats=5, ratio=0.3):
    return {f"s{k}": record(one, repeats, ratio, seed=k) for k, one in enumerate(signals(count, stimuli, neurons))}


def u_centred(gram):
    size, hollow = len(gram), gram - np.diag(np.diag(gram))
    sums = hollow.sum(axis=0)
    result = hollow - (sums + sums[:, None]) / (size - 2) + sums.sum() / (size - 1) / (size - 2)
    return result - np.diag(np.diag(result))


def squared_distances(gram):
    return squareform(np.diag(gram) + np.diag(gram)[:, None] - 2 * gram, checks=False)


def cross_repeat(trials, view=lambda gram: gram):
    """The mean over products of two different repeats, and its squared norm from four different repeats."""
    trials = trials - trials.mean(axis=0)
    if trials.ndim == 2:
        return (gram := view(trials @ trials.T)), np.vdot(gram, gram)
    products = {}
    for r, s in itertools.combinations(range(trials.shape[1]), 2):
        products[r, s] = view((trials[:, r] @ trials[:, s].T + trials[:, s] @ trials[:, r].T) / 2)
    apart = [np.vdot(products[p], products[q]) for p, q in itertools.combinations(products, 2) if not {*p} & {*q}]
    return np.mean(list(products.values()), axis=0), np.mean(apart)


def cka_cosine(X, Y, view=lambda gram: gram):
    (first, first_power), (second, second_power) = cross_repeat(X, view), cross_repeat(Y, view)
    return np.vdot(first, second) / np.sqrt(first_power * second_power)
