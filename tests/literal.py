"""Each metric as its definition reads, with no thought for speed, and none of the package's code."""

import itertools

import numpy as np
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist, pdist, squareform

import shapemetrics as sm


def pad(A, width):
    return np.hstack([A, np.zeros((len(A), width - A.shape[1]))])


def ground(A, B, kind):
    if kind == "euclidean":
        return np.linalg.norm(A - B)
    a, b = A / np.linalg.norm(A), B / np.linalg.norm(B)
    return 2 * np.arctan2(np.linalg.norm(a - b), np.linalg.norm(a + b))


def preprocess(X, metric):
    X = X - X.mean(axis=0) if getattr(metric, "center", True) else X
    return X if metric.n_components is None else X @ np.linalg.svd(X)[2][: metric.n_components].T


def whiten(X, metric, tolerance=1e-10):
    if metric.alpha == 1:
        return X
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    keep = s > (metric.rank_tolerance or tolerance) * s[0]
    U, s, Vt, alpha = U[:, keep], s[keep], Vt[keep], metric.alpha
    if metric.whitening == "absolute":
        return U * (alpha * s + 1 - alpha) @ Vt
    rho = np.sqrt(np.mean(s**2))
    return U * (rho**alpha * (alpha * s / rho + 1 - alpha)) @ Vt


def orthogonal(A, B, kind, reflections=True):
    A, B = (pad(side, max(A.shape[1], B.shape[1])) for side in (A, B))
    U, _, Vt = np.linalg.svd(B.T @ A)
    if not reflections and np.linalg.det(U @ Vt) < 0:
        U[:, -1] *= -1
    return ground(A, B @ U @ Vt, kind)


def permutation(A, B, metric):
    width = metric.width or A.shape[1]
    A, B = pad(A, width), pad(B, width)
    if width > 6:
        orders = [optimize.linear_sum_assignment(np.abs(A.T @ B) if metric.signed else A.T @ B, maximize=True)[1]]
    else:
        orders = map(list, itertools.permutations(range(width)))
    signs = (lambda moved: np.where((A * moved).sum(axis=0) < 0, -1, 1)) if metric.signed else (lambda moved: 1)
    return min(ground(A, B[:, order] * signs(B[:, order]), metric.ground) for order in orders)


def soft_matching(A, B, kind):
    """By a general linear programme."""
    p, q = A.shape[1], B.shape[1]
    if kind == "angular":
        A, B = A / np.linalg.norm(A) * np.sqrt(p), B / np.linalg.norm(B) * np.sqrt(q)
    marginals = np.vstack([np.kron(np.eye(p), np.ones(q)), np.kron(np.ones(p), np.eye(q))])
    costs = cdist(A.T, B.T, "sqeuclidean").ravel()
    plan = optimize.linprog(costs, A_eq=marginals, b_eq=[1 / p] * p + [1 / q] * q).x
    distance = np.sqrt(costs @ plan)
    return distance if kind == "euclidean" else 2 * np.arcsin(distance / 2)


def kernel_matrix(X, Y, metric):
    """Between the rows of X and the fitting stimuli Y."""
    if metric.kernel == "linear":
        return X @ Y.T
    bandwidth = metric.bandwidth or np.median(pdist(Y))
    if metric.kernel == "rbf":
        return np.exp(-cdist(X, Y, "sqeuclidean") / (2 * bandwidth**2))
    return (1 + X @ Y.T / bandwidth**2) ** metric.degree


def gram(X, metric):
    if callable(metric.kernel):
        K = metric.kernel(X, X)
    else:
        X = X if metric.kernel == "rbf" and metric.n_components is None else preprocess(X, metric)
        K = kernel_matrix(X, X, metric)
    m = len(K)
    if getattr(metric, "debiased", False):
        K = K - np.diag(np.diag(K))
        K = K - K.sum(axis=0) / (m - 2) - K.sum(axis=1, keepdims=True) / (m - 2) + K.sum() / ((m - 1) * (m - 2))
        return K - np.diag(np.diag(K))
    H = np.eye(m) - metric.center / m
    return H @ K @ H


