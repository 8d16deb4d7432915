"""`shapemetrics embed`."""

from pathlib import Path

from shapemetrics.analysis.embedding import coordinates
from shapemetrics.analysis.embedding.scaling import ScalingMethod
from shapemetrics.cli.flags.metadata import MetadataFlags
from shapemetrics.cli.results import describe_input, destination, open_result, write_table
from shapemetrics.support.errors import counted


def embed(
    distances: Path,
    /,
    *,
    n_components: int = 2,
    method: ScalingMethod = "log-ratio",
    max_iter: int = 2000,
    random_state: int = 0,
    out: Path | None = None,
    facts: MetadataFlags = MetadataFlags(),
) -> None:
    """Give each recording coordinates that keep its distances to the others.

    Parameters
    ----------
    distances
        The distances.npz that compare wrote, or its folder. Its metadata is used unless --metadata is given.
    n_components
        The number of dimensions.
    method
        log-ratio keeps small distances as well as large ones, smacof favours the large, and classical takes
        eigenvectors.
    max_iter
        The most steps of the fit.
    random_state
        Seeds the start of the fit.
    out
        A .csv file, or a folder for embedding.csv. By default, the folder of the distances.
    """
    result = open_result(distances, facts)
    file = destination(out, "embedding.csv", distances, facts)
    fitted = coordinates.embed(result, n_components, method=method, max_iter=max_iter, random_state=random_state)
    print(f"{describe_input(result)}, embedded in {counted(n_components, 'dimension')}.")
    print(f"Distortion (1 is perfect): {fitted.distortion}.")
    write_table(file, fitted.to_frame(), result)
