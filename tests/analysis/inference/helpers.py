"""What the tests of random draws share."""

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def among(values, candidates):
    return np.abs(np.subtract.outer(values, list(candidates))).min(axis=-1).max() < 1e-7
