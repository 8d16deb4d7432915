"""`shapemetrics permanova`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from shapemetrics.analysis.covariates import NEURONS
from shapemetrics.analysis.inference import permanova as library
from shapemetrics.cli.flags.metadata import ColumnNames, MetadataFlags, check_column
from shapemetrics.cli.results import describe_input, destination, open_result
from shapemetrics.support.checks import check_integer
from shapemetrics.support.errors import counted
from shapemetrics.support.files import write_csv


def permanova(
    distances: Path,
    /,
    *,
    factor: Annotated[list[str], Parameter(consume_multiple=False)],
    adjust: ColumnNames = None,
    blocks: ColumnNames = None,
    units: ColumnNames = None,
    permutations: int = 9999,
    random_state: int = 0,
    out: Path | None = None,
    facts: MetadataFlags = MetadataFlags(),
) -> None:
    """Test whether a column of the metadata accounts for the distances, alone or after others.

    Parameters
    ----------
    distances
        The distances.npz that compare wrote, or its folder. Its metadata is used unless --metadata is given.
    factor
        The column to test. If repeated, each combination is a level.
    adjust
        A column to allow for first. Numbers are a covariate and text is a factor; 'neurons' is the logarithm of the
        number of neurons. It may be repeated.
    blocks
        A column, such as an animal that is recorded at several levels, within which the levels are shuffled. If
        repeated, each combination is a block.
    units
        A column, such as an animal that has one level, whose recordings move together. If repeated, each combination
        is a unit.
    permutations
        The number of random permutations. If no more exist, all are tried.
    random_state
        Seeds the permutations.
    out
        A .csv file, or a folder for permanova.csv. By default, the folder of the distances.
    """
    check_integer("permutations", permutations)
    result = open_result(distances, facts)
    file = destination(out, "permanova.csv", distances, facts)
    flags = {"factor": factor, "adjust": adjust, "blocks": blocks, "units": units}
    chosen = {option: list(dict.fromkeys(names)) for option, names in flags.items() if names}
    for option, names in chosen.items():
        for name in names:
            check_column(f"--{option}", name, result)
    found = library.permanova(result, **chosen, n_permutations=permutations, random_state=random_state)
    design = {option: " × ".join(chosen.get(option, ())) for option in ("factor", "blocks", "units")}
    within = f", within each {design['blocks']}" if blocks else ""
    moved = f"each {design['units']} as one unit" if units else "recordings as independent"
    print(f"{describe_input(result)}: test of {design['factor']!r}{within}, taking {moved}.")
    _print_test(found)
    if NEURONS in chosen.get("adjust", ()) and found.pvalue <= 0.05:
        print(
            "Adjusting for the number of neurons is approximate. Confirm this on distances at equal counts, from "
            "compare --equal-counts."
        )
    row = design | found.to_frame().to_dict("records")[0]
    write_csv(file, [row, row.values()])
    print(f"Wrote {file}")


def _print_test(found: library.Permanova) -> None:
    if isinstance(found, library.AdjustedPermanova):
        print(f"Adjusted for: {', '.join(found.adjusted_for)}")
        print(f"Pseudo-F: {found.statistic:.3g}, on {found.df} and {found.residual_df} degrees of freedom")
        print(f"Partial R²: {found.partial_r_squared:.3f} of what the adjustment leaves")
    else:
        print(f"Pseudo-F: {found.statistic:.3g}")
    print(f"R²: {found.r_squared:.3f} of the total")
    tried = ("all " if found.exact else "") + counted(found.n_permutations, "permutation")
    print(f"p: {found.pvalue:.3g}, from {tried}; the least possible is {found.smallest_pvalue:.3g}")
