"""What every way of searching has in common."""

from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.memory import as_readonly
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.rows import copy_rows
from skmini.neighbors._primitives.top_k import Found, Slack, select
from skmini.neighbors._search.blocks import scan


class Index:
    """Holds its own copy of the training rows, and searches those that were chosen."""

    #: Whether threads would only wait for each other.
    holds_gil = False

    def take(self, numbers: np.ndarray) -> Any:
        """Return a copy of the rows with these numbers, chosen or not."""
        raise NotImplementedError

    def expect(self, n_queries: int, executor: Executor) -> None:
        """Get ready for this many queries."""

    def query_cost(self, k: int) -> float:
        """Return about how many nanoseconds a query takes."""
        raise NotImplementedError

    def chunk_size(self, k: int, n_queries: int, executor: Executor) -> int:
        """Return how many queries to search at a time."""
        # A scan of rows too many for the cache is bound by memory unless a few dozen share it.
        cost, most = self.query_cost(k), self._most_queries(k)
        return executor.chunk_size(n_queries, cost, most=most, batch=32)

    def _most_queries(self, k: int) -> int:
        """Return how many queries' working memory makes a few megabytes."""
        return 2**15 // k

    def arrange(self, queries: Any, executor: Executor) -> np.ndarray | None:
        """Return an order in which successive queries read the same memory, if there is one."""
        return None

    def search(self, queries: Any, k: int) -> Found:
        """Yield positions in `queries`, each once, with their k nearest rows and any ties."""
        raise NotImplementedError


class ScanIndex(Index):
    """Measures the distance to every chosen row, for a block of queries at a time."""

    def __init__(self, rows: Any, chosen: np.ndarray, pair_cost: float, executor: Executor) -> None:
        """`pair_cost` is about how many nanoseconds one distance takes."""
        self._rows = rows if sparse.issparse(rows) else copy_rows(rows, executor)
        self._chosen, self._pair_cost = chosen, pair_cost

    def _distances(self, queries: Any, slab: slice) -> np.ndarray:
        """Return queries x a slice of the chosen rows, without NaN, and perhaps padded."""
        raise NotImplementedError

    def take(self, numbers: np.ndarray) -> Any:
        return self._rows[numbers]

    def query_cost(self, k: int) -> float:
        return len(self._chosen) * self._pair_cost

    def search(self, queries: Any, k: int) -> Found:
        def measure(asked: slice, slab: slice) -> np.ndarray:
            return self._distances(queries[asked], slab)

        for which, found in scan(measure, queries.shape[0], self._chosen, k, Slack()):
            yield which, select(found, k)


def as_dense(queries: Any) -> np.ndarray:
    """Return a chunk of queries in the one form that the dense kernels take."""
    return as_readonly(
        queries if isinstance(queries, np.ndarray) else queries.toarray(), np.float64
    )


def out_of_range() -> ValueError:
    """Return the error for distances that float64 cannot hold."""
    return ValueError(
        "Some distances are too large or too small for float64. Rescale X, for example with "
        "sklearn.preprocessing.MaxAbsScaler."
    )
