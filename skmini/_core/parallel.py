"""Runs short chunks of work on a shared pool of threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, cached_property
from typing import TypeVar

import joblib

Result = TypeVar("Result")


class Team:
    """The threads and the progress bar that one call of an estimator's method may use.

    `n_jobs=None` is every core that the process may use; negative values count back from there.
    """

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self._n_jobs = n_jobs
        self._verbose = verbose

    @cached_property
    def size(self) -> int:
        """The number of threads, the caller's included."""
        if self._n_jobs is not None and self._n_jobs > 0:
            return self._n_jobs
        return max(1, _usable_cores() + 1 + (self._n_jobs or -1))

    def map(
        self,
        work: Callable[[int, int, int], Result],
        n_items: int,
        chunk_size: int,
        label: str | None = None,
    ) -> list[Result]:
        """Call `work(start, stop, thread)` on each chunk of `range(n_items)`; return the results.

        `thread` is below `size` and no two running calls share it, so it can index scratch space.
        A single chunk runs inline. Ctrl-C and errors take effect between chunks, so keep a chunk
        to some tens of milliseconds. With a `label`, a verbose team shows a progress bar.
        """
        if n_items <= chunk_size and not self._verbose:
            return [work(0, n_items, 0)] if n_items else []

        starts = range(0, n_items, chunk_size)
        waiting = iter(starts)
        results: dict[int, Result] = {}
        lock = threading.Lock()
        failed = False

        def claim() -> int | None:
            with lock:
                return None if failed else next(waiting, None)

        def drain(thread: int) -> None:
            nonlocal failed
            try:
                while (start := claim()) is not None:
                    stop = min(start + chunk_size, n_items)
                    results[start] = work(start, stop, thread)
                    advance(stop - start)
            except BaseException:
                failed = True
                raise

        with self.progress(n_items, label) as advance:
            n_threads = min(self.size, len(starts))
            helpers = [_pool().submit(drain, thread) for thread in range(1, n_threads)]
            try:
                drain(0)
            finally:
                # A helper still queued behind another caller's work has nothing left to do.
                helpers = [helper for helper in helpers if not helper.cancel()]
                wait(helpers)
        for helper in helpers:
            helper.result()
        return [results[start] for start in starts]

    @contextmanager
    def progress(self, total: int, label: str | None) -> Iterator[Callable[[int], object]]:
        """Yield a function that advances a progress bar, which only a verbose team shows."""
        if self._verbose and label:
            from tqdm.auto import tqdm

            with tqdm(total=total, desc=label) as bar:
                yield bar.update
        else:
            yield lambda amount: None


def _usable_cores() -> int:
    # joblib and Dask tell their worker processes their share through these variables.
    limits = (os.environ.get(name, "") for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    if shares := [int(limit) for limit in limits if limit.isdecimal()]:
        return min(_machine_cores(), *shares)
    backend, _ = joblib.parallel.get_active_backend()
    return 1 if backend.nesting_level else _machine_cores()


@cache
def _machine_cores() -> int:
    return joblib.cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, so the cap costs nothing until a team asks for them.
    return ThreadPoolExecutor(max(32, _machine_cores()), thread_name_prefix="skmini")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
