"""Networks as points of a Euclidean space."""

from shapemetrics.support.moved import forward

# Released pickles look for their classes here.
__getattr__ = forward("analysis.embedding.coordinates")