def kernel_features(X, metric):
    values, vectors = np.linalg.eigh(gram(X, metric))
    keep = values > 1e-14 * values[-1]
    return whiten(vectors[:, keep] * np.sqrt(values[keep]), metric, tolerance=1e-5)


def dissimilarities(X, metric):
    values = pdist(X if metric.n_components is None else preprocess(X, metric), metric.dissimilarity)
    values = stats.rankdata(values) if metric.method == "spearman" else values
    return values - values.mean()


def riemannian(X, Y, metric):
    grams = [A @ A.T for A in (preprocess(X, metric), preprocess(Y, metric))]
    Kx, Ky = (K + metric.ridge * np.trace(K) / len(K) * np.eye(len(K)) for K in grams)
    return np.linalg.norm(np.log(linalg.eigh(Ky, Kx, eigvals_only=True)))


def hat_matrix(X, metric):
    A = X - X.mean(axis=0) * metric.center
    A = A * np.sqrt(len(A)) / np.linalg.norm(A)
    return A @ linalg.pinvh(A.T @ A / len(A) + metric.ridge * np.eye(A.shape[1]), rtol=1e-13) @ A.T / len(A)


def shift_distances(X, Y, metric):
    if metric.layout == "nchw":
        X, Y = X.transpose(0, 2, 3, 1), Y.transpose(0, 2, 3, 1)

    def features(maps):
        return whiten(preprocess(maps.reshape(-1, maps.shape[-1]), metric), metric)

    distances = [
        orthogonal(features(X), features(np.roll(Y, shift, axis=(1, 2))), metric.ground)
        for shift in np.ndindex(X.shape[1:3])
    ]
    return np.reshape(distances, X.shape[1:3])


def linear(X, Y, metric):
    return orthogonal(*(whiten(preprocess(Z.reshape(len(Z), -1), metric), metric) for Z in (X, Y)), metric.ground)


def convolutional(X, Y, metric):
    if metric.spatial == "flatten":
        return linear(X, Y, metric)
    distances = shift_distances(X, Y, metric)
    return distances.min() if metric.spatial == "shift" else distances[0, 0]


# A metric with an entry here is held to it, in all of its variants. The stochastic metrics are defined at a given
# map, in tests/metrics/stochastic/definitions.py.
DEFINITIONS = {
    sm.Procrustes: lambda X, Y, m: orthogonal(preprocess(X, m), preprocess(Y, m), m.ground, m.reflections),
    sm.Linear: linear,
    sm.Convolutional: convolutional,
    sm.Permutation: lambda X, Y, m: permutation(preprocess(X, m), preprocess(Y, m), m),
    sm.SoftMatching: lambda X, Y, m: soft_matching(preprocess(X, m), preprocess(Y, m), m.ground),
    sm.Kernel: lambda X, Y, m: orthogonal(kernel_features(X, m), kernel_features(Y, m), m.ground),
    sm.CKA: lambda X, Y, m: ground(gram(X, m), gram(Y, m), m.ground),
    sm.RSA: lambda X, Y, m: ground(dissimilarities(X, m), dissimilarities(Y, m), m.ground),
    sm.Riemannian: riemannian,
    sm.GULP: lambda X, Y, m: np.linalg.norm(hat_matrix(X, m) - hat_matrix(Y, m)),
}


def distance(metric, X, Y):
    return DEFINITIONS[type(metric)](np.asarray(X, dtype=float), np.asarray(Y, dtype=float), metric)


def matrix(metric, rows, columns=None):
    if columns is None:
        return squareform([distance(metric, X, Y) for X, Y in itertools.combinations(rows, 2)])
    return np.array([[distance(metric, X, Y) for Y in columns] for X in rows])
