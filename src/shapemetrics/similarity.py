"""Familiar similarity scores, for comparison. They are not metrics: 1 minus any of them breaks an axiom."""

from shapemetrics.analysis.similarity.linear import mean_cca, predictivity, pwcca, regression_r2, svcca
from shapemetrics.analysis.similarity.relational import cka, cknna, distance_correlation, mutual_knn, spearman_rsa
from shapemetrics.analysis.similarity.table import table

__all__ = [
    "cka",
    "cknna",
    "distance_correlation",
    "mean_cca",
    "mutual_knn",
    "predictivity",
    "pwcca",
    "regression_r2",
    "spearman_rsa",
    "svcca",
    "table",
]
