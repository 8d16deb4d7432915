"""Data frames whose labels stand among their columns. They are judged as the same table in a file would be."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from shapemetrics.core.columns import (
    COUNTER,
    NEURON,
    STIMULUS,
    TIME,
    choose_labels,
    is_whole,
    name_keys,
    name_pattern,
    named_as_labels,
    odd_outer_column,
    several_measures,
    trial_variables,
)
from shapemetrics.core.coordinates import NEURON_NAMES
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

# The rows by which columns are judged.
_SAMPLE = 200


def labelled_frame(frame: Any) -> Any:
    """The frame with its columns of labels as its index, and without others that hold no responses."""
    return _with_labels(frame, _set_aside(frame)[0]) if _is_open(frame) else frame


def checked_frame(frame: Any, label: str) -> Any:
    """`labelled_frame`, after raising the doubts that a file would."""
    if not _is_open(frame):
        return frame
    aside, odd = _set_aside(frame)
    if blank := [frame.columns[k] for k in aside if frame.iloc[:, k].isna().any()]:
        raise InputError(f"{label!r} has rows with no label in the column {blank[0]!r}. Label them, or drop them.")
    responses = _with_labels(frame, aside)
    _check_columns(frame, responses, aside, odd, label)
    return responses


def _with_labels(frame: Any, aside: list[int]) -> Any:
    """The frame without the columns at these positions, and with the labels among them as its index."""
    if not aside:
        return frame
    import pandas as pd

    # An index that has a name or holds text counts as the first columns, as it would in a file.
    index = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    text = {k for k, level in enumerate(index) if level.dtype.kind not in "biuf"}
    columns = index + [frame.iloc[:, k] for k in aside]
    names = [*frame.index.names, *frame.columns[aside]]
    keys = name_keys(["" if name is None else str(name) for name in names])

    def distinct(places: list[int]) -> bool:
        return bool(pd.MultiIndex.from_arrays([columns[k] for k in places]).is_unique)

    labels = choose_labels(keys, range(len(keys)), distinct, text)
    responses = frame.iloc[:, np.delete(np.arange(frame.shape[1]), aside)]
    # As text, so that float32's 0.1 is the label '0.1', as it is in a file.
    levels = [columns[k].astype(str).astype(float) if columns[k].dtype == np.float32 else columns[k] for k in labels]
    responses.index = pd.MultiIndex.from_arrays(levels, names=[names[k] for k in labels])
    return responses


def _check_columns(frame: Any, responses: Any, aside: list[int], odd: list[str], label: str) -> None:
    """Doubt the responses, and the columns called `odd`. Where no column is set aside, a doubt is only a warning."""
    names, sample = list(map(str, responses.columns.tolist())), _sample(responses)
    labels = list(responses.index[:_SAMPLE]) if aside else None
    taken = list(frame.columns[aside])
    # Whatever it is called, a column with another fraction in every row may be a feature like those beside it.
    measured = any(not is_whole(one) and len(set(one)) == len(one) for one in _sample(frame.iloc[:, aside]).T)
    if taken and (measured or not set(name_keys(list(map(str, taken)))) & set(STIMULUS)) and not _numbered(names):
        note(
            f"The columns {listing(taken)} were taken to label the rows. If they are neurons, pass .to_numpy().", label
        )
    outer = odd_outer_column(names, sample)
    odd += [names[k] for k in trial_variables(names, sample, labels)]
    sure = bool(odd or (outer and outer[1]))
    odd += [names[outer[0]]] if outer else []
    if (measures := several_measures(names)) and (measures.sure or not sure):
        sure = measures.sure
        doubt = (
            f"{listing(measures.example)} seem to be several measures of one neuron. Keep one, as with .filter(like=)"
        )
    elif odd := list(dict.fromkeys(odd)):
        doubt = (
            f"{listing(odd)} are unlike the others, and may describe the rows. If they do, move them with "
            f".set_index({[*taken, *odd]!r})"
        )
    else:
        return
    if aside and sure:
        raise InputError(f"In {label!r}, the columns {doubt}. If they are neurons, pass .set_index({taken!r}).")
    which, plain = ("other column", f".set_index({taken!r}).to_numpy()") if aside else ("column", ".to_numpy()")
    note(f"Every {which} was taken as a neuron, but {doubt}. If they are neurons, pass {plain}.", label)


def _is_open(frame: Any) -> bool:
    """Whether any column could be labels: all hold real numbers, some have names, and no reader has judged them."""
    return bool(
        frame.shape[1] > 1
        and frame.columns.dtype.kind == "O"
        and any(isinstance(name, str) for name in frame.columns)
        and all(dtype.kind in "biuf" for dtype in set(frame.dtypes))
        and not all(_judged(frame))
        # A matrix of distances has the same labels on both axes.
        and not (frame.shape[0] == frame.shape[1] and set(frame.columns) == set(frame.index))
    )


def _judged(frame: Any) -> list[bool]:
    """For each column, whether the reader that made the frame took it as a neuron."""
    known = set(frame.attrs[NEURON_NAMES].split("\n")) if NEURON_NAMES in frame.attrs else ()
    return [bool(known) and name_pattern(str(name)) in known for name in frame.columns.tolist()]


def _set_aside(frame: Any) -> tuple[list[int], list[str]]:
    """The positions of the columns that hold no responses by their names, and the names of those that only may."""
    names = list(map(str, frame.columns.tolist()))
    keys = [None if judged else key for key, judged in zip(name_keys(names), _judged(frame), strict=True)]
    aside = sorted(named_as_labels(keys, lambda k: is_whole(_sample(frame.iloc[:, k]))))
    if not aside:
        return [], []
    # A leading 'angle' or 'area' may be a model's feature, unless the other columns are numbered like neurons.
    sure = any(keys[k] in (*STIMULUS, *COUNTER, *TIME) for k in aside)
    sure = sure or _numbered(np.delete(names, aside))
    if not sure or len(aside) == len(names) or any(keys[k] in NEURON for k in aside):
        return [], [names[k] for k in aside]
    return aside, []


def _numbered(names: Iterable[str]) -> bool:
    return all("0" in name_pattern(name) for name in names)


def _sample(data: Any) -> Array:
    return data.iloc[:_SAMPLE].to_numpy(dtype=float, na_value=np.nan)
