"""`shapemetrics predict`."""

from pathlib import Path

from shapemetrics.analysis.covariates import NEURONS
from shapemetrics.analysis.prediction import cross_validation
from shapemetrics.cli.flags.metadata import ColumnNames, MetadataFlags, check_column
from shapemetrics.cli.results import describe_input, destination, open_result, write_table
from shapemetrics.core.distances import Distances, neuron_counts, provenance


def predict(
    distances: Path,
    /,
    *,
    target: str,
    groups: ColumnNames = None,
    baseline: ColumnNames = None,
    task: cross_validation.Task | None = None,
    folds: int | None = None,
    random_state: int = 0,
    out: Path | None = None,
    facts: MetadataFlags = MetadataFlags(),
) -> None:
    """Predict a column of the metadata from the distances, cross-validated.

    Parameters
    ----------
    distances
        The distances.npz that compare wrote, or its folder. Its metadata is used unless --metadata is given.
    target
        The column to predict.
    groups
        A column, such as the animal, whose recordings are held out together. If repeated, each combination is a group.
    baseline
        A column to predict from instead, for comparison; 'neurons' is the number of neurons. It may be repeated. By
        default, the number of neurons where that varies.
    task
        By default text, and two distinct whole numbers, are classes; other numbers are a quantity.
    folds
        The number of folds. By default 10, or fewer if there are few groups.
    random_state
        Seeds the folds.
    out
        A .csv file, or a folder for predictions.csv. By default, the folder of the distances.
    """
    result = open_result(distances, facts)
    file = destination(out, "predictions.csv", distances, facts)
    for flag, names in (("--target", [target]), ("--groups", groups), ("--baseline", baseline)):
        for name in names or ():
            check_column(flag, name, result)
    if baseline is None and target != NEURONS and _neurons_vary(result):
        baseline = [NEURONS]
    found = cross_validation.predict(
        result,
        target,
        groups=groups and list(dict.fromkeys(groups)),
        baseline=baseline and list(dict.fromkeys(baseline)),
        task=task,
        folds=folds,
        random_state=random_state,
    )
    held_out = f"with each {' × '.join(groups)} group held out whole" if groups else "with no groups"
    print(f"{describe_input(result)}: {found.task} of {target!r} in {found.folds.max() + 1} folds, {held_out}.")
    print(f"{'R²' if found.task == 'regression' else 'Accuracy'}: {found.score:.3f}")
    print(f"Chance: {found.chance:.3f}")
    if baseline and found.baseline_score is not None:
        print(f"Baseline ({', '.join(baseline)}): {found.baseline_score:.3f}")
        if found.baseline_score >= found.score > found.chance:
            print("The baseline does as well, so this is no evidence that the shapes carry more than it does.")
    write_table(file, found.to_frame(), result)


def _neurons_vary(result: Distances) -> bool:
    counts = (provenance(result).metadata or {}).get(NEURONS, neuron_counts(result))
    return counts is not None and None not in counts and len(set(counts)) > 1
