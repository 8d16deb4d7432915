"""Figures of a whole collection: its heatmap, dendrogram and map, and how much maps of it distort."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shapemetrics.analysis.clustering.hierarchical import Clustering, Linkage
from shapemetrics.analysis.embedding.coordinates import DistortionCurve, Embedding, embed, embedded_distances
from shapemetrics.core.metadata import Columns, metadata_columns
from shapemetrics.numerics.linalg import pad_columns
from shapemetrics.report.colors import (
    DISTANCE_SCALE,
    INK,
    NUMBER_SCALE,
    PALETTE,
    Coloring,
    Level,
    color_columns,
    color_range,
    coloring,
    style_of,
)
from shapemetrics.report.figures.axes import (
    axes_for,
    colorbar,
    count_axis,
    hide_top_and_right,
    legend,
    literal,
    log_ticks,
    name_ticks,
)
from shapemetrics.report.matrix import as_drawable, lay_out, tree_of
from shapemetrics.report.text import PointName, cell_numbers, clip, display_labels, point_names, quantity
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.notes import warns_once
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@warns_once
def heatmap(D: Any, *, linkage: Linkage | None = "average", ax: "Axes | None" = None) -> "Axes":
    """Draw the distances as a matrix, with rows and columns in the order of their dendrogram.

    The colours span the distances between different representations, so the diagonal is grey. Rows are named where
    there is room.

    Parameters
    ----------
    D : Distances, data frame or array
        K × K distances of any kind.
    linkage : str or None
        As for `sm.cluster`. With None, the representations keep their order.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> D = sm.pairwise({"a": [1, -1, 0], "b": [1, 1, -2], "c": [2, -2, 0.1]})
    >>> sorted(tick.get_text() for tick in sm.plot.heatmap(D).get_yticklabels())
    ['a', 'b', 'c']
    """
    from matplotlib import colormaps

    distances = as_drawable(D)
    size = len(distances)
    order = np.arange(size) if linkage is None else tree_of(distances, linkage).order
    shown = display_labels(distances.labels)
    names = [shown[k] for k in order]
    side, margin = np.clip(1.8 + 0.13 * size, 3, 6.5) if size <= 50 else 5, _name_room(names)
    ax = axes_for(ax, (side + margin + 1, side + margin))
    values = np.ma.masked_array(distances.values[np.ix_(order, order)], mask=np.eye(size, dtype=bool))
    low, high = color_range(distances)
    # Nearest-neighbour resampling would drop most rows of a large matrix.
    interpolation = "nearest" if size <= 200 else "antialiased"
    colors = colormaps[DISTANCE_SCALE].with_extremes(bad="0.9")
    image = ax.imshow(values, cmap=colors, vmin=low, vmax=high, origin="upper", interpolation=interpolation)
    if not all([name_ticks(ax, ax.xaxis, names, rotation=_rotation(names)), name_ticks(ax, ax.yaxis, names)]):
        ax.set_xlabel(f"{size:,} representations" + ", in cluster order" * (linkage is not None))
    for i, row in enumerate(cell_numbers(values.data)):
        for j, text in enumerate(row):
            ink = "black" if values.data[i, j] > (low + high) / 2 else "white"
            ax.text(j, i, text, color=ink, ha="center", va="center", fontsize="small")
    ax.spines[:].set_visible(False)
    ax.grid(False)
    colorbar(ax, image, quantity(distances.metric, distances.kind))
    return ax


@warns_once
def dendrogram(D: Any, *, color: Any = None, linkage: Linkage = "average", ax: "Axes | None" = None) -> "Axes":
    """Draw the tree of hierarchical clustering, with a marker at each leaf.

    Parameters
    ----------
    D : Distances, data frame, array or Clustering
        K × K distances of any kind; or a result of `sm.cluster`, whose own tree is drawn and whose clusters are the
        default colours.
    color : str, sequence, mapping or Series, optional
        As for `embedding`. A result of `sm.cluster` has no columns to name.
    linkage : str
        As for `sm.cluster`, and only for distances.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> D = sm.pairwise({"a": [1, -1, 0], "b": [1, 1, -2], "c": [2, -2, 0.1]})
    >>> sm.plot.dendrogram(D, color=["V1", "V4", "V1"]).get_ylabel()
    'Distance (radians), average linkage'
    """
    from matplotlib.collections import LineCollection

    if isinstance(D, Clustering):
        if linkage != "average":
            raise InputError(f"A result of sm.cluster has its tree already. Pass linkage={linkage!r} to sm.cluster.")
        if isinstance(color, str):
            raise InputError(
                f"color is {color!r}, but a result of sm.cluster keeps no metadata. Pass the values themselves, as "
                f"color=D.metadata[{color!r}]."
            )
        labels, tree, title = D.labels, lay_out(D.linkage), "Distance between clusters"
        clusters = [f"cluster {k}" for k in D.assignments]
        colors = _choose_coloring(clusters if color is None else color, labels, {})
    else:
        distances = as_drawable(D)
        labels, tree = distances.labels, tree_of(distances, linkage)
        title = f"{quantity(distances.metric, distances.kind)}, {linkage} linkage"
        colors = _choose_coloring(color, labels, color_columns(distances))
    size, shown = len(labels), display_labels(labels)
    names = [shown[k] for k in tree.order]
    ax = axes_for(ax, (np.clip(3.4 + 0.15 * size, 4.5, 10), 3.6 + _name_room(names)))
    tallest = tree.links[..., 1].max(initial=0) or 1.0
    ax.add_collection(LineCollection(list(tree.links), colors=INK, linewidths=1 if size <= 200 else 0.4))
    leaves = np.column_stack([tree.order.argsort(), np.full(size, -0.03 * tallest)])
    # The width per leaf, in points. Where there are fewer than 5, markers would overlap.
    room = 72 * ax.bbox.width / ax.figure.dpi / size
    _draw_markers(ax, leaves, colors, max(room, 0.3) if room < 5 else min(0.8 * room, 7) ** 2, strip=room < 5)
    ax.set(xlim=(-0.5 - 0.01 * size, 1.01 * size - 0.5), ylim=(-0.06 * tallest, 1.04 * tallest), ylabel=title)
    if not name_ticks(ax, ax.xaxis, names, rotation=_rotation(names)):
        ax.set_xlabel(f"{size:,} representations")
    hide_top_and_right(ax)
    ax.spines["bottom"].set_visible(False)
    return ax


@warns_once
def embedding(D: Any, *, color: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the representations as points on a plane, with the distortion in the title. Up to 12 points are named.

    Parameters
    ----------
    D : Embedding, Distances, data frame or array
        A result of `sm.embed`, whose first two dimensions are drawn; or distances, which are embedded in two.
    color : str, sequence, mapping or Series, optional
        A column of the distances' metadata, 'neurons' where the counts differ, or one value per
        representation. Text and numbers with up to 6 values are groups, other numbers a scale, and missing values
        grey.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> D = sm.pairwise(np.random.default_rng(0).normal(size=(3, 20, 4)))
    >>> sm.plot.embedding(D.with_metadata({"area": ["V1", "V4", "V1"]}), color="area").get_title()
    'Distortion: median 1.00, 95th percentile 1.00'
    """
    distances = embedded_distances(D) if isinstance(D, Embedding) else as_drawable(D)
    colors, size = _choose_coloring(color, distances.labels, color_columns(distances)), len(distances)
    points, title = np.zeros((1, 2)), ""
    if size > 1:
        fitted = D if isinstance(D, Embedding) else embed(distances, 2)
        points, title = (
            pad_columns(fitted.coordinates, max(2, fitted.coordinates.shape[1]))[:, :2],
            _distortion_title(fitted),
        )
    ax = axes_for(ax, (5.2 if color is None else 6.4, 4.6))
    _draw_markers(ax, points, colors, float(np.clip(500 / size**0.55, 4, 60)), alpha=0.9)
    if names := point_names(points, distances.labels):
        _name_points(ax, points, names)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel="Dimension 1", ylabel="Dimension 2")
    ax.set_title(title, fontsize="medium")
    ax.locator_params(nbins=6)
    hide_top_and_right(ax)
    return ax


