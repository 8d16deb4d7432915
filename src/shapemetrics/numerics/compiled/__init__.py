"""The compiled kernels. Only `calls` may be imported at the top of a module, because the others import Numba."""
