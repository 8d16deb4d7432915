"""A progress bar that appears only once a run has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 2.0
_SECONDS_BETWEEN_LOG_LINES = 10.0


@contextmanager
def progress_bar(show: bool | None, total: int, title: str, unit: str) -> Iterator[Callable[[int], None]]:
    """Give a function that counts finished work. With `show=None`, the bar waits two seconds."""
    start, done = time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif show or (show is None and done < total and time.monotonic() - start > _PATIENCE):
            from tqdm.auto import tqdm

            live = "ipykernel" in sys.modules or sys.stderr.isatty()
            interval = 0.2 if live else _SECONDS_BETWEEN_LOG_LINES
            bar = tqdm(desc=title, total=total, initial=done, unit=f" {unit}", mininterval=interval, smoothing=0.05)

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.close()
