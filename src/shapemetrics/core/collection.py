"""A collection of labelled representations, loaded when they are needed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shapemetrics.core.labels import label_text, positions, unique_labels
from shapemetrics.core.rows import Rows
from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError, counted, listing
from shapemetrics.support.files import is_path
from shapemetrics.support.types import Shape


@dataclass(frozen=True)
class Entry:
    """How to get one representation, and what is known of it without loading it."""

    # Returns anything that `represent` takes. Picklable, so that a cluster's workers can call it.
    load: Callable[[], Any]
    source: str | None = None
    # What `outline` would give. Where the shape is None, both are found by loading.
    shape: Shape | None = None
    rows: Rows = Rows()  # noqa: RUF009 (immutable)
    # Of feature maps whose axes were named: 'nhwc' or 'nchw'.
    layout: str | None = None


@dataclass(frozen=True, eq=False)
class InMemory:
    """The loader of data that is already there."""

    data: Any

    def __call__(self) -> Any:
        return self.data


class Collection(Mapping[str, Any]):
    """A lazy mapping from label to representation. Files are read on each access, and not kept.

    `sm.read` and `sm.extract` return one. A value is an array, a data frame where the rows have labels, or
    `Trials`.

    Parameters
    ----------
    networks : mapping, sequence or stacked array
        The representations. Those of a sequence are labelled '0', '1', ...

    Examples
    --------
    >>> networks = sm.Collection({"V1": np.eye(3), "V2": np.ones((3, 5))})
    >>> networks.select(["V2"])
    <Collection of 1 representation: 'V2'>
    """

    def __init__(self, networks: Any) -> None:
        self._entries: dict[str, Entry] = entries(networks)

    def __getitem__(self, label: object) -> Any:
        return self._entries[label_text(label)].load()

    def __contains__(self, label: object) -> bool:
        return label_text(label) in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    # A Mapping compares by content, which would load everything.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._entries)

    def select(self, labels: Iterable[object]) -> "Collection":
        """The representations with these labels, in this order. Nothing is loaded."""
        items = list(self._entries.items())
        return Collection(dict(items[k] for k in positions(labels, self.labels)))

    def __repr__(self) -> str:
        return f"<Collection of {counted(len(self), 'representation')}: {listing(self, 4)}>"


def entries(networks: Any) -> dict[str, Entry]:
    """The entries of anything that users may pass as a collection."""
    if isinstance(networks, Collection):
        return dict(networks._entries)  # noqa: SLF001 (the accessor itself)
    labels, values = _labels_and_values(networks)
    return {
        label: value if isinstance(value, Entry) else Entry(InMemory(value))
        for label, value in zip(unique_labels(labels), values, strict=True)
    }


def concat(collections: Mapping[Any, Any]) -> Collection:
    """Join collections without loading them. Each label becomes 'prefix/label'.

    Parameters
    ----------
    collections : mapping
        From prefix to collection.

    Examples
    --------
    >>> sm.concat({"mouse1": {"V1": np.eye(3)}, "mouse2": {"V1": np.eye(3)}}).labels
    ('mouse1/V1', 'mouse2/V1')
    """
    if not isinstance(collections, Mapping):
        raise InputError("concat takes a mapping from prefix to collection, such as {'a': first, 'b': second}.")
    joined = [
        (f"{prefix}/{label}" if prefix != "" else label, entry)
        for prefix, networks in collections.items()
        for label, entry in entries(networks).items()
    ]
    unique_labels(label for label, _ in joined)
    return Collection(dict(joined))


def _labels_and_values(networks: Any) -> tuple[Iterable[object], Iterable[Any]]:
    if isinstance(networks, Mapping) or is_a(networks, "pandas", "Series"):
        pairs = list(networks.items())
        return [label for label, _ in pairs], [value for _, value in pairs]
    if is_path(networks):
        raise InputError(f"{str(networks)!r} is a path, not a collection. Read it with sm.read(path).")
    ragged = getattr(networks, "ndim", 0) == 1 and networks.dtype == object
    if hasattr(networks, "shape") and len(networks.shape) < 3 and not ragged:
        raise InputError(
            f"An array of shape {tuple(networks.shape)} is one representation, not a collection. "
            "Pass a list or a dict of them, or an array of networks × stimuli × neurons."
        )
    if not isinstance(networks, Iterable):
        raise InputError(
            f"A collection is a dict, a list or a stacked array of representations, not {type(networks).__name__}."
        )
    values = list(networks)
    if is_a(networks, "xarray", "DataArray"):
        return networks.get_index(networks.dims[0]), values  # type: ignore[attr-defined]
    return range(len(values)), values
