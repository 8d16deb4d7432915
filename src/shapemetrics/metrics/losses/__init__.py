"""Squared distances as functions of torch tensors, to train with."""
