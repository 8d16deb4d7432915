"""What a column holds, judged by its name and its numbers: labels of the rows, or responses.

Files and data frames are judged by these same rules, and xarray's names come from the same vocabulary.
"""

import glob
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from shapemetrics.support.types import Array

# What people call their columns, in the form that `name_key` gives.
STIMULUS = ("stimulus", "stimuli", "stim", "condition", "cond", "image", "odor", "odour", "odorant")
# Stimuli too among coordinates. A column of such a name may be a model's feature, such as the level of a sound.
MEDIA = ("img", "movie", "video", "clip", "sound", "sentence", "item")
NEURON = ("neuron", "unit", "cell", "voxel", "roi", "channel", "feature", "cluster")
REPEAT = ("repeat", "rep", "repetition", "trial")
TIME = ("time", "bin", "timepoint", "timebin", "frame")
RECORDING = ("recording", "network", "subject", "animal", "mouse", "session", "model", "layer", "area", "region")
VALUE = ("value", "response", "rate", "firingrate", "activity", "activation", "count", "spikecount", "dff", "beta")
SUMMARY = ("total", "totals", "grandtotal", "sum", "mean", "average", "avg", "median", "sd", "std", "stdev", "sem")
# What is measured of each neuron, where a neuron has several columns. The likeliest response comes first.
_MEASURES = (
    "mean",
    "dff",
    "avg",
    "average",
    "median",
    "intden",
    "rawintden",
    "raw",
    "area",
    "min",
    "max",
    "sd",
    "std",
    "stdev",
    "stddev",
    "sem",
    "neuropil",
    "likelihood",
)

# Columns that only count the rows, and so label them where nothing better does.
COUNTER = ("", "unnamed", "index", "idx", "id", "row", "rownames", "#", "no", "nr", "number", "sample", *REPEAT)
# Labels that need not be whole numbers.
_CONTINUOUS = (*STIMULUS, *TIME, "index", "unnamed", "orientation", "direction", "angle")
# Never responses, wherever they stand.
_NEVER_RESPONSES = (*STIMULUS, *COUNTER, "label", "name")
# Not responses where they come first, though a model's features may have such names.
LEADING = (*_NEVER_RESPONSES, *_CONTINUOUS, *RECORDING, "run", "block", "item", "word", "category", "class")

# Names that programs give to columns that have none: Var1 in MATLAB, V1 and X1 in R, Column1 in Excel.
_PLACEHOLDER = re.compile(r"(Var|V|X|[Cc]ol(umn)?)[_ ]?\d+")
# A name for what tells apart the moments of one stimulus, such as 'frame' or 'time_ms'.
MOMENT = re.compile(rf"({'|'.join(TIME)}|token)s?[_ ]?(bin|point|step|id|index|idx|start|end|s|ms|sec)*", re.IGNORECASE)


# The recordings of a collection mostly share their names.
@lru_cache(2**15)
def name_key(name: str) -> str:
    """A column's name without its case, unit, punctuation and ending: 'Stimulus ID' and 'stimulus' agree."""
    name = re.sub(r"[(\[].*[)\]]$|(?<=^unnamed): ?\d+$|(?<=^unnamed): ?\d+\.\d+$", "", name.casefold())
    name = re.sub(r"[\s_.\-/]|^#(?=.)", "", name)
    return re.sub(r"(?<=...)(id|idx|index|name|label|number|num|no)$", "", name)


def name_keys(names: Sequence[str]) -> list[str]:
    """The keys of a header. In a run such as 'Area(a)', 'Area(b)', the brackets hold a neuron's name, not a unit."""
    keys = list(map(name_key, names))
    counts = Counter(key for key, name in zip(keys, names, strict=True) if name.endswith((")", "]")))
    runs = {key for key in (*NEURON, *_MEASURES) if counts[key] > 1}
    return [name if key in runs else key for key, name in zip(keys, names, strict=True)]


