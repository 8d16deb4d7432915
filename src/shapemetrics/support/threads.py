"""Work on all cores: Python threads, with BLAS held to its share of them."""

import contextvars
import functools
import itertools
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from shapemetrics.support.checks import check_integer

T = TypeVar("T")
R = TypeVar("R")


def check_n_jobs(n_jobs: int | None) -> int:
    """The number of threads to use. None and -1 mean every core that this process may use."""
    if n_jobs is not None and n_jobs != -1:
        return check_integer("n_jobs", n_jobs)
    from joblib import cpu_count

    return cpu_count()


class _BlasLimit:
    """BLAS's thread count is one setting per process. While limits overlap the lowest holds, and the last restores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[int] = []
        self._current: int | None = None
        self._limiter: Any = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        self._change(self._requests.append, threads)
        try:
            yield
        finally:
            self._change(self._requests.remove, threads)

    def _change(self, edit: Callable[[int], None], threads: int) -> None:
        with self._lock:
            edit(threads)
            wanted = min(self._requests, default=None)
            if wanted is None:
                self._limiter.restore_original_limits()
            elif wanted != self._current:
                limiter = _controller().limit(limits=wanted, user_api="blas")
                self._limiter = limiter if self._current is None else self._limiter
            self._current = wanted


blas_threads = _BlasLimit()


@functools.cache
def _controller() -> Any:
    # SciPy has a BLAS of its own, which must be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def as_completed(
    function: Callable[[T], R], tasks: Iterable[T], threads: int, cores: int = 0
) -> Generator[tuple[T, R]]:
    """Yield each task with its result, as it finishes. The threads share `cores`, or as many as they are.

    Tasks are drawn only a little ahead, so there may be millions, and an error or Ctrl-C waits for none of them.
    """
    queue = iter(tasks)
    first = list(itertools.islice(queue, threads))
    # With fewer tasks than threads, BLAS has the spare ones.
    share = (cores or threads) // max(len(first), 1)
    if len(first) < 2:
        with blas_threads(share):
            yield from ((task, function(task)) for task in itertools.chain(first, queue))
        return
    queue = itertools.chain(first, queue)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="shapemetrics")
    running: dict[Future[R], T] = {}
    try:
        with blas_threads(share):
            while True:
                for task in itertools.islice(queue, 2 * threads - len(running)):
                    # A copy of the context lets the task's notes reach the caller.
                    running[pool.submit(contextvars.copy_context().run, function, task)] = task
                if not running:
                    return
                done, _ = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
                for future in [future for future in running if future in done]:
                    yield running.pop(future), future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def map_threads(function: Callable[[T], R], tasks: Iterable[T], n_jobs: int | None = None) -> list[R]:
    """`map` on threads, with the results in order."""
    finished = as_completed(lambda task: function(task[1]), enumerate(tasks), check_n_jobs(n_jobs))
    results = {position: result for (position, _), result in finished}
    return [results[position] for position in range(len(results))]
