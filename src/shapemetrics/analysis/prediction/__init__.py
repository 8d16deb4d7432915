"""A property of the networks, predicted from their distances."""

from shapemetrics.support.moved import forward

# Released pickles look for their classes here.
__getattr__ = forward("analysis.prediction.cross_validation")
