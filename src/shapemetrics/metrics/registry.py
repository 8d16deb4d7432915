"""The named metrics, under the names that the command line gives them."""

from shapemetrics.core.metric import Metric
from shapemetrics.metrics.cka import CKA
from shapemetrics.metrics.convolutional import Convolutional
from shapemetrics.metrics.energy import Energy
from shapemetrics.metrics.gaussian import Gaussian
from shapemetrics.metrics.kernel import Kernel
from shapemetrics.metrics.linear import Linear
from shapemetrics.metrics.permutation import Permutation, SoftMatching
from shapemetrics.metrics.procrustes import Procrustes
from shapemetrics.metrics.riemannian import Riemannian
from shapemetrics.metrics.rsa import RSA

METRIC_CLASSES: dict[str, type[Metric]] = {
    "procrustes": Procrustes,
    "linear": Linear,
    "permutation": Permutation,
    "soft-matching": SoftMatching,
    "kernel": Kernel,
    "cka": CKA,
    "rsa": RSA,
    "riemannian": Riemannian,
    "convolutional": Convolutional,
    "gaussian": Gaussian,
    "energy": Energy,
}
