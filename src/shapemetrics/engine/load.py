"""Reading a saved result."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import shapemetrics.metrics.registry  # noqa: F401 (saved metrics are rebuilt from the classes that are imported)
from shapemetrics.core.distances import FORMAT_VERSION, KINDS, MATRICES, Distances, Record
from shapemetrics.core.spec import rebuild
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError
from shapemetrics.support.files import PathLike, is_path

FILE_NAME = "distances.npz"


def load_distances(path: PathLike) -> Distances:
    """Read what `Distances.save` or `shapemetrics compare` wrote. Nothing in the file is run or imported.

    Parameters
    ----------
    path : path
        The .npz file, or a folder that holds 'distances.npz'.

    Examples
    --------
    >>> sm.pairwise([[1, -1, 0], [1, 1, -2]], sm.Linear(0.5)).save("result.npz")
    >>> sm.load_distances("result.npz").metric
    Linear(alpha=0.5)
    """
    if not is_path(path):
        raise InputError(f"load_distances takes the path of a saved result, not {type(path).__name__}.")
    file = Path(path).expanduser()
    file = file / FILE_NAME if file.is_dir() else file
    name = repr(str(file))
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
            version = int(stored["format_version"])
            if version > FORMAT_VERSION:
                raise InputError(
                    f"It has format version {version}, but this version of shapemetrics reads up to "
                    f"{FORMAT_VERSION}. Upgrade shapemetrics."
                )
            matrices = {key: stored[key].astype(np.float64, copy=False) for key in MATRICES if key in stored}
            return _assemble(json.loads(stored["header"].item()), matrices)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.") from error
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{name} is not a file of distances, or is damaged ({error}). "
            "Pass the distances.npz that compare or Distances.save wrote."
        ) from error


def _assemble(header: Any, matrices: dict[str, Any]) -> Distances:
    rows, columns = _records(header["rows"]), _records(header["columns"] or ()) or None
    if any(matrix.shape != (len(rows), len(columns or rows)) for matrix in matrices.values()):
        raise ValueError("its labels do not fit its matrix")
    return Distances(
        values=matrices["values"],
        _rows=rows,
        metric=rebuild(header["metric"]),
        kind=check_choice("kind", header["kind"], KINDS),
        _columns=columns,
        warnings=tuple(header["warnings"]),
        low=matrices.get("low"),
        high=matrices.get("high"),
        details=header["details"],
        _metadata=header["metadata"],
    )


def _records(stored: Any) -> tuple[Record, ...]:
    return tuple(Record(r["label"], r["source"], r["shape"] and tuple(r["shape"]), r["hash"]) for r in stored)
