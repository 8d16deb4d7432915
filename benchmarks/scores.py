"""The loss beside plain formulas in torch, and tables of scores beside loops over the score of a pair."""

import functools
import itertools

import numpy as np
import ot
import torch

import shapemetrics as sm
from benchmarks.timing import best_time, main, print_table, verdict

LOSS_TARGET, TABLE_TARGET = 1.2, 3


def unit(X):
    X = X - X.mean(0)
    return X / X.norm()


def procrustes(X, Y):
    return torch.acos(torch.linalg.svdvals(unit(X).T @ unit(Y)).sum()) ** 2


def linear(X, Y, alpha=0.5):
    def whitened(Z):
        left, singular, _ = torch.linalg.svd(Z - Z.mean(0), full_matrices=False)
        return left * (alpha * singular / singular.square().mean().sqrt() + 1 - alpha)

    return procrustes(whitened(X), whitened(Y))


def cka(X, Y):
    A, B = X - X.mean(0), Y - Y.mean(0)
    return torch.acos((A.T @ B).square().sum() / ((A.T @ A).norm() * (B.T @ B).norm())) ** 2


def soft_matching(X, Y):
    product = unit(X).T @ unit(Y)
    plan = torch.from_numpy(ot.emd([], [], 1 - product.detach().double().numpy())).to(product)
    return torch.acos((plan * product).sum() * product.numel() ** 0.5) ** 2


PLAIN = {sm.Procrustes(): procrustes, sm.Linear(0.5): linear, sm.CKA(): cka, sm.SoftMatching(): soft_matching}


def related(count, stimuli, width):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(stimuli, 32))
    return [shared @ rng.normal(size=(32, width)) / 4 + rng.normal(size=(stimuli, width)) for _ in range(count)]


def step(function, X, Y):
    value = function(X, Y)
    return value.item(), torch.autograd.grad(value, (X, Y))


def losses():
    rows = []
    for (metric, plain), dtype in itertools.product(PLAIN.items(), (torch.float32, torch.float64)):
        X, Y = (torch.tensor(side, dtype=dtype, requires_grad=True) for side in related(2, 512, 256))
        jobs = [functools.partial(step, one, X, Y) for one in (functools.partial(sm.loss, metric=metric), plain)]
        np.testing.assert_allclose(*(job()[0] for job in jobs), rtol=1e-4)
        # In turns, so that both meet the same machine.
        ours, theirs = np.min([[best_time(job, 5)[0] for job in jobs] for _ in range(10)], axis=0)
        met = "meets" if ours <= LOSS_TARGET * theirs else "MISSES"
        rows.append([metric, dtype, f"{1e3 * ours:.1f} ms", f"{ours / theirs:.2f} × ({met} {LOSS_TARGET})"])
    print_table("sm.loss, forward and backward, 512 × 256", ["Metric", "Type", "Time", "Of the plain formula's"], rows)


def tables(full):
    networks, rows = related(24, 1000, 256), []
    for name in sorted({*sm.similarity.__all__} - {"table"}):
        score = getattr(sm.similarity, name)
        ours, found = best_time(functools.partial(sm.similarity.table, networks, score, progress=False), 2)
        # A loop need not compute the diagonal, nor both halves of a symmetric table.
        pairs = itertools.combinations if np.allclose(found, found.T, rtol=0, atol=1e-12) else itertools.permutations
        every = list(pairs(range(len(networks)), 2))
        sample = every if full else every[:: len(every) // 23]
        seconds, values = best_time(lambda: [score(networks[i], networks[j]) for i, j in sample], 1)  # noqa: B023
        np.testing.assert_allclose(values, [found.iloc[pair] for pair in sample], atol=1e-7)
        loop = seconds * len(every) / len(sample)
        rows.append([name, f"{ours:.2f} s", f"{loop:.1f} s", verdict(loop / ours, TABLE_TARGET)])
    title = "similarity.table, 24 × 1,000 × 256" + ", with the loop timed on a sample of its pairs" * (not full)
    print_table(title, ["Score", "Time", "A loop", "Speed"], rows)


def run(full):
    losses()
    tables(full)


if __name__ == "__main__":
    main(run)
