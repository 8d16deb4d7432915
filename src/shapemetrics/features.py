"""Feature maps for `sm.ShapeMetric`. A plain function of one array is a feature map too."""

from shapemetrics.metrics.features.base import FeatureMap
from shapemetrics.metrics.features.kernel import KernelPCA
from shapemetrics.metrics.features.linear import PCA, Center, Identity, SoftNormalize, Whiten

__all__ = ["PCA", "Center", "FeatureMap", "Identity", "KernelPCA", "SoftNormalize", "Whiten"]