def time_levels(names: Sequence[str]) -> tuple[int, ...]:
    """Which parts of labels such as 'left/0', joined from these columns, give the time within a stimulus.

    A stimulus may have slashes of its own, so parts are counted from the end, unless the time comes first.
    """
    places = [k for k, name in enumerate(names) if MOMENT.fullmatch(name_key(name))]
    if len(places) == len(names):
        return ()
    return tuple(k if k == rank else k - len(names) for rank, k in enumerate(places))


def without_time(labels: Sequence[str], levels: Sequence[int]) -> tuple[str, ...] | None:
    """The stimulus in each label, whose parts at `levels` give the time. None if no part does."""

    def stimulus(parts: list[str]) -> str:
        return "/".join(part for k, part in enumerate(parts) if k not in levels and k - len(parts) not in levels)

    return tuple(stimulus(label.split("/")) for label in labels) if levels else None


@lru_cache(2**15)
def name_pattern(name: str) -> str:
    """A name with 0 for its own part, so that 'unit7' and 'unit12' agree, and so do 'Mean(a)' and 'Mean(b)'."""
    stem, bracket, _ = name.partition("(")
    return f"{stem}(0)" if bracket and stem.strip().casefold() in _MEASURES else re.sub(r"\d+", "0", name)


def is_whole(values: Array) -> bool:
    return bool((values[np.isfinite(values)] % 1 == 0).all())


def counts_up(values: Array) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(values) > 1 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_even(values: Array) -> bool:
    steps = np.diff(values)
    return len(values) >= 4 and bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def looks_like_labels(line: Array, others: Array) -> bool:
    """Whether a row or column of n numbers looks like identifiers or coordinates, beside the `others` (m × n).

    It does if it is whole among fractions, rises while no other does, lies above all the others, or is a count.
    """
    if len(line) < 2 or not others.size or not np.isfinite(line).all() or not np.isfinite(others).any():
        return False
    distinct, steps = len(set(line)) == len(line), np.diff(line)
    # Among counts and rates alike, whole numbers are only striking where they are the exception.
    whole = is_whole(line) and not is_whole(others) and len(set(line)) > 1 and (distinct or len(line) > 5)
    if whole and np.mean(others[np.isfinite(others) & (others != 0)] % 1 != 0) > 0.9:
        return True
    rising = (steps > 0).all() and (_is_even(line) or len(line) >= 6)
    rising = rising and not (np.diff(others, axis=1) > 0).all(axis=1).any()
    above = np.mean(line > np.nanmax(others))
    apart = distinct and len(line) >= 3 and is_whole(line) and (above == 1 or (above > 0.5 and others.size >= 24))
    count = (counts_up(line) and len(line) >= 3) or (counts_up(np.sort(line)) and len(line) >= 6)
    return bool(rising or apart or count)


def _looks_like_a_factor(line: Array, others: Array) -> tuple[bool, bool]:
    """Whether a column of n numbers repeats a few values as a dose does, beside the `others` (m × n): maybe, surely.

    A quiet neuron has few values too, but they lie on the grid that the other neurons share, no further apart than
    theirs, and come in no order. Its lowest are far commoner than its highest.
    """
    levels, counts = np.unique(line, return_counts=True)
    if len(levels) < 2 or counts.min() < 2 or len(line) < 6 or not np.isfinite(others).all():
        return False, False
    gaps = [np.diff(np.unique(other)) for other in others[:100]]
    widest = [gap.max() for gap in gaps if gap.size]
    if not widest or not np.isfinite(line).all():
        return False, False
    spacing, variety = np.diff(levels), np.median([gap.size + 1 for gap in gaps])
    off_grid = is_whole(others) and not is_whole(line)
    continuous = variety > 0.95 * len(line) > 10 and not is_whole(others)
    unlike = bool(off_grid or continuous or spacing.max() > 6 * np.median(widest))
    # Equal steps from zero are what counts in a short window, or thresholded responses, would give.
    quiet = np.allclose(spacing, spacing[0], rtol=0.02) and counts[0] > 1.5 * counts[-1] and len(levels) < 4
    if unlike and not quiet and counts.min() >= counts.max() / 5:
        return True, True
    coarse = variety > max(len(line) / 2, 10 * len(levels))
    # A model that is shown its stimuli again repeats itself in every column.
    planned = _is_planned(line) and np.mean([_is_planned(other) for other in others[:9]]) <= 0.5
    return bool(planned or ((unlike or coarse) and not quiet)), False


