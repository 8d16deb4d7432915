import numpy as np
import pytest

import shapemetrics as sm
from shapemetrics.core.metric import traits_of
from shapemetrics.numerics.nuclear import nuclear_norms
from tests.metrics.catalogue import DEFINED, inputs
from tests.samples import A, B, related, rotation

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.usefixtures("small_tiles")
DEVICES = ["torch:cpu", *["cuda"] * torch.cuda.is_available()]


def runs_on_devices(metric):
    return not isinstance(metric, sm.Permutation | sm.SoftMatching | sm.Riemannian) and getattr(
        metric, "reflections", 1
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-7), ("float32", 1e-4)])
@pytest.mark.parametrize("metric", [m for m in DEFINED if runs_on_devices(m)], ids=repr)
def test_tensors_agree_with_arrays(metric, precision, tolerance, device):
    networks = inputs(metric, (5, 3, 5, 6, 5), 60)
    networks += [networks[0] + size * networks[2] for size in (1e-8, 1e-1)]
    expected = sm.pairwise(networks, metric).values
    scale = 1 if traits_of(metric).ground == "angular" else expected.max()
    found = sm.pairwise(networks, metric, device=device, precision=precision)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-6)])
def test_the_iteration_matches_the_svd_on_any_spectrum(dtype, tolerance):
    spectra = [np.logspace(0, -decades, 64) for decades in (0, 2, 8, 20)] + [np.eye(64)[0], np.zeros(64)]
    spectra = np.array([s / (s.sum() or 1) for s in spectra])
    matrices = (rotation(80)[:, :64] * spectra[:, None] @ rotation(64, 1)).astype(dtype)
    np.testing.assert_allclose(nuclear_norms(torch.asarray(matrices)), spectra.sum(axis=1), rtol=0, atol=tolerance)


def test_the_users_reduced_precision_does_not_leak_in():
    networks = related([40] * 4, 200)
    with torch.autocast("cpu"):
        found = sm.pairwise(networks, device="torch:cpu", precision="float32")
    np.testing.assert_allclose(found, sm.pairwise(networks), atol=1e-4)


@pytest.mark.parametrize("metric", [m for m in DEFINED if not runs_on_devices(m)], ids=repr)
def test_a_metric_that_cannot_run_there_is_refused(metric):
    with pytest.raises(sm.InputError, match="cannot use device"):
        sm.pairwise([A, B], metric, device="torch:cpu")


def test_an_absent_device_is_refused():
    with pytest.raises(sm.InputError, match="is absent"):
        sm.pairwise([A, B], device="cuda:99" if torch.cuda.is_available() else torch.device("cuda"))
