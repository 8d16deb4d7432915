"""Networks as points of a Euclidean space."""
