"""What the figures share. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.text import Text

_SMALLEST_FONT = 5.5


def new_axes(size: tuple[float, float], *, columns: int = 1) -> Any:
    import matplotlib.pyplot as plt

    return plt.subplots(1, columns, figsize=size, layout="constrained")[1]


def axes_for(ax: "Axes | None", size: tuple[float, float] = (5.6, 4.2)) -> "Axes":
    """The user's axes, or those of a new figure of this size in inches."""
    from matplotlib.axes import Axes

    if ax is None:
        return new_axes(size)
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, but it is {type(ax).__name__}. Take one from plt.subplots.")
    return ax


def hide_top_and_right(ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)


def literal(text: str) -> str:
    """Text that matplotlib will not read as mathematics. Unlike `parse_math=False`, it survives remade ticks."""
    from matplotlib import rcParams

    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def set_literal(artist: "Text", text: str) -> None:
    artist.set(text=literal(text), usetex=False)


def name_ticks(ax: "Axes", axis: "Axis", names: Sequence[str], *, rotation: float = 0) -> bool:
    """Write a name at 0, 1, 2… if the axis has room for all of them, and say whether it had."""
    from matplotlib import rcParams

    # The position before any aspect is applied, in points.
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    length = 72 / ax.figure.dpi * (box.width if axis is ax.xaxis else box.height)
    size = min(0.9 * rcParams["font.size"], 0.85 * length / len(names))
    if size < _SMALLEST_FONT:
        axis.set_ticks([])
        return False
    axis.set_ticks(range(len(names)), [literal(name) for name in names], fontsize=size, rotation=rotation, usetex=False)
    axis.set_tick_params(length=0)
    return True


def count_axis(ax: "Axes", counts: Array, title: str) -> None:
    """An x axis of whole numbers, which is logarithmic if they span more than a factor of 10."""
    ax.set_xlabel(title)
    if (ratio := counts.max() / counts.min()) > 10:
        ax.set_xscale("log")
        log_ticks(ax.xaxis, ratio)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def log_ticks(axis: "Axis", ratio: float) -> None:
    """1, 2, 5, 10… on a logarithmic axis, in place of powers of ten. `ratio` is its top over its bottom."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 1000 else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())


def colorbar(ax: "Axes", artist: Any, title: str) -> None:
    """A colour bar as tall as the axes, whatever their aspect."""
    bar = ax.figure.colorbar(artist, cax=ax.inset_axes((1.03, 0, 0.03, 1)))
    bar.outline.set_visible(False)
    set_literal(bar.ax.yaxis.label, title)


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str], title: str = "", **placement: Any) -> None:
    """A legend whose names are shown as they are, also those with a leading underscore, which matplotlib hides."""
    box = ax.legend(handles, ["-"] * len(names), title=title and "-", frameon=False, fontsize="small", **placement)
    for artist, name in zip([box.get_title(), *box.get_texts()], [title, *names], strict=True):
        set_literal(artist, name)
