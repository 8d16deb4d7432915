"""Keeping torch's float32 arithmetic in float32. TF32 and bfloat16, which it may use instead, keep 3 digits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Torch's settings by backend and operation, each before those that inherit from it.
_SETTINGS = [
    ("generic", "all"),
    *((backend, operation) for backend in ("cuda", "mkldnn") for operation in ("all", "matmul", "conv", "rnn")),
]


class SharedSettings:
    """A block inside which some of torch's settings, which belong to the whole process, are changed.

    `change` changes them, and returns the stack that puts them back. Where threads overlap, the first to enter
    calls it, and the last to leave closes the stack.
    """

    def __init__(self, change: Callable[[Any], ExitStack]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()

    @contextmanager
    def __call__(self, torch: Any) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._restore = self._change(torch)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore.close()


def _turn_off_shortcuts(torch: Any) -> ExitStack:
    with ExitStack() as restore:
        if hasattr(torch.backends, "fp32_precision"):
            # A setting with no value of its own reads as its parent's, and writing that back would stop it from
            # inheriting. So parents go first: what then still reads as anything but 'ieee' has a value of its own.
            # The public attributes will not do, since mkldnn's writes to the generic setting.
            read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter  # noqa: SLF001
            for backend, operation in _SETTINGS:
                if (value := read(backend, operation)) != "ieee":
                    restore.callback(write, backend, operation, value)
                    write(backend, operation, "ieee")
        else:  # before torch 2.9
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            restore.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
            torch.set_float32_matmul_precision("highest")
            torch.backends.cudnn.allow_tf32 = False
        return restore.pop_all()


# Inside `with full_precision(torch)`, products, convolutions and recurrent layers use all of float32's digits.
full_precision = SharedSettings(_turn_off_shortcuts)
