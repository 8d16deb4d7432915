"""Curves: distortion by dimension, and distance by sample size."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from shapemetrics.analysis.embedding.coordinates import DistortionCurve
from shapemetrics.analysis.inference.convergence import Convergence
from shapemetrics.core.labels import label_text
from shapemetrics.report.colors import INK, style_of
from shapemetrics.report.figures.axes import axes_for, legend, open_frame
from shapemetrics.report.text import clip, printable, quantity
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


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
        _plain_ticks(ax.yaxis, top)
    elif top < 1.01:
        ax.set_ylim(0.999, 1.011)
    _count_axis(ax, curve.dimensions, "Dimensions")
    ax.set_ylabel("Distortion (1 is perfect)")
    ax.legend(frameon=False, fontsize="small")
    open_frame(ax)
    return ax


def convergence(
    curves: Convergence | Sequence[Convergence] | Mapping[str, Convergence], *, ax: "Axes | None" = None
) -> "Axes":
    """Draw distance against the number of stimuli or neurons, with a band from the 10th to the 90th percentile.

    Held-out curves are dashed.

    Parameters
    ----------
    curves : Convergence, or a list or mapping of them
        From `sm.convergence`. Curves are named by their keys, or else by their metrics.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Examples
    --------
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 5))
    >>> sm.plot.convergence(sm.convergence(X, X + noise, sizes=[10, 50])).get_xlabel()
    'Stimuli'
    """
    from matplotlib.lines import Line2D

    named = _named(curves)
    ax, handles, names = axes_for(ax), [], []
    for k, (name, curve) in enumerate(named):
        color, marker = style_of(k, len(named))
        handles += ax.plot(curve.sizes, curve.mean, color=color, marker=marker, markersize=5)
        names.append(clip(printable(name), 50))
        ax.fill_between(curve.sizes, curve.low, curve.high, color=color, alpha=0.2, linewidth=0)
        if curve.held_out is not None and curve.held_out_low is not None and curve.held_out_high is not None:
            ax.plot(
                curve.sizes, curve.held_out, "--", color=color, marker=marker, markersize=5, markerfacecolor="white"
            )
            ax.fill_between(curve.sizes, curve.held_out_low, curve.held_out_high, color=color, alpha=0.1, linewidth=0)
    if any(curve.held_out is not None for _, curve in named):
        handles.append(Line2D([], [], color=INK, linestyle="--"))
        names.append("held out")
    _count_axis(ax, np.concatenate([curve.sizes for _, curve in named]), named[0][1].over.capitalize())
    titles = {quantity(curve.metric) for _, curve in named}
    ax.set_ylabel(titles.pop() if len(titles) == 1 else "Distance")
    legend(ax, handles, names)
    open_frame(ax)
    return ax


def _named(curves: object) -> list[tuple[str, Convergence]]:
    if isinstance(curves, Mapping):
        named = [(label_text(name), curve) for name, curve in curves.items()]
    else:
        listed = curves if isinstance(curves, list | tuple) else [curves]
        named = [(repr(getattr(curve, "metric", None)), curve) for curve in listed]
    if not named or not all(isinstance(curve, Convergence) for _, curve in named):
        raise InputError("convergence draws a result of sm.convergence(X, Y, metric), or a mapping from names to them.")
    if len({curve.over for _, curve in named}) > 1:
        raise InputError("Some of these curves are over stimuli and some over neurons. Draw each kind on its own axes.")
    return named


def _count_axis(ax: "Axes", counts: Array, title: str) -> None:
    ax.set_xlabel(title)
    if (ratio := counts.max() / counts.min()) > 10:
        ax.set_xscale("log")
        _plain_ticks(ax.xaxis, ratio)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def _plain_ticks(axis: "Axis", ratio: float) -> None:
    """1, 2, 5, 10… on a logarithmic axis, in place of powers of ten."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 1000 else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())
