"""The nouns: collections, representations, trials, labels, results, and what a metric is."""
