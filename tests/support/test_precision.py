import itertools

import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.support.precision import full_precision

torch = pytest.importorskip("torch")
backends = torch.backends
OPERATIONS = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]


def settings():
    """What each operation would use under each generic setting, which shows whether it inherits."""
    found = [[operation.fp32_precision for operation in OPERATIONS]]
    for generic in ("none", "ieee", "tf32"):
        with backends.flags(fp32_precision=generic):
            found.append([operation.fp32_precision for operation in OPERATIONS])
    return found


@pytest.fixture(params=list(itertools.product(["none", "tf32"], ["highest", "high"])), ids=str)
def users_settings(request):
    generic, matmul = request.param
    if matmul != "highest":
        torch.set_float32_matmul_precision(matmul)
    with backends.flags(fp32_precision=generic):
        yield settings()
    assert torch.get_float32_matmul_precision() == matmul
    torch.set_float32_matmul_precision("highest")
    backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


def test_a_device_run_leaves_the_settings_as_they_were(users_settings):
    sm.pairwise(np.random.default_rng(0).normal(size=(3, 9, 2)), device="torch:cpu")
    assert settings() == users_settings


def test_the_last_of_overlapping_blocks_restores(users_settings):
    first, second = full_precision(torch), full_precision(torch)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert {operation.fp32_precision for operation in OPERATIONS} == {"ieee"}
    assert settings() == users_settings
