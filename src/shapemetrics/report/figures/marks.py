"""One marker per representation, coloured by a fact about it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.core.metadata import Columns, metadata_columns
from shapemetrics.report.colors import NUMBER_SCALE, Coloring, coloring, plain
from shapemetrics.report.figures.axes import colorbar, legend
from shapemetrics.report.text import clip
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def choose_coloring(color: Any, labels: tuple[str, ...], columns: Columns) -> Coloring:
    """From the `color` argument: nothing, the name of a column, or one value per representation."""
    if color is None:
        return plain(len(labels))
    if isinstance(color, str):
        if color not in columns:
            known = f"the columns are {listing(columns, 12)}" if columns else "these distances carry no metadata"
            raise InputError(
                f"color is {color!r}, but {known}. Name a column of D.with_metadata(table), or pass one value per "
                "representation."
            )
        return coloring(color, columns[color])
    if getattr(color, "ndim", 1) != 1:
        raise InputError(f"color must hold one value per representation, but has shape {color.shape}. Pass one column.")
    name = getattr(color, "name", None)
    return coloring("" if name is None else str(name), metadata_columns({"color": color}, labels)["color"])


def draw_marks(ax: "Axes", points: Array, colors: Coloring, size: float, *, strip: bool = False, **style: Any) -> None:
    """Draw the markers, with their legend or colour bar to the right. A `strip` has upright ticks for markers."""
    from matplotlib.colors import LogNorm
    from matplotlib.lines import Line2D

    style = {"linewidths": size, "s": 80} | style if strip else {"linewidths": 0, "s": size} | style
    title = clip(colors.name, 30)
    # The smallest groups go on top, where the largest cannot hide them.
    for level in sorted(colors.levels, key=lambda level: (not level.missing, -len(level.members))):
        ax.scatter(*points[level.members].T, color=level.color, marker="|" if strip else level.marker, **style)
    if colors.numbers is not None:
        numbers = np.array(colors.numbers, dtype=float)
        known, norm = ~np.isnan(numbers), LogNorm() if colors.logarithmic else None
        marker = "|" if strip else "o"
        x, y = points[known].T
        drawn = ax.scatter(x, y, c=numbers[known], cmap=NUMBER_SCALE, norm=norm, marker=marker, **style)
        colorbar(ax, drawn, f"{title} (grey: no value)".strip() if colors.levels else title)
    elif any(level.name for level in colors.levels):
        handles = [Line2D([], [], color=level.color, marker=level.marker, linestyle="") for level in colors.levels]
        names = [level.name for level in colors.levels]
        legend(ax, handles, names, title, loc="upper left", bbox_to_anchor=(1.01, 1), handletextpad=0.2)
