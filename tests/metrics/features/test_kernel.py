import numpy as np
import pytest

import shapemetrics as sm
from tests import literal
from tests.metrics.catalogue import near


@pytest.mark.parametrize("metric", [sm.CKA("rbf"), sm.Kernel()], ids=repr)
@pytest.mark.parametrize("logit", [14, 17, 20])
def test_the_rbf_kernel_resolves_saturated_responses(metric, logit):
    logits = np.where(np.arange(100) < 85, 1, -1) * (logit + np.random.default_rng(0).normal(size=(2, 100)))
    X, Y = (np.column_stack([p, 1 - p]) for p in 1 / (1 + np.exp(-logits)))
    assert metric.distance(X, Y) == near(literal.distance(metric, X, Y))
