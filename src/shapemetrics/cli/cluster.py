"""`shapemetrics cluster`."""

from pathlib import Path

import numpy as np

from shapemetrics.analysis.clustering import hierarchical
from shapemetrics.cli.flags.metadata import MetadataFlags
from shapemetrics.cli.results import describe_input, destination, open_result, write_table
from shapemetrics.support.errors import counted, listing


def cluster(
    distances: Path,
    /,
    *,
    n_clusters: int | None = None,
    linkage: hierarchical.Linkage = "average",
    out: Path | None = None,
    facts: MetadataFlags = MetadataFlags(),
) -> None:
    """Sort the recordings into clusters, hierarchically.

    Parameters
    ----------
    distances
        The distances.npz that compare wrote, or its folder. Its metadata is used unless --metadata is given.
    n_clusters
        The number of clusters. By default, the one with the highest mean silhouette.
    linkage
        How the distance between two clusters is measured.
    out
        A .csv file, or a folder for clusters.csv. By default, the folder of the distances.
    """
    result = open_result(distances, facts)
    file = destination(out, "clusters.csv", distances, facts)
    found = hierarchical.cluster(result, n_clusters=n_clusters, linkage=linkage)
    sizes = listing(np.bincount(found.assignments).tolist(), 12)
    chosen = ", chosen by silhouette" if n_clusters is None else ""
    print(f"{describe_input(result)}, in {counted(found.n_clusters, 'cluster')}{chosen}. Sizes: {sizes}.")
    print(f"Mean silhouette: {found.silhouette:.2f} (near 1 is well separated, near 0 is arbitrary).")
    write_table(file, found.to_frame(), result)
