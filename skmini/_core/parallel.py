"""Runs short chunks of work on a shared pool of threads."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Generic, TypeVar

from skmini._core.cores import count_threads, machine_cores

Result = TypeVar("Result")
Scratch = TypeVar("Scratch")

_SHORTEST_CHUNK, _USUAL_CHUNK, _LONGEST_CHUNK = 2e5, 5e7, 3e8  # nanoseconds


class Executor:
    """The threads and the progress bar that one call of an estimator's method may use."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self._n_jobs = n_jobs
        self._verbose = verbose
        self._size = 0

    @property
    def size(self) -> int:
        """The number of threads, the caller's included."""
        self._size = self._size or count_threads(self._n_jobs)  # slow beside a one-row call
        return self._size

    def chunk_size(self, n_items: int, cost: float, *, most: int = 2**31, batch: int = 1) -> int:
        """Return how many items to `map` at a time, if each takes about `cost` nanoseconds.

        Chunks are even, short enough for Ctrl-C, long enough to be worth a thread, and at `most`
        so long. Where time allows they hold whole multiples of `batch`, for work that shares one
        pass over the data among so many items.
        """
        if n_items <= 1:
            return 1
        cost = max(cost, 1e-3)
        most = max(1, int(min(max(_USUAL_CHUNK / cost, min(batch, _LONGEST_CHUNK / cost)), most)))
        n_chunks = -(-n_items // most)
        n_worthwhile = int(min(n_items * cost / _SHORTEST_CHUNK, n_items))
        if n_worthwhile > n_chunks:
            n_chunks = min(n_chunks + -n_chunks % self.size, n_worthwhile)
        size = -(-n_items // n_chunks)
        return size if size < batch else min(size + -size % batch, most - most % batch)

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
        to some tens of milliseconds. With a `label`, a verbose executor shows a progress bar.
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
        """Yield a function that advances a progress bar, which only a verbose executor shows."""
        if self._verbose and label:
            from tqdm.auto import tqdm

            with tqdm(total=total, desc=label) as bar:
                yield bar.update
        else:
            yield lambda amount: None


class ScratchPool(Generic[Scratch]):
    """Lends scratch space to one thread at a time. Making it takes longer than a small query."""

    def __init__(self, make: Callable[[], Scratch]) -> None:
        self._make = make
        self._idle: list[Scratch] = []

    @contextmanager
    def borrow(self) -> Iterator[Scratch]:
        """Yield idle or new space. An error may leave it dirty, and then it is not taken back."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = self._make()
        yield scratch
        self._idle.append(scratch)


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, so the cap costs nothing until an executor asks for them.
    return ThreadPoolExecutor(max(32, machine_cores()), thread_name_prefix="skmini")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
