"""Commas that may be decimal marks, in a file that nothing else separates."""

import re
from statistics import mean

from shapemetrics.support.errors import InputError

_WHOLE = r"[+\-−]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)"
_PAIR = re.compile(rf"({_WHOLE}),(\d+(?:[eE][+-]?\d+)?)")
_LINE = re.compile(rf"{_WHOLE}|{_PAIR.pattern}(?:,{_PAIR.pattern})*")


def is_one_column(sample: list[str], decimal: str | None) -> bool:
    """Whether lines such as '0,35' are one number each. Where they only may be, an error asks."""
    lines = [line.strip() for line in sample]
    start = next((k for k, line in enumerate(lines) if "," in line and _LINE.fullmatch(line)), len(lines))
    body = [line for line in lines[start:] if re.match(r"[+\-−]?[\d.,]", line)]
    cut = [line for line in body if "," in line]
    if decimal == "." or not all(map(_LINE.fullmatch, body)) or len({line.count(",") for line in cut}) != 1:
        return False
    columns = list(zip(*map(_PAIR.findall, cut), strict=True))
    pairs = [pair for column in columns for pair in column]
    # No program writes a whole number as -0, and few write one as 05.
    signed = any(re.fullmatch(r"[-−]0", whole) for whole, _ in pairs)
    padded = [any(re.match(r"0\d", part) for part in parts) for parts in zip(*pairs, strict=True)]
    plain = signed or padded == [False, True] or decimal == ","
    # A header with a name for every cell vouches for the commas.
    named = start > 0 and lines[start - 1].count(",") == cut[0].count(",")
    if plain and not named and len(columns) == 1:
        return True
    # Spreadsheets write 2 for 2,0. A last line without a comma is more likely cut short.
    ragged = any(re.fullmatch(_WHOLE, line) for line in (*lines[max(start - 1, 0) : start], *body[:-1]))
    if signed or (not named and (plain or ragged or (len(cut) > 1 and all(map(_looks_cut, columns))))):
        remedy = (
            "pass --decimal , (decimal=)"
            if len(columns) == 1 and not named
            else "save it with semicolons between the cells"
        )
        raise InputError(
            f"The commas in {cut[0][:40]!r} may be decimal marks{', as well as separators' * (len(columns) > 1)}. "
            f"If they are, {remedy}; if they only "
            "separate whole numbers, pass --separator , (separator=)."
        )
    return False


def _looks_cut(pairs: tuple[tuple[str, str], ...]) -> bool:
    """Whether two columns of whole numbers are as unlike as the two halves of a number."""
    wholes, fractions = zip(*pairs, strict=True)
    widths = [len(fraction) for fraction in fractions]
    return (
        not all(map(str.isdigit, wholes + fractions))
        or abs(mean(widths) - mean(map(len, wholes))) >= 0.75
        or (len(pairs) >= 4 and (set(wholes) == {"0"} or min(widths) == max(widths) > 1))
        or (len(pairs) >= 20 and not any(fraction.endswith("0") for fraction in fractions))
    )
