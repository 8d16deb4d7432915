"""Groups of similar networks: hierarchical clusters, k-means and nearest neighbours."""
