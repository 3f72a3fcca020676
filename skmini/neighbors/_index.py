"""What every way of searching has in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skmini.neighbors._arrays import frozen
from skmini.neighbors._selection import Neighbors, select_positions

Found = Iterator[tuple[np.ndarray, Neighbors]]

_CELLS_PER_BLOCK = 1 << 18


class Index:
    """Holds its own copy of the training rows, and searches those that were chosen."""

    #: Whether threads would only wait for each other.
    holds_gil = False

    def take(self, numbers: np.ndarray) -> Any:
        """Return a copy of the rows with these numbers, chosen or not."""
        raise NotImplementedError

    def chunk_size(self, k: int) -> int:
        """Return how many queries to search at a time: some tens of milliseconds' worth at most."""
        raise NotImplementedError

    def search(self, queries: Any, k: int) -> Found:
        """Yield positions in `queries`, each once, with their k nearest rows and any ties."""
        raise NotImplementedError


class ScanIndex(Index):
    """Measures the distance to every chosen row, for a block of queries at a time."""

    def __init__(self, rows: Any, chosen: np.ndarray, pair_cost: float) -> None:
        """`pair_cost` is about how many nanoseconds one distance takes."""
        self._rows, self._chosen, self._pair_cost = rows.copy(), chosen, pair_cost

    def _distances(self, queries: Any, k: int) -> np.ndarray:
        """Return queries x chosen rows, without NaN. Rows beyond the k-th may be put further."""
        raise NotImplementedError

    def _chosen_rows(self) -> Any:
        everything = len(self._chosen) == self._rows.shape[0]
        return self._rows if everything else self._rows[self._chosen]

    def take(self, numbers: np.ndarray) -> Any:
        return self._rows[numbers]

    def chunk_size(self, k: int) -> int:
        return int(min(max(2e7 / (len(self._chosen) * self._pair_cost), 1), 512))

    def search(self, queries: Any, k: int) -> Found:
        n_queries, n_rows = queries.shape[0], len(self._chosen)
        step = max(1, _CELLS_PER_BLOCK // n_rows)
        for start in range(0, n_queries, step):
            block = queries if n_queries <= step else queries[start : start + step]
            distances = np.ascontiguousarray(self._distances(block, k), np.float64).ravel()
            offsets, kept = select_positions(np.arange(0, len(distances) + 1, n_rows), distances, k)
            found = Neighbors(offsets, distances.take(kept), self._chosen.take(kept % n_rows))
            yield np.arange(start, start + block.shape[0]), found


def as_dense(queries: Any) -> np.ndarray:
    """Return a chunk of queries in the one form that the dense kernels take."""
    return frozen(queries.toarray() if sparse.issparse(queries) else queries, np.float64)


def out_of_range() -> ValueError:
    """Return the error for distances that float64 cannot hold."""
    return ValueError(
        "Some distances are too large or too small for float64. Rescale X, for example with "
        "sklearn.preprocessing.MaxAbsScaler."
    )
