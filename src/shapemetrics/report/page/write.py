"""`sm.write_report`."""

import os
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.analysis.embedding.coordinates import embed
from shapemetrics.analysis.noise.ranking import Ranking
from shapemetrics.core.distances import Distances, distinct_pairs
from shapemetrics.report.matrix import as_drawable
from shapemetrics.report.page.confounds import about_counts, group_cautions, group_contrasts
from shapemetrics.report.page.data import MOST_PAIRS, inventory, page_data
from shapemetrics.report.page.findings import about_map, cautions, distance_headlines
from shapemetrics.report.page.methods import methods, sizes
from shapemetrics.report.page.ranking import ranking_contents
from shapemetrics.report.text import number, quantity
from shapemetrics.sources.metadata import matched_metadata
from shapemetrics.support.errors import InputError, counted
from shapemetrics.support.files import PathLike, replacing
from shapemetrics.support.notes import captured
from shapemetrics.support.version import __version__

# The time to make the map, and the size of the page, grow with the square of this.
MOST_DRAWN = 2000
# The most steps × entries of the matrix to spend on the map, so that large maps get fewer steps.
_MAP_BUDGET = 160_000_000
_SCRIPTS = ("common.js", "matrix.js", "map.js", "main.js")


def write_report(D: Any, path: PathLike, *, metadata: Any = None) -> Path:
    """Write one HTML file that shows distances or a ranking of models, and needs no network to open.

    For distances, it has a linked heatmap, dendrogram and map, colours for any column of the metadata, and nearest
    neighbours on a click. It states the map's distortion, every warning, any intervals, how much of the distances the
    numbers of neurons alone explain, and the methods. Of more than 2,000 representations, a random 2,000 are drawn.

    For a ranking, it has the finding in words, every warning, the figure of `sm.plot.ranking`, tables of the models,
    their differences and the recordings, and the methods.

    Parameters
    ----------
    D : Distances, data frame, array or Ranking
        K × K distances of any kind, or a result of `sm.rank_models`.
    path : path
        Ending in .html. A failed write leaves any earlier file as it was.
    metadata : data frame, mapping of columns or path, optional
        Facts about the representations (of a ranking, the recordings), matched by label; or a CSV, TSV or xlsx table
        of them. Values may be missing. By default, `D.metadata`.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> D = sm.pairwise(np.random.default_rng(0).normal(size=(4, 20, 3)))
    >>> sm.write_report(D, "report.html", metadata={"area": ["V1", "V1", "V4", "V4"]}).name
    'report.html'
    """
    target, distances = _check_path(path), D.distances if isinstance(D, Ranking) else as_drawable(D)
    if isinstance(metadata, str | os.PathLike):
        metadata = matched_metadata(Path(metadata).expanduser(), distances.labels, distances.sources)
    if metadata is not None:
        distances = distances.with_metadata(metadata)
    if isinstance(D, Ranking):
        page = _render("ranking.html", ranking_contents(replace(D, distances=distances)))
    else:
        page = _render("report.html", _contents(distances))
    with replacing(target) as temporary:
        temporary.write_bytes(page.encode(errors="backslashreplace"))
    return target


def _check_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, such as 'report.html', but it is {type(path).__name__}.")
    # Besides telling a browser what the file is, the extension keeps a slip from overwriting the distances.
    if (target := Path(path).expanduser()).suffix.lower() not in (".html", ".htm"):
        example = target / "report.html" if target.is_dir() or not target.name else target.with_suffix(".html")
        raise InputError(f"A report's name must end in .html, but it is {str(path)!r}. Try {str(example)!r}.")
    return target


def _contents(distances: Distances) -> dict[str, Any]:
    """The variables of assets/report.html."""
    size, pairs = len(distances), distinct_pairs(distances)
    rows = np.sort(np.random.default_rng(0).permutation(size)[:MOST_DRAWN])
    labels = distances.labels
    drawn = distances if len(rows) == size else distances.select([labels[k] for k in rows])
    paragraph, references = methods(distances, len(drawn))
    contents: dict[str, Any] = {
        "title": f"Distances between {counted(size, 'representation')}" if size > 1 else "One representation",
        "metric": None if distances.metric is None else repr(distances.metric),
        "about": sizes(distances),
        "quantity": quantity(distances.metric, distances.kind),
        "cautions": cautions(distances, pairs, len(drawn)),
        "methods": paragraph,
        "references": references,
        "inventory": inventory(distances),
        "data": None,
    }
    if size == 1:
        return contents

    # The warnings of `embed` advise other options, which the page's reader cannot pass: `about_map` speaks instead.
    with captured():
        embedding = embed(drawn, 2, max_iter=min(2000, _MAP_BUDGET // len(drawn) ** 2))
    drawn_pairs = pairs if drawn is distances else distinct_pairs(drawn)
    of_map, of_counts = about_map(embedding), about_counts(drawn, drawn_pairs)
    contrasts = group_contrasts(drawn)
    sampled = len(drawn_pairs) > MOST_PAIRS
    contents["cautions"] += [*filter(None, [of_counts.caution]), *group_cautions(contrasts)]
    return contents | {
        "data": page_data(distances, rows, drawn, embedding.coordinates),
        "headlines": [*distance_headlines(distances, pairs), of_map.headline, of_counts.headline],
        "about_map": of_map,
        "about_counts": of_counts,
        "pairs_text": f"Each point is one of {MOST_PAIRS:,} random pairs." if sampled else "Each point is a pair.",
        "contrasts": contrasts,
    }


def _render(template: str, contents: dict[str, Any]) -> str:
    import jinja2

    def plotly() -> str:
        from plotly.offline import get_plotlyjs

        return get_plotlyjs()

    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template).render(
        contents,
        version=__version__,
        zip=zip,
        style=asset("report.css"),
        script="\n".join(map(asset, _SCRIPTS)),
        plotly=plotly,
    )
