"""Scores that are not metrics. `sm.similarity` gives them their public names."""
