"""Small classifiers of scikit-learn's 8 × 8 digits, trained on the spot, for the demo, tests and benchmarks."""

import itertools
from dataclasses import dataclass

import numpy as np

from shapemetrics.support.types import Array

_TRAINING_IMAGES = 797
_BATCH = 64
_MOMENTUM = 0.9


@dataclass(frozen=True, eq=False)
class Classifiers:
    # Per hidden layer, networks × the 1,000 test images × neurons, in float32.
    layers: list[Array]
    # Each network's accuracy on those images.
    accuracy: Array


def train_classifiers(
    learning_rates: Array, *, widths: tuple[int, ...] = (64,), epochs: int = 10, random_state: int = 0
) -> Classifiers:
    """Train one ReLU network per learning rate, side by side, each from its own start and on its own batches."""
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(digits))
    images, digits = (images[order] / 8 - 0.5).astype(np.float32), digits[order]
    rng, count, sizes = np.random.default_rng(random_state), len(learning_rates), (64, *widths, 10)
    weights = [
        rng.standard_normal((count, a, b), dtype=np.float32) * (2 / a) ** 0.5 for a, b in itertools.pairwise(sizes)
    ]
    biases = [np.zeros((count, 1, size), dtype=np.float32) for size in sizes[1:]]
    velocities = [np.zeros_like(parameter) for parameter in weights + biases]
    rates = np.asarray(learning_rates, dtype=np.float32)[:, None, None]
    targets = np.eye(10, dtype=np.float32)[digits]

    for _ in range(epochs * _TRAINING_IMAGES // _BATCH):
        batch = rng.integers(_TRAINING_IMAGES, size=(count, _BATCH))
        gradients = _gradients(weights, _forward(weights, biases, images[batch]), targets[batch])
        for parameter, velocity, gradient in zip(weights + biases, velocities, gradients, strict=True):
            velocity *= _MOMENTUM
            velocity += gradient
            parameter -= rates * velocity

    _, *hidden, scores = _forward(weights, biases, images[_TRAINING_IMAGES:])
    return Classifiers(hidden, (scores.argmax(axis=-1) == digits[_TRAINING_IMAGES:]).mean(axis=1))


def _forward(weights: list[Array], biases: list[Array], images: Array) -> list[Array]:
    """The input, each hidden layer, and the class scores."""
    layers = [images]
    for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True), start=1):
        layer = layers[-1] @ weight
        layer += bias
        layers.append(layer if depth == len(weights) else np.maximum(layer, 0, out=layer))
    return layers


def _gradients(weights: list[Array], layers: list[Array], targets: Array) -> list[Array]:
    """Of the mean cross-entropy: for each weight, then for each bias."""
    odds = np.exp(layers[-1] - layers[-1].max(axis=-1, keepdims=True))
    errors = [(odds / odds.sum(axis=-1, keepdims=True) - targets) / _BATCH]
    for weight, layer in zip(weights[:0:-1], layers[-2:0:-1], strict=True):
        errors.insert(0, errors[0] @ weight.mT * (layer > 0))
    return [layer.mT @ error for layer, error in zip(layers, errors, strict=False)] + [
        error.sum(axis=1, keepdims=True) for error in errors
    ]
