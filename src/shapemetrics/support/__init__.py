"""Plumbing with no science in it: errors, checks, warnings, atomic files, memory, threads and progress."""
