"""Searches by distances that come from elsewhere: a library, a function or a matrix."""

from collections.abc import Callable
from functools import partial
from itertools import product, starmap
from typing import Any

import numpy as np
from scipy import sparse

from skmini._core.csr import counts_to_indptr
from skmini._core.parallel import Executor
from skmini.neighbors._primitives.rows import largest_magnitude
from skmini.neighbors._primitives.top_k import Found, Neighbors, select
from skmini.neighbors._search.base import ScanIndex, as_dense


class PairwiseIndex(ScanIndex):
    """Asks `pairwise(queries, rows)` for a matrix of distances. NaN counts as infinitely far."""

    def __init__(
        self,
        rows: Any,
        chosen: np.ndarray,
        pairwise: Callable[[Any, Any], np.ndarray],
        executor: Executor,
        dtype: type = np.float64,
        holds_gil: bool = False,
    ) -> None:
        pair_cost = 5000 if holds_gil else 3 + rows.shape[1]
        super().__init__(rows, chosen, pair_cost, executor)
        self._pairwise, self._dtype, self.holds_gil = pairwise, dtype, holds_gil
        targets = self._rows if len(chosen) == rows.shape[0] else self._rows[chosen]
        self._targets: Any = targets.astype(dtype, copy=False)
        pairwise(self._targets[:1], self._targets[:1])  # bad parameters should fail in fit

    def search(self, queries: Any, k: int) -> Found:
        queries = sparse.csr_array(queries) if sparse.issparse(self._rows) else as_dense(queries)
        return super().search(queries.astype(self._dtype), k)

    def _distances(self, queries: Any, slab: slice) -> np.ndarray:
        distances = self._pairwise(queries, self._targets[slab])
        return np.fmin(distances, np.inf, out=distances)


class MatrixIndex(ScanIndex):
    """Each query is a dense row of its distances to the training rows, or a sparse one.

    A sparse row lists only some of them, so it may yield fewer than k.
    """

    def __init__(self, rows: Any, chosen: np.ndarray, executor: Executor) -> None:
        n_listed = rows.nnz / rows.shape[0] + 1 if sparse.issparse(rows) else None
        pair_cost = 1 if n_listed is None else 20 * n_listed / len(chosen)
        super().__init__(rows, chosen, pair_cost, executor)
        self._is_chosen = np.zeros(rows.shape[0], bool)
        self._is_chosen[chosen] = True

    def search(self, queries: Any, k: int) -> Found:
        if not sparse.issparse(queries):
            yield from super().search(queries, k)
            return
        kept = self._is_chosen[queries.indices]
        offsets = counts_to_indptr(kept)[queries.indptr]
        listed = Neighbors(offsets, queries.data[kept], queries.indices[kept].astype(np.int32))
        yield np.arange(queries.shape[0]), select(listed, k)

    def _distances(self, queries: np.ndarray, slab: slice) -> np.ndarray:
        has_all = len(self._chosen) == queries.shape[1]
        return queries[:, slab if has_all else self._chosen[slab]]


def library_pairwise(name: str, params: dict[str, Any]) -> Callable[[Any, Any], np.ndarray]:
    """Return SciPy's or scikit-learn's code for a metric."""
    if name == "nan_euclidean":
        from sklearn.metrics.pairwise import nan_euclidean_distances

        return partial(nan_euclidean_distances, **{**params, "copy": True})
    if name == "mahalanobis":
        return partial(_mahalanobis, params["VI"])
    from scipy.spatial.distance import cdist

    return partial(cdist, metric=name, **params)


def _mahalanobis(precision: np.ndarray, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Where a singular matrix gives a square of 0, rounding may make it negative, and so NaN."""
    from scipy.spatial.distance import cdist

    distances = cdist(queries, rows, "mahalanobis", VI=precision)
    largest = max(largest_magnitude(queries), largest_magnitude(rows))
    may_overflow = largest * float(np.abs(precision).sum()) ** 0.5 > 1e150
    return distances if may_overflow else np.fmax(distances, 0, out=distances)


def call_on_pairs(function: Callable[[Any, Any], float], queries: Any, rows: Any) -> np.ndarray:
    """Return queries x rows results. No pair is skipped: a function promises no inequality."""
    if sparse.issparse(rows):
        from sklearn.metrics import pairwise_distances

        return pairwise_distances(queries, rows, metric=function)
    results = starmap(function, product(queries, rows))  # makes each row's view only once
    return np.fromiter(results, np.float64, len(queries) * len(rows)).reshape(len(queries), -1)
