"""Confidence intervals for a distance, over the population of stimuli."""
