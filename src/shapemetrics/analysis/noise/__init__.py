"""Distances with trial noise taken out, and the ranking of models that rests on them."""