def _is_planned(line: Array) -> bool:
    """Whether a few values come in a cycle, in blocks or equally often, as independent draws would hardly do."""
    counts, n = np.unique(line, return_counts=True)[1], len(line)
    if len(counts) < 2 or counts.min() < 2:
        return False
    log_orders = math.lgamma(n + 1) - sum(math.lgamma(count + 1) for count in counts)
    period = next((k for k in range(2, n // 2 + 1) if (line[k:] == line[:-k]).all()), n)
    cycle = np.sum((counts / n) ** 2) ** (n - period) < 1e-4
    blocks = np.count_nonzero(np.diff(line)) < len(counts) and log_orders - math.lgamma(len(counts) + 1) > math.log(1e4)
    # This chance is for equally likely values, and a neuron's are far from that.
    balanced = counts.min() == counts.max() >= 4 and log_orders - n * math.log(len(counts)) < math.log(0.01)
    return bool(cycle or blocks or balanced)


def named_as_labels(keys: Sequence[str | None], whole: Callable[[int], bool], aside: Collection[int] = ()) -> set[int]:
    """The positions of the columns whose names say that they hold no responses.

    `whole(k)` says that column k holds no fractions. The columns `aside` are known to hold no responses either.
    """
    found = set()
    leading = True  # No column of responses has come yet.
    for k, key in enumerate(keys):
        # A nameless column further right is a neuron whose name is missing.
        known = key in (LEADING + NEURON if leading else _NEVER_RESPONSES) and (leading or key)
        if known and (not key or key in (_CONTINUOUS if leading else STIMULUS) or whole(k)):
            found.add(k)
        leading = leading and (k in found or k in aside)
    return found


def choose_labels(
    keys: Sequence[str | None],
    aside: Collection[int],
    distinct: Callable[[list[int]], bool],
    text: Collection[int] = (),
) -> list[int]:
    """Of the columns `aside`, those that label the rows: the stimulus if it is enough, else all but counters.

    Counters serve where there is nothing else. `distinct` says whether some columns tell every row from every other.
    """
    ordered = sorted(aside)
    stimulus = [k for k in ordered if keys[k] in STIMULUS]
    if stimulus and distinct(stimulus):
        return stimulus
    # Nameless columns are an index saved twice, or the levels of one.
    counters = ordered[-1:] if distinct(ordered[-1:]) else ordered
    return [k for k in ordered if k in text or keys[k] not in COUNTER] or counters


def odd_outer_column(names: Sequence[str] | None, sample: Array) -> tuple[int, bool] | None:
    """The position of a first or last column that looks unlike the responses beside it, in rows × columns.

    With it comes whether the doubt is strong enough for an error. If not, a neuron could look so by chance.
    """
    width = sample.shape[1]
    if width < 2 or not len(sample):
        return None
    patterns, weak = list(map(name_pattern, names or ())), None
    for k, others in ((0, slice(1, None)), (width - 1, slice(-1)))[: 1 + bool(names)]:
        line, rest = sample[:, k], sample[:, others].T
        if names:
            usual = set(patterns[others])
            if width > 2 and len(usual) == 1 and "0" in min(usual) and patterns[k] and "0" not in patterns[k]:
                return k, True
            # A column that is named like the others holds responses, unless it rises like a clock.
            alike = patterns[k] == patterns[others][0] and not names[k].isdigit()
            if alike and (k or not _PLACEHOLDER.fullmatch(names[k])) and not (len(line) >= 5 and _is_even(line)):
                continue
        maybe, surely = _looks_like_a_factor(line, rest)
        if surely or looks_like_labels(line, rest):
            return k, True
        weak = weak or ((k, False) if maybe else None)
    return weak


def trial_variables(names: Sequence[str], sample: Array, labels: Sequence[object] | None) -> list[int]:
    """The positions of columns that may describe the rows, such as a running speed or a second factor.

    `sample` holds the first rows of these columns, and `labels` those rows' labels, if each should have its own.
    """
    patterns = list(map(name_pattern, names))
    # Among mostly numbered names, such as n1, n2 and n3, those without a number are odd.
    numbered = sum(count for pattern, count in Counter(patterns).items() if "0" in pattern and count > 1)
    odd = [k for k, pattern in enumerate(patterns) if pattern and "0" not in pattern]
    odd = odd if numbered >= max(3, len(odd) + 1) else []
    # A second factor has few levels, and tells apart the rows whose labels repeat.
    if labels and len(names) > 1 and "0" not in patterns[0] and 2 * len(set(sample[:, 0])) <= len(labels):
        joint = set(zip(labels, sample[:, 0], strict=True))
        odd = sorted({0, *odd}) if len(set(labels)) < len(joint) == len(labels) else odd
    return odd


class Measures(NamedTuple):
    """Columns that seem to be several measures of each neuron."""

    # Those of one neuron, such as 'Area1' and 'Mean1'.
    example: list[str]
    # Patterns that together match the likeliest response of each neuron, and none of its other measures.
    patterns: list[str]
    # False where they could as well be features, such as 'pitch_mean' and 'pitch_std', or kinds of neurons.
    sure: bool


def several_measures(names: Sequence[str]) -> Measures | None:
    """The measures among these columns: by words such as 'mean', or else by stems that take turns for each number."""
    named = _named_measures(names)
    families = named or _interleaved(names)
    if not families:
        return None
    words = [next((word for word in ("", *_MEASURES) if word in family), next(iter(family))) for family in families]
    wanted = [family[word] for family, word in zip(families, words, strict=True) if word == words[0]]
    siblings = {name for family in families for name in family.values()}.difference(wanted)
    before, word, after = wanted[0].casefold().partition(words[0] or "\n")
    by_word = "*" * bool(before) + wanted[0][len(before) :][: len(word)] + "*" * bool(after)
    short = [by_word] * bool(word) + [re.sub(r"\d+", "[0-9]*", glob.escape(wanted[0]))]
    exact = dict.fromkeys(re.sub(r"\d", "[0-9]", glob.escape(name)) for name in wanted)
    fitting = [
        one for one in short if all(fnmatchcase(name, one) != (name in siblings) for name in (*wanted, *siblings))
    ]
    sure = bool(named) and all("0" in name_pattern(name) for name in wanted)
    return Measures(list(families[0].values()), fitting[:1] or list(exact), sure)


def _named_measures(names: Sequence[str]) -> list[dict[str, str]]:
    """Sets of names that differ only by a word for a measure. Each maps that word, or '' for none, to the name."""
    if not re.search("|".join(_MEASURES), "\n".join(names).casefold()):
        return []
    families: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in names:
        words = re.findall(r"[^\W\d_]+|\d+", name)
        families[tuple(words)][""] = name
        for k, word in enumerate(words):
            if len(words) > 1 and word.isalpha():
                families[(*words[:k], *words[k + 1 :])][word.casefold()] = name
    return [
        family
        for family in families.values()
        if len(family) > 1 and ("mean" in family or sum(word in family for word in ("", *_MEASURES)) > 1)
    ]


def _interleaved(names: Sequence[str]) -> list[dict[str, str]]:
    """Runs such as 'F_1', 'Fneu_1', if three or more numbers have the same stems. Each maps a stem to the name."""
    if len(set(map(name_pattern, names))) < 2:
        return []
    runs: dict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    for numbers, run in groupby(names, lambda name: re.findall(r"\d+", name)):
        family = {re.sub(r"[\W\d_]+", "", name).casefold(): name for name in run}
        if numbers and len(family) > 1:
            runs[tuple(family)].append(family)
    return next((families for families in runs.values() if len(families) >= 3), [])
