"""Signs that a row or column of numbers is not responses."""

import re

import numpy as np

from shapemetrics.support.types import Array

NUMBER_WITH_UNIT = re.compile(r"[(<>~$€£+-]*\s*\d[\d.,]*\s*[%$€£)*]|[$€£<>]\s*-?\d|-?\d+[.,]\d+\s*\D+$")


def is_whole(values: Array) -> bool:
    return bool((values[np.isfinite(values)] % 1 == 0).all())


def counts(values: Array) -> bool:
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def stands_out(line: Array, others: Array) -> bool:
    """Whether a row or column looks like identifiers or coordinates, and the `others` (one per row) do not."""
    if len(line) < 2 or not others.size or not np.isfinite(line).all() or not np.isfinite(others).any():
        return False
    distinct, steps = len(set(line)) == len(line), np.diff(line)
    if is_whole(line) and not is_whole(others) and len(set(line)) > 1:
        # Among counts and rates alike, whole numbers are only striking where they are the exception.
        return bool(np.mean(others[np.isfinite(others) & (others != 0)] % 1 != 0) > 0.9) and (distinct or len(line) > 5)
    even = len(line) >= 4 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    rising = (steps > 0).all() and (even or len(line) >= 6) and not (np.diff(others, axis=1) > 0).all(axis=1).any()
    above = np.mean(line > np.nanmax(others))
    apart = distinct and len(line) >= 3 and is_whole(line) and (above == 1 or (above > 0.5 and others.size >= 24))
    return bool(rising or apart or (counts(line) and len(line) >= 3) or (counts(np.sort(line)) and len(line) >= 6))
