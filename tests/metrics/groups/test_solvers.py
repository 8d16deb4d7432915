"""Each group against a list of its members, in few enough dimensions to try them all."""

import itertools

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.metrics.groups.base import CrossProducts, solver_of
from tests.metrics.catalogue import near

ORDERS = np.eye(3)[list(itertools.permutations(range(3)))]
SIGNED = np.concatenate([ORDERS * signs for signs in itertools.product((1, -1), repeat=3)])
# Steps of 1e-4 radians come within 2e-9 of the best cosine.
ANGLES = np.arange(0, 2 * np.pi, 1e-4)
TURNS = np.array([[np.cos(ANGLES), np.sin(ANGLES)], [-np.sin(ANGLES), np.cos(ANGLES)]]).transpose(2, 0, 1)
MEMBERS = {
    sm.groups.Identity(): np.eye(3)[None],
    sm.groups.Permutations(): ORDERS,
    sm.groups.Permutations(signed=True): SIGNED,
    sm.groups.Rotations(): TURNS,
    sm.groups.Orthogonal(): np.concatenate([TURNS, TURNS * [1, -1]]),
}


@pytest.mark.parametrize("group", MEMBERS, ids=repr)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_route_finds_the_best_member(group, sign):
    members, solver = MEMBERS[group], solver_of(group)
    width = members.shape[-1]
    A, B = (X / np.linalg.norm(X) for X in np.random.default_rng(0).normal(size=(2, 10, width)))
    B[:, 0] *= sign
    C = A.T @ B
    scores = np.einsum("ij,kji->k", C, members)
    assert group.best(C) == near(members[scores.argmax()], 1e-4)
    assert solver.cosines(CrossProducts(C[None], np.array([[width, width]]), np.array([width]), 0)) == near(
        scores.max()
    )
    assert solver.align(A, B).residual(A, B) ** 2 == near(2 - 2 * scores.max())
