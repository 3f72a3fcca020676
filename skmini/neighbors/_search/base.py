"""The interface of every index."""

from typing import Any

import numpy as np

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.top_k import Cutoff, Found


class Index:
    """Holds its own copy of the training rows, and searches the active ones."""

    #: Whether threads would only wait for each other.
    holds_gil = False

    def search(self, queries: Any, k: int) -> Found:
        """Yield positions in `queries`, each once, with their k nearest rows and any ties."""
        return self._search(queries, Cutoff(k))

    def search_radius(self, queries: Any, radius: float) -> Found:
        """Yield positions in `queries`, each once, with the rows within `radius`, in any order."""
        return self._search(queries, Cutoff(0, atol=float(radius)))

    def _search(self, queries: Any, cutoff: Cutoff) -> Found:
        raise NotImplementedError

    def take(self, indices: np.ndarray) -> Any:
        """Return a copy of the rows with these indices, active or not."""
        raise NotImplementedError

    def expect(self, n_queries: int, k: int, executor: Executor) -> None:
        """Build whatever this many more queries for k rows would repay."""

    def query_cost(self, k: int) -> float:
        """Return about how many nanoseconds a query takes."""
        raise NotImplementedError

    def chunk_size(self, k: int, n_queries: int, executor: Executor) -> int:
        """Return how many queries to search at a time."""
        # A scan of rows too many for the cache is bound by memory unless many queries share it.
        cost, most = self.query_cost(k), self._most_queries(k)
        return executor.chunk_size(n_queries, cost, most=most, batch=256 if cost > 2e5 else 32)

    def _most_queries(self, k: int) -> int:
        """Return how many queries can be searched at once in a few megabytes."""
        return 2**15 // k

    def arrange(self, queries: Any, executor: Executor) -> np.ndarray | None:
        """Return an order in which successive queries read the same memory, if there is one."""
        return None


def as_dense(queries: Any) -> np.ndarray:
    """Return a chunk of queries in the one form that the dense kernels take."""
    dense = queries if isinstance(queries, np.ndarray) else queries.toarray()
    return as_readonly(dense, np.float64)
