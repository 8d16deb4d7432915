"""What the report says, in plain words."""

from dataclasses import dataclass

import numpy as np

from shapemetrics.analysis.embedding.coordinates import Embedding
from shapemetrics.analysis.matrix import NEGLIGIBLE
from shapemetrics.core.distances import Distances, neuron_counts
from shapemetrics.report.page.counts import FEWEST, CountEffect, count_effect
from shapemetrics.report.page.groups import Contrast
from shapemetrics.report.page.methods import approximation, interval_name
from shapemetrics.report.text import display_labels, number, printable, quantity, span
from shapemetrics.support.errors import counted
from shapemetrics.support.types import Array

# Neuron counts that explain this much more than chance get a place among the cautions.
_CONFOUNDED = 0.25
# And so do groups that explain this much of the counts.
_TIED = 0.5
_SUBSAMPLE = "To compare at equal counts, use sm.subsampled_pairwise."


@dataclass(frozen=True)
class Tile:
    id: str
    title: str
    value: str
    about: str


@dataclass(frozen=True)
class Finding:
    """A tile for the top of the page, a paragraph for further down, and any caution."""

    tile: Tile
    text: str
    caution: str | None = None
    # Whether a figure would show anything.
    drawn: bool = False


def distance_tiles(distances: Distances, pairs: Array) -> list[Tile]:
    name = quantity(distances.metric, distances.kind)
    about = f"from {number(pairs.min())} to {number(pairs.max())}, over {len(pairs):,} pairs"
    title, about = (name, "one pair") if len(pairs) == 1 else (f"Median {name.lower()}", about)
    tiles = [Tile("median", title, number(float(np.median(pairs))), about)]
    if distances.low is not None and distances.high is not None:
        widths = (distances.high - distances.low)[~np.tri(len(distances), dtype=bool)]
        if (widths := widths[np.isfinite(widths)]).size:
            about = "median over the pairs; point at a cell for its own"
            tiles.append(
                Tile(
                    "intervals",
                    f"Width of the {interval_name(distances).lower()}",
                    number(float(np.median(widths))),
                    about,
                )
            )
    if floors := [floor for floor in noise_floors(distances) if floor is not None]:
        about = (
            f"median distance between two halves of one recording, from {number(min(floors))} to {number(max(floors))}"
        )
        tiles.append(Tile("floor", "Noise floor", number(float(np.median(floors))), about))
    return tiles


def noise_floors(distances: Distances) -> list[float | None]:
    floors = distances.details.get("noise_floor") or {}
    return [floor if np.isfinite(floor := floors.get(label, np.nan)) else None for label in distances.labels]


def about_map(embedding: Embedding) -> Finding:
    median, p95, worst = (_factor(getattr(embedding.distortion, name)) for name in ("median", "p95", "worst"))
    tile = Tile("distortion", "Distortion of the map", median, f"for the median pair; {p95} at the 95th percentile")
    if embedding.distortion.worst < 1.005:
        return Finding(tile, "The map is exact: these distances fit on a plane.")
    text = (
        f"A plane cannot hold these distances exactly. The map stretches or shrinks the median pair by {median}, 95% "
        f"of pairs by at most {p95}, and the worst by {worst}. "
    )
    if embedding.distortion.p95 < 1.25:
        text += "That is close enough to read distances from the map."
    else:
        text += "Read groups from the map, and distances from the heatmap."
    return Finding(
        tile, text + ("" if embedding.converged else " The fit was stopped before it had settled."), drawn=True
    )


def _factor(value: float) -> str:
    return f"{number(value)}×" if np.isfinite(value) else "∞"


def about_counts(distances: Distances, pairs: Array) -> Finding:
    """`distances` are those drawn, and `pairs` their values."""

    def unmeasured(value: str, about: str, text: str, *, drawn: bool = False) -> Finding:
        return Finding(Tile("explained", "Explained by neuron count", value, about), text, drawn=drawn)

    if (counts := neuron_counts(distances)) is None:
        return unmeasured("unknown", "no counts were recorded", "These distances came without the numbers of neurons.")
    if not np.ptp(counts):
        same = f"the count is {span(counts)} in every representation"
        return unmeasured("none", same, f"No: {same}.")
    spread = f"The counts run from {span(counts)}"
    if len(distances) < FEWEST:
        text = f"{spread}, but it takes {FEWEST} representations to measure their effect. {_SUBSAMPLE}"
        return unmeasured("unknown", "too few representations to tell", text)
    if np.ptp(pairs) <= NEGLIGIBLE * pairs.max():
        return unmeasured("none", "the distances do not vary", f"No. {spread}, but the distances do not vary.")
    return _measured(count_effect(distances.values, counts), spread)


def _measured(effect: CountEffect, spread: str) -> Finding:
    share, chance = f"{effect.r_squared:.0%}", f"{effect.chance:.0%}"
    text = (
        f"{spread}. A regression on the logarithms of each pair's two counts explains {share} of the variance of the "
        f"distances, against {chance} on average with the counts shuffled. {_SUBSAMPLE}"
    )
    caution = (
        f"The numbers of neurons alone explain {share} of the variance of the distances, so groups that differ in "
        f"size may look different for that reason. {_SUBSAMPLE}"
    )
    tile = Tile(
        "explained", "Explained by neuron count", share, f"of the variance of the distances; {chance} by chance"
    )
    return Finding(tile, text, caution if effect.r_squared - effect.chance >= _CONFOUNDED else None, drawn=True)


def confounds(contrasts: list[Contrast]) -> list[str]:
    """A caution for each column whose groups differ much in their numbers of neurons."""
    return [
        f"The groups of {found.name!r} differ in their numbers of neurons: they explain {found.count_share:.0%} of "
        f"the variance of log count. So what looks like an effect of {found.name!r} may be one of size. {_SUBSAMPLE}"
        for found in contrasts
        if found.members >= FEWEST and (found.count_share or 0) >= _TIED and not found.is_count
    ]


def cautions(distances: Distances, pairs: Array, shown: int) -> list[str]:
    """The run's own warnings, then what else a reader must know to read the page rightly."""
    found = [printable(warning) for warning in distances.warnings]
    triangle = " They need not obey the triangle inequality."
    if distances.kind == "held-out":
        found.append(f"These are held-out distances, measured on stimuli that no alignment was fitted to.{triangle}")
    elif distances.kind == "approximation" and distances.details.get("method") != "exact":
        # Aligned to one mean, the representations are points of one space.
        caveat = "" if "method" in distances.details else triangle
        found.append(f"These distances are approximate. {approximation(distances)}{caveat}")
    if shown < len(distances):
        found.append(
            f"The figures, the distortion, and the shares and means below are those of a random sample of {shown:,} "
            f"of the {len(distances):,} representations. The median and the neighbours come from all. To see others, "
            "write a report of D.select(labels)."
        )
    if not pairs.size:
        found.append("There is only one representation, so there is no distance to show.")
    elif not pairs.any():
        found.append("Every distance is 0, to within rounding: under this metric the representations are all the same.")
    elif (same := np.argwhere(np.triu(distances.values <= NEGLIGIBLE * pairs.max(), 1))).size:
        names = display_labels(distances.labels, 60)
        first, second = (f"'{names[k]}'" for k in same[0])
        found.append(
            f"{counted(len(same), 'pair is', 'pairs are')} at distance 0{':' if len(same) == 1 else ', such as'} "
            f"{first} and {second}. Check that no recording was read twice."
        )
    return found