def distortion(curve: DistortionCurve, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the median, 95th percentile and worst distortion against the number of dimensions. A perfect fit has 1.

    Parameters
    ----------
    curve : DistortionCurve
        From `sm.distortion_curve`.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> D = sm.pairwise(np.random.default_rng(0).normal(size=(6, 30, 3)))
    >>> sm.plot.distortion(sm.distortion_curve(D, [2, 3, 5])).get_xlabel()
    'Dimensions'
    """
    if not isinstance(curve, DistortionCurve):
        raise InputError(
            f"distortion draws a result of sm.distortion_curve(D, dimensions), but it was given {type(curve).__name__}."
        )
    ax, order = axes_for(ax), np.argsort(curve.dimensions)
    series = {"worst": curve.worst, "95th percentile": curve.p95, "median": curve.median}
    for k, (name, values) in enumerate(series.items()):
        color, marker = style_of(2 - k, 3)
        finite = np.isfinite(values)
        label = name if finite.all() else f"{name} (infinite where not drawn)"
        ax.plot(
            curve.dimensions[order], np.where(finite, values, np.nan)[order], color=color, marker=marker, label=label
        )
    ax.axhline(1, color=INK, linewidth=0.8, linestyle=":")
    every = np.concatenate(list(series.values()))
    if (top := every[np.isfinite(every)].max(initial=1)) > 3:
        ax.set_yscale("log")
        log_ticks(ax.yaxis, top)
    elif top < 1.01:
        ax.set_ylim(0.999, 1.011)
    count_axis(ax, curve.dimensions, "Dimensions")
    ax.set_ylabel("Distortion (1 is perfect)")
    ax.legend(frameon=False, fontsize="small")
    hide_top_and_right(ax)
    return ax


def _choose_coloring(color: Any, labels: tuple[str, ...], columns: Columns) -> Coloring:
    """From the `color` argument: nothing, the name of a column, or one value per representation."""
    if color is None:
        return Coloring("", [Level("", PALETTE[0], "o", list(range(len(labels))))])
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


def _draw_markers(
    ax: "Axes", points: Array, colors: Coloring, size: float, *, strip: bool = False, **style: Any
) -> None:
    """Draw the markers, with their legend or colour bar to the right.

    `size` is a marker's area in points². A `strip` has upright ticks for markers, and `size` is then their width.
    """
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


def _name_room(names: list[str]) -> float:
    """About the inches that the names take, in a collection small enough to have them."""
    return 0.07 * max(map(len, names)) if len(names) <= 70 else 0.0


def _rotation(names: list[str]) -> float:
    return 0 if len(names) * max(map(len, names)) <= 24 else 90


def _distortion_title(fitted: Embedding) -> str:
    summary = f"median {fitted.distortion.median:.2f}, 95th percentile {fitted.distortion.p95:.2f}"
    if (dimensions := fitted.coordinates.shape[1]) <= 2:
        return f"Distortion: {summary}"
    return f"The first 2 of {counted(dimensions, 'dimension')}\nDistortion in all {dimensions}: {summary}"


def _name_points(ax: "Axes", points: Array, names: list[PointName]) -> None:
    for point, (text, right, above) in zip(points, names, strict=True):
        offset = (3 if right else -3, 3 if above else -3)
        corner = {"ha": "left" if right else "right", "va": "bottom" if above else "top"}
        ax.annotate(literal(text), point, offset, textcoords="offset points").set(
            fontsize="small", usetex=False, **corner
        )
    ax.margins(0.12)
