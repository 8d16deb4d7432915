"""The attributes by which netCDF and the CF conventions mark missing values and pack numbers into integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapemetrics.core.labels import label_text
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array

_ATTRIBUTES = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True)
class Packing:
    """A stored number that is one of `missing` has no value. Any other stands for stored × scale + offset."""

    missing: tuple[Array, ...]
    scale: Array
    offset: Array
    # netCDF 3 has no unsigned types, so such integers are stored with the same bits in signed ones.
    unsigned: bool

    @classmethod
    def of(cls, dataset: Any) -> "Packing | None":
        """The packing that an HDF5 dataset declares, if any."""
        given = {name: dataset.attrs[name] for name in dataset.attrs if name in _ATTRIBUTES}
        if not given or dataset.dtype.kind not in "iuf":
            return None
        fill, missing, scale, offset = (_numbers(given.get(name, ())) for name in _ATTRIBUTES[:4])
        unsigned = [label_text(text).lower() for text in np.ravel(given.get("_Unsigned", ()))] == ["true"]
        return cls((fill, missing), scale, offset, unsigned and dataset.dtype.kind == "i")

    @property
    def scaled(self) -> bool:
        return bool((self.scale != 1).any() or self.offset.any())

    def dtype(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        """The type of the values, which must claim no more precision than they have.

        Scaled integers take the type of the scale and offset, as CF says, if that holds every integer.
        """
        if not self.scaled:
            return np.dtype(stored.str.replace("i", "u")) if self.unsigned else stored
        given = [one.dtype if one.dtype.kind == "f" else np.float64 for one in (self.scale, self.offset) if one.size]
        return np.result_type(stored, np.float32, *([] if stored.kind == "f" else given))

    def unpack(self, stored: Array) -> Array:
        """The values, with NaN for missing ones. Unscaled integers stay integers unless one is missing."""
        if self.scaled and max(self.scale.size, self.offset.size) > 1:
            raise InputError("Its scale_factor or add_offset is not one number. Save the values unpacked.")
        values = stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
        absent = np.zeros(stored.shape, bool)
        with np.errstate(over="ignore"):
            for marks in self.missing:
                # A mark such as -999.9 is often given in float64 for float32 data.
                absent |= np.isin(stored, marks.astype(stored.dtype) if stored.dtype.kind == "f" else marks)
                if self.unsigned:
                    absent |= np.isin(values, marks)
        if self.scaled:
            # An attribute that is not given is empty, and has the product 1 and the sum 0.
            exact = np.where(absent, np.nan, values.astype(float)) * self.scale.prod() + self.offset.sum()
            return np.asarray(exact, self.dtype(stored.dtype))
        return np.where(absent, np.nan, values) if absent.any() else values


def _numbers(attribute: Any) -> Array:
    """An attribute as a vector of numbers. Some programs write them as text, and other text says nothing."""
    values = np.ravel(attribute)
    try:
        return values if values.dtype.kind in "iuf" else np.array([float(label_text(value)) for value in values])
    except ValueError:
        return np.empty(0)
