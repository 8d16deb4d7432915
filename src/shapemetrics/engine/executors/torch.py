"""The executor for a torch device. Blocks are prepared on the CPU, and compared on the device."""

import re
from collections.abc import Generator, Iterable

from cachetools import LRUCache

from shapemetrics.core.comparer import Block, Comparer
from shapemetrics.engine.executors.base import Compared, Tile, compare_tile
from shapemetrics.engine.executors.threads import ThreadExecutor, block_bytes
from shapemetrics.engine.plan import Plan, TileLimits
from shapemetrics.support.errors import InputError, import_extra, option_error
from shapemetrics.support.memory import format_size
from shapemetrics.support.precision import full_precision

# The device's kernels on CPU tensors, to try them without a GPU.
TORCH_ON_CPU = "torch:cpu"


class DeviceExecutor(ThreadExecutor):
    def __init__(self, comparer: Comparer, name: str, metric: object) -> None:
        super().__init__(comparer)
        if not re.fullmatch(r"cuda(:(0|[1-9]\d?))?", name) and name != TORCH_ON_CPU:
            raise option_error("device", f"must be 'cpu', 'cuda', 'cuda:N' or {TORCH_ON_CPU!r}, but it is {name!r}.")
        if not comparer.device_arrays:
            raise InputError(
                f"This run of {metric!r} cannot use device={name!r}. A device computes in-sample distances under the "
                "orthogonal metrics (Procrustes, Linear, Kernel, Convolutional), CKA and RSA. Use device='cpu'."
            )
        self._torch = import_extra("torch", "torch", f"device={name!r}")
        self._device = self._torch.device(name.removeprefix("torch:"))
        self._capacity = 0
        if name != TORCH_ON_CPU:
            free = self._free_memory(name)
            # Half of the card keeps blocks, and a quarter is one tile's scratch.
            self._capacity = free // 2
            self.limits = TileLimits(2e12, free // 16, free // 4, blocks=4, pairs_on_host=False)
        self._resident = LRUCache[int, Block](self._capacity, getsizeof=block_bytes)

    def order(self, plan: Plan) -> Iterable[tuple[int, int]]:
        return plan.tiles(self._capacity or None)

    def compare(self, plan: Plan, tiles: Iterable[Tile]) -> Generator[tuple[Tile, Compared]]:
        for tile in tiles:
            try:
                # The user's own code may have turned on TF32 or autocasting, which keep 3 digits.
                with full_precision(self._torch), self._torch.autocast(self._device.type, enabled=False):
                    compared = compare_tile(self._comparer, tile, self._fetch(tile.left), self._fetch(tile.right))
            except self._torch.OutOfMemoryError as error:
                raise InputError(
                    f"The device ran out of memory ({format_size(2 * self._capacity)} were free at the start). "
                    "Free it of other work, or use precision='float32' or device='cpu'."
                ) from error
            yield tile, compared

    def close(self) -> None:
        self._resident.clear()
        super().close()

    def _free_memory(self, name: str) -> int:
        cuda = self._torch.cuda
        count = cuda.device_count() if cuda.is_available() else 0
        if (self._device.index or 0) >= count:
            raise InputError(
                f"device={name!r} is absent: torch {self._torch.__version__} finds {count} CUDA devices. "
                "Use device='cpu', or a machine with a GPU and a CUDA build of torch."
            )
        # What torch has cached but is not using is free to us.
        cached = cuda.memory_reserved(self._device) - cuda.memory_allocated(self._device)
        return int(cuda.mem_get_info(self._device)[0] + cached)

    def _fetch(self, number: int) -> Block:
        """A block with its large arrays on the device, where the most recently used ones stay."""
        if number in self._resident:
            return self._resident[number]
        block = dict(self._store.get(number))
        for name in self._comparer.device_arrays:
            block[name] = self._torch.asarray(block[name], device=self._device)
        if block_bytes(block) <= self._capacity:
            self._resident[number] = block
        return block
