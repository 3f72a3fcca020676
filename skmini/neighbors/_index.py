"""What every way of searching has in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.threads import Team
from skmini.neighbors._arrays import copy_rows, frozen
from skmini.neighbors._selection import Neighbors, select_from_block

Found = Iterator[tuple[np.ndarray, Neighbors]]

_SHORTEST_CHUNK, _USUAL_CHUNK, _LONGEST_CHUNK = 2e5, 5e7, 3e8  # nanoseconds
_CELLS_PER_BLOCK = 1 << 18


class Index:
    """Holds its own copy of the training rows, and searches those that were chosen."""

    #: Whether threads would only wait for each other.
    holds_gil = False

    def take(self, numbers: np.ndarray) -> Any:
        """Return a copy of the rows with these numbers, chosen or not."""
        raise NotImplementedError

    def query_cost(self, k: int) -> float:
        """Return about how many nanoseconds a query takes."""
        raise NotImplementedError

    def chunk_size(self, k: int, n_queries: int, n_threads: int = 1) -> int:
        """Return how many queries to search at a time.

        Chunks are even, short enough for Ctrl-C, and long enough to be worth a thread.
        """
        cost = self.query_cost(k)
        n_chunks = -(-n_queries // max(1, min(queries_per_chunk(cost), self._most_queries(k))))
        n_even = min(n_chunks + -n_chunks % n_threads, int(n_queries * cost / _SHORTEST_CHUNK))
        return -(-n_queries // max(n_chunks, n_even))

    def _most_queries(self, k: int) -> int:
        """Return how many queries' working memory makes a few megabytes."""
        return 2**15 // k

    def arrange(self, queries: Any, team: Team) -> np.ndarray | None:
        """Return an order in which successive queries read the same memory, if there is one."""
        return None

    def search(self, queries: Any, k: int) -> Found:
        """Yield positions in `queries`, each once, with their k nearest rows and any ties."""
        raise NotImplementedError


class ScanIndex(Index):
    """Measures the distance to every chosen row, for a block of queries at a time."""

    def __init__(self, rows: Any, chosen: np.ndarray, pair_cost: float, team: Team) -> None:
        """`pair_cost` is about how many nanoseconds one distance takes."""
        self._rows = rows if sparse.issparse(rows) else copy_rows(rows, team)
        self._chosen, self._pair_cost = chosen, pair_cost

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        """Return queries x chosen rows, without NaN. Rows beyond the k-th may be put further."""
        raise NotImplementedError

    def _chosen_rows(self) -> Any:
        everything = len(self._chosen) == self._rows.shape[0]
        return self._rows if everything else self._rows[self._chosen]

    def take(self, numbers: np.ndarray) -> Any:
        return self._rows[numbers]

    def query_cost(self, k: int) -> float:
        return len(self._chosen) * self._pair_cost

    def search(self, queries: Any, k: int) -> Found:
        n_queries, n_rows = queries.shape[0], len(self._chosen)
        step = max(1, _CELLS_PER_BLOCK // n_rows)
        for start in range(0, n_queries, step):
            block = queries if n_queries <= step else queries[start : start + step]
            found = select_from_block(self._distances(block, k), self._chosen, k)
            yield np.arange(start, start + block.shape[0]), found


def queries_per_chunk(cost: float) -> int:
    """Return how many queries make one call, given the nanoseconds that each takes.

    A scan of rows too many for the cache is bound by memory unless a few dozen queries share it.
    """
    return int(max(1, _USUAL_CHUNK / cost, min(32, _LONGEST_CHUNK / cost)))


def as_dense(queries: Any) -> np.ndarray:
    """Return a chunk of queries in the one form that the dense kernels take."""
    return frozen(queries.toarray() if sparse.issparse(queries) else queries, np.float64)


def out_of_range() -> ValueError:
    """Return the error for distances that float64 cannot hold."""
    return ValueError(
        "Some distances are too large or too small for float64. Rescale X, for example with "
        "sklearn.preprocessing.MaxAbsScaler."
    )
