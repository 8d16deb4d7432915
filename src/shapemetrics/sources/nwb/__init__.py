"""Spike counts and imaging traces from NWB files."""
