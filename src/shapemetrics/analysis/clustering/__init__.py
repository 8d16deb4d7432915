"""Groups of similar networks: hierarchical clusters, k-means and nearest neighbours."""

from shapemetrics.support.moved import forward

# Released pickles look for their classes here.
__getattr__ = forward("analysis.clustering.hierarchical")
