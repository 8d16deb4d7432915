"""Tests and resampling: PERMANOVA, shuffled stimuli, sample sizes, noise floors and equal neuron counts."""
