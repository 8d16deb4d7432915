"""Eigenvalues of Gram matrices straight from SciPy's BLAS and LAPACK, through their Cython interface.

NumPy holds the GIL on small batches and SciPy's Python wrappers always do, but ctypes releases it. Calling the
routines one by one also keeps each matrix in the cache, and lets us choose LAPACK's block size.
"""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from shapemetrics.support.types import Array

# Below this size, three calls per matrix cost more than they save.
_SMALLEST = 48
# Columns per block of the reduction to tridiagonal form. LAPACK's own 32 is slower at these sizes.
_BLOCK = 8
# The arguments that we pass: characters, 32-bit integers and doubles.
_SIGNATURES = {"dsyrk": "cciiddiddi", "dsytrd": "cididdddii", "dsterf": "iddi", "dpttrf": "iddi"}


def is_available() -> bool:
    return _routines() is not None


def gram_eigenvalues(matrices: Array) -> Array:
    """The ascending eigenvalues of CCᵀ, for each C of a float64 stack."""
    if matrices.shape[1] < _SMALLEST or not is_available():
        return np.linalg.eigvalsh(matrices @ matrices.mT)
    diagonals, off_diagonals = gram_tridiagonals(matrices)
    for diagonal, off_diagonal in zip(diagonals, off_diagonals, strict=True):
        if _solve_in_place("dsterf", diagonal, off_diagonal):
            raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return diagonals


def gram_tridiagonals(matrices: Array) -> tuple[Array, Array]:
    """The diagonals and off-diagonals of tridiagonal matrices with the eigenvalues of CCᵀ."""
    count, size, length = matrices.shape
    routines = _routines()
    assert routines is not None
    # LAPACK reads columns, so to it a matrix stored by rows is its own transpose.
    by_columns = matrices.mT.flags.c_contiguous
    stored = np.ascontiguousarray(matrices.mT if by_columns else matrices, dtype=np.float64)
    diagonals, off_diagonals = np.empty((count, size)), np.empty((count, size - 1))
    scratch = np.empty((size, size)), np.empty(size), np.empty(size * _BLOCK)

    n, k, stride, room, info = (
        ctypes.byref(ctypes.c_int(i)) for i in (size, length, stored.shape[2], size * _BLOCK, 0)
    )
    one, zero = ctypes.byref(ctypes.c_double(1)), ctypes.byref(ctypes.c_double(0))
    gram, reflectors, work = (array.ctypes.data for array in scratch)
    for C, d, e in zip(stored, diagonals, off_diagonals, strict=True):
        routines["dsyrk"](b"L", b"N" if by_columns else b"T", n, k, one, C.ctypes.data, stride, zero, gram, n)
        routines["dsytrd"](b"L", n, gram, n, d.ctypes.data, e.ctypes.data, reflectors, work, room, info)
    return diagonals, off_diagonals


def tridiagonal_pivots(diagonals: Array, off_diagonals: Array) -> Array | None:
    """D of LDLᵀ for each row's tridiagonal matrix, or None if any is not positive definite."""
    # Joined by zeros, they are one long matrix.
    pivots, joined = np.array(diagonals, dtype=np.float64, order="C"), np.zeros(diagonals.shape)
    joined[:, :-1] = off_diagonals
    return None if _solve_in_place("dpttrf", pivots, joined) else pivots


def _solve_in_place(name: str, diagonal: Array, off_diagonal: Array) -> int:
    """Call a routine that takes a tridiagonal matrix, as contiguous float64 arrays, and return its status."""
    routines, status = _routines(), ctypes.c_int()
    assert routines is not None
    size = ctypes.c_int(diagonal.size)
    routines[name](ctypes.byref(size), diagonal.ctypes.data, off_diagonal.ctypes.data, ctypes.byref(status))
    return status.value


@functools.cache
def _routines() -> dict[str, Callable[..., None]] | None:
    """The routines, or None if this build of SciPy declares other types than we pass."""
    from scipy.linalg import cython_blas, cython_lapack

    api: Any = ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    capsules = cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__
    routines: dict[str, Callable[..., None]] = {}
    for name, expected in _SIGNATURES.items():
        declaration = name_of(capsules[name])
        types = re.findall(r"(\w+) \*", declaration.decode())
        if "".join({"char": "c", "int": "i"}.get(t, "d" if t.endswith("_d") else "?") for t in types) != expected:
            return None
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(expected))
        routines[name] = prototype(address_of(capsules[name], declaration))
    return routines
