"""The flags that say how files are read, shared by every command that reads them."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from shapemetrics.cli.guesses import REMEDY, warn_of_guesses
from shapemetrics.core.collection import Collection, entries
from shapemetrics.sources.format import LabelledEntry
from shapemetrics.sources.options import MAX_ARRAYS, MAX_DEPTH, MAX_SIZE
from shapemetrics.sources.read import files_and_options, read_files
from shapemetrics.support.errors import InputError
from shapemetrics.support.notes import captured, collected, note_all

_ANSWERS = {"yes": True, "no": False}
# How the two tables of `rank` begin.
_RANKING_HEADERS = (b"model,distance,low,high,difference,", b"a,b,value,low,high,pvalue,")
_TABLES, _NWB = Parameter(group="Reading tables"), Parameter(group="Reading NWB")


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of `sm.read`.

    Parameters
    ----------
    variable
        The array or sheet to read, by name or path. A cell array or a pattern is a whole collection.
    axes
        A name for each axis, in order: network, stimulus, trial, repeat, time, neuron, height, width, channel.
        For example stimulus,repeat,neuron.
    transpose
        The neurons are in rows.
    conditions
        The rows are trials, labelled by this variable or column (several: a,b), or by this file.
    runs
        The run, block or session of each trial, given as --conditions are. With 'repeat', each repeat is a run.
    nan_padded
        Repeats that are NaN for every neuron are padding.
    match_rows
        Match rows by their labels or ids, or by position whatever they are called.
    exclude
        Leave out files and folders that match this pattern. May be repeated.
    max_size
        The largest array that a file may declare.
    max_depth
        The deepest nesting that a file may declare.
    max_arrays
        The most arrays that a file may declare.
    header
        Whether the first row names the columns, where the table leaves that open.
    index
        Whether the first column labels the rows (yes or no), or the columns that do, by name or as in '#1,#2'.
    columns
        The columns of a long table, as in recording=mouse+area,stimulus=odour,neuron=roi,value=dff. The other
        roles are repeat and time.
    neurons
        A name or pattern for the columns of responses, as in 'Mean*'. May be repeated.
    separator
        The character between cells, or tab or space. Found from the file by default.
    decimal
        The decimal mark, a point or a comma. Found from the file by default.
    encoding
        The text encoding. Found from the file by default.
    skip_rows
        Lines to pass over at the top, where titles are not recognised.
    window
        Count spikes from the first time to the second, in seconds from the event.
    event
        The column of event times. By default start_time.
    trials_table
        The interval table. By default trials.
    bin_width
        Cut the window into bins of this many seconds.
    by_area
        One representation for each brain area.
    unit_filter
        Keep the units that pass, as in 'quality == good' or 'snr > 2'. May be repeated.
    trial_filter
        Keep the trials that pass, as in 'is_good == 1'. May be repeated.
    """

    # What follows the dashes of each flag: see `prefixed`.
    prefix: ClassVar[str] = ""

    variable: str | None = None
    axes: str | None = None
    transpose: bool = False
    conditions: str | None = None
    runs: str | None = None
    nan_padded: bool = False
    match_rows: Literal["label", "position"] = "label"
    exclude: list[str] | None = None
    max_size: str = MAX_SIZE
    max_depth: int = MAX_DEPTH
    max_arrays: int = MAX_ARRAYS
    header: Annotated[Literal["yes", "no"] | None, _TABLES] = None
    index: Annotated[str | None, _TABLES] = None
    columns: Annotated[str | None, _TABLES] = None
    neurons: Annotated[list[str] | None, _TABLES] = None
    separator: Annotated[str | None, _TABLES] = None
    decimal: Annotated[str | None, _TABLES] = None
    encoding: Annotated[str | None, _TABLES] = None
    skip_rows: Annotated[int, _TABLES] = 0
    window: Annotated[tuple[float, float] | None, _NWB] = None
    event: Annotated[str | None, _NWB] = None
    trials_table: Annotated[str | None, _NWB] = None
    bin_width: Annotated[float | None, _NWB] = None
    by_area: Annotated[bool, _NWB] = False
    unit_filter: Annotated[list[str] | None, _NWB] = None
    trial_filter: Annotated[list[str] | None, _NWB] = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `sm.read`."""
        values = asdict(self)
        values |= {name: _ANSWERS.get(values[name], values[name]) for name in ("header", "index")}
        return values | {name: values[name] or () for name in ("exclude", "neurons", "unit_filter", "trial_filter")}

    def read(
        self, paths: Sequence[str], *companions: Path | None
    ) -> tuple[Collection, list[LabelledEntry], list[Path]]:
        """The recordings, how each is read, and the files passed over.

        `companions`, such as metadata, are neither. Nor are the tables of a ranking that lie beside recordings.
        """
        with collected(), self.naming_flags():
            with captured() as notes:
                others = [path.expanduser() for path in companions if path]
                files, options, passed = files_and_options(paths, others, **self.arguments())
                found = read_files([one for one in files if not _is_ranking(one[1])] or files, options)
            note_all((self.in_own_flags(message), label) for message, label in notes)
        return *found, passed

    def warn_of_guesses(self, networks: Collection, metadata: Path | None = None) -> None:
        """Warn of each encoding that was guessed, in these recordings or in the tables that go with them."""
        sources = [entry.source for entry in entries(networks).values()]
        warn_of_guesses(sources, [self.conditions, self.runs, metadata], self.encoding, self.in_own_flags(REMEDY))

    def in_own_flags(self, message: str) -> str:
        """A reader's message, with the prefix on each reading flag that it names."""
        names = "|".join(one.name.replace("_", "-") for one in fields(self))
        return re.sub(rf"(?<![\w/'-])--({names})(?![\w-])", rf"--{self.prefix}\1", message)

    @contextmanager
    def naming_flags(self, files: Container[str | None] | None = None) -> Iterator[None]:
        """Put the prefix on the flags in any error, or only in errors about one of these `files`."""
        try:
            yield
        except InputError as error:
            if self.prefix and (files is None or getattr(error, "filename", "") in files):
                start = ""
                if hasattr(error, "option"):
                    start = self.prefix.replace("-", "_")
                    error.option = start + error.option
                error.args = (start + self.in_own_flags(str(error)),)
            raise


def _is_ranking(file: Path) -> bool:
    if file.suffix == ".csv":
        with suppress(OSError), file.open("rb") as table:
            return table.read(64).startswith(_RANKING_HEADERS)
    return False


def prefixed(name: str) -> Any:
    """`ReadOptions` for a second set of paths, with flags such as --NAME-variable, which --help does not list."""
    twins = [
        (
            one.name,
            Annotated[one.type, Parameter(name=f"--{name}-{one.name.replace('_', '-')}", show=False)],
            one.default,
        )
        for one in fields(ReadOptions)
    ]
    return make_dataclass(
        "PrefixedOptions", twins, bases=(ReadOptions,), namespace={"prefix": f"{name}-"}, frozen=True, kw_only=True
    )
