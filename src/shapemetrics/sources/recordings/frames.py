"""A series of frames or volumes as a representation: each a stimulus, or a trial with a label from a file."""

from collections.abc import Callable
from functools import partial
from typing import Any

from shapemetrics.core.rows import Rows
from shapemetrics.sources.arrays.axes import Arrangement
from shapemetrics.sources.conditions import check_count, count_runs
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.options import Options
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array, Shape

FRAME_OPTIONS = ("conditions", "runs", "nan_padded", "events", "rate")
_UNNAMED = Rows()


def frames_entry(
    label: str, load: Callable[[], Array], shape: Shape, description: str, options: Options, rows: Rows = _UNNAMED
) -> LabelledEntry:
    """The entry of a picklable loader of frames × neurons, which has this shape."""
    for noun, name in (("condition", options.conditions), ("run", options.runs)):
        if name is not None:
            raise InputError(
                f"It has no variable {name!r}, and there is no file of that name. Give --{noun}s ({noun}s=) a file "
                "with one label per frame or, with --events (events=), a column of that table."
            )
    labels, runs = options.condition_labels, options.run_labels
    if labels is not None:
        check_count(labels, shape[0], "condition")
    options.limits.check_array(shape, "Its responses")
    arrangement = Arrangement.of(("stimulus", "neuron"), shape, labels, rows, runs, options)
    description += ", conditions as given" * (labels is not None) + count_runs(runs)
    return LabelledEntry(label, arrangement.entry(partial(_arranged, load, arrangement)), description)


def _arranged(load: Callable[[], Array], arrangement: Arrangement) -> Any:
    return arrangement.apply(load())
