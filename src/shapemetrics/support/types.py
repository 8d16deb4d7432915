"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

# A NumPy array or a torch tensor, for the kernels that serve both.
Tensor: TypeAlias = Any
